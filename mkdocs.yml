site_name: tfa_monitor
site_dir: build/site
use_directory_urls: false  # so that the pages open from the disk
theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from another site
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
nav:
  - index.md
  - troubleshooting.md
  - Training:
      - recording.md
      - agents.md
      - checkpoints.md
      - resume.md
      - exact-resume.md
      - design-metrics.md
      - networks.md
      - distributed.md
      - mlflow.md
  - Results:
      - report.md
      - status.md
      - compare.md
      - best-checkpoint.md
      - using-checkpoints.md
      - health.md
      - findings.md
      - launches.md
      - reading.md
  - Examples:
      - opamp.md
      - candidates.md
  - Reference:
      - api.md
      - columns.md
      - run-folder.md
      - performance.md
      - architecture.md

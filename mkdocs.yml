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
  - How to record:
      - how-to/record-a-script.md
      - how-to/record-a-driver.md
      - how-to/record-without-a-driver.md
      - how-to/log-env-info.md
      - how-to/log-reward-terms.md
      - how-to/look-inside-the-network.md
      - how-to/add-your-own-agent.md
  - How to train:
      - how-to/evaluate-during-training.md
      - how-to/stop-early.md
      - how-to/watch-a-run.md
      - how-to/train-on-many-machines.md
      - how-to/mirror-to-mlflow.md
      - how-to/write-a-sink.md
  - How to save and resume:
      - how-to/save-checkpoints.md
      - how-to/resume-on-a-cluster.md
      - how-to/outlive-the-machine.md
      - how-to/resume-exactly.md
      - how-to/change-the-script.md
      - how-to/free-disk-space.md
  - How to use the results:
      - how-to/find-a-rare-bug.md
      - how-to/explore-episodes.md
      - how-to/ship-the-best-checkpoint.md
      - how-to/compare-runs.md
      - how-to/share-a-run.md
      - how-to/read-with-pandas.md
      - how-to/plot-a-figure.md
      - how-to/find-the-best-design.md
  - Examples:
      - examples/opamp.md
      - examples/candidates.md
  - Reference:
      - api.md
      - reference/messages.md
      - reference/options.md
      - reference/commands.md
      - reference/autolog.md
      - reference/recording.md
      - reference/agents.md
      - reference/env-info.md
      - reference/layers.md
      - reference/columns.md
      - reference/checkpoints.md
      - reference/resuming.md
      - reference/mirror.md
      - reference/exact-resume.md
      - reference/pruning.md
      - reference/best-checkpoint.md
      - reference/notable-episodes.md
      - reference/replay.md
      - reference/health.md
      - reference/findings.md
      - reference/report.md
      - reference/figures.md
      - reference/comparisons.md
      - reference/reading.md
      - reference/tensorboard.md
      - reference/sinks.md
      - reference/launches.md
      - reference/run-folder.md
      - reference/exports.md
      - reference/patches.md
      - reference/costs.md
  - Contributing:
      - contributing/architecture.md
      - contributing/fast-paths.md
      - contributing/benchmarks.md

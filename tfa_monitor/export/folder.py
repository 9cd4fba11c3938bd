"""Builds the run folder that an export holds. What this file does not name is not in it."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tfa_monitor.analysis.comparison import settings
from tfa_monitor.errors import RunFolderError
from tfa_monitor.export import json_files, tables
from tfa_monitor.export.private_text import PrivateText, known_names
from tfa_monitor.report.status.read import read_state
from tfa_monitor.store import best, evaluations, launches, layout, notable
from tfa_monitor.store.archive import contents
from tfa_monitor.store.files import write_json
from tfa_monitor.store.opening import Origin
from tfa_monitor.store.read import checkpoints
from tfa_monitor.store.read.evaluations import Evaluation, joint_evaluations
from tfa_monitor.store.read.run import RunReader
from tfa_monitor.store.read.source import Source

_ATTEMPTS = 5
# A worker is often named for its host, which its folder does not record.
_NAME_OF_A_ROLE = re.compile(r"(?:actor|worker|collector|evaluator|eval|[a-z])?[-_ ]?\d*", re.I)


@dataclass
class Summary:
    """What the user is told of an export.

    checkpoint: the one whose weights it holds, in words.
    other_trackables, left_out: as in `WrittenWeights`.
    workers: the name of each worker in the export, by its name in the run.
    """

    checkpoint: str | None = None
    other_trackables: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    workers: dict[str, str] = field(default_factory=dict)


def write_folder(run: RunReader, out: Path, trackables: Sequence[str]) -> Summary:
    """Writes into `out` a run folder that reads like `run`, which may still be training."""
    found = [launches.read(source.folder, source.manifest) for source in run.sources]
    private = PrivateText(known_names(launch for each in found for launch in each))
    # The checkpoint comes first, so that the tables have its row.
    summary = _write_checkpoint(run.origin, out, trackables, private)
    summary.workers = _worker_names(run.workers, private)

    lengths = [tables.table_lengths(source.folder) for source in run.sources]
    sources = [Source(each.folder, each.worker) for each in run.sources]  # as they are by now
    indexes = [notable.read_index(source.folder) for source in sources]
    output_keys = settings.output_folder_keys({"": settings.read_settings(run)}, {"": run})
    for source, table_lengths, index in zip(sources, lengths, indexes, strict=True):
        folder = out
        if source.worker is not None:
            folder = layout.worker_folder(out, summary.workers[source.worker])
        json_files.manifest(source.manifest, private, output_keys).write(folder)
        if source.status.state != "unknown":
            is_running = read_state(source) == "running"
            json_files.status(source.status, is_running, private).write(folder)
        if index is not None:
            (folder / layout.NOTABLE).mkdir()
            content = notable.encode(json_files.notable_index(index, private))
            (folder / layout.NOTABLE_INDEX).write_bytes(content)
        tables.write_tables(source, table_lengths, folder, private)
        tables.write_held_rows(source, folder, private)
    return summary


def _write_checkpoint(
    origin: Origin, out: Path, trackables: Sequence[str], private: PrivateText
) -> Summary:
    """Writes the best checkpoint's weights, and the scores that make it the best."""
    run_dir = origin.folder
    for _ in range(_ATTEMPTS):
        for folder in evaluations.folders(run_dir):
            _write_evaluation(Evaluation(folder), out / layout.EVALUATIONS / folder.name, private)
        ledger = checkpoints.candidates(run_dir)
        if not ledger.kept:
            if trackables:
                raise ValueError(f"--trackables needs a checkpoint, and {run_dir} has none")
            return Summary()
        chosen = best.best(ledger, joint_evaluations(out))
        number = chosen.number if chosen else ledger.kept[-1].number
        origin.fetch_checkpoint(number)
        name = layout.checkpoint_name(number)
        prefix = run_dir / layout.CHECKPOINT_FOLDER / name
        from tfa_monitor.export.weights import write_weights  # which imports TensorFlow

        try:
            written = write_weights(prefix, out / layout.CHECKPOINT_FOLDER / name, trackables)
        except (RunFolderError, ValueError):
            if Path(f"{prefix}.index").exists():
                raise
            continue  # training has deleted it, since it saved a better one
        json_files.ledger(ledger, private).write(out)
        (out / contents.CHECKPOINT_STATE).write_text(f'model_checkpoint_path: "{name}"\n')
        why = f"with {chosen.by}" if chosen else "the latest, since none has a score"
        return Summary(f"{name}, {why}", written.other_trackables, written.left_out)
    raise RunFolderError(f"{run_dir} replaces its best checkpoint faster than it can be copied")


def _write_evaluation(evaluation: Evaluation, out: Path, private: PrivateText) -> None:
    frames = {
        layout.EPISODES: evaluation.episodes,
        layout.METRICS: evaluation.metrics,
        layout.PROBES: evaluation.probes,
    }
    for name, frame in frames.items():
        tables.write_table(out / name, frame.columns, [frame], private)
    if video := evaluation.video:
        (out / layout.VIDEO).write_bytes(video)
    description = json_files.evaluation(evaluation.description, private)
    write_json(out / layout.EVALUATION, asdict(description), durable=False)


def _worker_names(workers: Sequence[str], private: PrivateText) -> dict[str, str]:
    """Keeps names such as actor-3. If any is another, all are numbered, in the same order."""
    if all(_NAME_OF_A_ROLE.fullmatch(name) and private.value(name) == name for name in workers):
        return {name: name for name in workers}
    digits = len(str(len(workers)))
    return {name: f"worker-{index:0{digits}}" for index, name in enumerate(workers, start=1)}

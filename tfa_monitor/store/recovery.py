"""How a restarted worker finds out how far it had come."""

from pathlib import Path

from tfa_monitor.errors import RunFolderError
from tfa_monitor.store import layout
from tfa_monitor.store.read.source import Source
from tfa_monitor.store.rewind import rewind
from tfa_monitor.store.status import Progress


def recover_worker(source: Source) -> Progress:
    """Keeps every whole row, and moves a torn one to rewound/.

    Only the rows written since the last status.json are read, so the log's length is no cost.
    """
    progress = Progress(**{name: getattr(source.status, name) for name in vars(Progress())})
    whole: dict[Path, int] = {}
    ids = progress.next_episode_ids
    for phase in layout.phases(source.folder):
        for name in source.table_names(phase):
            table = source.table(name, phase)
            known = source.status.lengths.get(layout.in_phase(name, phase), 0)
            if table.path.stat().st_size < known:
                raise RunFolderError(
                    f"{table.path} is shorter than the {known} bytes that its worker wrote"
                )
            whole[table.path] = end = table.end_of_whole_rows(known)
            rows = table.between(known, end, ("episodes", "env_steps", "seconds", "episode_id"))
            for column, highest in rows.max().row(0, named=True).items():
                if highest is not None and column == "episode_id":
                    ids[phase] = max(ids.get(phase, 0), highest + 1)
                elif highest is not None:
                    setattr(progress, column, max(getattr(progress, column), highest))
    rewind(source.folder, "whole-rows", whole)
    return progress

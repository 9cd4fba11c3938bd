"""Works out what a prune would remove, and removes it."""

import errno
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from tfa_monitor.errors import RunFolderError
from tfa_monitor.pruning import episodes
from tfa_monitor.pruning.checkpoints import CheckpointRemoval, Checkpoints
from tfa_monitor.pruning.rewound import RewoundRemoval
from tfa_monitor.pruning.rows import draft_of
from tfa_monitor.pruning.steps import StepRemoval
from tfa_monitor.store import layout, lock
from tfa_monitor.store.log import Log
from tfa_monitor.store.mirror.state import MirrorState
from tfa_monitor.store.read.run import RunReader, in_phase
from tfa_monitor.store.read.source import find_sources


@dataclass(frozen=True)
class Choice:
    """What the user wants removed. The defaults remove nothing.

    checkpoints: the names of those that go.
    keep_checkpoints: all but so many of the newest go, unless they must stay.
    keep_episodes: all but so many of the latest lose their steps, unless they must keep them.
    """

    rewound: bool = False
    checkpoints: Sequence[str] = ()
    keep_checkpoints: int | None = None
    keep_episodes: int | None = None


class Removal(Protocol):
    """One thing that would go. It changes no file until `remove`."""

    freed_bytes: int

    @property
    def is_empty(self) -> bool: ...

    def describe(self) -> str: ...

    def remove(self) -> None: ...


class Plan:
    """What a choice would remove from a run. Make it and call `remove` within `stopped`.

    removals: in the order in which they are made. Those that need no free disk come first.
    spared: why each checkpoint that must stay does, by its name, if any was to go.
    prunes_steps: whether any step goes.
    """

    def __init__(self, run_dir: Path, choice: Choice) -> None:
        self._run = RunReader(run_dir)
        self._folders = [source.folder for source in self._run.sources]
        checkpoints = Checkpoints(self._run)
        chosen = checkpoints.choose(choice.checkpoints, choice.keep_checkpoints)
        self.spared: dict[str, str] = {}
        removals: list[Removal] = []
        if choice.rewound:
            removals.append(RewoundRemoval(run_dir, self._folders))
        if choice.checkpoints or choice.keep_checkpoints:
            removals.append(CheckpointRemoval(run_dir, checkpoints, chosen))
            for number, reason in sorted(checkpoints.reasons_to_stay(chosen).items()):
                self.spared[layout.checkpoint_name(number)] = reason
        steps = []
        if choice.keep_episodes is not None:
            steps = list(self._step_removals(choice.keep_episodes, checkpoints, chosen))
        self.prunes_steps = not all(each.is_empty for each in steps)
        self.removals = [each for each in [*removals, *steps] if not each.is_empty]

    def _step_removals(
        self, keep: int, checkpoints: Checkpoints, chosen: Sequence[int]
    ) -> Iterator[StepRemoval]:
        run = self._run
        staying = checkpoints.staying(chosen)
        # The mirror would fill a copy again, so a writer is pruned on its own machine.
        own_sources = [each for each in run.sources if not MirrorState.read(each.folder).is_copy]
        design_keys = episodes.design_keys(run)
        for phase in sorted({phase for each in self._folders for phase in layout.phases(each)}):
            designs = episodes.best_design_ids(in_phase(run, phase))
            for source in own_sources:
                states = staying if source.worker is None else {}
                spared = episodes.notable_ids(source, phase, states.values())
                spared |= {episode_id for worker, episode_id in designs if worker == source.worker}
                continued = [states[number] for number in states if checkpoints.has_envs(number)]
                old = episodes.OldEpisodes(source, phase, keep, spared, continued)
                yield StepRemoval(old, design_keys, states)

    def remove(self) -> None:
        """Removes it all, and says so in train.log."""
        log = Log(self._folders[0])
        log.open()
        for folder in self._folders:
            for table in layout.table_files(folder):
                draft_of(table).unlink(missing_ok=True)  # of a prune that was killed
        for removal in self.removals:
            try:
                removal.remove()
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
                raise RunFolderError(
                    f"the disk is too full to finish removing {removal.describe()}. Nothing else "
                    "is lost, and the run still resumes. Free some room, and prune again"
                ) from None
            log.info(f"Pruned {removal.describe()}.")


@contextmanager
def stopped(run_dir: Path, *, locked: bool) -> Iterator[None]:
    """Raises RunFolderError if the learner or any worker is running.

    locked: whether to keep them from starting within the block. That needs write access.
    """
    folders = [source.folder for source in find_sources(run_dir)]
    for folder in folders:
        if lock.in_use(folder):
            raise RunFolderError(
                f"{folder} is running, so nothing is pruned. Stop it first (tfa-monitor pause)"
            )
    with ExitStack() as locks:
        if locked:
            for folder in folders:
                locks.callback(lock.acquire(folder).release)
        yield

"""Reads a run's checkpoints with no TensorFlow, and removes those that the user has chosen."""

import json
import mmap
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from tfa_monitor.checkpoints.state import RunState
from tfa_monitor.errors import RunFolderError
from tfa_monitor.store import best, layout
from tfa_monitor.store.files import replace_file, sync
from tfa_monitor.store.kept import Ledger
from tfa_monitor.store.read.run import RunReader
from tfa_monitor.wording import counted, listed

# A data file holds a string tensor as its plain bytes, and every format's state begins like this.
_STATE = re.compile(rb'\{(?:"format": \d+, )?"counters": \[[ -~\s]+')
_LISTED_PATH = "all_model_checkpoint_paths:"
_LISTED_TIME = "all_model_checkpoint_timestamps:"


class Checkpoints:
    """The checkpoints of one run.

    files: each number's files, complete or not.
    states: the state of each complete one, oldest first. It is None if it cannot be read.
    """

    def __init__(self, run: RunReader) -> None:
        self._run = run
        self.files = layout.checkpoint_files(run.path / layout.CHECKPOINT_FOLDER)
        self.states = {
            number: _read_state(paths)
            for number, paths in self.files.items()
            if paths[0].name == f"{layout.checkpoint_name(number)}.index"
        }

    def staying(self, chosen: Collection[int]) -> dict[int, RunState]:
        """Returns the states of all but the chosen ones.

        Raises RunFolderError if one has data but no state, since pruning steps would cut it off
        from its tables for good.
        """
        found = {}
        for number, state in self.states.items():
            if number in chosen:
                continue
            if state is not None:
                found[number] = state
            elif len(self.files[number]) > 1:
                name = layout.checkpoint_name(number)
                raise RunFolderError(
                    f"{name} cannot be read, so no steps are pruned. Put the original back, or "
                    f"remove it with --checkpoints {name}. If it is the newest, resume the run once"
                )
        return found

    def has_envs(self, number: int) -> bool:
        """Whether a resume from this checkpoint may continue the episodes that were open."""
        state = self.states[number]
        names = [path.stem for path in self.files[number]]
        return bool(state and state.exact and layout.trackables_name(number) in names)

    def choose(self, names: Sequence[str], keep_newest: int | None) -> list[int]:
        """Returns the named checkpoints, and those older than the newest that need not stay.

        Raises RunFolderError if a named one must stay, or the run never had it.
        """
        named = {self._number_of(name) for name in names} & self.states.keys()
        older = [] if keep_newest is None else list(self.states)[:-keep_newest]
        reasons = self.reasons_to_stay({*named, *older})
        for number in sorted(named & reasons.keys()):
            raise RunFolderError(
                f"{layout.checkpoint_name(number)} cannot be removed: {reasons[number]}. "
                "Nothing was removed"
            )
        return sorted({*named, *older} - reasons.keys())

    def reasons_to_stay(self, unwanted: Collection[int]) -> dict[int, str]:
        """Says why each checkpoint that must stay must, even if it is `unwanted`."""
        reasons = {}
        for number, state in reversed(self.states.items()):
            reasons[number] = "a resume needs it"
            if state is not None and not state.resume_skips:
                break
        for number in self._best():
            reasons.setdefault(number, "it is the best")
        staying = [number for number in self.states if number in reasons or number not in unwanted]
        for number in staying:  # which grows, since a needed one may need others
            state = self.states[number] or RunState()
            for needed in map(layout.checkpoint_number, state.needs):
                if needed is not None and needed in self.states and needed not in reasons:
                    reasons[needed] = f"{layout.checkpoint_name(number)} needs it"
                    staying.append(needed)
        return reasons

    def _best(self) -> list[int]:
        """Returns the best one, and the best by the run's own scores, which a resume goes by."""
        ledger = Ledger.read(self._run.path) or Ledger()
        on_disk = [entry for entry in ledger.kept if entry.number in self.states]
        found = [self._run.best(), best.best(replace(ledger, kept=on_disk), ())]
        return [each.number for each in found if each is not None]

    def _number_of(self, given: str) -> int:
        """Takes "ckpt-3", its path, or "3". One that is gone already is no error."""
        name = Path(given).name.removesuffix(".index")
        number = layout.checkpoint_number(f"ckpt-{name}" if name.isdecimal() else name)
        parent = Path(given).parent
        own_folder = self._run.path / layout.CHECKPOINT_FOLDER
        is_elsewhere = parent != Path() and parent.resolve() != own_folder.resolve()
        if number is None or is_elsewhere or not 0 < number <= max(self.states, default=0):
            raise RunFolderError(
                f"{self._run.path} has no checkpoint {given!r}; its checkpoints: "
                f"{_names(self.states) or 'none'}"
            )
        return number


class CheckpointRemoval:
    """The chosen checkpoints, and the files that a killed removal has left of older ones.

    freed_bytes: what their files take.
    """

    def __init__(self, run_dir: Path, checkpoints: Checkpoints, chosen: Sequence[int]) -> None:
        self._run_dir = run_dir
        self._chosen = chosen
        self._staying = checkpoints.states.keys() - chosen
        newest = max(self._staying, default=0)
        self._files = {
            number: paths
            for number, paths in checkpoints.files.items()
            if number < newest and number not in self._staying
        }
        paths = [path for paths in self._files.values() for path in paths]
        self.freed_bytes = sum(path.stat().st_size for path in paths)

    @property
    def is_empty(self) -> bool:
        return not self._files

    def describe(self) -> str:
        if not self._chosen:
            return f"what is left of {_names(self._files)}"
        return f"{counted(len(self._chosen), 'checkpoint')}: {_names(self._chosen)}"

    def remove(self) -> None:
        """Deletes the files. A checkpoint is whole until its index goes, and absent from then."""
        folder = self._run_dir / layout.CHECKPOINT_FOLDER
        for number in reversed(self._chosen):  # a newer one may need an older one
            self._files[number][0].unlink()
        sync(folder)
        try:
            self._update_lists(folder)
        finally:  # even if the disk is too full for the lists, which a start writes anew
            for paths in self._files.values():
                for path in paths:
                    path.unlink(missing_ok=True)

    def _update_lists(self, folder: Path) -> None:
        if ledger := Ledger.read(self._run_dir):
            kept = [entry for entry in ledger.kept if entry.number in self._staying]
            replace(ledger, kept=kept).write(self._run_dir)
        state_file = folder / layout.CHECKPOINT_STATE
        if state_file.is_file():
            lines = state_file.read_text(errors="replace").splitlines(keepends=True)
            replace_file(state_file, "".join(_listing_only(lines, self._staying)).encode())


def _listing_only(lines: Sequence[str], numbers: Collection[int]) -> list[str]:
    """Takes all other checkpoints out of the lines of TensorFlow's state file."""
    wanted = {f'{_LISTED_PATH} "{layout.checkpoint_name(number)}"' for number in numbers}
    paths = [index for index, line in enumerate(lines) if line.startswith(_LISTED_PATH)]
    times = [index for index, line in enumerate(lines) if line.startswith(_LISTED_TIME)]
    dropped: set[int] = set()
    for path, time in zip(paths, times, strict=False):
        if lines[path].strip() not in wanted:
            dropped |= {path, time}
    return [line for index, line in enumerate(lines) if index not in dropped]


def _names(numbers: Iterable[int]) -> str:
    names = [layout.checkpoint_name(number) for number in numbers]
    return listed(names, most=len(names))


def _read_state(paths: Sequence[Path]) -> RunState | None:
    """Returns the state in one checkpoint's files, or None if they are damaged."""
    for path in paths:
        if not path.match("ckpt-*.data-*") or not path.stat().st_size:
            continue
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            texts = _STATE.findall(data)
        for text in texts:
            with suppress(ValueError, KeyError, msgspec.ValidationError):
                stored, _ = json.JSONDecoder().raw_decode(text.decode())
                return RunState.from_stored(_without_bulk(stored))
    return None


def _without_bulk(stored: Mapping[str, object]) -> dict[str, object]:
    """Empties the large parts that pruning does not use, since all states are held at once."""
    bulk = ("ledger", "random_streams", "optimizers")
    return {key: None if key in bulk else value for key, value in stored.items()}

"""Replaces one writer's tables with copies that lack the steps of its ordinary old episodes."""

import shutil
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from tfa_monitor.checkpoints.state import RunState
from tfa_monitor.pruning.episodes import OldEpisodes
from tfa_monitor.pruning.rows import RowFilter, draft_of
from tfa_monitor.store import best, layout
from tfa_monitor.store.files import read_json, sync, write_json
from tfa_monitor.store.offsets import FileOffset, describe_change, offset_at
from tfa_monitor.store.pruned import Pruned
from tfa_monitor.store.status import WriterStatus
from tfa_monitor.wording import counted, listed


class StepRemoval:
    """The steps of one writer's old episodes in one phase.

    design_keys: the keys of the env's info that stay for every step.
    states: those of the writer's checkpoints that stay, by number.
    freed_bytes: the size of the rows that go.
    """

    def __init__(
        self, old: OldEpisodes, design_keys: Collection[str], states: Mapping[int, RunState]
    ) -> None:
        self._old = old
        self._folder = old.source.folder
        self._states = states
        filters = old.filters(design_keys) if old.count else ()
        freed = {table: table.freed_bytes() for table in filters}
        self.freed_bytes = sum(freed.values())
        # The smallest copy first, since each table makes room for the next.
        self._tables = [table for table in freed if freed[table]]
        self._tables.sort(key=lambda table: table.path.stat().st_size - freed[table])

    @property
    def is_empty(self) -> bool:
        return not self._tables

    def describe(self) -> str:
        old = self._old
        where = best.phase_in_words(old.phase)
        if old.source.worker is not None:
            where += f" of worker {old.source.worker!r}"
        tables = listed(sorted(self._name(table) for table in self._tables))
        return (
            f"the steps of ordinary episodes in {where}, up to env step "
            f"{old.until_env_steps:,} ({counted(old.count, 'episode')}), from {tables}"
        )

    def remove(self) -> None:
        """Prunes each table. After a kill or an error, a table is either as it was or pruned."""
        for table in self._tables:
            draft = draft_of(table.path)
            try:
                self._prune(table, draft)
            finally:
                draft.unlink(missing_ok=True)

    def _prune(self, table: RowFilter, draft: Path) -> None:
        """Makes the other files true of both the table and its draft, and only then swaps them."""
        name = self._name(table)
        pruned = Pruned.read(self._folder)
        offsets = self._offsets(pruned, name)
        reported = WriterStatus.read(self._folder).lengths.get(name)
        lengths = {reported or 0, *(offset.length for offset in offsets.values())}
        with draft.open("wb") as file:
            new_lengths = table.copy_to(file, lengths)
        shutil.copymode(table.path, draft)
        sync(draft)

        if offsets:
            for checkpoint, offset in offsets.items():
                both = [offset, offset_at(draft, new_lengths[offset.length])]
                pruned.offsets.setdefault(checkpoint, {})[name] = both
            pruned.write(self._folder)
        self._edit(layout.MANIFEST, self._note_pruned_until)
        if reported is not None:  # with no length, a restarted worker reads the table from its top
            self._edit(layout.STATUS, lambda status: status["lengths"].pop(name))
        sync(self._folder)

        draft.replace(table.path.resolve())
        sync(draft.parent)
        if reported is not None:
            length = {name: new_lengths[reported]}
            self._edit(layout.STATUS, lambda status: status["lengths"].update(length))

    def _offsets(self, pruned: Pruned, name: str) -> dict[str, FileOffset]:
        """Returns where each checkpoint's rows end. One that the table does not match has none."""
        found = {}
        for number, state in self._states.items():
            offset = pruned.offsets_of(self._folder, number, state.tables).get(name)
            if offset is not None and describe_change(self._folder / name, offset) is None:
                found[layout.checkpoint_name(number)] = offset
        return found

    def _note_pruned_until(self, manifest: dict[str, Any]) -> None:
        until = manifest.setdefault("pruned_until", {})
        phase = self._old.phase
        until[phase] = max(until.get(phase, 0), self._old.until_env_steps)

    def _edit(self, file: str, edit: Callable[[dict[str, Any]], object]) -> None:
        """Changes some keys of a JSON file. Only a resume upgrades the rest of an older format."""
        content = read_json(self._folder / file, dict[str, Any])
        edit(content)
        write_json(self._folder / file, content)

    def _name(self, table: RowFilter) -> str:
        return table.path.relative_to(self._folder).as_posix()

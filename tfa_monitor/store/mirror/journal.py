"""One writer's commits in a mirror, and the files that they add up to."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated

import msgspec

from tfa_monitor.errors import RunFolderError
from tfa_monitor.store.mirror.identity import Identity
from tfa_monitor.store.mirror.remote import Remote

COMMITS = "commits"
OBJECTS = "objects"
MAX_OBJECT_BYTES = 8 << 20
MAX_INTERVAL_SECONDS = 60.0

# A mounted drive uploads its files in any order, so its last commits may lack their objects.
_MAX_COMMITS_PASSED_OVER = 20
_COMMITS_AT_ONCE = 64
_Size = Annotated[int, msgspec.Meta(ge=0, le=MAX_OBJECT_BYTES)]


class Piece(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """Some bytes of a file: where they are among the objects, and their CRC-32."""

    key: Annotated[str, msgspec.Meta(pattern=r"^[0-9]+/[0-9a-f-]+$")]
    offset: _Size
    size: _Size
    checksum: int


class Change(msgspec.Struct):
    """A file keeps its first `kept` pieces, and gains others.

    modified_ns: its modification time, or 0 if that was too recent to tell a later change by.
    """

    kept: int
    added: list[Piece]
    modified_ns: int


class Commit(msgspec.Struct):
    """What one copy changed.

    after: the number of the commit that it builds on, or 0.
    writer: a random name for one start of the script.
    identity: that start's experiment.
    next_in_seconds: when the next commit is due, or None if the run has closed.
    """

    number: int
    after: int
    writer: str
    identity: Identity
    wall_time: float
    next_in_seconds: float | None
    changed: dict[str, Change]
    removed: list[str]


@dataclass
class MirroredFile:
    pieces: list[Piece] = field(default_factory=list)
    modified_ns: int = 0

    @property
    def size(self) -> int:
        return total_size(self.pieces)


def total_size(pieces: list[Piece]) -> int:
    return sum(piece.size for piece in pieces)


def numbered_name(number: int) -> str:
    """Names a commit. A folder gets only 100, since mounted drives fail on large ones."""
    return f"{number // 100:06d}/{number:08d}"


class Journal:
    """Follows one writer's commits. None is ever deleted, and a number is taken only once.

    So of two machines that build on the same commit, only one succeeds.

    history: the commits that lead to `head`, oldest first.
    last_number: the highest number that is taken. It is above the head's if commits are incomplete.
    objects: the keys of the objects that are known to exist, needed or not.
    """

    def __init__(self, remote: Remote) -> None:
        self.remote = remote
        self.history: list[Commit] = []
        self.files: dict[str, MirroredFile] = {}
        self.last_number = 0
        self.objects: set[str] = set()
        self._commits: dict[int, Commit] = {}

    @property
    def head(self) -> Commit | None:
        """The newest commit of which everything has arrived."""
        return self.history[-1] if self.history else None

    @property
    def head_number(self) -> int:
        return self.history[-1].number if self.history else 0

    def needed_objects(self) -> set[str]:
        return {piece.key for file in self.files.values() for piece in file.pieces}

    def refresh(self) -> None:
        """Catches up with the store. That takes one request if nothing is new."""
        if not self.history or self.head_number != self.last_number:
            self.load()
            return
        while (content := self.remote.get(_commit_name(self.last_number + 1))) is not None:
            commit = _decode(content, self.last_number + 1)
            if commit is None or commit.after != self.head_number:
                self.load()
                return
            self._add(commit)

    def load(self) -> None:
        """Lists the store, and goes to the newest commit of which everything has arrived."""
        names = self.remote.sizes(COMMITS)
        matches = [re.fullmatch(r"\d+/(\d+)\.json", name) for name in names]
        numbers = sorted(int(match[1]) for match in matches if match)
        self._fetch([number for number in numbers if number not in self._commits])
        sizes = self.remote.sizes(OBJECTS) if numbers else {}
        self.objects = set(sizes)
        self.last_number = max(numbers, default=0)
        candidates = [0, *numbers][-_MAX_COMMITS_PASSED_OVER:]
        for number in reversed(candidates):
            if self._go_to(number) and self._has_all_pieces(sizes):
                return
        self._go_to(0)
        raise RunFolderError(
            f"{self.remote.address} is damaged: some of its {COMMITS}/ or {OBJECTS}/ are missing"
        )

    def require_head(self) -> None:
        """Raises FileNotFoundError if the head has gone, as with a drive that was unmounted."""
        if self.head is None:
            return
        content = self.remote.get(_commit_name(self.head_number))
        if content is None or _decode(content, self.head_number) != self.head:
            raise FileNotFoundError(f"{self.remote.address} has lost what was copied to it")

    def write(self, commit: Commit) -> None:
        """Adds the next commit, or raises OSError if its number is taken."""
        self.remote.create(_commit_name(commit.number), msgspec.json.encode(commit))
        self._add(commit)

    def _fetch(self, numbers: list[int]) -> None:
        for first in range(0, len(numbers), _COMMITS_AT_ONCE):
            batch = numbers[first : first + _COMMITS_AT_ONCE]
            contents = self.remote.get_all([_commit_name(number) for number in batch])
            for number, content in zip(batch, contents, strict=True):
                if commit := _decode(content or b"", number):
                    self._commits[number] = commit

    def _go_to(self, number: int) -> bool:
        """Adds up the commits that lead to `number`. Returns False if one of them is missing."""
        self.history = []
        self.files = {}
        chain = []
        while number in self._commits:
            chain.append(self._commits[number])
            number = chain[-1].after
        if number:
            return False
        for commit in reversed(chain):
            self._add(commit)
        return True

    def _has_all_pieces(self, sizes: dict[str, int]) -> bool:
        pieces = (piece for file in self.files.values() for piece in file.pieces)
        return all(piece.offset + piece.size <= sizes.get(piece.key, -1) for piece in pieces)

    def _add(self, commit: Commit) -> None:
        for name in commit.removed:
            self.files.pop(name, None)
        for name, change in commit.changed.items():
            file = self.files.setdefault(name, MirroredFile())
            file.pieces[change.kept :] = change.added
            file.modified_ns = change.modified_ns
        self._commits[commit.number] = commit
        self.history.append(commit)
        self.last_number = max(self.last_number, commit.number)


def _commit_name(number: int) -> str:
    return f"{COMMITS}/{numbered_name(number)}.json"


def _decode(content: bytes, number: int) -> Commit | None:
    """Returns None for a commit that is half written, which a plain folder may hold."""
    with suppress(msgspec.DecodeError):
        commit = msgspec.json.decode(content, type=Commit)
        if commit.after < commit.number == number:
            return commit
    return None

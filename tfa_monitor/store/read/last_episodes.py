"""The agent's last N episodes, for `Monitor.recent`, checkpoint scores and the progress bar.

Only the agent's own episodes count, as `store.policy_names` tells them apart. An episode that
lacks the quantity has the value None. `kept.Score.mean_of` averages such values.
"""

from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from tfa_monitor.store import layout, offsets, policy_names, quantities
from tfa_monitor.store.kept import RETURN, Score
from tfa_monitor.store.policy_names import Player
from tfa_monitor.store.read import episode_info
from tfa_monitor.store.read.source import Source
from tfa_monitor.store.rows import Array, Rows, present

RECENT_EPISODES = 20  # how many the "recent return" of the progress bar and of `status` averages

_MIN_WINDOW_LENGTH = 100
_ORDER = ("wall_time", "episodes")


class EpisodeHistory:
    """Gives a quantity's values in the agent's last episodes, over all resumes and workers.

    It reads a table once, and from then on only new rows. One thread at a time may use it, but any
    thread may read `recent_return`.

    folder: where this process writes its tables.
    has_own_policy: says whether this process has attached one of the agent's own policies.
    recent_return: the mean of the last RECENT_EPISODES training returns that `write` has seen.
    """

    def __init__(self, folder: Path, has_own_policy: Callable[[], bool]) -> None:
        self._folder = folder
        self._has_own_policy = has_own_policy
        self._windows: dict[tuple[str, str], EpisodeWindow] = {}  # by quantity and phase
        self._followers: dict[tuple[str, str, Path], TableFollower] = {}  # and by writer
        self._returns = EpisodeWindow(RETURN, RECENT_EPISODES)
        self.recent_return: float | None = None

    def write(self, rows: Rows) -> None:
        """Takes rows that have just been written, of any table."""
        if rows.table != layout.EPISODES:
            return
        for (_, phase), window in self._windows.items():
            if phase == rows.phase:
                window.write(rows)
        if rows.phase == "train":
            self._returns.write(rows)
            score = Score.mean_of(self._own_values([self._returns], "train", RECENT_EPISODES))
            self.recent_return = None if score is None else score.value

    def last(
        self, quantity: str, phase: str, count: int, *, is_closed: bool = False
    ) -> list[float | None]:
        """Returns the values of the last `count` or fewer episodes, oldest first.

        is_closed: whether `write` gets no more rows, so that only the tables are up to date.
        """
        workers = layout.worker_folders(self._folder).values()
        if workers or is_closed:
            folders = [self._folder, *workers]
            windows = [self._follower(quantity, phase, folder, count).look() for folder in folders]
        else:
            windows = [self._window_in_memory(quantity, phase, count)]
        return self._own_values(windows, phase, count)

    def ends_with_agent(self, quantity: str) -> bool:
        """Whether `last` has given, from memory, training episodes that are surely the agent's.

        Its next answer then differs only by the agent's next episodes.
        """
        window = self._windows.get((quantity, "train"))
        return window is not None and Player.AGENT in window.by_player

    def _follower(self, quantity: str, phase: str, folder: Path, count: int) -> "TableFollower":
        follower = self._followers.get((quantity, phase, folder))
        if follower is None or follower.length < count:
            follower = TableFollower(folder, phase, quantity, _window_length(count))
            self._followers[quantity, phase, folder] = follower
        return follower

    def _window_in_memory(self, quantity: str, phase: str, count: int) -> "EpisodeWindow":
        """Returns a window that `write` keeps up to date. The table fills it the first time."""
        window = self._windows.get((quantity, phase))
        if window is None or window.length < count:
            window = TableFollower(self._folder, phase, quantity, _window_length(count)).look()
            self._windows[quantity, phase] = window
        return window

    def _own_values(
        self, windows: Sequence["EpisodeWindow"], phase: str, count: int
    ) -> list[float | None]:
        is_attached = self._has_own_policy() or any(window.has_own_policy for window in windows)
        return _merge(windows, count, has_own_policy=is_attached and phase == "train")


def _window_length(count: int) -> int:
    """Leaves room to spare, so that a later and larger count seldom reads the table again."""
    return max(2 * count, _MIN_WINDOW_LENGTH)


class _Episode(NamedTuple):
    wall_time: float
    value: float | None
    has_all_info: bool


class EpisodeWindow:
    """One quantity of one writer's last `length` episodes, for each kind of player."""

    def __init__(self, quantity: str, length: int) -> None:
        self.quantity = quantity
        self.length = length
        self.has_own_policy = False  # as the writer's run.json says
        self.has_quantity = False  # some episode has had it
        self.by_player: dict[Player, deque[_Episode]] = {}

    def write(self, rows: Rows) -> None:
        """Takes rows of episodes.csv."""
        values = rows.numbers(self.quantity)
        self.add(rows.arrays["policy"], rows.arrays["wall_time"], values, rows.has_all_info)

    def add(
        self, policies: Array, wall_times: Array, values: Array | None, has_all_info: Array | bool
    ) -> None:
        """Takes episodes as columns. `values` is None if none of them has the quantity."""
        if values is None:
            values = np.ma.masked_all(len(policies))
        self.has_quantity |= bool(present(values).any())
        has_all_info = np.broadcast_to(has_all_info, len(policies))
        names = policies.tolist()
        player_by_name = {name: policy_names.player_of(name) for name in set(names)}
        players = np.array([player_by_name[name] for name in names])
        for player in set(player_by_name.values()):
            last = np.flatnonzero(players == player)[-self.length :]
            episodes = self.by_player.setdefault(player, deque(maxlen=self.length))
            numbers = values[last].astype(np.float64).tolist()
            episodes.extend(
                map(_Episode, wall_times[last].tolist(), numbers, has_all_info[last].tolist())
            )


def _merge(
    windows: Sequence[EpisodeWindow], count: int, *, has_own_policy: bool
) -> list[float | None]:
    """Merges the writers' windows into the values of the agent's last episodes, oldest first."""
    players = {player for window in windows for player in window.by_player}
    player = policy_names.own_player(players, has_own_policy=has_own_policy)
    episodes = [episode for window in windows for episode in window.by_player.get(player, ())]
    if len(windows) > 1:
        episodes.sort(key=lambda episode: episode.wall_time)
    # Once a key has turned up, `info=True` shows that the episodes before did not report it.
    counts_zeros = any(
        window.has_quantity and quantities.is_zero_if_unreported(window.quantity)
        for window in windows
    )
    return [
        0.0 if value is None and has_all_info and counts_zeros else value
        for _, value, has_all_info in episodes[-count:]
    ]


class TableFollower:
    """Keeps an `EpisodeWindow` up to date with one writer's tables, and parses only new rows.

    It starts again if a table was rewound or edited.
    """

    def __init__(self, folder: Path, phase: str, quantity: str, length: int) -> None:
        self.length = length
        self._folder = folder
        self._phase = phase
        self._quantity = quantity
        self._size_and_time: tuple[int, int] | None = None  # of episodes.csv at the last look
        self._start_again()

    def _start_again(self) -> None:
        self._window = EpisodeWindow(self._quantity, self.length)
        self._read_up_to: dict[Path, offsets.FileOffset] = {}
        self._unmatched_info: pl.DataFrame | None = None  # of episodes whose row is still to come

    def look(self) -> EpisodeWindow:
        """Reads what is new, and returns the window."""
        path = self._folder / layout.in_phase(layout.EPISODES, self._phase)
        size_and_time = None
        if path.is_file():
            stat = path.stat()
            size_and_time = (stat.st_size, stat.st_mtime_ns)
        if size_and_time != self._size_and_time:
            self._read(Source(self._folder))
            self._size_and_time = size_and_time
        return self._window

    def _read(self, source: Source) -> None:
        if any(offsets.describe_change(path, offset) for path, offset in self._read_up_to.items()):
            self._start_again()
        self._window.has_own_policy = source.manifest.has_own_policy
        columns = [*_ORDER, "episode_id", "policy", self._quantity]
        batches = self._new_rows(source, layout.EPISODES, columns)
        if not batches:
            return
        episodes = pl.concat(batches).sort(_ORDER, maintain_order=True)
        if self._quantity in episodes.columns:
            value = pl.col(self._quantity).cast(pl.Float64, strict=False)
            episodes = episodes.with_columns(value=value, has_all_info=False)
        else:
            episodes = self._with_info(episodes, source)
        arrays = Rows.from_frame(layout.EPISODES, self._phase, episodes).arrays
        self._window.add(
            arrays["policy"],
            arrays["wall_time"],
            arrays["value"],
            episodes["has_all_info"].to_numpy(),
        )

    def _with_info(self, episodes: pl.DataFrame, source: Source) -> pl.DataFrame:
        """Adds the columns `value` and `has_all_info` from episode_info.csv.

        An episode's info is written before its row, so all that is needed is there by now.
        """
        _, key = quantities.parse(self._quantity)
        batches = self._new_rows(source, layout.EPISODE_INFO, ["env_steps", *episode_info.COLUMNS])
        earlier = self._unmatched_info
        if earlier is None:
            first_env_steps = batches[0]["env_steps"][0] if batches else None
            earlier = episode_info.from_metrics(source, self._phase, first_env_steps)
        parts = [earlier, *(batch.select(episode_info.COLUMNS) for batch in batches)]
        summary = pl.concat(
            part.filter(pl.col("name").is_in([key, quantities.ALL_KEYS])) for part in parts
        )
        self._unmatched_info = summary.join(episodes, "episode_id", "anti")
        marked_ids = summary.filter(name=quantities.ALL_KEYS)["episode_id"].implode()
        episodes = episodes.with_columns(
            has_all_info=pl.col("episode_id").is_in(marked_ids).fill_null(False)
        )
        return episode_info.joined(episodes, summary, self._quantity)

    def _new_rows(self, source: Source, name: str, columns: Sequence[str]) -> list[pl.DataFrame]:
        table = source.table(name, self._phase)
        known = self._read_up_to.get(table.path)
        batches = list(table.after(known.length if known else 0, columns))
        if batches:
            self._read_up_to[table.path] = offsets.offset_at(table.path, batches[-1].end)
        return [batch.frame for batch in batches]

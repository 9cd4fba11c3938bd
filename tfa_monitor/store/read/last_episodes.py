"""One quantity of the agent's last episodes, for a reader who looks again and again."""

from collections import deque
from collections.abc import Iterable, Sequence
from operator import itemgetter
from pathlib import Path

import numpy as np
import polars as pl

from tfa_monitor.store import layout, offsets, policy_names, quantities
from tfa_monitor.store.policy_names import Player
from tfa_monitor.store.read import episode_info
from tfa_monitor.store.read.source import Source
from tfa_monitor.store.rows import Array, Rows

_ORDER = ("wall_time", "episodes")


class LastEpisodes:
    """The last `length` episodes of each kind of player. One that lacks the quantity has None."""

    def __init__(self, quantity: str, length: int) -> None:
        self.quantity = quantity
        self.length = length
        self.has_own_policy = False  # as the writer's run.json said
        self.by_player: dict[Player, deque[tuple[float, float | None]]] = {}

    def write(self, rows: Rows) -> None:
        """Takes rows of episodes.csv."""
        self.add(rows.cells["policy"], rows.cells["wall_time"], rows.numbers(self.quantity))

    def add(self, policies: Array, wall_times: Array, values: Array | None) -> None:
        if values is None:
            values = np.ma.masked_all(len(policies))
        names = policies.tolist()
        player_by_name = {name: policy_names.player_of(name) for name in set(names)}
        players = np.array([player_by_name[name] for name in names])
        for player in set(player_by_name.values()):
            own = np.flatnonzero(players == player)[-self.length :]
            episodes = self.by_player.setdefault(player, deque(maxlen=self.length))
            numbers = values[own].astype(np.float64).tolist()
            episodes.extend(zip(wall_times[own].tolist(), numbers, strict=True))


def own_values(
    writers: Sequence[LastEpisodes], count: int, *, has_own_policy: bool
) -> list[float | None]:
    """The values of the agent's last `count` or fewer episodes over all writers, oldest first."""
    players = {player for writer in writers for player in writer.by_player}
    player = policy_names.counted(players, has_own_policy=has_own_policy)
    episodes = [episode for writer in writers for episode in writer.by_player.get(player, ())]
    if len(writers) > 1:
        episodes.sort(key=itemgetter(0))
    return [value for _, value in episodes[-count:]]


class TableFollower:
    """Keeps `LastEpisodes` level with one writer's tables, and parses only the rows that are new.

    It starts again if a table was rewound or edited.
    """

    def __init__(self, folder: Path, phase: str, quantity: str, length: int) -> None:
        self.length = length
        self._folder = folder
        self._phase = phase
        self._last = LastEpisodes(quantity, length)
        self._stamp: tuple[int, int] | None = None
        self._offsets: dict[Path, offsets.FileOffset] = {}
        self._info_ahead: pl.DataFrame | None = None  # of episodes whose row was still to come

    def look(self) -> LastEpisodes:
        path = self._folder / layout.in_phase(layout.EPISODES, self._phase)
        stat = path.stat() if path.is_file() else None
        stamp = (stat.st_size, stat.st_mtime_ns) if stat else None
        if stamp != self._stamp:
            self._read(Source(self._folder))
            self._stamp = stamp
        return self._last

    def _read(self, source: Source) -> None:
        if any(offsets.fault(path, offset) for path, offset in self._offsets.items()):
            self._last = LastEpisodes(self._last.quantity, self.length)
            self._offsets = {}
            self._info_ahead = None
        self._last.has_own_policy = source.manifest.has_own_policy
        quantity = self._last.quantity
        columns = dict.fromkeys([*_ORDER, "episode_id", "policy", quantity])
        batches = self._new_rows(source, layout.EPISODES, columns)
        if not batches:
            return
        episodes = pl.concat(batches).sort(_ORDER, maintain_order=True)
        if quantity in episodes.columns:
            episodes = episodes.with_columns(value=pl.col(quantity).cast(pl.Float64, strict=False))
        else:
            episodes = self._with_info(episodes, source)
        rows = Rows.from_frame(layout.EPISODES, self._phase, episodes).cells
        self._last.add(rows["policy"], rows["wall_time"], rows["value"])

    def _with_info(self, episodes: pl.DataFrame, source: Source) -> pl.DataFrame:
        """An episode's info is written before its row, so by now all that is needed is there."""
        _, key = quantities.parse(self._last.quantity)
        batches = self._new_rows(source, layout.EPISODE_INFO, ["env_steps", *episode_info.COLUMNS])
        earlier = self._info_ahead
        if earlier is None:
            first_env_steps = batches[0]["env_steps"][0] if batches else None
            earlier = episode_info.from_metrics(source, self._phase, first_env_steps)
        parts = [earlier, *(batch.select(episode_info.COLUMNS) for batch in batches)]
        summary = pl.concat(part.filter(name=key) for part in parts)
        self._info_ahead = summary.join(episodes, "episode_id", "anti")
        return episode_info.joined(episodes, summary, self._last.quantity)

    def _new_rows(self, source: Source, name: str, columns: Iterable[str]) -> list[pl.DataFrame]:
        table = source.table(name, self._phase)
        known = self._offsets.get(table.path)
        batches = list(table.after(known.length if known else 0, list(columns)))
        if batches:
            self._offsets[table.path] = offsets.offset_at(table.path, batches[-1][1])
        return [batch for batch, _ in batches]

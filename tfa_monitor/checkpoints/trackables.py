"""Where a checkpoint has its trackables.

The small ones are in ckpt-N itself. The large ones and the envs are in trackables-N, which is
deleted for all but the newest checkpoints.
"""

from pathlib import Path
from typing import NamedTuple

from tfa_monitor.checkpoints.saved_graph import SavedGraph, exists
from tfa_monitor.store import layout
from tfa_monitor.store.archive.contents import is_export

LARGE_BYTES = 10_000_000

# These names are stored.
SMALL = "trackables"  # in ckpt-N
PICKLES = "tfa_monitor_pickles"  # beside the trackables, in either file
AGENT = "tfa_monitor_agent"  # in trackables-N, if an optimizer spans the two files


class Place(NamedTuple):
    """A node of a checkpoint's file, whose children are trackables."""

    contents: SavedGraph
    node: int

    def find(self, name: str) -> int | None:
        return self.contents.find(name, start=self.node)


class SavedTrackables:
    """The trackables of one checkpoint. A checkpoint that the monitor did not write is one file."""

    def __init__(self, prefix: Path) -> None:
        self.main = SavedGraph(prefix)
        self.places = _places(self.main)

    def find(self, name: str) -> list[tuple[Place, int]]:
        """Returns each place that holds the trackable `name`, with the trackable's node there."""
        nodes = [(place, place.find(name)) for place in self.places]
        return [(place, node) for place, node in nodes if node is not None]

    def lacks(self, name: str) -> str:
        """Says that the checkpoint does not hold `name`, and why if that is known."""
        lacking = f"{self.main.prefix.name} does not hold {name!r}"
        if is_export(self.main.prefix.parent.parent):
            return f"An export holds only the trackables that --trackables named, so {lacking}"
        if name not in self.main.inventory.large:
            return lacking
        return (
            f"Only the Keep(last=…) newest checkpoints keep a trackable of over "
            f"{LARGE_BYTES // 10**6} MB, so {lacking}"
        )


def _places(main: SavedGraph) -> list[Place]:
    if main.state is None:
        return [Place(main, 0)]
    places = []
    if (small := main.find(SMALL)) is not None:
        places.append(Place(main, small))
    if exists(large := layout.trackables_prefix(main.prefix)):
        places.append(Place(SavedGraph(large), 0))
    return places


def has_all_files(prefix: Path) -> bool:
    """Whether a checkpoint still has its large trackables and its envs, or never had any."""
    if not exists(prefix):
        return False
    has_large_file = exists(layout.trackables_prefix(prefix))
    return has_large_file or not SavedGraph(prefix).inventory.has_large_file

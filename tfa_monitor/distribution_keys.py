"""The keys under which a policy's distribution travels from a step to its row.

`adapters/policies/` writes these fields with TensorFlow, and `recording/rows/` reads them without.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

UNIFORM_ENTROPY = "uniform_entropy"  # the log of how many actions were allowed


class NormalPart(NamedTuple):
    """A part of the action that is sampled from normal distributions, one for each element.

    action: the key of that part's field.
    squashed_to: a centre and a half-width, if the action is centre + half-width × tanh(sample).
    """

    action: str
    squashed_to: tuple[NDArray[np.floating], NDArray[np.floating]] | None

    @property
    def keys(self) -> tuple[str, str]:
        """The keys of its mean and its scale."""
        return f"mean of {self.action}", f"scale of {self.action}"


class DensityBounds(NamedTuple):
    """The values at which a part of the action stands for many samples, and so has no density.

    action: the key of that part's field.
    """

    action: str
    low: NDArray[np.number]
    high: NDArray[np.number]


def logits_key(probabilities_key: str) -> str:
    """The key of the logits that a step may record in place of these probabilities."""
    return f"logits of {probabilities_key}"

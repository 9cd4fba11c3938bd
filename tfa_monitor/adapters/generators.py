"""Python's and NumPy's global generators, and the entropy from which unseeded ones start."""

import json
import random
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import numpy as np

_ENTROPY = random.Random()


def seed(number: int) -> None:
    random.seed(number)
    np.random.seed(number)
    _ENTROPY.seed(f"entropy {number}")


def replace_entropy(undo: ExitStack) -> None:
    """So that `default_rng()` with no seed, and an unseeded gym or gymnasium env, follow `seed`."""
    undo.enter_context(patch.object(np.random.bit_generator, "randbits", _ENTROPY.getrandbits))


def new_seed() -> int:
    return _ENTROPY.getrandbits(32)


def states() -> dict[str, Any]:
    """As JSON."""
    found = {
        "python": random.getstate(),
        "numpy": np.random.get_state(legacy=False),
        "entropy": _ENTROPY.getstate(),
    }
    return dict(json.loads(json.dumps(found, default=lambda array: array.tolist())))


def set_states(saved: dict[str, Any]) -> None:
    for name, set_state in (("python", random.setstate), ("entropy", _ENTROPY.setstate)):
        version, words, spare_normal = saved[name]
        set_state((version, tuple(words), spare_normal))
    if saved["numpy"]["bit_generator"] == np.random.get_state(legacy=False)["bit_generator"]:
        np.random.set_state(saved["numpy"])

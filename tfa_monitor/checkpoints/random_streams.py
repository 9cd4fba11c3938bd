"""The global random streams, which every checkpoint holds as JSON."""

import zlib
from typing import Any

import tensorflow as tf

from tfa_monitor.adapters import generators, random_ops
from tfa_monitor.adapters.tensorflow_internals import eager_context, global_generator


def read() -> dict[str, Any]:
    found = generators.states()
    if (generator := global_generator()) is not None:
        found["generator"] = [generator.state.numpy().tolist(), int(generator.algorithm)]
    if (position := random_ops.position()) is not None:
        found["ops"] = position.numpy().tolist()
    return found


def restore(saved: dict[str, Any], place: Any) -> None:
    """TensorFlow's own ops cannot be put back. They get a seed made of theirs and of `place`."""
    generators.set_states(saved)
    if "generator" in saved:
        state, algorithm = saved["generator"]
        if (generator := global_generator()) is not None and generator.algorithm == algorithm:
            generator.reset(state)
        else:
            tf.random.set_global_generator(tf.random.Generator.from_state(state, algorithm))
    if "ops" in saved and (position := random_ops.position()) is not None:
        position.assign(saved["ops"])
    else:
        move_on(place)


def move_on(place: Any) -> None:
    """So that a seeded script does not draw again the noise that it began with."""
    if (seed := eager_context.global_seed()) is not None:
        tf.random.set_seed(zlib.crc32(repr((seed, place)).encode()) >> 1)

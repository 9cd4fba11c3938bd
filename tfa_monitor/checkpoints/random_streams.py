"""The global random streams, which every checkpoint holds as JSON."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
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
    _put_back(saved)
    if "ops" not in saved or random_ops.position() is None:
        move_on(place)


def _put_back(saved: dict[str, Any]) -> None:
    generators.set_states(saved)
    if "generator" in saved:
        state, algorithm = saved["generator"]
        if (generator := global_generator()) is not None and generator.algorithm == algorithm:
            generator.reset(state)
        else:
            tf.random.set_global_generator(tf.random.Generator.from_state(state, algorithm))
    if "ops" in saved and (position := random_ops.position()) is not None:
        position.assign(saved["ops"])


def seed(number: int) -> None:
    """Not TensorFlow's own ops, whose seed would restart every function's stream."""
    generators.seed(number)
    if (generator := global_generator()) is not None:
        generator.reset_from_seed(number)
    random_ops.start(number)


@contextmanager
def set_aside() -> Iterator[None]:
    """What is drawn inside comes from other streams, and leaves these where they were."""
    saved = read()
    seed(zlib.crc32(repr(saved).encode()))
    try:
        yield
    finally:
        _put_back(saved)


def move_on(place: Any) -> None:
    """So that a seeded script does not draw again the noise that it began with."""
    if (own := eager_context.global_seed()) is not None:
        tf.random.set_seed(zlib.crc32(repr((own, place)).encode()) >> 1)

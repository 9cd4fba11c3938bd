"""Seeds and renders an env, whatever wraps it and wherever it lives."""

import os
import random
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import tensorflow as tf
from tf_agents.environments import BatchedPyEnvironment, ParallelPyEnvironment

from tfa_monitor.adapters import envs, generators, pickling
from tfa_monitor.adapters.env_queries import Answer

# pygame, which gym draws with, then opens no window and needs no display.
_HEADLESS = {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy"}


def _layers(env: Any) -> list[Any]:
    """It, and whatever has a `step` and is reached through its attributes."""
    found = [env]
    for holder in found:
        for held in list(getattr(holder, "__dict__", {}).values()):
            if hasattr(type(held), "step") and all(held is not seen for seen in found):
                found.append(held)
    return found


def _ask(env: Any, questions: Callable[[int], Callable[[Any], Answer]]) -> list[Answer]:
    """`questions` gives one for each place in the batch."""
    batch = envs.batch_behind(envs.python_env(env), "wrapped_env")
    if isinstance(batch, ParallelPyEnvironment):
        return envs.ask_workers(batch, [questions(i) for i in range(batch.batch_size)])
    members = batch.envs if isinstance(batch, BatchedPyEnvironment) else [batch]
    return [questions(index)(member) for index, member in enumerate(members)]


def seed(env: Any, seeds: list[int]) -> None:
    """One for each env of the batch, so that its next episode depends on nothing else."""
    if envs.python_env(env) is None:
        _seed_generators(env, seeds[0])
        return
    is_parallel = isinstance(
        envs.batch_behind(envs.python_env(env), "wrapped_env"), ParallelPyEnvironment
    )
    for answer in _ask(env, lambda index: partial(_seed, seeds[index], is_parallel)):
        if answer.error:
            raise ValueError(f"the env could not be seeded: {answer.error}")


def _seed(number: int, has_own_process: bool, env: Any) -> Answer:
    try:
        if has_own_process:
            generators.seed(number)
        layers = _layers(env)
        for layer in layers:
            _seed_generators(layer, number)
        # TF-Agents' own `seed` only passes the call on, to gym, whose generator is set above.
        for layer in (x for x in layers if hasattr(type(x), "seed")):
            if not type(layer).seed.__module__.startswith(("tf_agents.", "gym.core")):
                with suppress(NotImplementedError):
                    layer.seed(number)
                break
    except Exception as error:  # the user's code, which may run in a process that must not die
        return Answer(error=repr(error))
    return Answer()


def _seed_generators(holder: Any, number: int) -> None:
    if pickling.is_env(holder) and hasattr(type(holder), "np_random"):
        _ = holder.np_random  # gym creates it when it is first asked for
    for index, held in enumerate(list(getattr(holder, "__dict__", {}).values())):
        own = number + index
        if isinstance(held, np.random.Generator):
            held.bit_generator.state = type(held.bit_generator)([number, index]).state
        elif isinstance(held, np.random.RandomState | random.Random):
            held.seed(own)
        elif isinstance(held, tf.random.Generator):
            held.reset_from_seed(own)


def frame(env: Any) -> Answer:
    """The first env's picture, as [height, width, 3] bytes."""
    if envs.python_env(env) is None:
        return Answer(error="an env that lives in the graph has no render")
    return _ask(env, lambda index: _nothing if index else _render)[0]


def _nothing(_env: Any) -> Answer:
    return Answer()


def _render(env: Any) -> Answer:
    inner = next((x for x in _layers(env) if pickling.is_gymnasium_env(x)), None)
    if inner is not None and inner.render_mode != "rgb_array":
        return Answer(error='its gymnasium env was not made with render_mode="rgb_array"')
    try:
        with patch.dict(os.environ, _HEADLESS):
            picture = np.asarray(env.render(mode="rgb_array") if inner is None else inner.render())
    except Exception as error:  # the user's code
        return Answer(error=f"its render raised {error!r}")
    picture = picture[0] if picture.ndim == 4 else picture
    picture = picture[..., None] if picture.ndim == 2 else picture
    if picture.ndim != 3 or picture.shape[-1] not in (1, 3, 4) or not picture.size:
        return Answer(error=f"its render gave no picture, but an array of shape {picture.shape}")
    if picture.dtype.kind in "fb" and picture.max() <= 1:
        picture = picture * 255
    colours = np.broadcast_to(picture[..., :3], (*picture.shape[:2], 3))
    return Answer(np.nan_to_num(colours).clip(0, 255).astype(np.uint8))

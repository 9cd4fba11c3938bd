"""Asks each env of a batch for its info or state, wherever the env lives."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tf_agents.environments.batched_py_environment import BatchedPyEnvironment
from tf_agents.environments.parallel_py_environment import ParallelPyEnvironment
from tf_agents.environments.py_environment import PyEnvironment
from tf_agents.environments.wrappers import PyEnvironmentBaseWrapper

from tfa_monitor.adapters import env_queries
from tfa_monitor.adapters.env_queries import Answer


def python_env(env: Any) -> Any:
    """The Python env behind `env`, or None for one that lives in the graph."""
    return env if isinstance(env, PyEnvironment) else getattr(env, "pyenv", None)


def identity(env: Any) -> Any:
    """The same object for every driver that steps the same episodes."""
    inner = python_env(env) or env
    alone = isinstance(inner, BatchedPyEnvironment) and len(inner.envs) == 1
    return inner.envs[0] if alone else inner


def _batch_behind(env: Any, method: str) -> Any:
    """Steps through those wrappers of a batch that would only pass `method` on."""
    while (
        isinstance(env, PyEnvironmentBaseWrapper)
        and env.batched
        and getattr(type(env), method) is getattr(PyEnvironmentBaseWrapper, method)
    ):
        env = env.wrapped_env()
    return env


def asker(env: Any, method: str, keys: env_queries.Keys) -> Callable[[], list[Answer]]:
    """A function that gives one answer for each env.

    The batch's own `get_info` is no use: it raises as soon as one env has reset and another has
    not, and in a worker process any exception ends the worker.
    """
    batch = _batch_behind(python_env(env), method)
    question = partial(env_queries.ask, method=method, keys=keys)
    if isinstance(batch, ParallelPyEnvironment):
        name = f"_tfa_monitor_{method}_{keys}"
        _in_workers(batch, "__setattr__", name, partial(env_queries.in_worker, question))
        return lambda: _in_workers(batch, name)
    if isinstance(batch, BatchedPyEnvironment):
        members = batch.envs
        return lambda: [question(member) for member in members]
    if batch.batched:
        return partial(env_queries.ask_batch, batch, method=method, keys=keys)
    return lambda: [question(batch)]


def _in_workers(batch: Any, method: str, *args: Any) -> list[Any]:
    promises = [worker.call(method, *args) for worker in batch._envs]
    return [promise() for promise in promises]


def shield_workers(env: Any) -> None:
    """Ctrl-C goes to the env's processes too, which must live until the next safe point."""
    batch = _batch_behind(python_env(env), "wrapped_env")
    if isinstance(batch, ParallelPyEnvironment):
        _in_workers(batch, "__setattr__", "_tfa_monitor_shield", env_queries.ignore_pause_signals)
        _in_workers(batch, "_tfa_monitor_shield")

"""Closes the thread pools of watched envs when Python exits, as few scripts do.

Watching an env puts it in reference cycles. The last garbage collection may then free an open
pool's pipe before the pool, whose `__del__` writes to it and prints a traceback.
"""

from multiprocessing.pool import ThreadPool
from multiprocessing.util import Finalize
from typing import Any
from weakref import WeakSet

from tfa_monitor.adapters import envs

_POOLS: WeakSet[ThreadPool] = WeakSet()
_JUST_BEFORE_POOLS_END = 16  # a pool's own exit priority is 15


def close_at_exit(env: Any) -> None:
    for holder in (env, envs.batch_behind(envs.python_env(env), "wrapped_env")):
        pool = getattr(holder, "__dict__", {}).get("_pool")
        if isinstance(pool, ThreadPool):
            _POOLS.add(pool)


def _close_all() -> None:
    for pool in list(_POOLS):
        pool.close()


Finalize(None, _close_all, exitpriority=_JUST_BEFORE_POOLS_END)

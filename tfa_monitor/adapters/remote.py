"""Questions for one env that never raise, because they may run in the env's own process."""

import copy
import signal
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple


class Answer(NamedTuple):
    value: Any = None
    error: str | None = None
    implemented: bool = True
    other_keys: tuple[str, ...] = ()


def ask(env: Any, *, method: str, keys: tuple[str, ...] | None) -> Answer:
    """Copies the result, since an env may reuse it. With `keys`, takes only those."""
    try:
        result = getattr(env, method)()
        if keys is None:
            return Answer(copy.deepcopy(result))
        named = result._asdict() if hasattr(result, "_asdict") else result or {}
        if not isinstance(named, Mapping):
            return Answer(error=f"it returned a {type(result).__name__}, not a dict")
        chosen = {key: copy.deepcopy(named[key]) for key in keys if key in named}
        return Answer(chosen, other_keys=() if len(chosen) == len(keys) else tuple(map(str, named)))
    except Exception as error:
        return Answer(error=repr(error), implemented=not isinstance(error, NotImplementedError))


def in_worker(question: Callable[[Any], Answer]) -> Answer:
    # A worker can be told to call an attribute of its env, but not to pass the env along.
    return question(sys._getframe(1).f_locals["env"])


def ignore_pause_signals() -> None:
    """The worker still ends when its parent closes the pipe."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, signal.SIG_IGN)

"""Intercepts the results of chosen calls, for a moment, and leaves no trace."""

import inspect
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import tensorflow as tf

_ABSENT = object()
# Two threads that patched one object at once would restore each other's patches.
_PATCHING = threading.RLock()


class Method:
    """A callable attribute of one object."""

    def __init__(self, owner: Any, name: str) -> None:
        self.owner, self.name = owner, name

    def __hash__(self) -> int:
        return hash((id(self.owner), self.name))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Method) and other.owner is self.owner and other.name == self.name


Results = dict[Method, Any]


def current_graph() -> Any:
    """The graph being traced, or None. A tensor is of use only where it was made."""
    return None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()


@contextmanager
def replaced(method: Method, stand_in: Any) -> Iterator[None]:
    attributes = vars(method.owner)  # not setattr, which would change what a checkpoint tracks
    with _PATCHING:
        previous = attributes.get(method.name, _ABSENT)
        attributes[method.name] = stand_in
        try:
            yield
        finally:
            if previous is _ABSENT:
                del attributes[method.name]
            else:
                attributes[method.name] = previous


@contextmanager
def intercepting(methods: Iterable[Method], results: Results) -> Iterator[None]:
    """Keeps in `results` the first result of each method, from this thread and this graph."""
    here = threading.get_ident(), current_graph()

    def keep(method: Method, result: Any) -> Any:
        if here == (threading.get_ident(), current_graph()):
            results.setdefault(method, result)
        return result

    keep_result = tf.autograph.experimental.do_not_convert(keep)
    with ExitStack() as stack:
        for method in dict.fromkeys(methods):
            stack.enter_context(replaced(method, _wrapper(method, keep_result)))
        yield


def _wrapper(method: Method, keep_result: Callable[[Method, Any], Any]) -> Callable[..., Any]:
    original = getattr(method.owner, method.name)

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return keep_result(method, original(*args, **kwargs))

    if method.name == "call":  # a TF-Agents network binds its arguments by call's signature
        wrapper.__signature__ = inspect.signature(original)  # type: ignore[attr-defined]
    return wrapper

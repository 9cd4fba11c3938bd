"""Keeps the stores' clients from drawing on the script's random stream.

They take the jitter of their retries from Python's global generator. So an outage would change what
a seeded script samples next, and with that its weights. They have no argument for another
generator, and they run on threads of their own.
"""

import functools
import inspect
import random
import runpy
import sys
from types import FunctionType, ModuleType

_CLIENT_PACKAGES = (
    *("aiohttp.", "urllib3."),
    *("s3fs.", "aiobotocore.", "botocore."),
    *("gcsfs.", "google.api_core.", "google.auth."),
    *("adlfs.", "azure.core.", "azure.identity.", "azure.storage."),
)


def use_own_generator() -> None:
    """Gives another `random` module to those of the clients' modules that are loaded."""
    for name, module in sys.modules.copy().items():
        if f"{name}.".startswith(_CLIENT_PACKAGES) and module is not None:
            _rebind(vars(module))


def _rebind(namespace: dict[str, object]) -> None:
    """Replaces `random` and its functions in a module's names, and in its methods' defaults."""
    for name, value in namespace.copy().items():
        if (replaced := _replaced(value)) is not value:
            namespace[name] = replaced
        elif inspect.isclass(value) and value.__module__ == namespace["__name__"]:
            for method in vars(value).values():
                if isinstance(method, FunctionType) and method.__defaults__:
                    method.__defaults__ = tuple(map(_replaced, method.__defaults__))


def _replaced(value: object) -> object:
    return _replacements().get(id(value), value)


@functools.cache
def _replacements() -> dict[int, object]:
    """Returns a second `random` module and its functions, by the ids of the first one's."""
    own = ModuleType("random")
    vars(own).update(runpy.run_module("random"))
    functions = [name for name in random.__all__ if name.islower()]
    return {id(random): own} | {id(getattr(random, name)): getattr(own, name) for name in functions}

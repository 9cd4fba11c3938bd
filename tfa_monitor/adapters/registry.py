"""Adapters for a user's own agents and policies."""

from collections.abc import Callable
from typing import Any

_ADAPTERS: dict[tuple[type, str], Callable[..., Any]] = {}


def register(
    cls: type,
    *,
    distribution: Callable[..., Any] | None = None,
    value: Callable[..., Any] | None = None,
    losses: Callable[..., Any] | None = None,
) -> None:
    """Teaches the monitor a class and its subclasses. Call it before building the `Monitor`.

    A subclass that overrides the registered class's own `_action` needs a call of its own.

    distribution: for a policy class, `(policy, time_step, policy_state)` to the TFP distribution
        that its action is drawn from, nested like the action spec.
    value: for an agent class, `(agent, time_step, action)` to a tensor [batch] in reward units.
    losses: for an agent class, `(agent, loss_info)` to a dict that may have `actor_loss`,
        `critic_loss` and other names.
    """
    if not isinstance(cls, type):
        raise TypeError(f"cls must be an agent's or a policy's class, got {cls!r}")
    given = {"distribution": distribution, "value": value, "losses": losses}
    functions = {role: function for role, function in given.items() if function is not None}
    if not functions:
        raise ValueError("register needs at least one of distribution, value and losses, got none")
    for role, function in functions.items():
        if not callable(function):
            raise TypeError(f"{role} must be a function, got {function!r}")
    _ADAPTERS.update({(cls, role): function for role, function in functions.items()})


def registered_class(instance: Any, role: str) -> type | None:
    return next((cls for cls in type(instance).__mro__ if (cls, role) in _ADAPTERS), None)


def registered(instance: Any, role: str) -> Callable[..., Any] | None:
    owner = registered_class(instance, role)
    return _ADAPTERS[owner, role] if owner else None

"""A run's hyper-parameters, flat and as text."""

import json
from collections.abc import Mapping
from typing import Any


def flat(config: Mapping[str, Any] | None, prefix: str = "") -> dict[str, Any]:
    """Nested keys are joined by dots: `optimizer.learning_rate`."""
    entries: dict[str, Any] = {}
    for key, value in (config or {}).items():
        if isinstance(value, Mapping) and value:
            entries |= flat(value, f"{prefix}{key}.")
        else:
            entries[f"{prefix}{key}"] = value
    return entries


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

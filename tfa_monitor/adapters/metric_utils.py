"""Lets an observer stand among the metrics of `metric_utils`, and stay out of their results.

`compute` and `eager_compute` take one list, which they reset, give to a driver, and report. They
offer no other way to their driver, and the list is the script's own and must stay as it is.
"""

import ctypes
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

_MODULE = "tf_agents.eval.metric_utils"


class _Metrics(list[Any]):
    """To a driver, all of its items. To `metric_utils`, those that are not of the type `hidden`."""

    def __init__(self, items: Any, hidden: type) -> None:
        super().__init__(items)
        self._hidden = hidden

    def __iter__(self) -> Iterator[Any]:
        items = super().__iter__()
        if _is_in_metric_utils(sys._getframe(1)):
            return (item for item in items if not isinstance(item, self._hidden))
        return items


def hide_from_results(caller: FrameType, hidden: type) -> None:
    """For an observer's `reset`. If `metric_utils` is the caller, it goes on with `_Metrics`."""
    if not _is_in_metric_utils(caller):
        return
    variables = caller.f_locals
    variables["metrics"] = _Metrics(variables["metrics"], hidden)
    if sys.version_info < (3, 13):  # where f_locals is a copy
        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(caller), ctypes.c_int(0))


def _is_in_metric_utils(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__") == _MODULE

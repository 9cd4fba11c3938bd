"""A training monitor for TF-Agents.

Exports are lazy, so that reading a run never pays for importing TensorFlow.
"""

import importlib.util
import os
import sys
from typing import TYPE_CHECKING, Any

# Not lazy: the function must take the place of the package that has its name.
from tfa_monitor.autolog import autolog
from tfa_monitor.installation import naming_what_to_install

if TYPE_CHECKING:
    from tfa_monitor.checkpoints.restoring.restore import load_checkpoint
    from tfa_monitor.errors import LayerError, RunFolderError
    from tfa_monitor.evaluation.checkpoints import evaluate
    from tfa_monitor.evaluation.replay.player import replay
    from tfa_monitor.exact_resume.seeding import seed_everything
    from tfa_monitor.monitor import Monitor
    from tfa_monitor.options import Every, Keep, Labels, Sampling
    from tfa_monitor.report.compare import compare
    from tfa_monitor.report.write import write_report
    from tfa_monitor.run import Run

__all__ = [
    "Every",
    "Keep",
    "Labels",
    "LayerError",
    "Monitor",
    "Run",
    "RunFolderError",
    "Sampling",
    "autolog",
    "compare",
    "evaluate",
    "load_checkpoint",
    "replay",
    "seed_everything",
    "write_report",
]

_PUBLIC_PACKAGES = ("adapters", "plots", "sinks")
_MODULE_OF = {
    "Every": "options",
    "Keep": "options",
    "Labels": "options",
    "LayerError": "errors",
    "Monitor": "monitor",
    "Run": "run",
    "RunFolderError": "errors",
    "Sampling": "options",
    "compare": "report.compare",
    "evaluate": "evaluation.checkpoints",
    "load_checkpoint": "checkpoints.restoring.restore",
    "replay": "evaluation.replay.player",
    "seed_everything": "exact_resume.seeding",
    "write_report": "report.write",
}

# TF-Agents needs Keras 2, and TensorFlow reads this variable only while it is being imported.
# TensorFlow 2.15 is Keras 2 already, and there the variable demands a package that may be absent.
if "tensorflow" not in sys.modules and importlib.util.find_spec("tf_keras"):
    os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")


def __getattr__(name: str) -> Any:
    with naming_what_to_install(f"{__name__}.{name}"):
        if name in _PUBLIC_PACKAGES:
            return importlib.import_module(f"{__name__}.{name}")
        if name in _MODULE_OF:
            return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

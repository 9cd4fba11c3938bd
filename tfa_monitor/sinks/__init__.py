"""Where rows go, behind one writer thread. `Sink` and `MLflow` are the only public names."""

from tfa_monitor.sinks.mlflow.sink import MLflow
from tfa_monitor.sinks.user import Sink

__all__ = ["MLflow", "Sink"]

"""Where rows go, behind one writer thread. `Sink` is the only public name."""

from tfa_monitor.sinks.user import Sink

__all__ = ["Sink"]

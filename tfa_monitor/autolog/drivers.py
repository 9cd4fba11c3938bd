"""Attaches each driver when it first runs. An Actor and `metric_utils` run drivers too."""

import inspect
from dataclasses import dataclass

from tfa_monitor.adapters.protocols import Driver
from tfa_monitor.adapters.tensorflow_internals import outside_any_trace
from tfa_monitor.autolog import script_metrics
from tfa_monitor.autolog.agent_run import AgentRun
from tfa_monitor.autolog.by_identity import ByIdentity
from tfa_monitor.autolog.call_sites import call_site
from tfa_monitor.autolog.jobs import Job
from tfa_monitor.autolog.roles import SKIP, Destination
from tfa_monitor.autolog.script_metrics import Metric
from tfa_monitor.autolog.sources import Sources

_STORING_METHODS = {"add_batch", "add_sequence"}


@dataclass(frozen=True)
class Collection(Job):
    """A run of a training driver, or a step of a training loop."""

    run: AgentRun

    def before(self) -> None:
        self.run.before_collecting()


class _Evaluation(Job):
    """One run of an evaluation's driver, after which its metrics hold the results."""

    def __init__(self, run: AgentRun, name: str | None, metrics: list[Metric]) -> None:
        self._run = run
        self._name = name
        self._metrics = metrics

    def after(self, result: object) -> None:
        results = script_metrics.results(self._metrics)
        self._run.monitor.record_metrics(results, phase="eval", name=self._name)


class Drivers:
    """The drivers that the script has run, and the job that each run of one is."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._jobs = ByIdentity[Job]()

    def job_of(self, driver: Driver) -> Job:
        """Attaches `driver` if it is new. One that is left out has a job that does nothing."""
        job = self._jobs.get(driver)
        if job is None:
            with outside_any_trace():
                job = self._jobs.put(driver, self._attach(driver))
        return job

    def _attach(self, driver: Driver) -> Job:
        observers = [*driver.observers, *driver.transition_observers]
        metrics = [observer for observer in observers if isinstance(observer, Metric)]
        others = [observer for observer in observers if not isinstance(observer, Metric)]
        stores = [observer for observer in others if _stores_steps(observer)]
        destination = Destination.NOWHERE
        if others:
            destination = Destination.BUFFER if stores else Destination.OTHER_CODE
        buffer = getattr(stores[0], "__self__", None) if stores else None
        stepper = type(driver).__name__
        source = self._sources.new(driver.env, driver.policy, stepper, call_site(), buffer)
        if source is None:
            return Job()
        run = source.run
        role = self._sources.role(source, destination)
        if role.phase != SKIP:
            try:
                run.monitor.attach(driver, **run.attach_options(role, driver.policy))
            except (TypeError, ValueError) as error:
                self._sources.refuse(source, error)
                return Job()
        self._sources.confirm(source, role, driver.env)
        if role.phase == "train":
            run.evidence.is_seen_to_store |= bool(stores) and source.is_collect_policy
            run.add_training_metrics(metrics)
            return Collection(run)
        if role.phase == "eval" and source.policy.agent is not None:
            return _Evaluation(run, role.name, metrics)
        return Job()


def _stores_steps(observer: object) -> bool:
    """Whether it is a replay buffer's method, a function that calls one, or Reverb's observer."""
    function = getattr(observer, "python_function", observer)
    if inspect.isfunction(function) or inspect.ismethod(function):
        return not _STORING_METHODS.isdisjoint([function.__name__, *function.__code__.co_names])
    return any(base.__module__.endswith("reverb_utils") for base in type(observer).__mro__)

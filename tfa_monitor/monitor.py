"""`Monitor`: the front door for recording."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Self

import tfa_monitor.adapters  # noqa: F401 (first, to refuse Keras 3 before TF-Agents trips on it)
from tfa_monitor.adapters import tensorboard_graphs
from tfa_monitor.adapters.drivers import ObserverInstaller
from tfa_monitor.adapters.protocols import Agent, Env, Policy
from tfa_monitor.checkpoints.saving.manager import Manager
from tfa_monitor.evaluation.player import MAX_EPISODE_STEPS
from tfa_monitor.options import (
    Every,
    Keep,
    Labels,
    Sampling,
    checked_limits,
    require_count,
    require_type,
)
from tfa_monitor.recording import user_values
from tfa_monitor.recording.handle import ObserverHandle
from tfa_monitor.recording.request import Request
from tfa_monitor.recording.step_recorder import StepRecorder
from tfa_monitor.run import Run
from tfa_monitor.session.opening.build import open_session
from tfa_monitor.session.settings import Settings
from tfa_monitor.sinks import MLflow, Sink
from tfa_monitor.store import layout
from tfa_monitor.wording import amounts


class Monitor:
    """Records a training run in a folder, and checkpoints it.

    If the folder holds a run, building the monitor restores it and continues it. Use the monitor
    in a `with` block, or call `close`.

    run_dir: The run's folder. It is created if need be.
    agent: The TF-Agents agent. It is checkpointed, and values and loss names come from it.
    metrics: Metrics from `tf_metrics` or `py_metrics`, to log and to checkpoint.
    trackables: More objects to checkpoint, by name, such as a replay buffer or a dict.
    checkpoint_every: How often a checkpoint is saved. With None, one is saved only at a new best
        evaluation, at a pause, at an error and at the end.
    keep: Which checkpoints are kept. None keeps those of `Keep()`, and also each one that
        `checkpoint_every` made due by episodes or steps.
    resume: True continues from the latest checkpoint, and a checkpoint's path from that one.
        False raises if the folder holds a run.
    sampling: Which episodes keep their steps and their large arrays.
    labels: Names, units and targets for the report.
    config: Hyperparameters to store with the run. On a resume, None keeps the stored ones.
    worker: The name of this process, if it collects for a learner in another. A worker writes
        tables of its own, and no checkpoints.
    sinks: More places for rows to go. See `sinks.Sink` and `sinks.MLflow`.
    save_code: True copies the script and git's diff to launches/. Secrets in them are not masked.
    replay: Whether each notable episode keeps the env as it was at its start, for `replay`. That
        pickles the env. None means True under `seed_everything`, and otherwise False.
    mirror: A URL such as "s3://bucket/run", or a path on a mounted drive. The run is copied there
        in the background, and comes back from there if `run_dir` is empty.
    """

    def __init__(
        self,
        run_dir: str | os.PathLike[str],
        agent: Agent | None = None,
        *,
        metrics: Sequence[object] = (),
        trackables: Mapping[str, object] | None = None,
        checkpoint_every: Every | None = Every(seconds=600),  # noqa: B008 (frozen)
        keep: Keep | None = None,
        resume: bool | str | os.PathLike[str] = True,
        sampling: Sampling = Sampling(),  # noqa: B008
        labels: Labels = Labels(),  # noqa: B008
        config: Mapping[str, object] | None = None,
        worker: str | None = None,
        sinks: Sequence[Sink | MLflow] = (),
        save_code: bool = False,
        replay: bool | None = None,
        mirror: str | os.PathLike[str] | None = None,
    ) -> None:
        self._settings = Settings(
            run_dir=run_dir,
            agent=agent,
            metrics=metrics,
            trackables=trackables,
            checkpoint_every=checkpoint_every,
            keep=keep,
            resume=resume,
            sampling=sampling,
            labels=labels,
            config=config,
            worker=worker,
            sinks=sinks,
            save_code=save_code,
            replay=replay,
            mirror=mirror,
        )
        self._session = open_session(self._settings)
        self._guard = self._session.guard

    @property
    def episodes(self) -> int:
        """The number of finished training episodes, over all envs, workers and resumes."""
        return self._guard.checked_counters().episodes

    @property
    def env_steps(self) -> int:
        """Environment steps collected for training, over all envs, workers and resumes.

        The step from an episode's last state to the next episode's first does not count.
        """
        return self._guard.checked_counters().env_steps

    @property
    def train_steps(self) -> int:
        """The value of the agent's `train_step_counter`."""
        return self._guard.checked_counters(may_lag=True).train_steps

    @property
    def seconds(self) -> float:
        """The running time in seconds, summed over resumes."""
        return self._guard.checked_counters(may_lag=True).seconds

    @property
    def resumed_from(self) -> str | None:
        """The path of the restored checkpoint, or None for a new run. Use it to skip a warm-up."""
        return self._session.resumed_from

    @cached_property
    def checkpoint_manager(self) -> Manager:
        """A `tf.train.CheckpointManager` that saves and restores through this monitor."""
        return self._session.saves.checkpoint_manager()

    def attach(
        self,
        driver: object,
        *,
        phase: str = "train",
        name: str | None = None,
        info: Sequence[str] | bool = (),
        embeddings: Mapping[str, object] | None = None,
        attention: Mapping[str, object] | None = None,
    ) -> None:
        """Records every step that a driver takes, until the monitor closes.

        driver: A TF-Agents driver or a `train.Actor`.
        phase: "train", or "eval" for episodes that go to eval/ and move no training counter.
        name: The name of an evaluation, which keeps it apart from others, in eval/NAME/.
        info: Keys of the env's info to record. True records each key whose value is a number.
        embeddings: Layers whose output is recorded, as `{name: layer}`. In
            `{name: (layer, function)}`, the function picks what to record.
        attention: Layers whose attention weights are recorded, in the same form.
        """
        self._guard.require_open()
        installer = ObserverInstaller(driver)
        env = installer.driver.env
        policy = installer.driver.policy
        request = Request("attach", env, policy, phase, name, info, embeddings, attention)
        self._session.attachments.attach(installer, request)

    def observers(
        self,
        env: Env,
        policy: Policy,
        *,
        phase: str = "train",
        name: str | None = None,
        info: Sequence[str] | bool = (),
        embeddings: Mapping[str, object] | None = None,
        attention: Mapping[str, object] | None = None,
    ) -> list[ObserverHandle]:
        """Returns observers that record steps, for a driver that you cannot pass to `attach`.

        Add them to a driver's `observers`, or to the metrics of `metric_utils.eager_compute`.

        env: The env that the driver steps.
        policy: The policy that the driver acts with.
        phase, name, info, embeddings, attention: As for `attach`.
        """
        self._guard.require_open()
        request = Request("observers", env, policy, phase, name, info, embeddings, attention)
        return [self._session.attachments.observer(request)]

    def watch(
        self,
        env: Env,
        policy: Policy,
        *,
        phase: str = "train",
        name: str | None = None,
        info: Sequence[str] | bool = (),
        embeddings: Mapping[str, object] | None = None,
        attention: Mapping[str, object] | None = None,
    ) -> None:
        """Records each `env.step` of a loop that has no driver.

        If your loop steps another action than the policy gave, the row has the action that was
        stepped, and no probabilities.

        env: The env that your loop steps.
        policy: The policy that your loop acts with. If several play the env, watch it with each.
        phase, name, info, embeddings, attention: As for `attach`.
        """
        self._guard.require_open()
        request = Request("watch", env, policy, phase, name, info, embeddings, attention)
        self._session.attachments.watch(request)

    def step_recorder(
        self,
        env: Env,
        policy: Policy,
        *,
        phase: str = "train",
        name: str | None = None,
        info: Sequence[str] | bool = (),
        embeddings: Mapping[str, object] | None = None,
        attention: Mapping[str, object] | None = None,
    ) -> StepRecorder:
        """Returns a recorder to which your loop hands each step that it wants recorded.

        Unlike `watch`, it can share an env with drivers and with other recorders, in any phase.

        env: The env that your loop steps.
        policy: The policy that your loop acts with.
        phase, name, info, embeddings, attention: As for `attach`.
        """
        self._guard.require_open()
        request = Request("step_recorder", env, policy, phase, name, info, embeddings, attention)
        return self._session.attachments.step_recorder(request)

    def iterations(
        self,
        *,
        count: int | None = None,
        episodes: int | None = None,
        env_steps: int | None = None,
        train_steps: int | None = None,
        seconds: float | None = None,
    ) -> Iterator[int]:
        """Yields 0, 1, 2… until any limit is reached, and then flushes and saves.

        After each iteration comes a safe point, as in `end_iteration`. The numbers and the limits
        count from the start of the run, across resumes. With no limit, it never ends.

        count: The limit on iterations.
        episodes: The limit on finished training episodes.
        env_steps: The limit on environment steps collected for training.
        train_steps: The limit on the agent's `train_step_counter`.
        seconds: The limit on running time.
        """
        limits = checked_limits(
            count=count,
            episodes=episodes,
            env_steps=env_steps,
            train_steps=train_steps,
            seconds=seconds,
        )
        self._guard.require_open()
        return self._session.loop.iterations(limits)

    def end_iteration(self, *, hold_signals: bool = True) -> None:
        """Marks a safe point. Call it after each iteration if you do not use `iterations`.

        A checkpoint is saved here if one is due. After a signal or `tfa-monitor pause`, the run is
        saved and closed here, and the script exits.

        hold_signals: Whether a signal waits for the next safe point from now on. With False,
            signals act as outside a loop: Ctrl-C raises at once, and SIGTERM saves and exits.
        """
        self._guard.require_open()
        self._session.loop.end_iteration(hold_signals)

    def evaluate(
        self,
        env: Env,
        policy: Policy | None = None,
        *,
        episodes: int = 10,
        name: str | None = None,
        info: Sequence[str] | bool = (),
        max_episode_steps: int = MAX_EPISODE_STEPS,
    ) -> float:
        """Plays episodes now, records them as an evaluation, and returns their mean return.

        Training's random streams, normalisers and counters stay as they were.

        env: The env to play, which must not be the training env.
        policy: The policy to play with. By default, `agent.policy`.
        episodes: Exactly how many episodes are played. Each env of a batch plays an equal share.
        name, info: As for `attach`.
        max_episode_steps: An episode that is this long is cut off, with a warning.
        """
        user_values.require_eager("evaluate")
        require_count("episodes", episodes)
        require_count("max_episode_steps", max_episode_steps)
        self._guard.require_open()
        policy = self._policy_to_evaluate(policy)
        session = self._session
        session.saves.before_evaluating(trust_step_counter=False)
        mean_return = session.evaluator.evaluate(
            env, policy, int(episodes), name, info, int(max_episode_steps)
        )
        session.saves.save_without_safe_points(session.counters.read())
        return mean_return

    def recent(
        self,
        quantity: str = "episode_return",
        *,
        episodes: int = 100,
        phase: str = "train",
        name: str | None = None,
    ) -> float:
        """Returns the mean of a quantity over the last finished episodes, across resumes.

        It is NaN until there are enough episodes, so that a comparison with it is false. Only the
        agent's own episodes count, and not a warm-up's.

        The return and the length of training episodes are cheap to ask for at every step. For
        anything else, or with workers, the call waits after each episode for its rows.

        quantity: A column of episodes.csv, or a key of the env's info. A bare key gives its last
            value in each episode; "sum(KEY)", "mean(KEY)", "min(KEY)" and "max(KEY)" cover all.
        episodes: How many episodes are averaged.
        phase: "train" or "eval".
        name: The name of an evaluation.
        """
        user_values.require_eager("recent")
        require_type("quantity", quantity, str)
        require_count("episodes", episodes)
        if not self._session.is_closed:
            self._guard.require_working()
        return self._session.recent.mean(quantity, layout.phase_of(phase, name), int(episodes))

    def record_losses(
        self, loss_info: object = None, *, actor: object = None, critic: object = None
    ) -> None:
        """Adds one row to losses.csv. It works inside a `tf.function` too.

        loss_info: What `agent.train` or `Learner.run` returned.
        actor: The actor's loss, if you compute it yourself. An array is averaged.
        critic: The critic's loss, in the same way.
        """
        self._guard.require_open()
        self._session.losses.record(loss_info, actor, critic)

    def record_metrics(
        self, metrics: Mapping[str, object], *, phase: str = "train", name: str | None = None
    ) -> None:
        """Adds a row to metrics.csv for each number. Any name may come at any time.

        metrics: The numbers, by name.
        phase: "train" or "eval".
        name: The name of an evaluation.
        """
        user_values.require_eager("record_metrics")
        self._guard.require_open()
        self._session.records.add_metrics(metrics, phase, name)

    def record_embeddings(self, name: str, array: object) -> None:
        """Records embeddings that you have computed yourself.

        name: The name of their table in embeddings/.
        array: Numbers of shape [features] or [node, features].
        """
        self._record_array(layout.EMBEDDINGS, name, array)

    def record_attention(self, name: str, array: object) -> None:
        """Records attention weights that you have computed yourself.

        name: The name of their table in attention/.
        array: Numbers of shape [node, neighbour] or [head, node, neighbour], or an edge list.
        """
        self._record_array(layout.ATTENTION, name, array)

    def write_graph(self, name: str, function: Callable[..., object], *args: object) -> None:
        """Traces a function, and shows its graph in TensorBoard. The graph is not run.

        name: The graph's name in TensorBoard.
        function: The function or network to trace.
        args: Its arguments, as tensors or specs.
        """
        layout.require_name("name", name)
        self._guard.require_open()
        self._session.outputs.write_graph(name, tensorboard_graphs.of_function(function, *args))

    def flush(self) -> None:
        """Writes every row so far, so that `Run` can read it. It saves no checkpoint."""
        self._session.saves.flush()

    def save(self) -> str:
        """Saves a checkpoint now, and returns its path.

        It raises `FloatingPointError`, and saves nothing, if a weight is NaN or infinite.
        """
        return self._session.saves.save_manually()

    def close(self) -> None:
        """Flushes, saves and ends the run. A second call does nothing.

        If an exception is on its way, as in a `finally` block, the run is marked as failed.
        """
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._session.end(error)

    def __repr__(self) -> str:
        counts = self._session.counters.read()._asdict()
        del counts["seconds"]
        state = "closed" if self._session.is_closed else "open"
        return f"<Monitor of {self._settings.folder}, {state}: {amounts(counts, ', ')}>"

    def _repr_html_(self) -> str:
        if not self._session.is_closed:
            self._session.saves.catch_up()
        return Run(self._settings.root, worker=self._settings.worker)._repr_html_()

    def _policy_to_evaluate(self, given: Policy | None) -> Policy:
        if hasattr(given, "collect_policy"):
            raise TypeError("policy must be a policy, got an agent: pass agent.policy, or nothing")
        if given is not None:
            return given
        if self._settings.agent is None:
            raise TypeError("evaluate needs a policy, since the Monitor has no agent, got None")
        return self._settings.agent.policy

    def _record_array(self, kind: str, name: str, array: object) -> None:
        user_values.require_eager(f"record_{kind}")
        self._guard.require_open()
        self._session.records.add_array(kind, name, array)

"""One episode, step by step."""

from collections.abc import Callable
from functools import partial

import polars as pl
from matplotlib.axes import Axes

from tfa_monitor.analysis import actions
from tfa_monitor.analysis.actions import Dimension
from tfa_monitor.analysis.env_info.keys import info_metrics
from tfa_monitor.analysis.figures import one_episode
from tfa_monitor.analysis.metrics import Metric
from tfa_monitor.analysis.one_episode import Episode, EpisodeChoice, read_episode
from tfa_monitor.options import require_choice
from tfa_monitor.plots import style
from tfa_monitor.plots.chart import Chart, plot
from tfa_monitor.plots.shared import series
from tfa_monitor.plots.shared.observations import draw_images, draw_observations
from tfa_monitor.store.read.run import RunLike, RunReader, as_run

STEP_QUANTITIES = {
    "reward": "Reward",
    "cumulative_reward": "Cumulative reward",
    "action": "Action",
    "probability": "Chance of the action taken",
    "value": "Value estimate (reward)",
    "entropy": "Entropy (nats)",
}
_OF_OBSERVATIONS = ("observation", "image")
_MAX_NAMED_CHOICES = 12


def episode_steps(
    run: RunLike,
    ax: Axes | None = None,
    *,
    episode: EpisodeChoice = "best",
    quantity: str = "reward",
) -> Axes:
    """Plots one quantity at each step of one episode.

    run: a run folder, a `Run`, or one of its evaluations, such as `run.eval`.
    ax: the axes to plot on, which are returned. By default, those of a new pyplot figure.
    episode: an `episode_id`; or "best" or "worst", by return, among the agent's own episodes whose
        steps were recorded. A notable episode's always are, and a dotted line marks the step that
        made it so.
    quantity: "reward", "cumulative_reward", "action", "probability", "value", "entropy",
        "observation", "image" for a few of its images, or a key of the env's info.
    """
    return plot(partial(episode_steps_chart, as_run(run), episode, quantity), ax)


def episode_steps_chart(run: RunReader, episode: EpisodeChoice, quantity: str) -> Chart:
    metrics = {}
    if quantity not in STEP_QUANTITIES:
        metrics = {metric.name: metric for metric in info_metrics(run)}
        require_choice("quantity", quantity, [*STEP_QUANTITIES, *_OF_OBSERVATIONS, *metrics])
    found = read_episode(run, episode)
    steps = _steps_chart(run, found, quantity, metrics)
    title = style.with_phase(run, style.escape(found.title, 100))
    return Chart(steps.frame, partial(_draw, draw_steps=steps.draw, title=title))


def _steps_chart(
    run: RunReader, episode: Episode, quantity: str, metrics: dict[str, Metric]
) -> Chart:
    """Returns the quantity's frame, and what draws all but the title and the x axis."""
    if quantity in metrics:
        draw = partial(_draw_info, metric=metrics[quantity], among=list(metrics))
        return Chart(one_episode.info_frame(episode, metrics[quantity]), draw)
    if quantity == "observation":
        return Chart(one_episode.observations_frame(run, episode), draw_observations)
    if quantity == "image":
        return Chart(one_episode.images_frame(run, episode), draw_images)
    if quantity == "action":
        actions.dimension(run, 0)  # raises NoData if there is none
        dimensions = actions.dimensions(run)[: len(style.COLOURS)]
        frame = one_episode.actions_frame(episode, dimensions)
        return Chart(frame, partial(_draw_actions, dimensions=dimensions))
    return Chart(one_episode.column_frame(episode, quantity), _draw_column)


def _draw(
    ax: Axes, frame: pl.DataFrame, *, draw_steps: Callable[[Axes, pl.DataFrame], None], title: str
) -> None:
    draw_steps(ax, frame)
    ax.set_title(title)
    if ax.axison:
        for step in series.of(frame, "notable step")["episode_step"]:
            ax.axvline(step, color=style.VERMILION, linestyle=":", lw=1, label="_mark")
        ax.set_xlabel("Step in the episode")
        style.count_axis(ax.xaxis)


def _draw_column(ax: Axes, frame: pl.DataFrame) -> None:
    series.draw_steps(ax, series.of(frame, "step"))
    label = STEP_QUANTITIES[frame["quantity"][0]]
    if one_episode.CRITICS_UNITS in frame["unit"]:
        label = f"Value estimate ({one_episode.CRITICS_UNITS})"
    ax.set_ylabel(label)


def _draw_info(ax: Axes, frame: pl.DataFrame, *, metric: Metric, among: list[str]) -> None:
    series.draw_steps(ax, series.of(frame, "step"))
    for target in series.of(frame, "target")["value"]:
        ax.axhline(target, color=style.VERMILION, linestyle="--", lw=1.2, label="target")
        ax.legend()
    style.metric_axis(ax.yaxis, metric, among)


def _draw_actions(ax: Axes, frame: pl.DataFrame, *, dimensions: list[Dimension]) -> None:
    steps = series.of(frame, "step")
    labels = style.labels((action.name for action in dimensions), 16)
    for action, label, colour in zip(dimensions, labels, style.COLOURS, strict=False):
        rows = steps.filter(name=action.name)
        series.draw_steps(ax, rows, colour, label, joined=not action.discrete)
    ax.set_ylabel(STEP_QUANTITIES["action"])
    first = dimensions[0]
    if len(dimensions) > 1:
        style.legend(ax)
    elif 0 < len(first.choices) <= _MAX_NAMED_CHOICES:
        ax.set_yticks(first.choices, style.labels(map(first.choice_name, first.choices), 20))

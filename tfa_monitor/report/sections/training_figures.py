"""Chooses the figures that every run has, from the return to the logged metrics."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from tfa_monitor.analysis import actions, cached, evaluations, health, observations, pruned_steps
from tfa_monitor.analysis.env_info import keys
from tfa_monitor.analysis.env_info.best_episodes import best_episodes
from tfa_monitor.analysis.figures.rewards import part_columns
from tfa_monitor.analysis.one_episode import EpisodeChoice
from tfa_monitor.errors import NoData
from tfa_monitor.plots.action_distribution import action_distribution_chart
from tfa_monitor.plots.action_trend import action_trend_chart
from tfa_monitor.plots.cumulative_reward import cumulative_reward_chart
from tfa_monitor.plots.design_metric import design_metric_chart
from tfa_monitor.plots.entropy import entropy_chart
from tfa_monitor.plots.episode_length import episode_length_chart
from tfa_monitor.plots.episode_return import episode_return_chart
from tfa_monitor.plots.episode_steps import STEP_QUANTITIES, episode_steps_chart
from tfa_monitor.plots.health import HEALTH_QUANTITIES, health_chart
from tfa_monitor.plots.loss import loss_chart
from tfa_monitor.plots.metric import metric_chart
from tfa_monitor.plots.reward import reward_chart
from tfa_monitor.plots.reward_parts import reward_parts_chart
from tfa_monitor.plots.reward_terms import reward_terms_chart
from tfa_monitor.plots.time_spent import time_spent_chart
from tfa_monitor.plots.value_fit import value_fit_chart
from tfa_monitor.plots.value_trend import value_trend_chart
from tfa_monitor.report.page import Panel, ReportFigure, Section
from tfa_monitor.store import schema
from tfa_monitor.store.quantities import is_success
from tfa_monitor.store.read.run import RunReader

_PANELS_PER_PART = 12
_MAX_PANELS = 48
_MAX_EPISODE_METRICS = 6
_MAIN_LOSSES = ("actor_loss", "critic_loss")


def training_figures(
    run: RunReader, x: str, window: int | None, episode: EpisodeChoice
) -> Iterator[ReportFigure]:
    """Yields the figures in the page's order. The arguments are those of `write_report`."""
    yield ReportFigure(
        "return",
        "Return",
        "The undiscounted sum of each training episode's rewards.",
        [partial(episode_return_chart, run, x=x, window=window)],
    )
    for name, evaluation in evaluations.by_name(run).items():
        yield _for_evaluation(name, _evaluation_figure(evaluation, x))
    yield from _reward_figures(run, x, window)
    length = partial(episode_length_chart, run, x=x, window=window)
    yield ReportFigure("length", "Episode length", panels=[length])
    yield from _loss_figures(run, x, window)
    yield from _in_parts(_actions_figure(run, x))
    yield _values_figure(run, x)
    yield ReportFigure(
        "entropy",
        "Entropy",
        "How uncertain the policy that acted was. For continuous actions it may be below 0."
        + _sampling_note(run),
        [partial(entropy_chart, run, x=x)],
        section=Section.POLICY,
    )
    yield _health_figure(run, x)
    yield from _episode_figures(run, episode)
    metrics = _metric_panels(run, x, window)
    yield from _in_parts(
        ReportFigure("metrics", "Metrics", panels=metrics, section=Section.METRICS)
    )
    for name, evaluation in evaluations.by_name(run).items():
        metrics = _metric_panels(evaluation, x, window)
        figure = ReportFigure(
            "evaluation-metrics", "Evaluation metrics", panels=metrics, section=Section.METRICS
        )
        yield from _in_parts(_for_evaluation(name, figure))


def _evaluation_figure(evaluation: RunReader, x: str) -> ReportFigure:
    caption = "Evaluation episodes, which count in no other figure."
    if uneven := evaluations.latest_uneven_round(cached.episodes(evaluation)):
        caption += (
            f" The sample is uneven: in one evaluation, an env of the batch finished {uneven.most} "
            f"episodes and another {uneven.fewest}. Short episodes finish more often, and so weigh "
            "more."
        )
    panels: list[Panel] = [
        partial(episode_return_chart, evaluation, x=x),
        partial(episode_length_chart, evaluation, x=x),
    ]
    for key in filter(is_success, cached.reported_info_keys(evaluation)):
        panels.append(partial(design_metric_chart, evaluation, name=key, x=x))
    return ReportFigure("evaluation", "Evaluation", caption, panels)


def _reward_figures(run: RunReader, x: str, window: int | None) -> Iterator[ReportFigure]:
    yield ReportFigure(
        "reward",
        "Immediate and cumulative reward",
        "What single steps paid, and how that adds up within an episode." + _sampling_note(run),
        [partial(reward_chart, run, x=x), partial(cumulative_reward_chart, run)],
    )
    if run.info.labels.reward_terms:
        yield ReportFigure(
            "reward-terms",
            "Terms of the reward",
            "Each term's sum over an episode, averaged over the episodes of each bar. Gains stack "
            "up and costs down. Hatching is reward that the terms do not explain.",
            [partial(reward_terms_chart, keys.phase_with_info(run), x=x)],
            panel_inches=(4.9, 3.6),
        )
    if part_columns(run):
        parts = partial(reward_parts_chart, run, x=x, window=window)
        yield ReportFigure("reward-parts", "Parts of the reward", panels=[parts])


def _loss_figures(run: RunReader, x: str, window: int | None) -> Iterator[ReportFigure]:
    loss = partial(loss_chart, run, x=x, window=window)
    yield ReportFigure(
        "losses",
        "Actor and critic loss",
        "As the agent reports them. An axis is logarithmic where a few values dwarf the rest.",
        [partial(loss, name=name) for name in _MAIN_LOSSES],
        section=Section.LEARNING,
    )
    table = cached.losses(run)
    others: list[str] = []
    for name in cached.loss_names(run):
        is_repeat = any(table[name].equals(table[shown]) for shown in (*_MAIN_LOSSES, *others))
        if (table[name] != 0).any() and not is_repeat:
            others.append(name)
    if others:
        yield ReportFigure(
            "other-losses",
            "Total loss and other terms",
            "Terms that are always 0, or the same as another, are not shown.",
            [partial(loss, name=name) for name in others],
            section=Section.LEARNING,
        )


def _actions_figure(run: RunReader, x: str) -> ReportFigure:
    panels: list[Panel] = []
    # With no dimension, the first two panels say why.
    for index in range(max(1, len(actions.dimensions(run)))):
        panels.append(partial(action_distribution_chart, run, dimension=index))
        panels.append(partial(action_trend_chart, run, dimension=index, x=x))
    caption = "Which were taken, and how that moved." + _sampling_note(run)
    return ReportFigure(
        "actions", "Actions", caption, panels, in_pairs=True, section=Section.POLICY
    )


def _values_figure(run: RunReader, x: str) -> ReportFigure:
    caption = (
        "Both in the env's reward units. Where an episode was cut off, the critic's last estimate "
        "stands in for the rest of it."
    )
    if run.info.value_kind == "max Q":
        caption += " A Q-learner estimates the greedy policy's return, not the exploring one's."
    elif run.info.value_kind == "soft Q":
        caption += " A soft Q includes an entropy bonus that the realised return does not."
    return ReportFigure(
        "values",
        "Value estimates against realised returns",
        caption + _sampling_note(run),
        [partial(value_trend_chart, run, x=x), partial(value_fit_chart, run)],
        section=Section.LEARNING,
    )


def _health_figure(run: RunReader, x: str) -> ReportFigure:
    # An agent has one measure of its policy's change, and the page need not excuse the others.
    panels: list[Panel] = [
        partial(health_chart, run, quantity=quantity, x=x)
        for quantity in HEALTH_QUANTITIES
        if quantity not in schema.POLICY_CHANGES or health.series(run, quantity)
    ]
    return ReportFigure(
        "health",
        "Health of training",
        "Each point is one iteration of the loop, measured on up to 64 recent observations. Target "
        "networks are not shown.",
        [*panels, partial(time_spent_chart, run)],
        section=Section.HEALTH,
    )


def _episode_figures(run: RunReader, episode: EpisodeChoice) -> Iterator[ReportFigure]:
    names = [objective.name for objective in keys.objectives(run)][:_MAX_EPISODE_METRICS]
    title = "Metrics through that episode"
    caption = ""
    # To a designer, the best episode is the one that ended on the best design.
    is_wanted = episode == "best" and keys.is_design_task(run)
    best_design = _episode_of_best_design(run) if is_wanted else None
    if best_design is not None:
        episode = best_design
        title = "The way to the best design"
        caption = "The episode that ended on the best design."

    def panels(quantities: list[str]) -> list[Panel]:
        return [partial(episode_steps_chart, run, episode, quantity) for quantity in quantities]

    quantities = list(STEP_QUANTITIES)
    if observations.curve_columns(run):
        quantities.append("observation")
    if observations.image_field(run):
        quantities.append("image")
    other_info = [each.name for each in keys.info_metrics(run) if not each.direction]
    quantities += [name for name in other_info if name not in quantities][:_MAX_EPISODE_METRICS]
    yield ReportFigure(
        "episode",
        "One episode, step by step",
        caption,
        panels(quantities),
        panel_inches=(4.9, 2.4),
        section=Section.EPISODE,
    )
    if names:
        yield ReportFigure("episode-metrics", title, panels=panels(names), section=Section.EPISODE)


def _episode_of_best_design(run: RunReader) -> int | None:
    """Returns that episode's id, if the id alone finds it and its steps are sure to be recorded."""
    if not run.tables.merged and run.info.has_all_steps:
        with suppress(NoData):
            return next(iter(best_episodes(run, 1)["episode_id"]), None)
    return None


def _metric_panels(run: RunReader, x: str, window: int | None) -> list[Panel]:
    plot = partial(metric_chart, run, x=x, window=window)
    return [partial(plot, name=name) for name in cached.metric_names(run)]


def _for_evaluation(name: str | None, figure: ReportFigure) -> ReportFigure:
    """Adds an evaluation's name, if it has one, to a figure's name and title."""
    if name is None:
        return figure
    return replace(figure, name=f"{figure.name}-{name}", title=f"{figure.title}: {name}")


def _sampling_note(run: RunReader) -> str:
    sampled = " Only the steps that Sampling kept are counted." if run.info.is_sampled else ""
    return f"{sampled} {pruned_steps.note(run)}".rstrip()


def _in_parts(figure: ReportFigure) -> Iterator[ReportFigure]:
    """Splits a figure that has many panels into several. One that has none is dropped."""
    shown = figure.panels[:_MAX_PANELS]
    for part, first in enumerate(range(0, len(shown), _PANELS_PER_PART), start=1):
        panels = shown[first : first + _PANELS_PER_PART]
        if part == 1:
            yield replace(figure, panels=panels)
        else:
            title = f"{figure.title}, part {part}"
            yield replace(figure, name=f"{figure.name}-{part}", title=title, panels=panels)
    if len(figure.panels) > len(shown):
        reason = (
            f"the page holds {len(shown)} of {len(figure.panels)} panels; tfa_monitor.plots can "
            "plot the others"
        )
        title = f"{figure.title}, the rest"
        yield ReportFigure(
            f"{figure.name}-rest", title, left_out_because=reason, section=figure.section
        )

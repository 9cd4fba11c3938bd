"""Checks that say how a run went wrong, and seldom why."""

import numpy as np
import polars as pl

from tfa_monitor.analysis import cached
from tfa_monitor.analysis.curves import Floats
from tfa_monitor.analysis.findings import courses, verdict
from tfa_monitor.analysis.findings.agent import updates
from tfa_monitor.analysis.findings.finding import Evidence
from tfa_monitor.store import notable
from tfa_monitor.store.read.run import RunReader
from tfa_monitor.wording import number

_GAP_FACTOR = 4
_MAX_OUTLIERS = 1000
_MAX_LISTED = 10
_MIN_EPISODES = 200
_RARE_SHARE = 0.01


def return_fell(run: RunReader) -> Evidence | None:
    """Dates the fall of a run that fell back, so that the checkpoint before it can be named."""
    chosen = verdict.deciding_course(run)
    if chosen is None or verdict.judge(run).answer != "fell back":
        return None
    _, course = chosen
    return Evidence(
        "The return fell from its peak",
        f"Its mean reached {number(course.peak.mean)}, and is now {number(course.recent.mean)}.",
        course.peak_env_steps + 1,
    )


def evaluation_below_training(run: RunReader) -> Evidence | None:
    """Finds evaluations that lack most of what training has gained."""
    training = courses.of_training(run)
    evaluation = courses.of_evaluation(run)
    if not (training and evaluation and training.has_risen):
        return None
    kept = evaluation.recent.mean - training.unlearned.mean
    if kept > 0.4 * training.gain or not training.recent.is_above(evaluation.recent):
        return None
    return Evidence(
        "Evaluation is far below training",
        f"Training's return rose from {number(training.baseline.mean)} to "
        f"{number(training.recent.mean)}, but {evaluation.recent.name} average "
        f"{number(evaluation.recent.mean)}. So the policy or the env differs between the two.",
    )


def learns_the_opposite(run: RunReader) -> Evidence | None:
    """Finds training that drives the return steadily down, with no updates too large to blame."""
    training = courses.of_training(run)
    if training is None or training.has_fallen_back or updates.learning_rate_too_high(run):
        return None
    if not training.baseline.is_above(training.recent, standard_errors=5):
        return None
    return Evidence(
        "Training may be optimizing the wrong thing",
        f"It took the return down from {number(training.baseline.mean)} to "
        f"{number(training.recent.mean)}. A wrong sign in a loss, or wrong targets, can do that.",
    )


def outlying_episodes(run: RunReader) -> Evidence | None:
    """Finds a few episodes whose returns stand far apart from all others, with none between.

    A heavy tail has outliers too, but no such gap.
    """
    episodes = cached.own_episodes(run)
    if episodes.height < _MIN_EPISODES:
        return None
    episodes = episodes.filter(pl.col("episode_return").is_finite())
    listed = cached.notable(run).filter(reason=notable.OUTLIER)
    for sign in (1, -1):
        ranked = episodes.sort(sign * pl.col("episode_return"), descending=True)
        count = _count_apart(sign * ranked["episode_return"].to_numpy())
        # The writer's list leaves out those that were like the episodes of their time.
        known = listed.join(ranked.head(count), cached.episode_keys(run), nulls_equal=True)
        if not known.height:
            continue
        apart = ranked.head(count).sort("env_steps")
        first = known.sort("env_steps").row(0, named=True)
        return Evidence(
            "A few episodes return far more or less than all others",
            f"{count:,} of {episodes.height:,} episodes returned about "
            f"{number(float(np.median(apart['episode_return'])))}, and no other went beyond "
            f"{number(ranked['episode_return'][count])}. Episode {first['episode_id']} has "
            f"{first['detail']}.",
            apart["env_steps"][0],
            episodes=apart["episode_id"][:_MAX_LISTED].to_list(),
        )
    return None


def _count_apart(descending: Floats) -> int:
    """Counts the highest values, if they are rare and a wide gap parts them from the rest."""
    for count in range(min(int(_RARE_SHARE * len(descending)), _MAX_OUTLIERS), 1, -1):
        rest = descending[count:]
        reach = rest[0] - rest[len(rest) // 2]
        gap = descending[count - 1] - rest[0]
        if gap > _GAP_FACTOR * reach and gap > _GAP_FACTOR * rest.std() > 0:
            return count
    return 0

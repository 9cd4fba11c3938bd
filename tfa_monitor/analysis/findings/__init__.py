"""What went wrong in a run, in plain words. docs/findings.md gives each rule."""

from dataclasses import replace

import polars as pl

from tfa_monitor.analysis import cached
from tfa_monitor.analysis.findings import (
    advice,
    critic,
    envs,
    inputs,
    non_finite,
    policy,
    returns,
    updates,
)
from tfa_monitor.analysis.findings.finding import Finding
from tfa_monitor.store.read.run import Run

__all__ = ["Finding", "find"]

_CHECKS = (
    non_finite.first_non_finite,
    returns.fell_from_peak,
    policy.entropy_collapsed,
    policy.stuck_at_bounds,
    policy.never_taken,
    critic.values_ran_away,
    critic.explains_nothing,
    envs.never_finish,
    envs.time_limit_ends_episodes,
    inputs.too_large,
    inputs.rewards_too_large,
    inputs.observation_constant,
    updates.rate_too_high,
    updates.rate_too_low,
    updates.no_gradient,
    updates.target_never_updated,
    updates.stale_experience,
    policy.exploration_never_decays,
    returns.evaluation_below_training,
)
# Many other faults leave a policy that hardly moves, or stays random.
_BY_EXCLUSION = ("learning_rate_too_low", "exploration_never_decays")


def find(run: Run) -> list[Finding]:
    """Causes first, the likeliest ahead. Then symptoms, the earliest ahead."""
    found = {finding.kind: finding for check in _CHECKS if (finding := check(run))}
    causes = [kind for kind in advice.CAUSES if kind in found]
    causes = [kind for kind in causes if kind == causes[0] or kind not in _BY_EXCLUSION]
    symptoms = sorted(found.keys() - advice.CAUSES, key=lambda kind: (found[kind].env_steps, kind))
    to_try = advice.CAUSES | advice.SYMPTOMS
    return [_with_checkpoints(run, replace(found[k], advice=to_try[k])) for k in causes + symptoms]


def _with_checkpoints(run: Run, finding: Finding) -> Finding:
    saves = cached.checkpoints(run)
    if not saves.height:
        return finding
    earlier = pl.col("env_steps") < finding.env_steps
    if finding.train_steps is not None:  # training may go on while env_steps stands still
        same_step = pl.col("env_steps") == finding.env_steps
        earlier |= same_step & (pl.col("train_steps") < finding.train_steps)
    before = saves.filter(earlier)
    kept = before.filter("kept")
    return replace(
        finding,
        checkpoint_before=before["checkpoint"][-1] if before.height else None,
        kept_checkpoint_before=kept["checkpoint"][-1] if kept.height else None,
    )

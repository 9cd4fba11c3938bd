"""What went wrong in a run, in plain words. docs/findings.md gives each rule."""

from dataclasses import replace

import polars as pl

from tfa_monitor.analysis import cached
from tfa_monitor.analysis.findings import critic, envs, non_finite, policy, returns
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
)


def find(run: Run) -> list[Finding]:
    """Earliest first, because that one is the likeliest cause of the others."""
    found = [finding for check in _CHECKS if (finding := check(run))]
    return [_with_checkpoints(run, f) for f in sorted(found, key=lambda f: f.env_steps)]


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

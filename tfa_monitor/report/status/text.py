"""Puts a run's status in words, for the terminal and the page."""

import json
import math
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict

from tfa_monitor.analysis.findings import Finding
from tfa_monitor.report.facts import Fact, Tile
from tfa_monitor.report.status.mirror import describe_mirror
from tfa_monitor.report.status.read import Status
from tfa_monitor.wording import COUNTER_NOUNS, amounts, counted, duration, number, printable

BROKEN_OFF = ("failed", "dead")
_MAX_ERROR_LENGTH = 300


def as_text(status: Status) -> str:
    """Formats what `tfa-monitor status` prints."""
    facts = [*progress_facts(status), *checkpoint_facts(status)]
    lines = [f"{fact.label:<17}{fact.text}" for fact in facts]
    for name, worker in status.workers.items():
        counts = _episodes_and_steps(worker["episodes"], worker["env_steps"])
        lines.append(f"  {name:<14} {worker['state']}, {counts}")
    lines.append("")
    if status.sampled:
        lines.append("Findings (from samples; the report reads every row)")
    else:
        lines.append("Findings")
    for finding in status.findings:
        lines += _describe_finding(finding)
    if not status.findings:
        lines.append(without_findings(status) or "None. See the state above.")
    return "\n".join(map(printable, lines))


def without_findings(status: Status) -> str:
    """Says what it means to have no finding. For a run that broke off, that is no comfort."""
    return "" if status.state in BROKEN_OFF else status.verdict.without_findings


def _describe_finding(finding: Finding) -> Iterator[str]:
    yield f"- {finding.title}. {finding.evidence}"
    figure = f'The report\'s figure "{finding.figure}" shows it.' if finding.figure else ""
    if where := f"{finding.where} {figure}".strip():
        yield f"  {where}"
    if finding.advice:
        yield f"  Try: {finding.advice}"


def as_json(status: Status, **first_keys: str) -> str:
    """Formats one line of strict JSON, in which NaN and infinity are null."""
    lax = json.dumps(first_keys | asdict(status))
    return json.dumps(json.loads(lax, parse_constant=lambda _: None))


def progress_facts(status: Status) -> Iterator[Fact]:
    """Yields the first lines of the summary, from the state to the recent return."""
    yield Fact("State", _describe_state(status))
    yield Fact("Verdict", f"{status.verdict.answer}. {status.verdict.evidence}")
    counts = _episodes_and_steps(status.episodes, status.env_steps)
    yield Fact("Progress", f"{counts}, {counted(status.train_steps, 'train step')}")
    if status.limits:
        limits = amounts(status.limits, " or ")
        if status.seconds_left:
            limits += f"; about {duration(status.seconds_left)} left"
        yield Fact("Runs until", limits)
    running_time = duration(status.seconds)
    if status.seconds and status.env_steps:
        running_time += f", at {_per_second(status.env_steps, status.seconds)} env steps a second"
    yield Fact("Running time", running_time)
    if status.recent_return is None:
        yield Fact("Recent return", "no episode has finished")
    else:
        last = counted(status.recent_episodes, "episode")
        yield Fact("Recent return", f"{number(status.recent_return)}, the mean of the last {last}")


def checkpoint_facts(status: Status) -> Iterator[Fact]:
    """Yields the rest of the summary: the checkpoints, and any workers or missing rows."""
    if last := status.last_checkpoint:
        counts = _episodes_and_steps(last["episodes"], last["env_steps"])
        yield Fact("Last checkpoint", f"{last['checkpoint']}, at {counts}")
    else:
        yield Fact("Last checkpoint", "none")
    if best := status.best_checkpoint:
        score = number(best["score"])
        yield Fact("Best checkpoint", f"{best['checkpoint']}, with {score}: {best['by']}")
    if parent := status.parent:
        counts = _episodes_and_steps(parent["episodes"], parent["env_steps"])
        yield Fact("Branched from", f"{parent['name']}, at {counts}, which the figures' axes add")
    if status.next_checkpoint and status.state != "finished":
        yield Fact("Next checkpoint", f"at {amounts(status.next_checkpoint, ' or ')}")
    if status.mirror:
        yield Fact("Mirror", describe_mirror(status.mirror))
    if status.workers:
        states = Counter(worker["state"] for worker in status.workers.values())
        yield Fact("Workers", ", ".join(f"{count} {state}" for state, count in states.items()))
    if status.pruned_until is not None:
        yield Fact(
            "Pruned",
            f"the steps of ordinary episodes, up to env step {status.pruned_until:,}. Checks that "
            "need those steps are not made",
        )
    for table, count in status.missing_rows.items():
        yield Fact("Missing rows", f"{table} lacks {count:,} of the rows that the run wrote")


def tiles(status: Status, best_return: Tile) -> list[Tile]:
    """Builds the tiles at the top of a run's page."""
    findings = counted(len(status.findings), "finding") if status.findings else "no findings"
    if status.state in BROKEN_OFF and not status.findings:
        findings = ""  # or it would read as "no fault"
    return [
        Tile("State", status.state, findings),
        _progress_tile(status),
        _recent_return_tile(status),
        best_return,
        _best_checkpoint_tile(status),
        _speed_tile(status),
    ]


def _progress_tile(status: Status) -> Tile:
    if status.share_done is None:
        return Tile("Progress", f"{status.env_steps:,}", "env steps")
    if status.seconds_left:
        note = f"about {duration(status.seconds_left)} left"
    else:
        note = counted(status.env_steps, "env step")
    return Tile("Progress", f"{math.floor(100 * status.share_done)}%", note, status.share_done)


def _recent_return_tile(status: Status) -> Tile:
    if status.recent_return is None:
        return Tile("Recent return", "none", "no episode has finished")
    note = f"mean of the last {counted(status.recent_episodes, 'episode')}"
    return Tile("Recent return", number(status.recent_return), note)


def _best_checkpoint_tile(status: Status) -> Tile:
    best = status.best_checkpoint
    if best is None:
        return Tile("Best checkpoint", "none")
    return Tile("Best checkpoint", best["checkpoint"], f"{number(best['score'])}: {best['by']}")


def _speed_tile(status: Status) -> Tile:
    only_trains = status.train_steps > 0 and status.env_steps == 0
    unit = "train_steps" if only_trains else "env_steps"
    count = status.train_steps if only_trains else status.env_steps
    note = f"{COUNTER_NOUNS[unit]}s a second, over {duration(status.seconds)}"
    return Tile("Speed", _per_second(count, status.seconds), note)


def _per_second(count: int, seconds: float) -> str:
    speed = count / seconds if seconds else 0
    return f"{speed:,.0f}" if speed >= 100 else f"{speed:.1f}"


def _episodes_and_steps(episodes: float | None, env_steps: float | None) -> str:
    return amounts({"episodes": episodes, "env_steps": env_steps}, ", ")


def _describe_state(status: Status) -> str:
    last_heard = f"last heard from {duration(status.seconds_since_update or 0)} ago"
    match status.state:
        case "failed":
            ending = " … (train.log has it all)"
            error = textwrap.shorten(status.error or "", _MAX_ERROR_LENGTH, placeholder=ending)
            return f"failed: {error}"
        case "unknown" if status.seconds_since_update is not None:
            return f"unknown: nothing has reached the mirror for a while; {last_heard}"
        case "unknown":
            return "unknown: status.json is missing or damaged"
        case "exported":
            return "exported while it was running"
        case "running":
            return f"running, {last_heard}"
        case "dead":
            return f"dead: its process ended without closing the run; {last_heard}"
    return status.state

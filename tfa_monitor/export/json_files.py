"""Builds an export's JSON files. Each key is named here, so a new one stays out until it is."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import PureWindowsPath

from msgspec import structs

from tfa_monitor.analysis.findings.non_finite import REFUSED_LOSS
from tfa_monitor.export.private_text import LEFT_OUT, PrivateText, error_class
from tfa_monitor.store import layout, notable
from tfa_monitor.store.archive import contents
from tfa_monitor.store.evaluations import EvaluationSummary
from tfa_monitor.store.kept import Ledger
from tfa_monitor.store.manifest import Manifest, Parent, Start
from tfa_monitor.store.status import WriterStatus


def manifest(stored: Manifest, private: PrivateText, output_keys: Collection[str]) -> Manifest:
    """Returns run.json. `output_keys` are the config's keys that say where the run was written."""
    starts = [
        Start(
            wall_time=start.wall_time,
            resumed_from=start.resumed_from and _checkpoint_name(start.resumed_from),
            episodes=start.episodes,
            env_steps=start.env_steps,
            train_steps=start.train_steps,
            seconds=start.seconds,
            config=start.config and private.config(start.config, output_keys),
            has_all_steps=start.has_all_steps,
        )
        for start in stored.starts
    ]
    parent = stored.parent and Parent(
        run=private.value(PureWindowsPath(stored.parent.run).name),
        checkpoint=_checkpoint_name(stored.parent.checkpoint),
        offsets=stored.parent.offsets,
        config=private.config(stored.parent.config, output_keys),
    )
    return Manifest(
        format_version=stored.format_version,
        agent=stored.agent,
        discount_factor=stored.discount_factor,
        value_kind=stored.value_kind,
        specs=stored.specs,
        config=private.config(stored.config, output_keys),
        labels=private.names_in(stored.labels),
        sampling=stored.sampling,
        starts=starts,
        started_from=stored.started_from and LEFT_OUT,
        parent=parent,
        has_own_policy=stored.has_own_policy,
        pruned_until=private.names_in(stored.pruned_until),
        versions=private.names_in(stored.versions),
        tables={name: each for name, each in stored.tables.items() if contents.is_table(name)},
    )


def status(stored: WriterStatus, is_running: bool, private: PrivateText) -> WriterStatus:
    """Returns status.json. A run that died still says "running", and so reads as dead."""
    return WriterStatus(
        episodes=stored.episodes,
        env_steps=stored.env_steps,
        train_steps=stored.train_steps,
        seconds=stored.seconds,
        iterations=stored.iterations,
        state="exported" if is_running else stored.state,
        wall_time=stored.wall_time,
        limits=stored.limits,
        next_checkpoint=stored.next_checkpoint,
        error=stored.error and _error(stored.error),
        first_non_finite=private.names_in(stored.first_non_finite),
        time_spent=stored.time_spent,
    )


def notable_index(stored: notable.Index, private: PrivateText) -> notable.Index:
    phases = {
        phase: [
            structs.replace(entry, error=entry.error and error_class(entry.error))
            for entry in entries
        ]
        for phase, entries in stored.phases.items()
    }
    return private.names_in(notable.Index(phases))


def ledger(stored: Ledger, private: PrivateText) -> Ledger:
    kept = [replace(entry, needs=()) for entry in stored.kept]  # which may be paths
    return private.names_in(replace(stored, kept=kept))


def evaluation(stored: EvaluationSummary, private: PrivateText) -> EvaluationSummary:
    no_video = stored.no_video and "the env could not be rendered"  # the env's own error
    return private.names_in(replace(stored, no_video=no_video))


def _checkpoint_name(given: str) -> str:
    name = PureWindowsPath(given).name  # which splits at / too
    return LEFT_OUT if layout.checkpoint_number(name) is None else name


def _error(error: str) -> str:
    refused_loss = REFUSED_LOSS.search(error)  # a finding rests on these words
    message = refused_loss[0] if refused_loss else "its message is not exported"
    return f"{error_class(error)}: {message}"

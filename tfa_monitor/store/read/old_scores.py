"""The scores of formats 1 and 2, which did not record what a score rests on."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tfa_monitor.store import layout
from tfa_monitor.store.kept import TRAINING_EPISODES, Kept, Ledger, Score
from tfa_monitor.store.manifest import BestBy
from tfa_monitor.store.read.source import Source


def ledger_of(run_dir: Path, by: BestBy | None = None) -> Ledger:
    """Lists every checkpoint in checkpoints.csv. `by` is what they were scored by, if known."""
    source = Source(run_dir)
    by = by or source.manifest.best_by or _from_log(run_dir) or BestBy(None, "max", "train")
    is_mean = by.quantity in source.table(layout.EPISODES).schema
    played_at: Counter[int] = Counter()
    if is_mean and by.phase != "train":
        played = source.table(layout.EPISODES, by.phase).read(["train_steps"])
        played_at.update(row["train_steps"] for row in played.rows(named=True))
    kept = []
    episodes_before = 0
    for row in source.table(layout.CHECKPOINTS).read().rows(named=True):
        entry = Kept(layout.checkpoint_number(row["checkpoint"]) or 0)
        if not is_mean:
            episodes = None
        elif by.phase == "train":  # the mean was over the episodes since the save before
            episodes = min(row["episodes"] - episodes_before, TRAINING_EPISODES)
        else:  # with none at its own train step, other weights earned the score
            episodes = played_at[row["train_steps"]]
        episodes_before = row["episodes"]
        if row["score"] is not None and entry.number > by.after and episodes != 0:
            entry = replace(entry, scores={by.phase: Score(row["score"], episodes)})
        kept.append(entry)
    evaluation = None if by.phase == "train" else by.phase
    return Ledger(by.quantity, by.mode, evaluation, evaluation, by.phase, kept)


def ledger_of_state(run_dir: Path, scored_by: str, kept: Sequence[Sequence[Any]]) -> Ledger:
    """As a checkpoint lists them: each with its number, score, `for_good`, and what it `needs`."""
    mode, phase, quantity = scored_by.split(" ", 2)
    ledger = ledger_of(run_dir, BestBy(None if quantity == "None" else quantity, mode, phase))
    scores = {entry.number: entry.scores for entry in ledger.kept}
    entries = [
        Kept(number, {} if score is None else scores.get(number, {}), *rest)
        for number, score, *rest in kept
    ]
    return replace(ledger, kept=entries)


def _from_log(run_dir: Path) -> BestBy | None:
    """Format 1's run.json does not say, but its log states the plan at each start."""
    path = run_dir / layout.LOG
    text = path.read_text("utf-8", "replace") if path.is_file() else ""
    plans = set(re.findall(r"with the (highest|lowest) (train|eval) (.*?)(?:;|\.$)", text, re.M))
    if len(plans) != 1:
        return None
    extreme, phase, quantity = plans.pop()
    return BestBy(quantity, "max" if extreme == "highest" else "min", phase)

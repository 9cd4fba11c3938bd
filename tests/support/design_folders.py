"""Adds env info and layers to a run folder, with no TensorFlow."""

import io
import json
from dataclasses import asdict

import pandas as pd
from matplotlib.figure import Figure

from tests.support.folders import make_run, write_table
from tfa_monitor import Run
from tfa_monitor.plots.chart import as_csv
from tfa_monitor.store import layout, schema


def axes():
    return Figure().add_subplot()


def drawn(ax, label):
    """Returns the points of the one line or scatter plot whose label starts with `label`."""
    (artist,) = (
        each for each in (*ax.lines, *ax.collections) if each.get_label().startswith(label)
    )
    if artist in ax.lines:
        return artist.get_xydata().tolist()
    return artist.get_offsets().tolist()


def csv_of(figure):
    """Reads the CSV of a report's figure, as a user would."""
    return pd.read_csv(io.BytesIO(as_csv([panel() for panel in figure.panels])), low_memory=False)


def design_run(folder, episodes, metrics, **options):
    """Writes a run with env info, and returns it as a `Run`.

    episodes: for each episode, the list of its steps' infos.
    metrics: as in `Labels`.
    """
    steps = [(n, step, info) for n, each in enumerate(episodes) for step, info in enumerate(each)]
    rows = [
        {"episodes": n, "env_steps": count, "train_steps": n, "seconds": count / 2}
        | {"episode_id": n, "episode_step": step, "name": name, "value": value}
        for count, (n, step, info) in enumerate(steps, start=1)
        for name, value in info.items()
    ]
    labels = {"actions": [], "nodes": [], "metrics": metrics}
    lengths = [len(each) for each in episodes]
    return Run(make_run(folder, lengths, metrics=rows, labels=labels, **options))


def summarised_run(
    folder, episodes, *, steps_are_kept=True, metrics=None, reward_terms=(), **options
):
    """Writes a `design_run` that also has episode_info.csv.

    Without `steps_are_kept`, metrics.csv has only each episode's last step.
    """
    kept = episodes
    if not steps_are_kept:
        kept = [[{}] * (len(infos) - 1) + infos[-1:] for infos in episodes]
    design_run(folder, kept, metrics or {}, **options)
    manifest = json.loads((folder / "run.json").read_text())
    manifest["labels"]["reward_terms"] = reward_terms
    (folder / "run.json").write_text(json.dumps(manifest))
    rows = []
    env_steps = 0
    for number, infos in enumerate(episodes):
        env_steps += len(infos)
        for name in dict.fromkeys(name for info in infos for name in info):
            values = [info[name] for info in infos if name in info]
            rows.append(
                {"env_steps": env_steps, "train_steps": number, "episode_id": number, "name": name}
                | {"steps": len(values), "last": values[-1], "sum": sum(values)}
                | {"mean": sum(values) / len(values), "min": min(values), "max": max(values)}
            )
    return _add(folder, layout.EPISODE_INFO, schema.EPISODE_INFO_FIELDS, rows)


def _add(folder, table, fields, rows):
    write_table(folder / table, fields, rows)
    manifest = json.loads((folder / "run.json").read_text())
    manifest["tables"][table] = [asdict(field) for field in fields]
    (folder / "run.json").write_text(json.dumps(manifest))
    return Run(folder)


def _keys(step):
    """Returns the columns that identify a step, in a run whose episodes last one step."""
    return {"env_steps": step + 1, "episode_id": step, "episode_step": 0, "train_steps": step}


def add_attention(folder, steps, name="gat"):
    """Adds an attention table. Each step is [head][node][neighbour], with None for no edge."""
    rows = [
        _keys(step) | {"head": head, "node": node, "neighbour": neighbour, "weight": weight}
        for step, heads in enumerate(steps)
        for head, nodes in enumerate(heads)
        for node, weights in enumerate(nodes)
        for neighbour, weight in enumerate(weights)
        if weight is not None
    ]
    table = layout.named_table(layout.ATTENTION, name)
    return _add(folder, table, schema.attention_fields("float64"), rows)


def add_embeddings(folder, steps, name="nodes", of_nodes=True):
    """Adds an embeddings table. Each step is [node][feature]."""
    rows = [
        _keys(step)
        | {"node": node if of_nodes else None}
        | {f"embedding_{index}": value for index, value in enumerate(vector)}
        for step, vectors in enumerate(steps)
        for node, vector in enumerate(vectors)
    ]
    table = layout.named_table(layout.EMBEDDINGS, name)
    return _add(folder, table, schema.embedding_fields(len(steps[0][0]), "float64"), rows)

"""The words that the figures of embeddings and attention share."""

from tfa_monitor.analysis.attention import MAX_NODES, MeanAttention
from tfa_monitor.analysis.layer_tables import Span
from tfa_monitor.plots.style import plain
from tfa_monitor.store.read.run import Run


def node_names(run: Run, count: int) -> list[str]:
    """Nodes that `Labels` does not reach go by their index."""
    names = run.info.labels.nodes
    return [plain(names[node], 16) if node < len(names) else str(node) for node in range(count)]


def steps_of(span: Span) -> str:
    return f"step {span.first:,}" if span.first == span.last else "steps {:,}–{:,}".format(*span)


def attention_title(name: str, head: int | None, what: str, attention: MeanAttention) -> str:
    heads = "mean of heads" if head is None else f"head {head}"
    heads = f", {heads}" if len(attention.weight) > 1 else ""
    cut = f", first {MAX_NODES} of {attention.nodes} nodes" if attention.nodes > MAX_NODES else ""
    return f"{plain(name, 24)}{heads}: {what}\n{steps_of(attention.span)}{cut}"

"""A bounded sample of an embedding, laid flat by PCA or t-SNE."""

from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from tfa_monitor.analysis import layer_tables
from tfa_monitor.analysis.curves import Floats
from tfa_monitor.errors import NoData
from tfa_monitor.options import require_choice
from tfa_monitor.store import layout
from tfa_monitor.store.read.tables import Tables

Method = Literal["pca", "tsne"]

MAX_POINTS = {"pca": 2000, "tsne": 600}
_TSNE_FEATURES = 50
_TSNE_ITERATIONS = 500
_FEATURES = layer_tables.EMBEDDING_COLUMNS


class Projection(NamedTuple):
    """Points in two dimensions, the same each time for the same table."""

    keys: pl.DataFrame  # each point's row, without its features
    points: Floats  # [point, 2]
    variance_shares: Floats | None  # of PCA's two components
    span: layer_tables.Span


@lru_cache(maxsize=16)
def project(
    tables: Tables, name: str, method: Method, period: layer_tables.Period, seed: int
) -> Projection:
    """Each period has a fit of its own, because training moves the layer's axes."""
    # scikit-learn takes a second to import, which a run without embeddings should not pay.
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE
    from threadpoolctl import threadpool_limits  # type: ignore[import-untyped,unused-ignore]

    require_choice("method", method, list(MAX_POINTS))
    span = layer_tables.span(tables, layout.EMBEDDINGS, name, period)
    rows = _sample(tables, name, span, MAX_POINTS[method], seed)
    features = rows.select(pl.col(_FEATURES)).to_numpy().astype(np.float64)
    if len(np.unique(features, axis=0)) < 3:
        raise NoData(f"{name!r} has fewer than three different finite vectors in the period")
    if features.shape[1] == 1:
        features = np.pad(features, [(0, 0), (0, 1)])
    pca = PCA(min(2 if method == "pca" else _TSNE_FEATURES, *features.shape), random_state=seed)
    points = pca.fit_transform(features)
    keys = rows.select(pl.exclude(_FEATURES))
    if method == "pca":
        return Projection(keys, points, pca.explained_variance_ratio_, span)
    perplexity = min(30.0, (len(points) - 1) / 3)
    tsne = TSNE(perplexity=perplexity, max_iter=_TSNE_ITERATIONS, random_state=seed)
    # On a machine that is busy training, OpenMP's threads spend seconds waiting for each other.
    with threadpool_limits(1):
        # t-SNE works in float32, where very small or large features would lose their distances.
        return Projection(keys, tsne.fit_transform(points / points[:, 0].std()), None, span)


def has_key(tables: Tables, name: str, key: str) -> bool:
    """One vector for a whole graph has no `node`, and one recorded directly no `episode_id`."""
    first = next(tables.batches(layout.named_table(layout.EMBEDDINGS, name), [key]), None)
    return first is not None and first[key].null_count() < first.height


def _sample(
    tables: Tables, name: str, span: layer_tables.Span, size: int, seed: int
) -> pl.DataFrame:
    usable = pl.col("env_steps").is_between(*span) & pl.all_horizontal(
        pl.col(_FEATURES).is_finite()
    )
    draw = layer_tables.lottery([*layer_tables.STEP, "node"], seed)
    kept: list[pl.DataFrame] = []
    for batch in layer_tables.batches(tables, layout.named_table(layout.EMBEDDINGS, name), None):
        rows = pl.concat([*kept, batch.filter(usable)], how="diagonal_relaxed")
        kept = [rows.sort(draw, maintain_order=True).head(size)]
    return kept[0]

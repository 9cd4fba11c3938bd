"""Projects a bounded sample of an embedding to two dimensions, by PCA or t-SNE."""

from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped,unused-ignore]

from tfa_monitor.analysis import frames
from tfa_monitor.analysis.curves import Floats
from tfa_monitor.analysis.layers.periods import Period, Span, span_of
from tfa_monitor.analysis.layers.tsne import tsne
from tfa_monitor.errors import NoData
from tfa_monitor.options import require_choice
from tfa_monitor.store import layout
from tfa_monitor.store.read.tables import Tables

Method = Literal["pca", "tsne"]

EMBEDDING_COLUMNS = r"^embedding_\d+$"
MAX_POINTS = {"pca": 2000, "tsne": 600}
_TSNE_FEATURES = 50
_SEARCHED_DIMENSIONS = 100
_POWER_ITERATIONS = 4


class Projection(NamedTuple):
    """Points in two dimensions, the same each time for the same table."""

    keys: pl.DataFrame  # each point's row, without its features
    points: Floats  # [point, 2]
    variance_shares: Floats | None  # of PCA's two components
    span: Span


def project(tables: Tables, name: str, method: Method, period: Period, seed: int) -> Projection:
    """Projects one period of a layer. Each has its own fit, as training moves the layer's axes."""
    require_choice("method", method, list(MAX_POINTS))
    span = span_of(tables, layout.EMBEDDINGS, name, period)
    rows = _read_sample(tables, name, span, MAX_POINTS[method], seed)
    keys = rows.select(pl.exclude(EMBEDDING_COLUMNS))
    vectors = rows.select(EMBEDDING_COLUMNS)
    if not vectors.height or vectors.n_unique() < 3:
        raise NoData(f"{name!r} has fewer than three different finite vectors in the period")
    features = vectors.to_numpy().astype(np.float64)
    if features.shape[1] == 1:
        features = np.pad(features, [(0, 0), (0, 1)])
    # On a machine that is busy training, BLAS's threads spend seconds waiting for each other.
    with threadpool_limits(1):
        components, variance_shares = _principal_components(features, seed)
        if method == "pca":
            return Projection(keys, components[:, :2], variance_shares[:2], span)
        return Projection(keys, tsne(components[:, :_TSNE_FEATURES]), None, span)


def has_key(tables: Tables, name: str, key: str) -> bool:
    """Says whether an embedding's rows fill the column `key`.

    One vector for a whole graph has no `node`, and one recorded directly has no `episode_id`.
    """
    first = next(tables.batches(layout.named_table(layout.EMBEDDINGS, name), [key]), None)
    return first is not None and first[key].count() > 0


def _principal_components(features: Floats, seed: int) -> tuple[Floats, Floats]:
    """Returns the points on their principal axes, and each axis' share of the variance.

    It is exact up to 100 features. Of more, power iteration finds the 100 directions to look in.
    """
    scale = np.abs(features).max()  # so that no square overflows
    centred = features / scale
    centred -= centred.mean(axis=0)
    width = centred.shape[1]
    basis = np.eye(width, min(width, _SEARCHED_DIMENSIONS))
    if width > _SEARCHED_DIMENSIONS:
        basis = np.random.default_rng(seed).normal(size=basis.shape)
        for _ in range(_POWER_ITERATIONS):
            basis, _ = np.linalg.qr(centred.T @ (centred @ basis))
    reduced = centred @ basis
    squares, directions = np.linalg.eigh(reduced.T @ reduced)
    axes = basis @ directions[:, ::-1]
    # An axis has no sign of its own. It points along the feature that weighs most in it.
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    return scale * (centred @ axes), squares[::-1].clip(0) / np.square(centred).sum()


def _read_sample(tables: Tables, name: str, span: Span, size: int, seed: int) -> pl.DataFrame:
    is_in_span = pl.col("env_steps").is_between(*span)
    is_finite = pl.all_horizontal(pl.col(EMBEDDING_COLUMNS).is_finite())
    order = frames.shuffle_key([*frames.STEP_KEYS, "node"], seed)
    sample = pl.DataFrame()
    for batch in frames.batches(tables, layout.named_table(layout.EMBEDDINGS, name), None):
        sample = frames.stacked(sample, batch.filter(is_in_span, is_finite))
        sample = sample.sort(order, maintain_order=True).head(size)
    return sample

"""Item-item weights, by three rules. Each gives the weights, and how far each item also points to popularity."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from evenhand.arrays import Floats, sums_by
from evenhand.data.csr import WeightedCSR

REACH = 500  # picks further apart than this do not count together, which bounds the work for a huge history
MOST_EDGES = 30_000_000  # about 240 MB
MOST_DENSE_ITEMS = 4000  # EASE inverts a matrix of this size in about a second
BACKWARDS = 0.4  # of a later item's weight, for an item that came earlier


@dataclass(frozen=True)
class Edges:
    """Item j points to item i by weights[j, i] + loads[j] · (i's share of all picks)."""

    weights: WeightedCSR
    loads: Floats


def popularity(picks: WeightedCSR, items: int) -> Floats:
    return sums_by(picks.items, picks.values, items)


def graph_filter(picks: WeightedCSR, items: int, tilt: float, keep: int, smoothing: float) -> Edges:
    """Σ_users x_uj · x_ui / d_u, over d_j^(1/2 + tilt) · d_i^(1/2 − tilt), where d counts picks.

    It is one step on the normalised graph of users and items, as in GF-CF (Shen et al. 2021). Every item's
    count is raised by `smoothing` and every user's by twice that, so that one chance pairing is no strong tie.
    """
    users = 1 / np.maximum(np.diff(picks.starts) + 2 * smoothing, 1)
    degrees = np.maximum(popularity(picks, items) + smoothing, 1)
    everywhere = np.ones(2 * REACH + 1)
    return _counted(picks, users, degrees ** (-0.5 - tilt), degrees ** (tilt - 0.5), everywhere, keep)


def sequence(picks: WeightedCSR, items: int, tilt: float, keep: int, window: float) -> Edges:
    """Like the filter, but two picks count for half as much with every `window` picks that lie between them."""
    reach = min(int(5 * window), REACH)
    offsets = np.arange(-reach, reach + 1)
    by_distance = 0.5 ** (np.abs(offsets) / window) * np.where(offsets < 0, BACKWARDS, 1)
    degrees = np.maximum(popularity(picks, items), 1)
    return _counted(picks, np.ones(len(picks)), degrees**-0.5, degrees ** (tilt - 0.5), by_distance, keep)


def _counted(
    picks: WeightedCSR, users: Floats, sources: Floats, targets: Floats, by_distance: Floats, keep: int
) -> Edges:
    from evenhand.kernels.neighbours import co_occurrence

    items = len(targets)
    keep = min(keep, items, max(MOST_EDGES // items, 10))
    weights = co_occurrence(picks, users, targets, by_distance, keep)
    return Edges(weights.scaled(sources), np.zeros(items, np.float32))


def ease(picks: WeightedCSR, items: int, ridge: float, keep: int) -> Edges:
    """Regress each of the most popular items on all the others (Steck 2019).

    The ridge is in units of a typical pick's popularity, so one value suits logs of any size. Of each item's
    weights only the `keep` largest are stored. The many small ones mostly follow popularity, and the loads keep that.
    """
    from scipy.linalg import lapack
    from scipy.sparse import csr_array

    counts = popularity(picks, items)
    head = np.sort(np.argsort(-counts, kind="stable")[: min(MOST_DENSE_ITEMS, np.count_nonzero(counts))])
    # A user with very many picks says less with each.
    lengths = np.maximum(np.diff(picks.starts), 1)
    weighted = picks.scaled((lengths / lengths[np.diff(picks.starts) > 0].mean()) ** -0.25)
    matrix = csr_array((weighted.values, weighted.items, weighted.starts), (len(picks), items))[:, head]
    gram = _gram(matrix)
    squares = gram.diagonal().astype(np.float64)
    gram[np.diag_indices_from(gram)] += ridge * squares @ squares / squares.sum()
    upper = np.triu(lapack.spotri(lapack.spotrf(gram, overwrite_a=True)[0], overwrite_c=True)[0])
    dense = -(upper + upper.T) / upper.diagonal()
    np.fill_diagonal(dense, 0)

    share, keep = (counts[head] / counts.sum()).astype(np.float32), min(keep, len(head))
    columns = np.argpartition(-np.abs(dense), keep - 1, axis=1)[:, :keep]
    kept = np.take_along_axis(dense, columns, axis=1)
    rest, rest_size = (
        dense @ share - (kept * share[columns]).sum(axis=1),
        share @ share - (share[columns] ** 2).sum(axis=1),
    )
    loads, lengths = np.zeros(items, np.float32), np.zeros(items, np.int64)
    if keep < len(head):
        loads[head] = rest / np.maximum(rest_size, 1e-12)
    lengths[head] = keep
    values = kept - loads[head, None] * share[columns]
    starts = np.concatenate([[0], np.cumsum(lengths)])
    return Edges(WeightedCSR(starts, head[columns].ravel().astype(np.int32), values.ravel()), loads)


def _gram(matrix: Any) -> Floats:
    """XᵀX. Long rows go through a dense product, since a sparse one costs the square of their length."""
    lengths = np.diff(matrix.indptr)
    is_long = lengths > matrix.shape[1] / 25
    short = matrix[np.flatnonzero(~is_long)]
    gram = (short.T @ short).toarray().astype(np.float32, copy=False)
    for rows in np.array_split(np.flatnonzero(is_long), 1 + int(is_long.sum()) // 2048):
        block = matrix[rows].toarray()
        gram += block.T @ block
    return gram

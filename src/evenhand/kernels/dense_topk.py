"""The best items from a table of scores that is already at hand."""

import numpy as np

from evenhand.arrays import Floats, Ints
from evenhand.data.csr import CSRIndex


def best_in_table(scores: Floats, k: int, offered: Ints | None, barred: CSRIndex) -> tuple[Ints, Floats]:
    """For each row of a users × items table, which it overwrites: items and scores, padded with item −1."""
    scores[barred.owners, barred.items] = -np.inf
    if offered is not None:
        scores[:, np.bincount(offered, minlength=scores.shape[1]) == 0] = -np.inf
    k = min(k, scores.shape[1])
    items, bars = np.empty((len(scores), k), np.int32), np.partition(scores, -k, axis=1)[:, -k]
    for own, row, bar in zip(items, scores, bars, strict=True):
        near = np.flatnonzero(row >= bar)
        own[:] = near[np.argsort(-row[near], kind="stable")[:k]]
    best = np.take_along_axis(scores, items, axis=1)
    return np.where(best > -np.inf, items, -1), best

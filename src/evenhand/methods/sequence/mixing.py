"""The weight of each signal, from a softmax regression on examples that the embeddings and counts have not seen."""

from __future__ import annotations

import numpy as np

from evenhand.arrays import Floats, Ints, Mask
from evenhand.data.csr import CSRIndex
from evenhand.executor import threads
from evenhand.kernels.sequence.scoring import SIGNALS
from evenhand.methods.sequence.counts import Counts
from evenhand.methods.sequence.embeddings import Embeddings
from evenhand.methods.sequence.examples import Examples
from evenhand.methods.sequence.logits import Logits, Shelf, weights_of

DEFAULTS = weights_of(similarity=0.7, transitions=0.5)
RIDGE = 4.0  # in examples' worth, towards the defaults
POOL = 100  # of each example's best new items. They are the ones that a list must tell apart
REPEATS_IN_POOL = 30
LONGEST_HISTORY = 1000
NEWTON_STEPS = 8
EXAMPLES_AT_ONCE = 256
IS_OF_TRANSITIONS = np.array([signal.startswith("transitions") for signal in SIGNALS])


def fitted_weights(
    embeddings: Embeddings, counts: Counts, examples: Examples, places: Ints, *, may_repeat: bool
) -> Floats:
    if not len(places):
        return DEFAULTS
    logits = Logits(embeddings, counts, DEFAULTS)
    shelf = logits.shelf(np.flatnonzero(counts.picks))  # the vectors of the other items are still random
    parts = np.array_split(places, 1 + len(places) // EXAMPLES_AT_ONCE)
    pools = threads().map(_pool, parts, logits, shelf, examples, may_repeat)
    signals, is_pooled, is_target, weights = (np.concatenate(arrays) for arrays in zip(*pools, strict=True))
    is_free = np.ones(len(SIGNALS), bool)
    while True:
        fitted = _softmax_regression(signals, is_pooled, is_target, weights, is_free)
        # Lists are exact only if transitions never count against an item.
        is_against = IS_OF_TRANSITIONS & (fitted < 0)
        if not is_against.any():
            return fitted
        is_free &= ~is_against


def _pool(
    places: Ints, logits: Logits, shelf: Shelf, examples: Examples, may_repeat: bool
) -> tuple[Floats, Mask, Mask, Floats]:
    """For the examples whose target is in their pool: its signals, which columns it fills, the target, the weight."""
    histories = examples.before(places, LONGEST_HISTORY)
    own = CSRIndex(histories.starts, histories.items)
    had = CSRIndex.of(own.owners, own.items, len(places))
    pool = logits.top(logits.asking(histories), POOL, shelf, had)[0]
    if may_repeat:
        pool = np.hstack([pool, _latest_distinct(own)])
    is_target = pool == examples.histories.items[places][:, None]
    found = np.flatnonzero(is_target.any(axis=1))
    pool = pool[found]
    asked = CSRIndex(np.arange(len(pool) + 1) * pool.shape[1], np.maximum(pool, 0).ravel())
    signals = logits.signals(logits.asking(histories.take(found)), asked).reshape(*pool.shape, len(SIGNALS))
    return signals, pool >= 0, is_target[found], examples.histories.outcomes[places[found]]


def _latest_distinct(histories: CSRIndex) -> Ints:
    """A row for each history, padded with −1."""
    import polars as pl

    rows = pl.DataFrame({"owner": histories.owners, "item": histories.items}).reverse()
    rows = rows.unique(keep="first", maintain_order=True)
    rows = rows.with_columns(column=pl.int_range(pl.len()).over("owner")).filter(
        pl.col("column") < REPEATS_IN_POOL
    )
    table = np.full((len(histories.starts) - 1, REPEATS_IN_POOL), -1, np.int32)
    table[rows["owner"].to_numpy(), rows["column"].to_numpy()] = rows["item"].to_numpy()
    return table


def _softmax_regression(
    signals: Floats, is_pooled: Mask, is_target: Mask, weights: Floats, is_free: Mask
) -> Floats:
    """Newton's method. The weight of a signal that is not free is 0."""
    signals = signals * is_free
    prior = DEFAULTS * is_free
    fitted = prior.astype(np.float64)
    observed = weights @ signals[is_target]
    for _ in range(NEWTON_STEPS):
        logits = np.where(is_pooled, signals @ fitted.astype(np.float32), -np.inf)
        chances = np.exp(logits - logits.max(axis=1, keepdims=True))
        chances /= chances.sum(axis=1, keepdims=True)
        means = np.einsum("ij,ijk->ik", chances, signals)
        gaps = (signals - means[:, None]) * np.sqrt(chances * weights[:, None])[:, :, None]
        gaps = gaps.reshape(-1, len(fitted))
        curvature = gaps.T @ gaps + RIDGE * np.eye(len(fitted))
        step = np.linalg.solve(curvature, observed - weights @ means - RIDGE * (fitted - prior))
        fitted += step / max(1, np.abs(step).max())
    return fitted.astype(np.float32)

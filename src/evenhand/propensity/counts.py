"""Chances that follow from counting rows."""

import numpy as np

from evenhand.data.levels import level_edges, level_of, level_shares
from evenhand.data.log import BaseLog
from evenhand.errors import InputError
from evenhand.kernels.solver.losses import examination_at
from evenhand.propensity.weights import Chance


def naive_bayes(log: BaseLog, examination: tuple[float, ...] = ()) -> Chance:
    """P(observed | y) = P(y | observed) · P(observed) / P(y), with P(y) from the random sample alone.

    With a position curve, P(y) is that of the sample in the log's slots. The weights must leave position to the
    loss, or it would be corrected twice.
    """
    if log.random is None:
        raise InputError("Naive Bayes propensities need a random sample. Pass one with --random.")
    edges = level_edges(log.subsample.outcome)
    fair = level_shares(log.random.outcome, edges)
    if examination and len(fair) == 2:
        logged, drawn = (np.mean(examination_at(examination, rows)) for rows in (log.subsample, log.random))
        clicks = min(fair[1] * logged / drawn, 0.999)
        fair = np.array([1 - clicks, clicks])
    ratio = level_shares(log.subsample.outcome, edges) / fair
    chance = ratio * len(log) / np.prod(log.shape, dtype=float)
    # An impression can recur, so there the rate may pass 1. Scaling it keeps the ratios.
    held = chance / max(chance.max(), 1) if log.schema.has_impressions else np.minimum(chance, 1)
    table = held.astype(np.float32)
    return lambda rows: table[level_of(rows.outcome, edges)]


def popularity(log: BaseLog) -> Chance:
    """The share of users who have the item.

    For positives, a count reflects liking as well as exposure, so the chance is the square root of
    the count over the greatest count (Saito et al. 2020). For impressions it is the item's share.
    """
    counts = np.maximum(log.item_counts, 1)
    if log.schema.has_only_positives:
        chance = np.sqrt(counts / counts.max())
    else:
        chance = counts / (len(log) if log.schema.has_impressions else len(log.users))
    table = np.minimum(chance, 1).astype(np.float32)
    return lambda rows: table[rows.item]

"""DENC's exposure model: the chance of coming across an item, given who one's friends are."""

import numpy as np

from evenhand.arrays import Floats
from evenhand.data.csr import CSRIndex
from evenhand.data.log import Log
from evenhand.data.rows import Rows
from evenhand.kernels.graph.adjacency import Adjacency
from evenhand.kernels.solver.losses import sigmoid
from evenhand.kernels.solver.sweep import products
from evenhand.propensity.counts import naive_bayes
from evenhand.propensity.logistic import contrast, offsets, regress
from evenhand.propensity.weights import Chance


def exposure(log: Log, embedding: Floats | None) -> Chance:
    """σ of: the user's and the item's offsets, how many friends have the item, and how near the user
    lies in the graph to the item's other users. With a random sample, times the rating's own term.
    """
    from scipy.sparse import csr_array

    assert log.social is not None
    links, had = (
        Adjacency.of(log.social, len(log.users)),
        CSRIndex.of(log.rows.user, log.rows.item, len(log.users)),
    )
    own, counts, degrees = (
        (offsets(log.user_counts), offsets(log.item_counts)),
        log.item_counts,
        links.degrees,
    )
    places = np.zeros((len(log.users), 1), np.float32) if embedding is None else embedding
    audiences = csr_array((np.ones(len(had.items), np.float32), had.items, had.starts), log.shape).T @ places
    lengths = (places**2).sum(axis=1)

    def design(rows: Rows, observed: Floats | float) -> Floats:
        # A user is left out of their own item's audience, or every observed pair would look near.
        nearness = products(places, audiences, rows.user, rows.item) - observed * lengths[rows.user]
        friends = np.log1p(links.friends_with(rows.user, rows.item, had.starts, had.items))
        columns = own[0][rows.user], own[1][rows.item], friends, np.log1p(degrees[rows.user])
        return np.column_stack([*columns, 5 * nearness / (counts[rows.item] - observed + 5)])

    pairs, correction = contrast(log)
    slopes, intercept = (
        (np.zeros(5), 30.0) if pairs.outcome.all() else regress(design(pairs, pairs.outcome), pairs.outcome)
    )
    by_rating = naive_bayes(log) if log.random is not None and not log.schema.has_only_positives else None
    typical = 1 / float(np.mean(1 / by_rating(log.subsample))) if by_rating else 1.0

    def chance(rows: Rows) -> Floats:
        met = sigmoid(design(rows, 1.0) @ slopes + intercept + correction)
        return np.minimum(met * by_rating(rows) / typical if by_rating else met, 1).astype(np.float32)

    return chance

import numpy as np
import pytest
from scipy import sparse

from evenhand.data.csr import CSRIndex, WeightedCSR
from evenhand.kernels.neighbours import ItemGraph


def as_csr(table):
    matrix = sparse.csr_array(table)
    return WeightedCSR(matrix.indptr, matrix.indices, matrix.data)


@pytest.mark.parametrize("density", [0.01, 0.08, 0.5])
def test_lists_equal_a_full_sort_however_many_items_a_history_reaches(density):
    rng, users, count = np.random.default_rng(0), 80, 150
    # Small whole numbers give exact sums, and many ties.
    weights = rng.integers(-2, 4, (count, count)) * (rng.random((count, count)) < density)
    histories = rng.random((users, count)) < np.linspace(0, 0.2, users)[:, None]
    prior, offered = rng.integers(0, 3, count).astype(np.float32), rng.random(count) < 0.8
    by_prior = np.argsort(-prior, kind="stable")
    items, scores = ItemGraph(as_csr(weights), prior).top(
        as_csr(histories), 7, offered, by_prior[offered[by_prior]], CSRIndex.of(*histories.nonzero(), users)
    )
    expected = np.where(offered & ~histories, histories @ weights + prior, -np.inf)
    assert (items == np.argsort(-expected, kind="stable")[:, :7]).all()
    assert (scores == np.take_along_axis(expected, items, 1)).all()

"""Item-item models against dense formulas, and their lists against brute force."""

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand.data.csr import WeightedCSR
from evenhand.kernels.neighbours import co_occurrence


def picks(seed, users=60, items=25):
    rng = np.random.default_rng(seed)
    matrix = rng.random((users, items)) < rng.uniform(0.1, 0.5, items)
    matrix[np.arange(users), np.arange(users) % items] = True
    user, item = np.nonzero(matrix)
    return matrix.astype(float), pl.DataFrame({"user": user, "item": item})


def table(model, shape):
    user, item = np.indices(shape).reshape(2, -1)
    return model.score({"user": user, "item": item})["score"].to_numpy().reshape(shape)


def weights(model):
    """Dense, and in the order of the ids."""
    edges, count = model.scorer.edges.weights, len(model.items)
    dense, codes = np.zeros((count, count)), model.items.encode(list(range(count)))
    dense[edges.index.owners, edges.items] = edges.values
    return dense[np.ix_(codes, codes)]


@pytest.mark.parametrize("seed", range(3))
def test_the_filter_is_the_normalised_product(seed):
    matrix, log = picks(seed)
    degrees = matrix.sum(axis=0) + 2
    expected = (matrix / (matrix.sum(axis=1, keepdims=True) + 4)).T @ matrix
    expected *= degrees[:, None] ** -0.7 * degrees**-0.3
    np.fill_diagonal(expected, 0)
    assert weights(eh.Neighbours(tilt=0.2, smoothing=2).fit(log)) == pytest.approx(expected, rel=1e-4)


def test_ease_is_a_ridge_regression_of_each_item_on_the_others():
    matrix, log = picks(0)
    lengths = matrix.sum(axis=1, keepdims=True)
    scaled = matrix * (lengths / lengths.mean()) ** -0.25
    squares = (scaled**2).sum(axis=0)
    found = weights(eh.Neighbours(weights="ease", ridge=1).fit(log))
    for item in range(25):
        others = np.delete(scaled, item, axis=1)
        gram = others.T @ others + squares @ squares / squares.sum() * np.eye(24)
        expected = np.linalg.solve(gram, others.T @ scaled[:, item])
        assert np.delete(found[:, item], item) == pytest.approx(expected, abs=1e-5)


def test_only_the_strongest_neighbours_within_reach_are_kept():
    rng = np.random.default_rng(0)
    baskets = [rng.permutation(30)[: rng.integers(1, 20)] for _ in range(40)]
    starts = np.cumsum([0, *map(len, baskets)])
    values, by_distance = rng.uniform(0.5, 1, starts[-1]), rng.uniform(0.1, 1, 7)
    expected = np.zeros((30, 30))
    for start, basket in zip(starts, baskets, strict=False):
        for a, b in np.ndindex(len(basket), len(basket)):
            if 0 < abs(b - a) <= 3:
                expected[basket[a], basket[b]] += (
                    values[start + a] * values[start + b] * by_distance[b - a + 3]
                )
    found = co_occurrence(
        WeightedCSR(starts, np.concatenate(baskets), values), np.ones(40), np.ones(30), by_distance, 5
    )
    assert found.values == pytest.approx(expected[found.index.owners, found.items], rel=1e-5)
    assert found.row_sums() == pytest.approx(np.sort(expected)[:, -5:].sum(axis=1), rel=1e-5)


@pytest.mark.parametrize(
    "method",
    [eh.Neighbours(neighbours=2), eh.Neighbours(weights="ease", neighbours=4), eh.Popular()],
    ids=repr,
)
def test_lists_are_the_best_unseen_scores(method):
    matrix, log = picks(1)
    model = method.fit(log)
    offered = np.arange(25) % 4 > 0
    scores = np.where((matrix > 0) | ~offered, -np.inf, table(model, matrix.shape))
    lists = model.recommend(k=5, candidates=np.flatnonzero(offered).tolist()).sort("user", "rank")
    best = -np.sort(-scores)[:, :5]
    assert lists["score"].to_numpy() == pytest.approx(best[np.isfinite(best)], rel=1e-5)


def test_popular_lists_by_count_and_recent_picks_can_count_for_more():
    log = {"user": range(10), "item": ["old"] * 6 + ["new"] * 3 + ["rare"], "time": [*range(1, 10), 0]}
    assert eh.Popular().fit(log).recommend("nobody")["item"].to_list() == ["old", "new", "rare"]
    assert eh.Popular(recent=0.1).fit(log).recommend("nobody")["item"].to_list() == ["new", "old", "rare"]


def test_a_guest_gets_the_list_of_a_user_with_the_same_picks():
    log = picks(2)[1]
    model = eh.Neighbours().fit(log)
    guest = model.fold_in(log.filter(user=3).with_columns(user=pl.lit("guest")))
    assert guest.recommend("guest")["item"].to_list() == model.recommend(3)["item"].to_list()


def test_similar_is_the_shrunken_cosine():
    matrix, log = picks(0)
    found = eh.Neighbours().fit(log).similar(4, k=3)
    cosine = matrix[:, 4] @ matrix / (np.sqrt(matrix.sum(axis=0) * matrix[:, 4].sum()) + 5)
    assert found["similarity"].to_numpy() == pytest.approx(-np.sort(-np.delete(cosine, 4))[:3])


def test_the_order_of_the_rows_changes_nothing():
    matrix, log = picks(0)
    log = log.with_columns(time=pl.col("item") % 3)
    method = eh.Neighbours(weights="sequence", half_life=2)
    shuffled = method.fit(log.sample(fraction=1, shuffle=True, seed=0))
    assert table(shuffled, matrix.shape) == pytest.approx(table(method.fit(log), matrix.shape), rel=1e-5)

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand.data.social import Graph
from evenhand.kernels.graph.adjacency import Adjacency
from evenhand.kernels.graph.walks import END, walk

LINKS = np.array(
    [(0, 1), (0, 2), (1, 2), (1, 3), (2, 0), (2, 4), (3, 1), (3, 4), (3, 0), (1, 0), (4, 5), (4, 2)]
)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("p", "q"), [(0.25, 2.0), (3.0, 0.4), (1.0, 1.0)])
def test_transition_frequencies_match_the_exact_chances(directed, weighted, p, q):
    weight = 1 + np.arange(len(LINKS)) % 3 * weighted
    matrix = np.zeros((6, 6))
    matrix[tuple(LINKS.T)] = weight
    matrix = matrix if directed else np.maximum(matrix, matrix.T)
    links = Adjacency.of(Graph(*LINKS.T, weight), 6, directed=directed)
    walks = walk(
        links.starts, links.neighbours, links.cumulative, np.arange(6, dtype="i4").repeat(5000), 12, p, q, 7
    )
    steps = np.lib.stride_tricks.sliding_window_view(walks, 3, axis=1).reshape(-1, 3)
    counts = np.zeros((6, 6, 6))
    np.add.at(counts, tuple(steps[steps[:, 2] != END].T), 1)
    for back, here in np.argwhere(counts.sum(axis=2) > 0):
        exact = matrix[here] * np.where(np.arange(6) == back, 1 / p, np.where(matrix[back] > 0, 1, 1 / q))
        exact, total = exact / exact.sum(), counts[back, here].sum()
        assert (np.abs(counts[back, here] / total - exact) <= 4 * np.sqrt(exact * (1 - exact) / total)).all()


def test_circles_separate_and_threads_change_nothing(monkeypatch):
    rng = np.random.default_rng(0)
    user = rng.integers(6000, size=40_000)
    links, runs = (
        pl.DataFrame({"user": user, "friend": (user + 30 * rng.integers(1, 200, len(user))) % 6000}),
        [],
    )
    for count in "12":
        monkeypatch.setenv("EVENHAND_THREADS", count)
        runs.append(eh.node2vec(links, dimensions=20, length=10))
    assert runs[0].equals(runs[1])
    vectors = runs[0]["vector"].to_numpy()[:600]
    vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    nearest = (vectors @ vectors.T - 2 * np.eye(600)).argmax(axis=1)
    assert (nearest % 30 == np.arange(600) % 30).mean() > 0.95

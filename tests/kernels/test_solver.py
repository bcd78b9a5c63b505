import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import evenhand as eh
from evenhand import worlds
from evenhand.data.csr import CSRIndex
from evenhand.data.rows import Rows
from evenhand.executor import Threads
from evenhand.kernels.solver.grid import Block
from evenhand.kernels.solver.losses import LogLoss, SquaredLoss
from evenhand.kernels.solver.priors import Prior
from evenhand.kernels.solver.risk import AllPairs, Risk
from evenhand.kernels.solver.sweep import HalfStep, WeightedBlock, blank_table, free_columns, sweep
from evenhand.kernels.topk import Catalogue


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("factors", [0, 5, 30])
def test_a_half_step_equals_dense_least_squares(side, factors):
    rng, shape = np.random.default_rng(factors), (9, 12)
    seen, outcome, weight = rng.random(shape) < 0.4, rng.normal(size=shape), rng.uniform(0.5, 2, shape)
    user, item = np.nonzero(seen)
    tables = [blank_table(shape[s], factors, s) for s in (0, 1)]
    for s in (0, 1):
        tables[s][:, free_columns(factors, s)] = rng.normal(0, 0.5, (shape[s], factors + 1))
    term = AllPairs(tuple(rng.random(n) for n in shape), tuple(rng.normal(size=(n, 2)) for n in shape))
    prior, free, others = rng.normal(size=tables[side].shape), free_columns(factors, side), tables[1 - side]

    block = Block.of(Rows(user.astype("i4"), item.astype("i4"), outcome[seen]), side, slice(0, shape[side]))
    weighted = WeightedBlock.of(block, Risk(SquaredLoss(), lambda rows: weight[rows.user, rows.item]))
    step = HalfStep(
        side, tables[side], others, free, np.full(others.shape[1], 2.0), 2 * prior, steps=99, tolerance=0
    )
    sweep(Threads(1), [weighted], step.with_all_pairs(term))

    dense = weight * seen, outcome, np.outer(*term.weights), term.labels[0] @ term.labels[1].T
    z, offset = others[:, free], others[:, factors + 1 - side]
    for row, (w, y, a, m) in enumerate(zip(*(matrix.T if side else matrix for matrix in dense), strict=True)):
        design = np.vstack([z * w[:, None] ** 0.5, z * a[:, None] ** 0.5, np.eye(len(free)) * 2**0.5])
        target = np.concatenate([(y - offset) * w**0.5, (m - offset) * a**0.5, prior[row, free] * 2**0.5])
        np.testing.assert_allclose(tables[side][row, free], np.linalg.lstsq(design, target)[0], atol=2e-4)


@pytest.mark.parametrize("seen", [(), (1.0, 0.4)])
def test_the_log_loss_parabola_has_the_true_slope(seen):
    rows = Rows(*np.zeros((2, 4), int), np.array([1.0, 0, 1, 0]), position=np.array([0, 0, 1, 1]))
    scores = np.array([0.3, -1.0, 2.0, 0.5])

    def loss(f):
        chance = np.array(seen or (1, 1))[rows.position] / (1 + np.exp(0.7 - f))
        return -np.log(np.where(rows.outcome == 1, chance, 1 - chance))

    quadratic, linear = LogLoss(centre=-0.7, examination=seen).parabola(rows, scores)
    np.testing.assert_allclose(
        quadratic * scores - linear, (loss(scores + 1e-6) - loss(scores - 1e-6)) / 2e-6, rtol=1e-5
    )


def test_the_prior_step_is_weighted_ridge_regression():
    rng = np.random.default_rng(0)
    features, own, evidence = rng.normal(size=(50, 3)), rng.normal(size=(50, 1)), rng.uniform(1, 9, (50, 1))
    prior = Prior.flat(features, 1)
    prior.refit(own * evidence / (evidence + 4), np.array([4.0]), evidence, np.array([2.0]))
    design = np.column_stack([features, np.ones(50)])
    weighted = design * 4 * evidence / (evidence + 4)
    exact = np.linalg.solve(weighted.T @ design + np.diag([2, 2, 2, 0]), weighted.T @ own)
    np.testing.assert_allclose(np.vstack([prior.slopes, prior.intercept]), exact, atol=1e-5)


def test_the_learned_ridge_finds_the_rank_and_beats_every_fixed_one():
    world = worlds.make("clean-ratings", users=1000, items=300)
    log = world.log(without=("users", "items"))
    learned, *fixed = (eh.Naive(regularization=ridge).fit(log) for ridge in (None, 2, 5, 12))
    errors = [world.grade(model.score(world.test)["score"])["mse"] for model in (learned, *fixed)]
    assert errors[0] == min(errors)
    assert 5 <= learned.details["factors_in_use"] < 30


@given(st.integers(1, 9), st.integers(1, 200), st.integers(1, 250), st.integers(0, 999))
def test_top_k_equals_a_full_sort_with_ties(users, items, k, seed):
    rng = np.random.default_rng(seed)
    people, things = (rng.integers(-2, 3, (n, 3)).astype("f4") for n in (users, items))
    things *= rng.choice([0, 1, 8], (items, 1))  # so that some searches end early
    barred, offered = rng.random((users, items)) < 0.3, np.flatnonzero(rng.random(items) < 0.8)
    lists = CSRIndex.of(*np.nonzero(barred), users)
    found, scores = Catalogue.of(things, offered, people if seed % 2 else None).top(
        people, k, lists.starts, lists.items
    )
    for user in range(users):
        allowed = offered[~barred[user, offered]]
        best = allowed[np.argsort(-things[allowed] @ people[user], kind="stable")][:k]
        assert found[user][found[user] >= 0].tolist() == best.tolist()
        assert scores[user, : len(best)].tolist() == (things[best] @ people[user]).tolist()


def test_many_blocks_on_many_threads_give_identical_numbers(monkeypatch):
    log, fits = worlds.make("ratings").log(), []
    for count in "13":
        monkeypatch.setenv("EVENHAND_THREADS", count)
        fits.append(eh.DR(iterations=4).fit(log).recommend())
    assert fits[0].equals(fits[1])

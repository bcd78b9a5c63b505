"""The chance that a pair is observed, by logistic regression against sampled unobserved pairs."""

from typing import Any

import numpy as np

from evenhand.arrays import Floats, Ints
from evenhand.data.csr import among, pair_keys
from evenhand.data.log import BaseLog
from evenhand.data.rows import Rows
from evenhand.executor import in_pieces, single_threaded_blas
from evenhand.kernels.solver.losses import logit, sigmoid
from evenhand.kernels.solver.sweep import products
from evenhand.propensity.weights import Chance

MOST_OBSERVED = 40_000  # ample for a regression of a few thousand slopes under a ridge
UNOBSERVED_PER_ROW = 4  # as in a case-control study, more add little
# Counts already say how often each id is seen. Features add their crosses, whose number these two bound.
MOST_SLOTS = 48
MOST_PER_ID = 6
RIDGE = 10.0
FEW_SLOPES = 2


def contrast(log: BaseLog, most_observed: int = MOST_OBSERVED) -> tuple[Rows, float]:
    """Observed pairs (outcome 1) beside unobserved ones (0), and the logit that undoes the sampling."""
    observed = log.subsample.thinned(most_observed / len(log.subsample))
    keys = np.unique(observed.pair_keys())
    rng = np.random.default_rng(0)
    user, item = (rng.integers(size, size=max(UNOBSERVED_PER_ROW * len(keys), 5000)) for size in log.shape)
    drawn = pair_keys(user, item)
    unobserved = drawn[~among(drawn, np.sort(log.subsample.pair_keys()))]
    pairs = np.concatenate([keys, unobserved])
    outcome = (np.arange(len(pairs)) < len(keys)).astype(np.float32)
    distinct = len(log) * len(keys) / max(len(observed), 1)
    free = max(np.prod(log.shape, dtype=float) - distinct, 1)
    correction = np.log(distinct / free * max(len(unobserved), 1) / max(len(keys), 1))
    return Rows((pairs >> 32).astype(np.int32), pairs.astype(np.int32), outcome), float(correction)


def offsets(counts: Ints) -> Floats:
    """A user's or an item's own offset: the log of its count, shrunk by one row."""
    level = np.log(counts + 1.0)
    return level - np.average(level, weights=counts + 1.0)


def regress(design: Any, outcome: Floats) -> tuple[Floats, float]:
    """Slopes and intercept."""
    with single_threaded_blas():
        if design.shape[1] <= FEW_SLOPES:
            return _by_newton(design if isinstance(design, np.ndarray) else design.toarray(), outcome)
        from sklearn.linear_model import LogisticRegression

        solver = "newton-cholesky" if design.shape[1] < 100 else "newton-cg"
        fitted = LogisticRegression(C=1 / RIDGE, solver=solver).fit(design, outcome)
    return fitted.coef_[0], float(fitted.intercept_[0])


def _by_newton(design: Floats, outcome: Floats) -> tuple[Floats, float]:
    """The same fit. For a log with no features, importing scikit-learn would take twenty times as long."""
    design = np.asfortranarray(np.column_stack([design, np.ones(len(design))]))
    ridge = np.append(np.full(design.shape[1] - 1, RIDGE), 1e-9)
    slopes = np.append(np.zeros(len(ridge) - 1), logit(float(outcome.mean())))
    for _ in range(50):
        chance = sigmoid(design @ slopes)
        curvature = design.T @ (design * (chance * (1 - chance))[:, None]) + np.diag(ridge)
        slopes += (step := np.linalg.solve(curvature, design.T @ (outcome - chance) - ridge * slopes))
        if np.abs(step).max() < 1e-5:
            break
    return slopes[:-1], float(slopes[-1])


def _leading(features: Any) -> Any:
    """The commonest slots, as many as keep the crosses few."""
    share = (features != 0).mean(axis=0) if features.shape[1] else np.empty(0)
    common = np.sort(np.argsort(-share, kind="stable")[:MOST_SLOTS])
    return features[:, common[np.cumsum(share[common]) <= MOST_PER_ID]]


def logistic(log: BaseLog) -> Chance:
    """σ(user offset + item offset + user features + item features + their products)."""
    from scipy import sparse

    pairs, correction = contrast(log)
    if pairs.outcome.all():
        return lambda rows: np.ones(len(rows), np.float32)
    features = people, things = [_leading(matrix) for _, matrix in log.encoded_profiles()]
    own = [
        sparse.hstack([sparse.csr_array(offsets(counts)[:, None]), matrix], format="csr")
        for counts, matrix in zip((log.user_counts, log.item_counts), features, strict=True)
    ]
    of_user, of_item = people[pairs.user], things[pairs.item]
    crosses = [of_item.multiply(of_user[:, [slot]]) for slot in range(people.shape[1])]
    design = sparse.hstack([own[0][pairs.user], own[1][pairs.item], *crosses], format="csr")
    slopes, intercept = regress(design, pairs.outcome)
    user_slopes, item_slopes, crossed = np.split(slopes, np.cumsum([own[0].shape[1], own[1].shape[1]]))
    crossed = crossed.reshape(people.shape[1], things.shape[1])
    user_level, item_level = own[0] @ user_slopes + intercept + correction, own[1] @ item_slopes
    left = np.column_stack([people @ crossed, user_level, np.ones(len(user_level))]).astype(np.float32)
    right = np.column_stack([things.toarray(), np.ones(len(item_level)), item_level]).astype(np.float32)
    return lambda rows: in_pieces(lambda *pair: sigmoid(products(left, right, *pair)), rows.user, rows.item)

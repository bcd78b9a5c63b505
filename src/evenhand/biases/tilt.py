"""Selection from a log of ratings alone: do people meet the items that they are predicted to like?

Suppose that a pair is rated with the chance a_user · b_item · e^(tilt · rating). Then of two held-out rows, the
real pairing of their users and items is likelier than the swapped one by e^(tilt · Δ), where Δ is the lead of
the real pairs' predicted ratings. The users' and items' own rates cancel.

Only the sign of the fitted tilt is reported. Its size comes out several times too large in sparse logs, under
strong selection, and where friends or filters steer people, and nothing in a log says by how much.
"""

from collections.abc import Iterator

import numpy as np

from evenhand.arrays import Floats, sums_by
from evenhand.data.csr import among, pair_keys
from evenhand.data.levels import usual_range
from evenhand.data.log import Log
from evenhand.data.rows import Rows
from evenhand.data.splits import some_users, split_draws
from evenhand.evaluation.intervals import Interval
from evenhand.methods.factor.naive import Naive

MOST_ROWS = 500_000
FOLDS = 5
ENOUGH_HELD_ROWS = 15_000  # no more folds are fitted after that
MOST_HELD_ROWS = 50_000  # of one fold
LEAST_HELD_ROWS = 200
PARTNERS = 4  # each held row is swapped with this many others
MOST_TILT = 20  # over the whole scale; beyond it, hardly a low rating would be logged
RAKING_STEPS = 30
LEAST_TILT = 0.54  # over the whole scale. The fitted tilt runs high, so a smaller one may be next to nothing


def direction(log: Log) -> int | None:
    """1 if people clearly rate what they like, −1 if what they dislike, and else 0.

    None if there are too few rows, or no tastes to predict.
    """
    folds = list(_swaps(some_users(log, 0, MOST_ROWS)))
    if not folds:
        return None
    leads, predicted, outcome = (np.concatenate(part, axis=-1) for part in zip(*folds, strict=True))
    if len(outcome) < LEAST_HELD_ROWS or not leads.any() or not np.ptp(usual_range(outcome)):
        return None
    # Predictions that are too bold or too timid would scale the tilt.
    slope = np.cov(predicted, outcome)[0, 1] / predicted.var(ddof=1)
    if not slope > 0.1:
        return None
    found = _conditional_logit(leads * slope, MOST_TILT / np.ptp(usual_range(outcome)))
    least = LEAST_TILT / float(np.ptp(log.scale))
    return int(found.low > least) - int(found.high < -least)


def true_means(log: Log, sign: int) -> tuple[float, float]:
    """The least and greatest mean rating of all pairs that this direction allows.

    One end is the scale's. The other is the log's mean, with the users and items as active as they are or with
    all made equally so, whichever allows more.
    """
    low, high = log.scale
    if not sign:
        return low, high
    rows = log.subsample
    means = [float(np.average(rows.outcome, weights=own)) for own in (np.ones(len(rows)), _raked(rows))]
    return (low, max(means)) if sign > 0 else (min(means), high)


def _swaps(log: Log) -> Iterator[tuple[Floats, Floats, Floats]]:
    """For each fold: the real pairings' leads (PARTNERS × rows), and the rows' predictions and outcomes."""
    part, rng = (split_draws(log, log.rows, 0) * FOLDS).astype(int), np.random.default_rng(0)
    rated = np.sort(log.rows.pair_keys())
    for fold in range(min(FOLDS, int(np.ceil(FOLDS * ENOUGH_HELD_ROWS / len(log))))):
        train, held = log.take(part != fold), log.rows.take(part == fold)
        if not len(train) or len(held) <= 2 * PARTNERS:
            continue
        # Features would carry what people filter by, such as their size, which is no liking.
        model = Naive(factors=14, iterations=10, features=False).fit(train)
        held = held.take(rng.permutation(len(held))[:MOST_HELD_ROWS])
        real, leads = model.score_codes(held.user, held.item).astype(float), []
        for step in range(1, PARTNERS + 1):
            swapped = (held.user, np.roll(held.item, step)), (np.roll(held.user, step), held.item)
            is_open = ~np.any([among(pair_keys(*pairs), rated) for pairs in swapped], axis=0)
            leads.append(
                is_open * (real + np.roll(real, step) - sum(model.score_codes(*one) for one in swapped))
            )
        yield np.array(leads), real, held.outcome


def _conditional_logit(leads: Floats, most: float) -> Interval:
    """The tilt that makes the real pairings likeliest. A row is in several swaps, which its error allows for."""
    from scipy.optimize import minimize_scalar
    from scipy.special import expit

    best = float(minimize_scalar(lambda one: np.logaddexp(0, -one * leads).sum(), bounds=(-most, most)).x)
    missed = expit(-best * leads)
    scores, information = leads * missed, (leads**2 * missed * (1 - missed)).sum()
    by_row = sum(own + np.roll(own, -step) for step, own in enumerate(scores, 1))
    return Interval.around(best, float(np.linalg.norm(by_row) / information)).clipped(-most, most)


def _raked(rows: Rows) -> Floats:
    """Weights under which every user, and every item, weighs about the same."""
    weight = np.ones(len(rows))
    for _ in range(RAKING_STEPS):
        for side in (rows.user, rows.item):
            weight = weight / sums_by(side, weight, int(side.max()) + 1)[side]
    return weight

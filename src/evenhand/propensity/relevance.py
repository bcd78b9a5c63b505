"""The position curve from a model of the clicks: P(click) = seen(slot) · σ(relevance).

The curve is fitted jointly with a user × item model of relevance. A personalised ranker puts what a
user likes near the top, which would pass for a position effect wherever that model falls short. So
the ranker is modelled too, from the slots that it gave, and the interval allows for the taste that
the ranker knows and the model has not learned.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evenhand.arrays import Floats, Ints
from evenhand.data.log import Log
from evenhand.data.rows import Rows
from evenhand.kernels.solver.losses import LogLoss, SquaredLoss, logit, sigmoid
from evenhand.kernels.solver.risk import Risk
from evenhand.kernels.solver.solver import Solver
from evenhand.kernels.solver.sweep import products
from evenhand.propensity.bands import LEAST_SEEN, LEAST_USERS, LogRatios, Z

FACTORS = 14  # with the two biases, one row of 16 lanes
SWEEPS = 16  # as many as a plain fit, since the curve moves with the factors
MOST_UNITS = 20_000  # more users are pooled for the errors, which then take bounded memory
# The variance, in logits, of one user's taste for the items of one list, before any click is seen. At 0.5,
# the odds of a click on a typical item are half or twice what the item's popularity would suggest.
TASTE_VARIANCE = 0.5
CLEAR_RISE = np.log(1.1)


@dataclass(frozen=True)
class ClickFit:
    ratios: LogRatios
    chance: Floats  # of a click on each row


def from_relevance_model(log: Log, band: Ints) -> ClickFit:
    """Every band must have rows, and be linked to the top by items that move."""
    (_, of_users), (_, of_items) = log.encoded_profiles()
    features = of_users, of_items
    preference = _rankers_preference(log, band, features)
    fitted, relevance = _fit(log, band, features, preference, best=0)
    if (fitted.ratios.low > CLEAR_RISE).any():
        # No slot can be seen more often than always, so the fit must count from the best one.
        fitted, relevance = _fit(log, band, features, preference, best=int(fitted.ratios.low.argmax()))
    return replace(fitted, ratios=_allowing_for_skill(fitted, log, band, relevance))


def _fit(
    log: Log, band: Ints, features: tuple[Any, Any], preference: Callable[[Rows], Floats], best: int
) -> tuple[ClickFit, Floats]:
    """With the band `best` always seen. Also returns each row's relevance, as a logit."""
    swap = np.arange(band.max() + 1)
    swap[[0, best]] = best, 0
    band = swap[band]
    rows = replace(log.rows, position=band.astype(np.int16))
    log = replace(log, rows=rows)
    rates = (np.bincount(band, rows.outcome) + 1) / (np.bincount(band) + 1)
    start = np.append(np.minimum(np.log(rates[1:] / rates[0]), 0) / 2, 0.0)
    step = _FisherScoring(rows, preference(rows), start, len(log.items))
    centre = float(logit(min(rows.outcome.mean() / np.mean(np.array(step.seen)[band]), 0.9)))

    def risk() -> Risk:
        trust = np.float32(step.at[-1])  # how much the ranker's preference says about relevance
        loss = LogLoss(centre=centre, examination=step.seen)
        return Risk(loss, offset=lambda rows: trust * preference(rows))

    def refit(solver: Solver) -> Risk:
        solver.shift_item_biases(step.take(centre + solver.scores(rows)))
        return risk()

    Solver(log, risk(), factors=0 if log.anonymous else FACTORS, features=features).run(SWEEPS, refit)
    unit = rows.user if len(log.users) >= LEAST_USERS else np.arange(len(rows))
    value = np.append(0, step.unbounded[:-1])[swap]
    ratios = LogRatios.around(value - value[0], step.errors(unit, swap[0])[swap])
    return ClickFit(ratios, np.array(step.seen)[band] * sigmoid(step.relevance)), step.relevance


def _allowing_for_skill(fitted: ClickFit, log: Log, band: Ints, relevance: Floats) -> LogRatios:
    """Widen the interval by the fall that the ranker would cause if it sorted by unlearned taste too.

    A ranker that sorts by a sum shifts each part of it, from slot to slot, in proportion to that part's
    variance. So the shift of the relevance that the model knows tells the shift of the rest.
    """
    from scipy.special import ndtri

    rows, counts = log.rows, np.bincount(band)
    # Each of a user's or an item's factors is learned from a share of its rows.
    information = float(fitted.chance @ (1 - sigmoid(relevance)))
    ids = max(np.count_nonzero(log.user_counts), np.count_nonzero(log.item_counts))
    unlearned = 1 / (1 / TASTE_VARIANCE + information / ids / FACTORS)

    known = relevance - (np.bincount(rows.user, relevance) / np.maximum(np.bincount(rows.user), 1))[rows.user]
    means, variance = np.bincount(band, known) / counts, known.var() + 1e-12
    skill = (means[0] - means) / variance
    doubt = Z * np.sqrt((1 / counts[0] + 1 / counts) / variance)
    # No ranker can do more than sort a list perfectly.
    places = ndtri(1 - (np.arange(len(counts)) + 0.625) / (len(counts) + 0.25))
    most = (places[0] - places) * unlearned**0.5
    fall, rise = (np.clip((side * skill + doubt) * unlearned, 0, most) for side in (1, -1))

    slope = np.average(1 - sigmoid(relevance), weights=fitted.chance)  # of log P(click), by the logit
    ratios = fitted.ratios
    # The model of the ranker can also take out too much, though by less.
    return LogRatios(
        ratios.value, ratios.low - slope * np.maximum(rise, fall / 2), ratios.high + slope * fall
    )


def _rankers_preference(log: Log, band: Ints, features: tuple[Any, Any]) -> Callable[[Rows], Floats]:
    """The personal part of a pair's usual height in a list."""
    if len(log.users) < 5:  # so few users' preferences cannot be told from the items' own heights
        return lambda rows: np.zeros(len(rows), np.float32)
    height = -band.astype(np.float32)
    risk = Risk(SquaredLoss(centre=float(height.mean()), unit=float(height.std())))
    heights = replace(log, rows=Rows(log.rows.user, log.rows.item, height))
    tables = Solver(heights, risk, factors=FACTORS, features=features).run(10).tables
    users, items = (np.ascontiguousarray(table[:, :FACTORS]) for table in tables)
    return lambda rows: products(users, items, rows.user, rows.item)


class _FisherScoring:
    """Fisher scoring for the log of seen and for the trust, with a free offset for each item.

    Eliminating the offsets leaves only what items that move between slots can show. The top slot is
    left free within a step, or any misfit in the sigmoid's shape would move all the others together.
    """

    def __init__(self, rows: Rows, preference: Floats, start: Floats, items: int) -> None:
        self.preference = preference
        self.rows, self.at, self.unbounded, self.items = rows, start, start, items
        self.band, self.bands = np.asarray(rows.position).astype(np.intp), len(start)
        self.less_top = np.eye(self.bands + 1)[1:]
        self.less_top[:-1, 0] = -1

    @property
    def seen(self) -> tuple[float, ...]:
        return (1.0, *np.exp(self.at[:-1]).tolist())

    def take(self, scores: Floats) -> Floats:
        """Move the parameters, and return how far the items' offsets move with them."""
        item = self.rows.item.astype(np.intp)
        self.relevance = np.clip(scores + self.at[-1] * self.preference, -14, 14)
        liked = sigmoid(self.relevance)
        chance = np.array(self.seen)[self.band] * liked
        self.residual, weight = (self.rows.outcome - chance) / (1 - chance), chance / (1 - chance)
        self.by_item, self.by_trust = 1 - liked, (1 - liked) * self.preference  # the slopes of log P(click)
        information = np.vstack(
            [self._summed(self.band, self.bands, weight), self._summed(0, 1, weight * self.by_trust)]
        )
        crossed = self._summed(item, self.items, weight * self.by_item)
        self.follows = crossed / (np.bincount(item, weight * self.by_item**2, self.items) + 0.05)[:, None]
        self.inverse = np.linalg.inv(information - crossed.T @ self.follows + 0.1 * np.eye(self.bands + 1))
        by_items = np.bincount(item, self.residual * self.by_item, self.items) @ self.follows
        slope = self._summed(0, 1, self.residual)[0] - by_items
        self.unbounded = self.at + np.clip(self.less_top @ self.inverse @ slope, -0.5, 0.5)
        bounded = np.append(np.clip(self.unbounded[:-1], np.log(LEAST_SEEN), 0), self.unbounded[-1])
        move, self.at = bounded - self.at, bounded
        return -self.follows[:, 1:] @ move

    def errors(self, unit: Ints, top: int) -> Floats:
        """Sandwich errors of each band against `top`, by unit. Never less than the model's own."""
        from scipy.sparse import coo_array

        unit = unit.astype(np.intp) % MOST_UNITS
        contrasts = np.eye(self.bands + 1)[:-1]
        contrasts[:, top] -= 1
        size, spread = int(unit.max()) + 1, self.inverse @ contrasts.T
        by_item = coo_array((self.residual * self.by_item, (unit, self.rows.item)), (size, self.items))
        influence = (self._summed(unit, size, self.residual) - by_item @ self.follows) @ spread
        return np.sqrt(np.maximum((influence**2).sum(axis=0), (contrasts @ spread).diagonal()))

    def _summed(self, group: Ints | int, groups: int, values: Floats) -> Floats:
        """For each group, Σ values · the slopes of log P(click) by each band and by the trust."""
        cell, size = group * self.bands + self.band, groups * self.bands
        by_band, by_trust = (
            np.bincount(cell, part, size).reshape(groups, -1) for part in (values, values * self.by_trust)
        )
        return np.column_stack([by_band, by_trust.sum(axis=1)])

"""The position curve: P(click) = seen(slot) · σ(relevance), with seen(top) = 1.

The curve is fitted jointly with a user × item model of relevance. A personalised ranker puts what a
user likes near the top, which would pass for a position effect wherever that model falls short. So
the ranker is modelled too, from the slots that it gave, and its leaning enters the relevance.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from evenhand.arrays import Floats, Ints, Mask
from evenhand.data.features import encoded_profiles
from evenhand.data.log import Log, Rows
from evenhand.data.reading import as_log
from evenhand.data.splits import some_users
from evenhand.data.table import Source
from evenhand.errors import InputError
from evenhand.progress import listening
from evenhand.propensity.weights import Chance
from evenhand.solver.losses import LogLoss, SquaredLoss, logit, seen_at, sigmoid
from evenhand.solver.risk import Risk
from evenhand.solver.solver import Solver
from evenhand.solver.sweep import products

MOST_ROWS = 400_000
FACTORS = 14
SWEEPS = 16
OWN_SLOTS = 30  # deeper slots share an estimate with their neighbours
LEAST_CLICKS = 30  # in the top slot, on items that also appear in others
LEAST_SEEN = 0.005
MOST_UNITS = 20_000


@dataclass(frozen=True)
class Curve:
    """For each slot, its chance of being looked at, with a 95% interval. NaN where the log cannot tell."""

    slots: Ints
    seen: Floats
    low: Floats
    high: Floats
    why_unknown: str | None = None

    @property
    def identified(self) -> bool:
        return self.why_unknown is None

    def to_dicts(self) -> list[dict[str, Any]]:
        """Positions count from 1 at the top, whatever the log's own numbers are."""
        columns = self.slots - self.slots[0] + 1, self.seen, self.low, self.high
        rows = zip(*(column.tolist() for column in columns), strict=True)
        return [dict(zip(("position", "seen", "low", "high"), row, strict=True)) for row in rows]


_curves: WeakKeyDictionary[Rows, Curve] = WeakKeyDictionary()


def position_curve(log: Log | Source) -> Curve:
    log = as_log(log, may_be_sharded=True)
    if log.slots is None or log.feedback != "impressions" or log.rows.position is None:
        raise InputError(
            "A position curve needs clicks and non-clicks with a position column (--column position=NAME)."
        )
    if log.rows not in _curves:
        with listening(None):
            _curves[log.rows] = _estimate(some_users(log.with_random(None), 0, MOST_ROWS), log.slots)
    return _curves[log.rows]


def seen_by_slot(log: Log) -> tuple[float, ...]:
    """The curve as a loss takes it. Empty if the log has none, or cannot show it."""
    if log.slots is None or log.feedback != "impressions" or log.rows.position is None:
        return ()
    curve = position_curve(log)
    known = ~np.isnan(curve.seen)
    filled = np.interp(curve.slots, curve.slots[known], curve.seen[known])
    return tuple(filled.clip(LEAST_SEEN, 1).tolist()) if curve.identified else ()


def seen_in(log: Log, rows: Rows) -> Floats:
    return np.ones(len(rows)) * seen_at(seen_by_slot(log), rows)


def examination(log: Log) -> Chance:
    """A click's chance of having been looked at (Joachims et al. 2017). A row with no click gets 1."""
    if why := position_curve(log).why_unknown:
        raise InputError(f"The log does not show its position curve. {why}")
    seen = seen_by_slot(log)
    return lambda rows: np.where(rows.outcome > 0, seen_at(seen, rows), np.float32(1))


class _LeaningLoss(LogLoss, frozen=True):
    trust: float = 0.0  # how much the ranker's leaning says about relevance

    def parabola(self, rows: Rows, scores: Floats) -> tuple[Floats, Floats]:
        shift = np.float32(self.trust) * np.asarray(rows.lean)
        curvature, linear = super().parabola(rows, scores + shift)
        return curvature, linear - curvature * shift


def _estimate(log: Log, slots: Ints) -> Curve:
    depth = np.arange(len(slots))
    deep = OWN_SLOTS + 10 * np.log(np.maximum(depth / OWN_SLOTS, 1))
    band_of = np.minimum(depth, deep).astype(np.intp)
    band = band_of[log.rows.position]
    linked, why = _linked_to_top(log, band, band_of[-1] + 1)
    value, error = np.full((2, len(linked)), np.nan)
    value[0] = error[0] = 0
    if why is None:
        log, band = log.take(linked[band]), (np.cumsum(linked) - 1)[band[linked[band]]]
        value[linked], error[linked] = _fit(log, band)
    seen, low, high = (np.exp(np.minimum(value + side * 1.96 * error, 5))[band_of] for side in (0, -1, 1))
    return Curve(slots, seen, low, high, why)


def _linked_to_top(log: Log, band: Ints, bands: int) -> tuple[Mask, str | None]:
    """A slot can be compared with the top only through a chain of clicked items that appear in several."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    rows = log.rows
    useful = (np.bincount(rows.item, rows.outcome) > 0)[rows.item]
    appears = csr_array((np.ones(useful.sum()), (rows.item[useful], band[useful])), (len(log.items), bands))
    component = connected_components(appears.T @ appears, directed=False)[1]
    linked = component == component[0]
    movers = (np.diff(appears.indptr) > 1)[rows.item]
    if linked.sum() < 2:
        return (
            linked,
            "No clicked item appears in both the top slot and another. Shuffle a share of the lists.",
        )
    if (clicks := int(rows.outcome[movers & (band == 0)].sum())) < LEAST_CLICKS:
        return (
            linked,
            f"The top slot has {clicks} clicks on items that move between slots. Collect a few hundred.",
        )
    return linked, None


def _fit(log: Log, band: Ints) -> tuple[Floats, Floats]:
    """Log seen for each band, and its standard error."""
    (_, of_users), (_, of_items) = encoded_profiles(log)
    features = of_users, of_items
    factors = 0 if log.anonymous else FACTORS
    rows = replace(log.rows, position=band.astype(np.int16), lean=_leaning(log, band, features))
    log = replace(log, rows=rows)
    rates = (np.bincount(band, rows.outcome) + 1) / (np.bincount(band) + 1)
    step = _Step(rows, np.append(np.minimum(np.log(rates[1:] / rates[0]), 0) / 2, 0.0), len(log.items))
    centre = float(logit(min(rows.outcome.mean() / np.mean(np.array(step.seen)[band]), 0.9)))

    def risk() -> Risk:
        return Risk(_LeaningLoss(centre=centre, seen=step.seen, trust=step.at[-1]))

    def refit(solver: Solver) -> None:
        users, items = solver.halves
        scores = centre + products(users.table, items.table, rows.user, rows.item)
        items.table[:, items.free[-1]] += step.take(scores)
        solver.risk = risk()

    Solver(log, risk(), factors=factors, features=features).run(SWEEPS, refit)
    unit = np.arange(len(rows)) if len(log.users) < 30 else rows.user
    return np.append(0, step.unbounded[:-1]), np.append(0, step.errors(unit)[:-1])


def _leaning(log: Log, band: Ints, features: tuple[Any, Any]) -> Floats:
    """The personal part of a pair's usual height in a list."""
    rows, height = log.rows, -band.astype(np.float32)
    if len(log.users) < 5:
        return np.zeros(len(band), np.float32)
    risk = Risk(SquaredLoss(centre=float(height.mean()), unit=float(height.std())))
    heights = replace(log, rows=Rows(rows.user, rows.item, height))
    halves = Solver(heights, risk, factors=FACTORS, features=features).run(10).halves
    users, items = (np.ascontiguousarray(half.table[:, :FACTORS]) for half in halves)
    return products(users, items, rows.user, rows.item)


class _Step:
    """Fisher scoring for the log of seen and for the trust, with a free offset for each item.

    Eliminating the offsets leaves only what items that move between slots can show. The top slot is
    left free within a step, or any misfit in the sigmoid's shape would move all the others together.
    """

    def __init__(self, rows: Rows, start: Floats, items: int) -> None:
        self.rows, self.at, self.unbounded, self.items = rows, start, start, items
        self.band, self.bands = np.asarray(rows.position).astype(np.intp), len(start)
        self.less_top = np.eye(self.bands + 1)[1:]
        self.less_top[:-1, 0] = -1

    @property
    def seen(self) -> tuple[float, ...]:
        return (1.0, *np.exp(self.at[:-1]).tolist())

    def take(self, scores: Floats) -> Floats:
        """Move the parameters, and return how far the items' offsets move with them."""
        item, lean = self.rows.item.astype(np.intp), np.asarray(self.rows.lean)
        liked = sigmoid(np.clip(scores + self.at[-1] * lean, -14, 14))
        chance = np.array(self.seen)[self.band] * liked
        self.residual, weight = (self.rows.outcome - chance) / (1 - chance), chance / (1 - chance)
        self.by_item, self.by_trust = 1 - liked, (1 - liked) * lean  # the slopes of log P(click)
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

    def errors(self, unit: Ints) -> Floats:
        """Sandwich errors, with a user's rows taken together. Never less than the model's own."""
        from scipy.sparse import coo_array

        unit = unit.astype(np.intp) % MOST_UNITS
        size, spread = int(unit.max()) + 1, self.inverse @ self.less_top.T
        by_item = coo_array((self.residual * self.by_item, (unit, self.rows.item)), (size, self.items))
        influence = (self._summed(unit, size, self.residual) - by_item @ self.follows) @ spread
        return np.sqrt(np.maximum((influence**2).sum(axis=0), (self.less_top @ spread).diagonal()))

    def _summed(self, group: Ints | int, groups: int, values: Floats) -> Floats:
        """For each group, Σ values · the slopes of log P(click) by each band and by the trust."""
        cell, size = group * self.bands + self.band, groups * self.bands
        by_band, by_trust = (
            np.bincount(cell, part, size).reshape(groups, -1) for part in (values, values * self.by_trust)
        )
        return np.column_stack([by_band, by_trust.sum(axis=1)])

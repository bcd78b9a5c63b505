"""Every estimate is a ratio of sums over independent units, so one interval serves them all.

A unit is a user, because one user's rows are not independent. In a log with no users it is a list or a row.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

import numpy as np

from evenhand.arrays import Floats, Ints, Mask, Numbers, sums_by
from evenhand.data.log import Log
from evenhand.data.rows import Rows
from evenhand.errors import figure

LEAST_USERS = 5  # with fewer, their spread would give no usable interval


@dataclass(frozen=True)
class Interval:
    value: float
    low: float
    high: float

    @classmethod
    def around(cls, value: float, error: float, freedom: float = np.inf, level: float = 0.95) -> Interval:
        from scipy.special import stdtrit

        reach = float(stdtrit(freedom, (1 + level) / 2)) * error if freedom >= 1 else np.inf
        return cls(value, value - reach, value + reach)

    def __neg__(self) -> Interval:
        return Interval(-self.value, -self.high, -self.low)

    def widened(self, factor: float) -> Interval:
        below = factor * (self.value - self.low)
        above = factor * (self.high - self.value)
        return Interval(self.value, float(self.value - below), float(self.value + above))

    def clipped(self, least: float, most: float) -> Interval:
        return Interval(*(float(np.clip(end, least, most)) for end in (self.value, self.low, self.high)))

    def __format__(self, spec: str) -> str:
        if found := re.fullmatch(r"#?\.(\d)g", spec or ".4g"):
            return "{} ({} to {})".format(
                *(figure(end, int(found[1])) for end in (self.value, self.low, self.high))
            )
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


@dataclass(frozen=True)
class Unseen:
    """What one more row or unit could add to a tally's two sums. Arrays list several such cases.

    Rare outcomes need it: the spread of no clicks at all is 0, though the next row could be a click.
    """

    least_top: Floats | float
    most_top: Floats | float
    bottom: Floats | float = 0.0

    @classmethod
    def exactly(cls, top: Floats, bottom: Floats | float = 0.0) -> Unseen:
        return cls(top, top, bottom)


@dataclass(frozen=True)
class Tally:
    """Σ top / Σ bottom, with one term for each unit."""

    top: Floats
    bottom: Floats
    borrowed: Floats | None = None  # the influence of the units of another sample that the estimate leans on
    unseen: Unseen | None = None

    @classmethod
    def of(cls, unit: Ints, units: int, top: Numbers, bottom: Numbers) -> Tally:
        unit = np.asarray(unit, np.intp)  # or each sum would widen it again
        return cls(sums_by(unit, top, units), sums_by(unit, bottom, units))

    @property
    def value(self) -> float:
        return float(self.top.sum() / self.bottom.sum()) if self.bottom.any() else np.nan

    @property
    def influence(self) -> Floats:
        return self._influence(self.top, self.bottom)

    def among(self, units: Mask) -> Tally:
        return replace(self, top=self.top * units, bottom=self.bottom * units)

    def allowing(self, unseen: Unseen | None) -> Tally:
        return replace(self, unseen=unseen)

    def interval(self, level: float = 0.95) -> Interval:
        """
        >>> print(f"{Tally(np.array([1.0, 2.0, 3.0]), np.ones(3)).interval():.2f}")
        2.00 (-0.48 to 4.48)
        >>> print(f"{Tally(np.zeros(1000), np.ones(1000), unseen=Unseen(0, 1, 1)).interval():.4f}")
        0.0000 (0.0000 to 0.0037)
        """
        return self._interval(self.value, self.influence, self.borrowed, self._unseen_influence(), level)

    def minus(self, other: Tally, level: float = 0.95) -> Interval:
        """The paired difference from an estimate on the same units."""
        borrowed = None if self.borrowed is None or other.borrowed is None else self.borrowed - other.borrowed
        own, theirs = self._unseen_influence(), other._unseen_influence()
        unseen = (own[0] - theirs[1], own[1] - theirs[0]) if own and theirs else None
        influence = self.influence - other.influence
        return self._interval(self.value - other.value, influence, borrowed, unseen, level)

    def _influence(self, top: Floats | float, bottom: Floats | float) -> Floats:
        """(top − value·bottom) / Σ bottom: the delta method, which counts the denominator's noise too."""
        return np.asarray(top - self.value * bottom) / (self.bottom.sum() or np.nan)

    def _unseen_influence(self) -> tuple[Floats, Floats] | None:
        if self.unseen is None:
            return None
        least = self._influence(self.unseen.least_top, self.unseen.bottom)
        is_exact = self.unseen.most_top is self.unseen.least_top
        return least, least if is_exact else self._influence(self.unseen.most_top, self.unseen.bottom)

    def _interval(
        self,
        value: float,
        influence: Floats,
        borrowed: Floats | None,
        unseen: tuple[Floats, Floats] | None,
        level: float,
    ) -> Interval:
        units = int(np.count_nonzero(self.bottom))
        variance = influence @ influence * units / max(units - 1, 1)
        if borrowed is not None:
            variance += borrowed @ borrowed
        error = float(np.sqrt(variance))
        normal = Interval.around(value, 0.0 if error < 1e-12 * abs(value) else error, units - 1, level)
        if unseen is None or not np.isfinite(normal.high):
            return normal
        cubes, reach = float(influence**2 @ influence), normal.high - value
        fall = _skewed_reach(reach, -cubes, -float(unseen[0].min(initial=0)), level)
        rise = _skewed_reach(reach, cubes, float(unseen[1].max(initial=0)), level)
        return Interval(value, value - fall, value + rise)


def _skewed_reach(normal_reach: float, cubes: float, unseen: float, level: float) -> float:
    """How far above the estimate its interval ends, with the worst unseen unit added to those that were seen.

    It is a quantile of Σ influence · Exp(1), from the gamma distribution with the same three moments. For a
    count of clicks that is the exact Poisson interval, and for weighted clicks Fay and Feuer's (1997).
    """
    from scipy.special import gammaincinv, ndtri

    tail = (1 + level) / 2
    quantile = float(ndtri(tail))
    spread = float(np.hypot(normal_reach / quantile, unseen))
    skew = 2 * (cubes + unseen**3) / spread**3 if spread > 1e-100 else 0.0
    if abs(skew) > 1e-3:
        shape = 4 / skew**2
        quantile = float(gammaincinv(shape, tail if skew > 0 else 1 - tail) - shape) * skew / 2
    return unseen + spread * quantile


def units_of(log: Log, rows: Rows) -> tuple[Ints, int]:
    """Each row's unit, and the number of units."""
    if rows.unit is not None:
        return rows.unit, int(rows.unit.max(initial=0)) + 1
    if len(log.users) >= LEAST_USERS:
        return rows.user, len(log.users)
    if rows.list is not None and log.lists is not None:
        return rows.list, len(log.lists)
    return np.arange(len(rows)), len(rows)

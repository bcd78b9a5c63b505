"""Every estimate is a ratio of sums over independent units, so one interval serves them all.

A unit is a user, because one user's rows are not independent. In a log with no users it is a list or a row.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from evenhand.arrays import Floats, Ints, Mask
from evenhand.data.log import Log, Rows

LEAST_USERS = 5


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

    def __format__(self, spec: str) -> str:
        spec = spec or "#.4g"
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


@dataclass(frozen=True)
class Tally:
    """Σ top / Σ bottom, with one term for each unit."""

    top: Floats
    bottom: Floats
    borrowed: Floats | None = None  # the influence of the units of another sample that the estimate leans on

    @classmethod
    def of(cls, unit: Ints, units: int, top: Floats, bottom: Floats) -> Tally:
        return cls(np.bincount(unit, top, units), np.bincount(unit, bottom, units))

    @property
    def value(self) -> float:
        return float(self.top.sum() / self.bottom.sum()) if self.bottom.any() else np.nan

    @property
    def influence(self) -> Floats:
        """(top − value·bottom) / Σ bottom: the delta method, which counts the denominator's noise too."""
        return (self.top - self.value * self.bottom) / (self.bottom.sum() or np.nan)

    def among(self, units: Mask) -> Tally:
        return replace(self, top=self.top * units, bottom=self.bottom * units)

    def interval(self, level: float = 0.95) -> Interval:
        """
        >>> print(f"{Tally(np.array([1.0, 2.0, 3.0]), np.ones(3)).interval():.2f}")
        2.00 (-0.48 to 4.48)
        """
        return self._interval(self.value, self.influence, self.borrowed, level)

    def minus(self, other: Tally, level: float = 0.95) -> Interval:
        """The paired difference from an estimate on the same units."""
        borrowed = None if self.borrowed is None or other.borrowed is None else self.borrowed - other.borrowed
        return self._interval(self.value - other.value, self.influence - other.influence, borrowed, level)

    def _interval(self, value: float, influence: Floats, borrowed: Floats | None, level: float) -> Interval:
        units = int(np.count_nonzero(self.bottom))
        variance = influence @ influence * units / max(units - 1, 1) + (
            0 if borrowed is None else borrowed @ borrowed
        )
        error = float(np.sqrt(variance))
        return Interval.around(value, 0.0 if error < 1e-12 * abs(value) else error, units - 1, level)


def units_of(log: Log, rows: Rows) -> tuple[Ints, int]:
    """Each row's unit, and the number of units."""
    if len(log.users) >= LEAST_USERS:
        return rows.user, len(log.users)
    if rows.list is not None and log.lists is not None:
        return rows.list, len(log.lists)
    return np.arange(len(rows)), len(rows)

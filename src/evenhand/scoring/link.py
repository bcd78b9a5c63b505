"""From a model's raw score to the outcome's scale, without tying or reordering anything."""

from __future__ import annotations

import numpy as np
from pydantic import BaseModel

from evenhand.arrays import Floats
from evenhand.executor import in_pieces
from evenhand.kernels.solver.losses import ORDINAL_GRID, LogLoss, Loss, OrdinalLoss

MARGIN = 0.002  # the share of the scale, at each end, into which all raw scores beyond the knots are squeezed
RARE = 0.1  # for a rate below this, the margin shrinks in proportion, or it would be a floor above the rate


class Link(BaseModel, frozen=True):
    """A rising line through knots, which approaches `low` and `high` beyond them. Or a sigmoid."""

    low: float = 0.0
    high: float = 1.0
    raw: tuple[float, ...] = ()
    outcome: tuple[float, ...] = ()

    @classmethod
    def of(cls, loss: Loss, low: float, high: float) -> Link:
        """The link that gives the expected outcome under this loss."""
        if isinstance(loss, OrdinalLoss):
            knots = ORDINAL_GRID[::16]
            return cls.through(knots, loss.chances(knots) @ loss.values, low, high)
        if isinstance(loss, LogLoss):
            return cls.sigmoid()
        return cls.bounded(low, high, loss.centre)

    @classmethod
    def sigmoid(cls) -> Link:
        return cls()

    @classmethod
    def bounded(cls, low: float, high: float, level: float | None = None) -> Link:
        """The identity within the scale. `level` is the mean outcome."""
        margin = _margin(low, high, level)
        inner = (low + margin, high - margin)
        return cls(low=low, high=high, raw=inner, outcome=inner)

    @classmethod
    def saturating(cls, middle: float) -> Link:
        """raw / (raw + middle), from 0 to 1: for scores that only put items in order."""
        knots = np.append(0, np.logspace(-4, 3, 29))
        return cls.through(middle * knots, knots / (1 + knots), 0.0, 1.0)

    @classmethod
    def through(
        cls, raw: Floats, outcome: Floats, low: float, high: float, level: float | None = None
    ) -> Link:
        """Through points that never fall, tilted just enough to rise everywhere. `level` is the mean outcome."""
        margin = _margin(low, high, level)
        held = np.clip(np.maximum.accumulate(outcome), low + 2 * margin, high - 2 * margin)
        tilted = held + margin * np.linspace(-1, 1, len(raw))
        return cls(low=low, high=high, raw=tuple(raw), outcome=tuple(tilted))

    def __call__(self, raw: Floats) -> Floats:
        return in_pieces(self._outcome_of, raw) if np.ndim(raw) == 1 else self._outcome_of(raw)

    def _outcome_of(self, raw: Floats) -> Floats:
        raw = np.asarray(raw, np.float64)
        if not self.raw:
            return np.exp(-np.logaddexp(0, -raw))
        span = self.raw[-1] - self.raw[0] or 1.0
        over, under = np.maximum(raw - self.raw[-1], 0) / span, np.maximum(self.raw[0] - raw, 0) / span
        rise, fall = self.margins
        return np.interp(raw, self.raw, self.outcome) + rise * over / (1 + over) - fall * under / (1 + under)

    @property
    def margins(self) -> tuple[float, float]:
        """How far it goes on above the last knot, and below the first."""
        most = MARGIN * (self.high - self.low)
        return min(self.high - self.outcome[-1], most), min(self.outcome[0] - self.low, most)


def _margin(low: float, high: float, level: float | None) -> float:
    is_rate = (low, high) == (0, 1)
    if is_rate and level is not None and 0 < level < RARE:
        return MARGIN * float(level) / RARE
    return MARGIN * (high - low)

"""Estimates of the position curve on a log scale, and how two of them are combined.

A band is one slot near the top of a list, or several neighbouring slots further down.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from evenhand.arrays import Floats, Ints, Mask

OWN_SLOTS = 30  # deeper slots share a band with their neighbours
LEAST_CLICKS = 30  # in the top slot. With fewer, every ratio to it is off by a third or more
LEAST_USERS = 30  # with fewer, the spread between users is too rough a guide to the error
LEAST_SEEN = 0.005  # so that no click counts for more than 200
Z = 1.96
Z_FOR_TWO = 2.24  # two intervals of this many standard errors hold together 95% of the time


def band_of_slot(slots: int) -> Ints:
    depth = np.arange(slots)
    deep = OWN_SLOTS + 10 * np.log(np.maximum(depth / OWN_SLOTS, 1))
    return np.minimum(depth, deep).astype(np.intp)


@dataclass(frozen=True)
class LogRatios:
    """For each band, the log of its chance of being looked at over the top's. NaN where it is not known."""

    value: Floats
    low: Floats
    high: Floats

    @classmethod
    def around(cls, value: Floats, error: Floats) -> LogRatios:
        return cls(value, value - Z * error, value + Z * error)

    @classmethod
    def unknown(cls, bands: int) -> LogRatios:
        only_top = np.append(0.0, np.full(bands - 1, np.nan))
        return cls(only_top, only_top, only_top)

    @property
    def known(self) -> Mask:
        return ~np.isnan(self.value)

    @property
    def error(self) -> Floats:
        return (self.high - self.low) / (2 * Z)

    def widened(self, factor: float) -> LogRatios:
        low, high = (self.value + factor * (end - self.value) for end in (self.low, self.high))
        return LogRatios(self.value, low, high)

    def filled_from(self, other: LogRatios) -> LogRatios:
        ends = zip((self.value, self.low, self.high), (other.value, other.low, other.high), strict=True)
        return LogRatios(*(np.where(self.known, own, theirs) for own, theirs in ends))

    def shrunk_towards(self, steadier: LogRatios) -> LogRatios:
        """Move this unbiased estimate towards a steadier one, as far as its own noise explains their gap."""
        gap = steadier.value - self.value
        compared = ~np.isnan(gap) & (self.error > 0)
        if not compared.any():
            return self
        misfit = np.mean((gap[compared] / self.error[compared]) ** 2)
        # Up to two standard errors apart, the gap is taken for noise.
        moved = self.value + np.nan_to_num(gap) * min(1, (Z**2 / (misfit + 1e-12)) ** 2)
        return LogRatios(np.clip(moved, self.low, self.high), self.low, self.high)

    def within(self, limits: LogRatios) -> LogRatios:
        """Narrowed to what `limits` allows. Where the two contradict each other, widened to span both."""
        low, high = np.fmax(self.low, limits.low), np.fmin(self.high, limits.high)
        agree = (self.value >= limits.low) & (self.value <= limits.high)
        low = np.where(agree, low, np.fmin(self.low, limits.low))
        high = np.where(agree, high, np.fmax(self.high, limits.high))
        return LogRatios(self.value, low, high)

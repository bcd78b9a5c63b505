"""A claim, such as "its lists beat the most popular items", as data. Sentences and charts are drawn from claims."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from evenhand.data.log import BaseLog
from evenhand.evaluation.intervals import Interval
from evenhand.propensity import Curve, Evidence
from evenhand.propensity.bands import LEAST_SEEN

About: TypeAlias = Literal["lists", "scores"]
Against: TypeAlias = Literal["popular", "naive", "logged order", "rival"]
Verdict: TypeAlias = Literal["better", "worse", "unsure"]
Examination: TypeAlias = tuple[float, ...]  # each slot's chance of being looked at


@dataclass(frozen=True)
class Claim:
    """What was compared with what, on which rows, and what came of it."""

    about: About  # "lists" only if the metric compares items within one user's list
    against: Against
    metric: str
    value: float
    rival_value: float
    gain: Interval  # the paired difference, signed so that above 0 is better
    rows: int
    source: Literal["random sample", "log"]  # where those rows come from
    evidence: Evidence
    held_out: bool | None = True  # None if only the maker of the scores can know
    verdict: Verdict = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "verdict", self._verdict())

    def _verdict(self) -> Verdict:
        """A model does well on its own training rows whatever it is worth, so those show nothing."""
        if self.held_out is False:
            return "unsure"
        if self.gain.low > 0:
            return "better"
        if self.gain.high < 0:
            return "worse"
        return "unsure"

    @property
    def is_fair_test(self) -> bool:
        """Whether the rows were drawn at random, or with chances that were recorded."""
        return self.source == "random sample" or self.evidence == "logged propensities"

    def to_dict(self) -> dict[str, Any]:
        return {"about": self.about, "against": self.against, "verdict": self.verdict} | asdict(self)


def allowing_for_curve(
    gain: Interval, gain_under: Callable[[Examination], Interval], curve: Curve
) -> Interval:
    """Widen a gain that was corrected for position by how far it moves within the curve's own interval."""
    steepest = replace(curve, seen=np.maximum(curve.low, LEAST_SEEN))
    flattest = replace(curve, seen=curve.high)
    moves = [gain_under(end.examination).value - gain.value for end in (steepest, flattest)]
    fall = np.hypot(gain.value - gain.low, min(0, *moves))
    rise = np.hypot(gain.high - gain.value, max(0, *moves))
    return Interval(gain.value, gain.value - float(fall), gain.value + float(rise))


def allowing_for_any_curve(
    gain: Interval, gain_under: Callable[[Examination], Interval], log: BaseLog
) -> Interval:
    """Widen a gain that could not be corrected for position, since the log does not show its curve.

    Clicks may fall down the page because the results get worse, or because fewer people look. The gain
    assumes the first. The interval also covers the second.
    """
    rows = log.subsample
    slots = len(log.schema.slots)
    clicks = np.bincount(rows.slot_codes(), rows.outcome, slots)
    rates = clicks / np.maximum(np.bincount(rows.slot_codes(), minlength=slots), 1)
    steepest = np.maximum(rates / (rates.max() or 1), LEAST_SEEN)
    other = gain_under(tuple(steepest.tolist()))
    if np.isnan(other.value):  # the metric has no corrected form
        return gain
    return Interval(gain.value, min(gain.low, other.low), max(gain.high, other.high))

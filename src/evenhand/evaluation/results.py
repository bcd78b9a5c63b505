"""Estimates, with what they rest on."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import polars as pl

from evenhand.data.provenance import Provenance
from evenhand.display import Displayed
from evenhand.errors import InputError
from evenhand.evaluation.bylist import LOGGED_ORDER
from evenhand.evaluation.claims import About, Claim
from evenhand.evaluation.intervals import Interval
from evenhand.evaluation.metric import Metric
from evenhand.propensity import Evidence

_TRUST = ("random sample", "logged propensities", "estimated propensities", "biased log")
_STURDINESS = ("position", "dr", "snips", "ips", "clipped", "direct", "naive")


@dataclass(frozen=True)
class Estimate(Interval):
    """A value with its 95% interval."""

    metric: str
    estimator: str
    evidence: Evidence
    rows: int
    effective_sample_size: float
    clipped_share: float = 0.0
    held_out: bool | None = None  # None: only the maker of the scores can know
    cohort: str | None = None

    @property
    def source(self) -> Literal["random sample", "log"]:
        """The rows that were measured. Log rows whose weights come from the sample have it as their `evidence`."""
        if self.evidence == "random sample" and self.estimator in ("direct", "position"):
            return "random sample"
        return "log"

    @property
    def grounds(self) -> str:
        """The rows and their weights, in a few words."""
        if self.source == "log" and self.evidence == "random sample":
            return "log, weighted to match the random sample"
        return self.evidence

    def to_dict(self) -> dict[str, Any]:
        return {"metric": self.metric, "estimator": self.estimator} | asdict(self) | {"source": self.source}


@dataclass(frozen=True, repr=False)
class Evaluation(Displayed):
    estimates: list[Estimate]
    protocol: dict[str, Any]
    notes: list[str]
    slices: list[Estimate] = field(default_factory=list)  # by cohort
    differences: list[Estimate] = field(default_factory=list)  # this minus its rival, paired
    unsupported_share: float | None = None  # of a policy
    provenance: Provenance = field(default_factory=Provenance)  # of the log

    def get(self, metric: str, estimator: str | None = None) -> Estimate:
        """One estimate. With no estimator named, the one on the best evidence."""
        found = [one for one in self.estimates if one.metric == metric and estimator in (None, one.estimator)]
        if not found:
            have = ", ".join(f"{one.metric} by {one.estimator}" for one in self.estimates)
            raise InputError(
                f"There is no estimate of {metric} by {estimator or 'any estimator'}. There are: {have}."
            )
        return min(found, key=_doubt)

    @property
    def leading_metric(self) -> str:
        """The first. But AUC compares the rows of different users, so a metric of lists goes before it."""
        names = [one.metric for one in self.estimates]
        if names[0] != "auc":
            return names[0]
        return next((name for name in names if _about(name) == "lists"), "auc")

    @property
    def claims(self) -> tuple[Claim, ...]:
        """Against the rival, if there is one: for the first metric of scores, and for the first of lists."""
        claims: dict[About, Claim] = {}
        for metric in (self.leading_metric, *(one.metric for one in self.estimates)):
            best = self.get(metric)
            for difference in self.differences:
                if (difference.metric, difference.estimator, difference.source) == (
                    metric,
                    best.estimator,
                    best.source,
                ):
                    claims.setdefault(_about(metric), self._claim(best, difference))
        return tuple(claims.values())

    def _claim(self, best: Estimate, difference: Estimate) -> Claim:
        rival_value = best.value - difference.value
        gain = Interval(difference.value, difference.low, difference.high)
        if best.metric == "bias":
            gain = _nearer_to_zero(best, rival_value, gain)
        elif best.metric != "value" and Metric.named(best.metric).is_error:
            gain = -gain
        return Claim(
            about=_about(best.metric),
            against="logged order" if self.protocol.get("against") == LOGGED_ORDER else "rival",
            metric=best.metric,
            value=best.value,
            rival_value=rival_value,
            gain=gain,
            rows=best.rows,
            source=best.source,
            evidence=best.evidence,
            held_out=best.held_out,
        )

    def to_frame(self) -> pl.DataFrame:
        return pl.DataFrame(
            [one.to_dict() for one in (*self.estimates, *self.slices)], infer_schema_length=None
        )

    def to_dict(self) -> dict[str, Any]:
        tables = {
            name: [one.to_dict() for one in getattr(self, name)]
            for name in ("estimates", "slices", "differences")
        }
        policy = {} if self.unsupported_share is None else {"unsupported_share": self.unsupported_share}
        return tables | policy | {"protocol": self.protocol, "notes": self.notes}

    def __repr__(self) -> str:
        lines = (f"{one.metric:<14}{one.estimator:<9}{one:#.4g}  {one.grounds}" for one in self.estimates)
        return "\n".join([*lines, *self.notes])


def _about(metric: str) -> About:
    """A policy's value is that of the lists which it would show."""
    return "lists" if metric == "value" or Metric.named(metric).is_per_user else "scores"


def _nearer_to_zero(own: Interval, rival_value: float, difference: Interval) -> Interval:
    """How much nearer to 0 a signed error is than the rival's, over both of their intervals."""
    gains = [
        abs(end - gap) - abs(end) for end in (own.low, own.high) for gap in (difference.low, difference.high)
    ]
    value = abs(rival_value) - abs(own.value)
    return Interval(value, min(value, *gains), max(value, *gains))


def _doubt(estimate: Estimate) -> tuple[bool, bool, int, int]:
    order = _TRUST.index(estimate.evidence), _STURDINESS.index(estimate.estimator)
    return estimate.held_out is False, estimate.source == "log", *order

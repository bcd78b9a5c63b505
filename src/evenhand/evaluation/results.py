"""Estimates, with what they rest on."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import polars as pl

from evenhand.data.provenance import Provenance
from evenhand.display import Displayed
from evenhand.errors import InputError
from evenhand.evaluation.intervals import Interval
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
        lines = (f"{one.metric:<14}{one.estimator:<9}{one:#.4g}  {_grounds(one)}" for one in self.estimates)
        return "\n".join([*lines, *self.notes])


def _grounds(estimate: Estimate) -> str:
    if estimate.source == "log" and estimate.evidence == "random sample":
        return "log, weighted to match the random sample"
    return estimate.evidence


def _doubt(estimate: Estimate) -> tuple[bool, bool, int, int]:
    order = _TRUST.index(estimate.evidence), _STURDINESS.index(estimate.estimator)
    return estimate.held_out is False, estimate.source == "log", *order

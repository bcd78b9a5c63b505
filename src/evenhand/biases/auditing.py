"""`audit`: one finding for each bias."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from evenhand.biases.conformity import conformity
from evenhand.biases.exposure import exposure
from evenhand.biases.finding import Finding
from evenhand.biases.habit import habit
from evenhand.biases.lists import ListAudit, audit_lists
from evenhand.biases.popularity import popularity
from evenhand.biases.position import position
from evenhand.biases.selection import selection
from evenhand.biases.social import social
from evenhand.biases.unfairness import unfairness
from evenhand.data.log import BaseLog, Log
from evenhand.data.splits import some_users
from evenhand.display import Displayed
from evenhand.errors import unknown_name
from evenhand.io.frames import Source
from evenhand.io.reading import as_any_log
from evenhand.model.model import Model
from evenhand.model.prepared import PreparedLog
from evenhand.progress import listening, track
from evenhand.propensity.position import Curve

# What it is most worth knowing about comes first.
BY_WORTH = ("selection", "position", "exposure", "popularity", "unfairness", "habit", "conformity", "social")
MOST_GATHERED = 1_000_000  # rows of a sharded log


@dataclass(frozen=True, repr=False)
class Audit(Displayed):
    log: Log
    findings: list[Finding]
    curve: Curve | None = None
    recommendations: ListAudit | None = None

    def __getitem__(self, bias: str) -> Finding:
        named = {finding.bias: finding for finding in self.findings}
        if bias not in named:
            raise unknown_name("bias", bias, named)
        return named[bias]

    def of_status(self, status: str) -> list[Finding]:
        """Those that can apply to this kind of log, by their worth, with those known to be small last."""
        found = [one for one in self.findings if one.status == status and one.applies]
        return sorted(found, key=lambda one: (one.magnitude == "small", BY_WORTH.index(one.bias)))

    @property
    def verdict(self) -> str:
        words = {"found": "Found", "absent": "Ruled out", "unknown": "This log cannot show"}
        named = {status: [one.bias for one in self.findings if one.status == status] for status in words}
        return " ".join(
            f"{words[status]}: {', '.join(biases)}." for status, biases in named.items() if biases
        )

    def to_dict(self) -> dict[str, Any]:
        result = {
            "log": self.log.summary(),
            "verdict": self.verdict,
            "findings": [f.to_dict() for f in self.findings],
        }
        if self.curve:
            result["position_curve"] = self.curve.to_dicts()
        return result | ({"recommendations": self.recommendations.to_dict()} if self.recommendations else {})

    def __repr__(self) -> str:
        return "\n".join([self.verdict, *(f"  {f.bias:<12}{f.status:<9}{f.sentence}" for f in self.findings)])


def audit(log: Log | Source, model: Model | None = None, *, k: int = 10) -> Audit:
    """Which biases are in this log, and how large. With a model, also what its lists of `k` favour."""
    return audit_with(as_any_log(log), model, k)


def audit_with(whole: BaseLog, model: Model | None, k: int = 10, curve: Curve | None = None) -> Audit:
    """`curve` is the log's position curve, if that has been fitted already."""
    log = auditable(whole)
    data, findings = PreparedLog(log, curve=curve), []
    checks = (
        selection,
        exposure,
        conformity,
        lambda log: position(log, data.curve),
        popularity,
        unfairness,
        social,
        habit,
    )
    for check in track(checks, "Auditing"):
        with listening(None):
            finding = check(log)
            findings.append(replace(finding, command=_remedy(log, finding.bias)))
    with listening(None):
        return Audit(log, findings, data.curve, None if model is None else audit_lists(model, data, k))


def _remedy(log: Log, bias: str) -> str:
    """One fit compares all the corrections that it tries unasked, with all of the user's tables."""
    if bias == "conformity":
        return log.provenance.fit("--set", "conformity=true", in_python=", conformity=True")
    if bias == "habit":  # `auto` goes by raw clicks, which hold the habit
        return log.provenance.fit("--method", "orda", in_python=', "orda"')
    return log.provenance.fit()


def auditable(log: BaseLog) -> Log:
    """The log itself or, if its rows are on a cluster, those of some users."""
    return log if isinstance(log, Log) else some_users(log, 0, MOST_GATHERED)

"""The outcome of `fit`: the model, and an honest account of how it compares."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from evenhand.biases.auditing import Audit, audit_with
from evenhand.data.log import BaseLog, Log
from evenhand.display import Displayed
from evenhand.evaluation.claims import About, Against, Claim
from evenhand.evaluation.intervals import Interval
from evenhand.model.model import Model
from evenhand.propensity import Curve, Evidence
from evenhand.propensity.weights import GUESSED
from evenhand.selection.lists import ListComparison

_GROUNDS = {
    "random sample": "on held-out rows of the random sample",
    "logged propensities": "on held-out rows weighted by their logged propensities",
    "estimated propensities": "on held-out rows weighted by estimated propensities",
    "biased log": "on held-out rows of the log, as it was logged",
}
_OF_LISTS = {
    "popular": {
        "better": "Its lists beat the most popular items",
        "worse": "The most popular items make better lists than it does,",
        "unsure": "The most popular items make lists as good as its own, as far as these rows show: it differs",
    },
    "logged order": {
        "better": "Its order beats the logged order",
        "worse": "The logged order is better than its own,",
        "unsure": "The logged order is as good as its own, as far as these rows show: it differs",
    },
}


@dataclass(frozen=True)
class Candidate:
    """A method after tuning. Its figures come from rows that played no part in that tuning."""

    method: str
    fits: list[dict[str, Any]]  # the method, share and settings of each fit that it averages
    estimate: Interval | None
    gain: Interval | None  # over the naive fit, on the same rows; above 0 is better

    def to_dict(self) -> dict[str, Any]:
        figures = asdict(self.estimate) if self.estimate else dict.fromkeys(("value", "low", "high"))
        return {"method": self.method, **figures, "gain": self.gain and asdict(self.gain), "fits": self.fits}


@dataclass(frozen=True, repr=False)
class Study(Displayed):
    log: BaseLog
    model: Model
    chosen: str
    candidates: list[Candidate]
    evidence: Evidence
    metric: str | None
    held_out: dict[str, float]
    gain: Interval | None = None  # of choosing this way, over the naive fit
    claims: tuple[Claim, ...] = ()  # all that the verdict and the report say of the model and its rivals
    notes: tuple[str, ...] = ()
    audited: Log | None = None  # stands in for a log whose rows were on a cluster
    curve: Curve | None = None  # the position curve, if the fit needed it
    lists: ListComparison | None = None

    @cached_property
    def audit(self) -> Audit:
        """Of the log, and of the model's lists. It is worked out when first asked for."""
        return audit_with(self.audited or self.log, self.model, curve=self.curve)

    def claim(self, about: About, against: Against) -> Claim | None:
        return next((one for one in self.claims if (one.about, one.against) == (about, against)), None)

    @property
    def is_confounded(self) -> bool:
        """Whether the figures of lists mix their order with that of the slots, since the curve is unknown."""
        return self.curve is not None and not self.curve.identified and self.evidence != "random sample"

    @property
    def verdict(self) -> str:
        """What was chosen, and whether it beat the naive fit and its lists beat the most popular items."""
        if self.metric is None:
            return f"Fitted {self.chosen}. Nothing was compared."
        caution = GUESSED if self.evidence == "estimated propensities" else None
        if caution and self.log.random:
            caution = caution.replace("A random sample (--random)", "A larger random sample")
        return " ".join(filter(None, [self._choice_in_words(), self._lists_in_words(), caution]))

    def _choice_in_words(self) -> str:
        if self.chosen == "naive":
            rivals = ": no other method was clearly better" if len(self.candidates) > 1 else ", judged"
            return f"Chose the naive fit{rivals} {_GROUNDS[self.evidence]}."
        chosen = self._chosen_in_words()
        claim = self.claim("scores", "naive") or self.claim("lists", "naive")
        if claim is None:
            return f"Chose {chosen}, judged {_GROUNDS[self.evidence]}."
        gain = claim.gain
        change = f"worsens by {-gain:.3g}" if gain.value < 0 else f"improves by {gain:.3g}"
        size = f"{claim.metric} {change} {_GROUNDS[claim.evidence]}"
        return {
            "better": f"Chose {chosen}, which beat the naive fit: {size}.",
            "worse": f"{self.chosen} did worse than the naive fit: {size}.",
            "unsure": f"Chose {chosen}, which did not clearly beat the naive fit: {size}.",
        }[claim.verdict]

    def _lists_in_words(self) -> str | None:
        claim = self.claim("lists", "logged order") or self.claim("lists", "popular")
        if claim is None or self.lists is None:
            return None
        gain = -claim.gain if claim.verdict == "worse" else claim.gain
        return f"{_OF_LISTS[claim.against][claim.verdict]} by {gain:.3g} in {self.lists.grounds}."

    def _chosen_in_words(self) -> str:
        fits = [fit["method"] for one in self.candidates if one.method == self.chosen for fit in one.fits]
        if self.chosen != "average" or not fits:
            return self.chosen
        if len(set(fits)) > 1:
            return f"an average of {', '.join(dict.fromkeys(fits))}"
        if len(fits) > 1:
            return f"an average of {len(fits)} fits of {fits[0]}"
        return f"{fits[0]}, calibrated on the random sample" if self.evidence == "random sample" else fits[0]

    def __repr__(self) -> str:
        rows = (f"  {one.method:<12}{one.estimate:#.4g}" for one in self.candidates if one.estimate)
        return "\n".join([self.verdict, *rows, *self.notes])

    def to_dict(self) -> dict[str, Any]:
        return {
            "log": self.log.summary(),
            "chosen": self.chosen,
            "verdict": self.verdict,
            "evidence": self.evidence,
            "metric": self.metric,
            "held_out": self.held_out,
            "gain": self.gain and asdict(self.gain),
            "claims": [claim.to_dict() for claim in self.claims],
            "candidates": [candidate.to_dict() for candidate in self.candidates],
            "lists": self.lists.to_dict() if self.lists else None,
            "settings": self.model.about.settings,
            "details": self.model.details,
            "notes": list(self.notes),
        }

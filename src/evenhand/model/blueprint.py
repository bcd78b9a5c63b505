"""The settings that were chosen for a model, from which it can be fitted again on more rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from evenhand.errors import InputError
from evenhand.model.calibrating import calibrated
from evenhand.model.prepared import PreparedLog
from evenhand.model.registry import defined_method
from evenhand.scoring.batch import BatchScorer
from evenhand.scoring.combined import combine
from evenhand.scoring.link import Link


@dataclass(frozen=True)
class Blueprint:
    methods: Sequence[Any]  # each is a `Method` or, in a model that was loaded, its description
    shares: Sequence[float] = (1.0,)
    link: Link | None = None
    calibrates: bool = False  # whether the link is to be fitted to the random sample again
    choice: Blueprint | None = None  # of the model of what people pick, if that orders the lists

    def built(self) -> list[Any]:
        return [_built(method) for method in self.methods]

    def fitted(self, data: PreparedLog, details: dict[str, Any]) -> BatchScorer:
        scorers = [method.fitted(data) for method in self.built()]
        if self.link is None and len(scorers) == 1:
            return scorers[0]
        fits = {"fits": details["fits"]} if "fits" in details else {}
        scorer = combine(scorers, self.shares, self.link, {**scorers[0].details, **fits})
        return calibrated(scorer, data) if self.calibrates else scorer

    def described(self) -> dict[str, Any]:
        return {
            "methods": [one if isinstance(one, dict) else one.described() for one in self.methods],
            "shares": list(self.shares),
            "link": self.link and self.link.model_dump(mode="json"),
            "calibrates": self.calibrates,
            "choice": self.choice and self.choice.described(),
        }

    @classmethod
    def restore(cls, spec: dict[str, Any]) -> Blueprint:
        link = Link.model_validate(spec["link"]) if spec["link"] else None
        choice = cls.restore(spec["choice"]) if spec["choice"] else None
        return cls(spec["methods"], spec["shares"], link, spec["calibrates"], choice)


def _built(given: Any) -> Any:
    """From descriptions to methods, also among the settings of one that is made of others."""
    if isinstance(given, list):
        return [_built(one) for one in given]
    if not isinstance(given, dict) or given.keys() != {"method", "settings"}:
        return given.changed(checkpoint=None) if getattr(given, "checkpoint", None) else given
    settings = {key: _built(value) for key, value in given["settings"].items() if key != "checkpoint"}
    try:
        return defined_method(given["method"])(**settings)
    except InputError as error:
        raise InputError(
            f"A saved model holds no code, so its method {given['method']!r} cannot be set up again. {error} "
            "In Python, pass the method, as in model.update(rows, method=...)."
        ) from error

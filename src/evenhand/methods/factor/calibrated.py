from dataclasses import replace
from typing import Any, ClassVar

from evenhand.data.log import Log
from evenhand.methods.factor.method import FactorMethod
from evenhand.methods.factor.naive import Naive
from evenhand.methods.factor.scorer import FactorScorer
from evenhand.model.calibration import calibrated
from evenhand.model.scorer import Scorer
from evenhand.propensity.position import seen_in


class Calibrated(Naive):
    """The naive fit, with its scores mapped to the outcomes of the random sample. No list changes."""

    name: ClassVar[str] = "calibrated"
    needs_sample: ClassVar[bool] = True

    def train(self, log: Log, near: Scorer | None = None) -> FactorScorer:
        return recalibrated(self.uncalibrated().train(log, near), log)

    def uncalibrated(self) -> FactorMethod:
        plain = Naive(**self.given())
        return plain.changed(**{key: value for key, value in self if value != getattr(plain, key)})

    def uses_sample(self, log: Log) -> bool:
        return log.random is not None


def recalibrated(scorer: Any, log: Log) -> FactorScorer:
    if log.random is None:
        return scorer
    raw = scorer.raw(log.random.user, log.random.item)
    return replace(scorer, link=calibrated(raw, log.random.outcome / seen_in(log, log.random), log.scale))

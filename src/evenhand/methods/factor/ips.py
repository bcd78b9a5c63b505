from dataclasses import replace
from typing import Any, ClassVar

from pydantic import Field

from evenhand.data.log import BaseLog
from evenhand.kernels.solver.risk import Risk
from evenhand.methods.factor.method import FactorMethod
from evenhand.model.prepared import PreparedLog
from evenhand.model.registry import register
from evenhand.propensity.choice import PropensityChoice, best_source


@register
class IPS(FactorMethod):
    """Weight each row by the inverse of its chance of being observed (Schnabel et al. 2016)."""

    priority: ClassVar[int] = 40

    propensity: PropensityChoice = Field(
        default="auto", description="By default, the best that the log supports."
    )
    clip: float | None = Field(
        default=None, ge=0, le=1, description="The least propensity. Left out, it is chosen."
    )
    power: float = Field(default=1.0, ge=0, le=1, description="Weights are 1 / propensity to this power.")

    def risk(self, data: PreparedLog) -> Risk:
        propensities = data.propensities(self.propensity, self.clip)
        # The loss itself allows for position, which needs no weights.
        weight = propensities.inverse(0 if self.propensity == "position" else self.power)
        return replace(self.weighted_risk(data, weight), details={"propensities": propensities.summary()})

    @classmethod
    def suits(cls, data: PreparedLog) -> bool:
        """On positives, `wmf` tries the same weights."""
        return not data.log.schema.has_only_positives

    def uses_sample(self, log: BaseLog) -> bool:
        return (best_source(log) if self.propensity == "auto" else self.propensity) == "naive_bayes"

    def variants(self, log: BaseLog) -> list[dict[str, Any]]:
        return [*super().variants(log), {"power": 0.5}]

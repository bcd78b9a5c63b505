from typing import Any, ClassVar

from pydantic import Field

from evenhand.data.log import Log
from evenhand.kernels.solver.risk import Risk
from evenhand.methods.factor.method import FactorMethod, Weight
from evenhand.propensity import PropensityChoice, propensities
from evenhand.propensity.choice import best_source


class IPS(FactorMethod):
    """Weight each row by the inverse of its chance of being observed (Schnabel et al. 2016)."""

    name: ClassVar[str] = "ips"

    propensity: PropensityChoice = Field(
        default="auto", description="By default, the best that the log supports."
    )
    clip: float | None = Field(
        default=None, ge=0, le=1, description="The least propensity. Left out, it is chosen."
    )
    power: float = Field(default=1.0, ge=0, le=1, description="Weights are 1 / propensity to this power.")

    def risk(self, log: Log) -> Risk:
        return self.weighted_risk(log, self.weight(log))

    def weight(self, log: Log) -> Weight:
        # The loss itself allows for position, which needs no weights.
        return propensities(log, self.propensity, self.clip).inverse(
            self.power * (self.propensity != "position")
        )

    def describe(self, log: Log) -> dict[str, Any]:
        return {"propensities": propensities(log, self.propensity, self.clip).summary()}

    def uses_sample(self, log: Log) -> bool:
        return (best_source(log) if self.propensity == "auto" else self.propensity) == "naive_bayes"

    def variants(self, log: Log) -> list[dict[str, Any]]:
        return [*super().variants(log), {"power": 0.5}]

from typing import Any, ClassVar, Literal

from pydantic import Field

from evenhand.data.log import Log
from evenhand.errors import InputError
from evenhand.kernels.solver.risk import Risk
from evenhand.methods.factor.method import CONFIDENCE, FactorMethod, positives_risk
from evenhand.propensity import propensities


class WMF(FactorMethod):
    """Weighted matrix factorisation for positives: what a user did, against all that they did not.

    With `exposure` above 0, a positive counts for more the less likely its item was to be seen. In
    a log of ratings every row is a positive; in a log of impressions, every click.
    """

    name: ClassVar[str] = "wmf"
    order_only: ClassVar[bool] = True

    loss: Literal["squared"] = Field(default="squared", description="The all-pairs term needs squared loss.")
    confidence: float = Field(
        default=CONFIDENCE, gt=0, description="How many unobserved pairs a positive is worth."
    )
    exposure: float = Field(default=0.0, ge=0, le=1, description="Weights are 1 / exposure to this power.")

    def risk(self, log: Log) -> Risk:
        weight = propensities(log).inverse(self.exposure) if self.exposure else None
        return positives_risk(log, weight, self.confidence)

    def describe(self, log: Log) -> dict[str, Any]:
        return {"propensities": propensities(log).summary()} if self.exposure else {}

    def check(self, log: Log) -> None:
        if log.feedback == "impressions" and not log.subsample.outcome.any():
            raise InputError("wmf learns from clicks, and this log has none. Check the outcome column.")

    def sees_positives(self, log: Log) -> bool:
        return True

    def variants(self, log: Log) -> list[dict[str, Any]]:
        return [*super().variants(log), {"exposure": 0.5}, {"exposure": 1.0}, {"confidence": 15.0}]

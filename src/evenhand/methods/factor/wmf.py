from dataclasses import replace
from typing import Any, ClassVar, Literal

from pydantic import Field

from evenhand.data.log import BaseLog
from evenhand.errors import InputError
from evenhand.kernels.solver.risk import Risk
from evenhand.methods.factor.method import FactorMethod
from evenhand.methods.factor.risks import CONFIDENCE, positives_risk
from evenhand.model.prepared import PreparedLog
from evenhand.model.registry import register


@register
class WMF(FactorMethod):
    """Weighted matrix factorisation for positives: what a user did, against all that they did not.

    With `exposure` above 0, a positive counts for more the less likely its item was to be seen. In
    a log of ratings every row is a positive; in a log of impressions, every click.
    """

    priority: ClassVar[int] = 20
    trials_in_auto: ClassVar[int] = 3  # the naive fit of positives is this method, and tries the rest
    order_only: ClassVar[bool] = True

    loss: Literal["squared"] = Field(default="squared", description="The all-pairs term needs squared loss.")
    confidence: float = Field(
        default=CONFIDENCE, gt=0, description="How many unobserved pairs a positive is worth."
    )
    exposure: float = Field(default=0.0, ge=0, le=1, description="Weights are 1 / exposure to this power.")

    def risk(self, data: PreparedLog) -> Risk:
        if not self.exposure:
            return positives_risk(data.log, None, self.confidence)
        propensities = data.propensities()
        risk = positives_risk(data.log, propensities.inverse(self.exposure), self.confidence)
        return replace(risk, details={"propensities": propensities.summary()})

    @classmethod
    def suits(cls, data: PreparedLog) -> bool:
        return data.log.schema.has_only_positives

    def check(self, data: PreparedLog) -> None:
        if data.log.schema.has_impressions and not data.log.subsample.outcome.any():
            raise InputError("wmf learns from clicks, and this log has none. Check the outcome column.")

    def variants(self, log: BaseLog) -> list[dict[str, Any]]:
        usual = super().variants(log)
        wide = [variant | {"confidence": 15.0} for variant in usual if "factors" in variant][-2:]
        return [{"confidence": 15.0}, {"exposure": 0.5}, *usual, *wide, {"exposure": 1.0}]

from typing import Any, ClassVar, Literal

from pydantic import Field

from evenhand.data.log import BaseLog
from evenhand.data.schema import Feedback
from evenhand.kernels.solver.risk import Risk
from evenhand.methods.factor.method import FIXED_RIDGE_ROWS, FactorMethod
from evenhand.methods.factor.risks import with_lowest_everywhere
from evenhand.model.prepared import PreparedLog
from evenhand.model.registry import register


@register
class Imputed(FactorMethod):
    """Count every pair lightly as the lowest rating, so that what a user chose to rate is evidence too
    (Steck 2010). The random sample then maps the scores back to the outcome's scale.
    """

    reads: ClassVar[tuple[Feedback, ...]] = ("ratings",)
    needs_sample: ClassVar[bool] = True
    priority: ClassVar[int] = 20

    calibrate: bool = Field(default=True, description="Map the scores to the outcomes of the random sample.")
    loss: Literal["squared"] = Field(default="squared", description="The all-pairs term needs squared loss.")
    imputation: float = Field(
        default=0.2, gt=0, description="The weight of all pairs, over that of the rows."
    )
    count_power: float = Field(
        default=0.5, ge=0, le=1, description="A pair's weight grows with its counts to this power."
    )

    def risk(self, data: PreparedLog) -> Risk:
        return with_lowest_everywhere(self.weighted_risk(data), data.log, self.imputation, self.count_power)

    def uses_sample(self, log: BaseLog) -> bool:
        """Only the calibration does."""
        return False

    def variants(self, log: BaseLog) -> list[dict[str, Any]]:
        fixed = [{"regularization": 6.0}, {"regularization": 12.0}] if len(log) < FIXED_RIDGE_ROWS else []
        return [
            {"imputation": 0.1, "caution": 0.8},
            {"imputation": 0.1, "caution": 1.6},
            {"imputation": 1.0},
            *fixed,
        ]

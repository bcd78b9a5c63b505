from typing import Any, ClassVar, Literal

from pydantic import Field

from evenhand.data.log import BaseLog
from evenhand.data.schema import Feedback
from evenhand.kernels.solver.risk import Risk
from evenhand.methods.factor.method import FactorMethod
from evenhand.model.prepared import PreparedLog
from evenhand.model.registry import register


@register
class Ordinal(FactorMethod):
    """Model the rating and the chance of giving it together.

    Where that chance is a product of a user's, an item's and a star's term, the first two cancel from
    P(star | rated) and the last only moves the levels' base rates (see `OrdinalLoss`). The factors
    therefore need no weights. A random sample, if there is one, sets the base rates right.
    """

    reads: ClassVar[tuple[Feedback, ...]] = ("ratings",)
    priority: ClassVar[int] = 30

    calibrate: bool = Field(default=True, description="Map the scores to the outcomes of the random sample.")
    loss: Literal["ordinal"] = Field(default="ordinal", description="The loss that makes the method.")

    def risk(self, data: PreparedLog) -> Risk:
        return self.weighted_risk(data)

    def variants(self, log: BaseLog) -> list[dict[str, Any]]:
        return [{"caution": 0.7}] if self.regularization is None else []

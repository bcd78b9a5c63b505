from typing import Any, ClassVar, Literal

from pydantic import Field

from evenhand.data.log import Feedback, Log
from evenhand.methods.factor.calibrated import Calibrated


class Ordinal(Calibrated):
    """Model the rating and the chance of giving it together.

    Where that chance is a product of a user's, an item's and a star's term, the first two cancel from
    P(star | rated) and the last only moves the levels' base rates (see `OrdinalLoss`). The factors
    therefore need no weights. A random sample, if there is one, sets the base rates right.
    """

    name: ClassVar[str] = "ordinal"
    reads: ClassVar[tuple[Feedback, ...]] = ("ratings",)
    needs_sample: ClassVar[bool] = False

    loss: Literal["ordinal"] = Field(default="ordinal", description="The loss that makes the method.")

    social: bool = Field(default=True, description="Use the graph's embedding as features of the users.")

    def variants(self, log: Log) -> list[dict[str, Any]]:
        return [{"caution": 0.7}] if self.regularization is None else []

from typing import ClassVar

from pydantic import Field

from evenhand.kernels.solver.risk import Risk
from evenhand.methods.factor.method import FactorMethod
from evenhand.model.prepared import PreparedLog
from evenhand.model.registry import register


@register
class Naive(FactorMethod):
    """Take the log at face value. Every debiased fit is shown beside this one."""

    priority: ClassVar[int] = 0

    social: bool = Field(default=False, description="Use the graph's embedding as features of the users.")
    position: bool = Field(default=False, description="Correct clicks for the slot in which they were shown.")

    def risk(self, data: PreparedLog) -> Risk:
        return self.weighted_risk(data)

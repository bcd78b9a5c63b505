from typing import ClassVar

from pydantic import Field

from evenhand.data.log import Log
from evenhand.kernels.solver.risk import Risk
from evenhand.methods.factor.method import FactorMethod


class Naive(FactorMethod):
    """Take the log at face value. Every debiased fit is shown beside this one."""

    name: ClassVar[str] = "naive"

    social: bool = Field(default=False, description="Use the graph's embedding as features of the users.")
    position: bool = Field(default=False, description="Correct clicks for the slot in which they were shown.")

    def risk(self, log: Log) -> Risk:
        return self.weighted_risk(log)

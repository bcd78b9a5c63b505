from typing import ClassVar

from evenhand.data.log import Log
from evenhand.factor.method import FactorMethod
from evenhand.solver.risk import Risk


class Naive(FactorMethod):
    """Take the log at face value. Every debiased fit is shown beside this one."""

    name: ClassVar[str] = "naive"

    def risk(self, log: Log) -> Risk:
        return self.weighted_risk(log)

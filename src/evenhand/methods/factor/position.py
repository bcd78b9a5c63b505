from typing import ClassVar

from evenhand.data.log import Feedback, Log
from evenhand.errors import InputError
from evenhand.kernels.solver.risk import Risk
from evenhand.methods.factor.method import FactorMethod
from evenhand.propensity import position_curve


class Position(FactorMethod):
    """Fit P(click) = seen(slot) · σ(f), and score with σ(f): PAL's product, on factors and with no PyTorch."""

    name: ClassVar[str] = "position"
    reads: ClassVar[tuple[Feedback, ...]] = ("impressions",)

    def check(self, log: Log) -> None:
        super().check(log)
        if why := position_curve(log).why_unknown:
            raise InputError(f"This log does not show its position curve. {why}")

    def risk(self, log: Log) -> Risk:
        return self.weighted_risk(log)

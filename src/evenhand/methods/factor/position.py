from typing import ClassVar

from evenhand.data.schema import Feedback
from evenhand.errors import InputError
from evenhand.kernels.solver.risk import Risk
from evenhand.methods.factor.method import FactorMethod
from evenhand.model.prepared import PreparedLog
from evenhand.model.registry import register


@register
class Position(FactorMethod):
    """Fit P(click) = seen(slot) · σ(f), and score with σ(f): PAL's product, on factors and with no PyTorch."""

    reads: ClassVar[tuple[Feedback, ...]] = ("impressions",)
    priority: ClassVar[int] = 20

    def risk(self, data: PreparedLog) -> Risk:
        return self.weighted_risk(data)

    @classmethod
    def suits(cls, data: PreparedLog) -> bool:
        return bool(data.examination_by_slot)

    def check(self, data: PreparedLog) -> None:
        super().check(data)
        if data.curve is None:
            raise InputError("position needs each row's slot. Name that column with --column position=NAME.")
        if why := data.curve.why_unknown:
            raise InputError(f"This log does not show its position curve. {why}")

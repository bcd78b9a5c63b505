from typing import Any

from pydantic import Field

from evenhand.data.log import BaseLog
from evenhand.kernels.solver.losses import logit
from evenhand.methods.neural.method import ClickMethod
from evenhand.model.prepared import PreparedLog
from evenhand.model.registry import register


@register
class ESMM(ClickMethod):
    """Train a product of two chances on all impressions, and serve the second (Ma et al. 2018).

    With a conversion column, the score is the chance of converting after a click. Without one, the
    first chance is the user's readiness to click, as in OrDA's baselines.
    """

    position: bool = Field(default=True, description="Remove position bias too, as PAL does.")

    @classmethod
    def suits(cls, data: PreparedLog) -> bool:
        """It scores something else than the log's outcome, so it must be asked for."""
        return False

    def head(self, log: BaseLog) -> dict[str, Any]:
        rows = log.subsample
        clicks = float(rows.outcome.mean())
        second = (
            0.6 if rows.conversion is None else float((rows.conversion * rows.outcome).mean()) / (clicks or 1)
        )
        levels = {"first_level": float(logit(clicks)), "level": float(logit(second))}
        return {"network": "funnel", "converts": self.converts(log), "estimator": None} | levels

    def base(self, data: PreparedLog, taught: Any) -> None:
        """A factor fit of the clicks is no start for either factor of their product."""

    def converts(self, log: BaseLog) -> bool:
        return "conversion" in log.columns

    def models_position(self) -> bool:
        return self.position

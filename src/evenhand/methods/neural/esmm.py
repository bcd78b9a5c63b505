from typing import Any, ClassVar

from pydantic import Field

from evenhand.data.log import Log
from evenhand.kernels.solver.losses import logit
from evenhand.methods.neural.method import ClickMethod


class ESMM(ClickMethod):
    """Train a product of two chances on all impressions, and serve the second (Ma et al. 2018).

    With a conversion column, the score is the chance of converting after a click. Without one, the
    first chance is the user's readiness to click, as in OrDA's baselines.
    """

    name: ClassVar[str] = "esmm"

    position: bool = Field(default=True, description="Remove position bias too, as PAL does.")

    def head(self, log: Log) -> dict[str, Any]:
        rows = log.rows
        clicks = float(rows.outcome.mean())
        second = (
            0.6 if rows.conversion is None else float((rows.conversion * rows.outcome).mean()) / (clicks or 1)
        )
        levels = {"first_level": float(logit(clicks)), "level": float(logit(second))}
        return {"network": "funnel", "converts": self.converts(log), "estimator": None} | levels

    def base(self, log: Log, taught: Any) -> None:
        """A factor fit of the clicks is no start for either factor of their product."""

    def converts(self, log: Log) -> bool:
        return log.rows.conversion is not None

    def models_position(self, log: Log) -> bool:
        return self.position

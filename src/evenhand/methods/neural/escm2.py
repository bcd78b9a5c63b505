from typing import Any, Literal

from pydantic import Field

from evenhand.data.log import BaseLog
from evenhand.methods.neural.esmm import ESMM
from evenhand.model.registry import register


@register
class ESCM2(ESMM):
    """ESMM, plus the second tower's own loss weighted by the inverse of the first's chance (Wang et al. 2022)."""

    estimator: Literal["ipw", "dr"] = Field(
        default="ipw", description="dr adds a tower that imputes the label."
    )
    counterfactual: float = Field(default=0.5, ge=0, description="The weight of that loss.")

    def head(self, log: BaseLog) -> dict[str, Any]:
        return super().head(log) | {"estimator": self.estimator, "counterfactual": self.counterfactual}

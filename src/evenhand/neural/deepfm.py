from typing import ClassVar, Literal

import polars as pl
from pydantic import Field

from evenhand.data.log import Log
from evenhand.neural.method import ClickMethod, slot_feature


class DeepFM(ClickMethod):
    """The plain click model (Guo et al. 2017), and the baseline for the others."""

    name: ClassVar[str] = "deepfm"

    position: Literal["ignore", "feature"] = Field(
        default="ignore", description="As a feature, it is fixed at the top slot when scoring."
    )

    def context(self, log: Log) -> pl.DataFrame | None:
        given = super().context(log)
        if self.position == "ignore" or log.rows.position is None:
            return given
        return pl.DataFrame([*(() if given is None else given), slot_feature(log)])

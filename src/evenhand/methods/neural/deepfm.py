from typing import Literal

import polars as pl
from pydantic import Field

from evenhand.data.rows import Rows
from evenhand.methods.neural.fields import SLOT_FIELD
from evenhand.methods.neural.method import ClickMethod, is_worth_a_network
from evenhand.model.prepared import PreparedLog
from evenhand.model.registry import register


@register
class DeepFM(ClickMethod):
    """The plain click model (Guo et al. 2017), and the baseline for the others."""

    position: Literal["ignore", "feature"] = Field(
        default="ignore", description="As a feature, it is fixed at the top slot when scoring."
    )

    @classmethod
    def suits(cls, data: PreparedLog) -> bool:
        return is_worth_a_network(data) and not data.examination_by_slot

    def context(self, rows: Rows) -> pl.DataFrame | None:
        given = super().context(rows)
        if self.position == "ignore" or rows.position is None:
            return given
        return pl.DataFrame(
            [*(() if given is None else given), pl.Series(SLOT_FIELD, rows.position).cast(pl.String)]
        )

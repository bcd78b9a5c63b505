from dataclasses import replace
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from evenhand.data.log import Feedback, Log
from evenhand.kernels.solver.risk import AllPairs, Risk
from evenhand.methods.factor.calibrated import Calibrated
from evenhand.methods.factor.method import SMALL_LOG, FactorMethod

# Imputed labels pull against the observed ones, which inflates the residuals that pass for noise.
IMPUTED_CAUTION = 0.55


class Imputation(FactorMethod):
    """The fit behind `Imputed`, before calibration."""

    name: ClassVar[str] = "imputed"
    imputed_caution: ClassVar[float] = IMPUTED_CAUTION

    loss: Literal["squared"] = Field(default="squared", description="The all-pairs term needs squared loss.")
    imputation: float = Field(
        default=0.2, gt=0, description="The weight of all pairs, over that of the rows."
    )

    count_power: float = Field(
        default=0.5, ge=0, le=1, description="A pair's weight grows with its counts to this power."
    )

    def risk(self, log: Log) -> Risk:
        observed = self.weighted_risk(log)
        return replace(observed, all_pairs=self.lowest_everywhere(log, observed))

    def lowest_everywhere(self, log: Log, observed: Risk) -> AllPairs:
        users = (log.user_counts > 0) * log.user_counts**self.count_power
        items = (log.item_counts + 1.0) ** self.count_power
        each = self.imputation * len(log) / (users.sum() * items.sum())
        return AllPairs.constant(users * each, items, float(observed.loss.raw(np.array(log.scale[0]))))


class Imputed(Imputation, Calibrated):
    """Count every pair lightly as the lowest rating, so that what a user chose to rate is evidence too
    (Steck 2010). The random sample then maps the scores back to the outcome's scale.
    """

    reads: ClassVar[tuple[Feedback, ...]] = ("ratings",)

    def uncalibrated(self) -> Imputation:
        return Imputation(**self.given())

    def variants(self, log: Log) -> list[dict[str, Any]]:
        fixed = [{"regularization": 6.0}, {"regularization": 12.0}] if len(log) < SMALL_LOG else []
        return [
            {"imputation": 0.1, "caution": 0.8},
            {"imputation": 0.1, "caution": 1.6},
            {"imputation": 1.0},
            *fixed,
        ]

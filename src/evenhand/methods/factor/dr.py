from dataclasses import replace
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from evenhand.arrays import Floats
from evenhand.data.log import BaseLog
from evenhand.data.rows import Rows
from evenhand.data.schema import Feedback
from evenhand.kernels.solver.risk import AllPairs, Risk
from evenhand.kernels.solver.sweep import products
from evenhand.methods.factor.ips import IPS
from evenhand.model.prepared import PreparedLog
from evenhand.model.registry import register

IMPUTATION_FACTORS = 14  # with the two biases, one row of 16 lanes


@register
class DR(IPS):
    """Doubly robust learning (Wang et al. 2019): impute every pair, and correct by weighted residuals.

        Σ_all pairs (f − m)²  +  Σ_observed [(f − y)² − (f − m)²] / p

    It is unbiased if either the propensities p or the imputation m is right. m is an IPS fit. With
    `imputation` below 1, the terms in m count for that much, which moves the risk towards IPS.
    """

    priority: ClassVar[int] = 50
    reads: ClassVar[tuple[Feedback, ...]] = ("ratings", "impressions")

    loss: Literal["squared"] = Field(default="squared", description="The all-pairs term needs squared loss.")
    imputation: float = Field(default=1.0, ge=0, le=1, description="The share of the imputed terms.")

    def risk(self, data: PreparedLog) -> Risk:
        log, observed, share = data.log, super().risk(data), self.imputation
        imputer = self.changed(factors=min(self.factors, IMPUTATION_FACTORS))
        users, items = imputer.solve(data.starting_from(None), observed).solver.tables
        # The weights have a mean of 1, so they stand for all pairs when each of those has this weight.
        active = log.user_counts > 0
        density = len(log) / (float(active.sum()) * len(items))
        everywhere = (active * share * density).astype(np.float32), np.ones(len(items), np.float32)

        def correction(rows: Rows) -> tuple[Floats, Floats]:
            removed = -share * observed.weights(rows)
            return removed, removed * products(users, items, rows.user, rows.item)

        return replace(observed, all_pairs=AllPairs(everywhere, (users, items)), correction=correction)

    def variants(self, log: BaseLog) -> list[dict[str, Any]]:
        return [*super().variants(log), {"imputation": 0.5}]

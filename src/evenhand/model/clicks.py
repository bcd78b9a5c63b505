"""Clicks on a model's lists, as a correction to a model that was fitted on something else, such as ratings.

    P(click) = examination(slot) · σ(slope · the model's own merit + p·q + b_u + b_i)

The factors' priors are regressed on the model's own vectors, so a click on one item tells of others like it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.data.log import Log
from evenhand.data.profiles import Profiles
from evenhand.kernels.solver.losses import sigmoid
from evenhand.model.parts import ModelParts
from evenhand.model.prepared import PreparedLog
from evenhand.model.registry import method_class
from evenhand.scoring.batch import BatchScorer, Queries, table_of
from evenhand.scoring.calibration import rising_fit
from evenhand.scoring.capabilities import HasFactors, require
from evenhand.scoring.reordering import Reordered

LEAST_SLOPE = 0.3  # for a deviation of merit, so that a few clicks cannot overturn the model's order
FACTORS = 14


@dataclass(frozen=True, eq=False)
class WithClicks(Reordered):
    kind: ClassVar[str] = "with clicks"
    held_still: ClassVar[tuple[str, ...]] = ("clicks",)  # new rows are of the model's own kind

    clicks: BatchScorer
    slope: float
    centre: float

    @classmethod
    def fit(cls, model: ModelParts, log: Log) -> BatchScorer:
        """`model` has no such correction yet, and `log` holds all clicks so far."""
        rows, data = log.rows, PreparedLog(log)
        if not rows.outcome.any():
            return model.scorer
        merit = _merit(model.scorer, model.queries(rows.user, rows.context), rows.item)
        centre, spread = float(merit.mean()), float(merit.std()) or 1.0
        standard = (merit - centre) / spread
        slope = max(
            rising_fit(standard[:, None], rows.outcome / data.examination(rows), np.eye(1))[0][0], LEAST_SLOPE
        )
        people, things = log.user_profiles, log.item_profiles
        if model.scorer.offers(HasFactors):
            tables = require(model.scorer, HasFactors).factor_tables()
            people, things = (Profiles(pl.DataFrame({"\0vector": table})) for table in tables)
        rows = replace(rows, offset=(slope * standard).astype(np.float32))
        left_over = replace(log, rows=rows, random=None, user_profiles=people, item_profiles=things)
        clicks = method_class("naive")(position=True, factors=FACTORS).fitted(data.part(left_over))
        return cls(model.scorer, clicks, float(slope / spread), centre)

    def retrievers(self, queries: Queries) -> list[tuple[BatchScorer, Queries]]:
        return [(self.liking, queries), (self.clicks, queries.without_visits())]

    def merit(self, queries: Queries, items: Ints) -> Floats:
        own = self.slope * (_merit(self.liking, queries, items) - self.centre)
        return sigmoid(own + self.clicks.raw(queries.without_visits(), items))

    def merit_table(self, queries: Queries) -> Floats:
        return table_of(self.merit, queries, None)


def _merit(scorer: BatchScorer, queries: Queries, items: Ints) -> Floats:
    """On a scale that suits a logit. A merit is a product, and the score of positives saturates a lift."""
    if scorer.reorders or scorer.shared_link is None:
        return np.log(np.maximum(scorer.merit(queries, items), 0) + 1e-4)
    return scorer.raw(queries, items)

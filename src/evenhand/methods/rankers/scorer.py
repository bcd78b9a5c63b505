"""Scores from features, corrected by what the log says of each user and item."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.data.csr import CSRIndex
from evenhand.data.rows import Rows
from evenhand.kernels.solver.grid import ITEMS, USERS, Side
from evenhand.methods.compose.twostage import DEPTH, retrieved_and_ranked
from evenhand.methods.factor.scorer import FactorScorer
from evenhand.methods.rankers.features import FeatureModel
from evenhand.methods.rankers.matches import ROW
from evenhand.scoring.batch import BatchScorer, Queries
from evenhand.scoring.capabilities import HasItemVectors
from evenhand.scoring.sharing import item_property, with_same_items
from evenhand.scoring.wrapper import Wrapper

MOST_SCORED = 2000  # from a larger catalogue, candidates are retrieved first


def as_offset(scores: Floats, *, is_clicks: bool) -> Floats:
    """From the log of a rate of clicks to a logit. A rate may pass 1, so it is first bent to stay below that."""
    if not is_clicks:
        return scores
    log_chance = -np.logaddexp(0, -4 * scores.astype(np.float64)) / 4
    # Far above 1 the logit would run away, so there it rises only as fast as the score.
    return np.minimum(log_chance - np.log(1e-30 - np.expm1(log_chance)), np.maximum(scores, 0) + 2.5)


@dataclass(frozen=True, eq=False)
class RankerScorer(Wrapper):
    """link(the features' score + p·q + b_u + b_i). The factors are fitted to what the features leave over."""

    kind: ClassVar[str] = "ranker"
    is_fast = True

    features: FeatureModel
    ids: FactorScorer
    details: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "uses_context", bool(self.features.columns[ROW].names))

    def _offsets(self, users: Ints, items: Ints, context: pl.DataFrame | None) -> Floats:
        is_clicks = self.ids.parts[0].recipe.loss.is_likelihood
        return as_offset(self.features.scores(users, items, context), is_clicks=is_clicks)

    def raw(self, queries: Queries, items: Ints) -> Floats:
        offsets = self._offsets(queries.users, items, queries.context)
        return self.ids.raw(queries, items) + self.ids.parts[0].recipe.loss.unit * offsets

    def score_pairs(self, queries: Queries, items: Ints) -> Floats:
        return self.ids.link(self.raw(queries, items))

    @item_property
    def _retriever_of_items(self) -> FactorScorer:
        """The factors, with what its features give each item for an unknown user added to the item's bias."""
        (part,) = self.ids.parts
        table = part.table(ITEMS).copy()
        items = np.arange(len(table) - 1)
        table[items, part.recipe.factors + ITEMS] += self._offsets(np.full(len(items), -1), items, None)
        return replace(self.ids, parts=(replace(part, arrays=part.arrays | {"item": table}),))

    @cached_property
    def _retriever(self) -> FactorScorer:
        (part,) = self._retriever_of_items.parts
        part = replace(part, arrays=part.arrays | {"user": self.ids.parts[0].table(USERS)})
        return with_same_items(self._retriever_of_items, parts=(part,))

    def top(self, queries: Queries, k: int, offered: Ints | None, barred: CSRIndex) -> tuple[Ints, Floats]:
        if (queries.item_count if offered is None else len(offered)) <= MOST_SCORED:
            return super().top(queries, k, offered, barred)
        return retrieved_and_ranked(self._retriever, self, DEPTH, queries, k, offered, barred)

    def providers(self, capability: type) -> list[BatchScorer]:
        return [self.ids] if capability is HasItemVectors else []

    def _changed(self, side: Side, **changes: Any) -> Self:
        return with_same_items(self, **changes) if side == USERS else replace(self, **changes)

    def _with_offsets(self, rows: Rows) -> Rows:
        return replace(rows, offset=self._offsets(rows.user, rows.item, rows.context).astype(np.float32))

    def reindexed(self, side: Side, old: Ints, features: pl.DataFrame | None) -> Self:
        ids = self.ids.reindexed(side, old, features)
        return self._changed(side, features=self.features.reindexed(side, old, features), ids=ids)

    def folded_in(self, rows: Rows, features: pl.DataFrame | None) -> Self:
        return self._changed(USERS, ids=self.ids.folded_in(self._with_offsets(rows), features))

    def learned(self, side: Side, rows: Rows, counts: Ints) -> Self:
        return self._changed(side, ids=self.ids.learned(side, self._with_offsets(rows), counts))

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
from evenhand.kernels.solver.grid import ITEMS, Side
from evenhand.methods.compose.twostage import DEPTH, retrieved_and_ranked
from evenhand.methods.factor.scorer import FactorScorer
from evenhand.methods.rankers.features import FeatureModel
from evenhand.methods.rankers.matches import ROW
from evenhand.scoring.batch import BatchScorer, Queries
from evenhand.scoring.capabilities import HasItemVectors
from evenhand.scoring.histories import Visits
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

    def _for_ids(self, queries: Queries) -> Queries:
        """The factors learn from a visit what the features leave over."""
        if queries.visits is None:
            return queries
        return replace(queries, visits=queries.visits.once(self, self._visits_with_offsets))

    def _visits_with_offsets(self, visits: Visits) -> Visits:
        if not (news := visits.news):
            return visits
        offset = self._offsets(visits.users[news.user], news.item, news.context)
        return replace(visits, news=replace(news, offset=offset.astype(np.float32)))

    def raw(self, queries: Queries, items: Ints) -> Floats:
        offsets = self._offsets(queries.users, items, queries.context)
        return self.ids.raw(self._for_ids(queries), items) + self.ids.parts[0].recipe.loss.unit * offsets

    def score_pairs(self, queries: Queries, items: Ints) -> Floats:
        return self.ids.link(self.raw(queries, items))

    @cached_property
    def _retriever(self) -> FactorScorer:
        """The factors, with what its features give each item for an unknown user added to the item's bias."""
        (part,) = self.ids.parts
        table = part.table(ITEMS).copy()
        items = np.arange(len(table) - 1)
        table[items, part.recipe.factors + ITEMS] += self._offsets(np.full(len(items), -1), items, None)
        return replace(self.ids, parts=(replace(part, arrays=part.arrays | {"item": table}),))

    def _retrieve(
        self, queries: Queries, k: int, offered: Ints | None, barred: CSRIndex
    ) -> tuple[Ints, Floats]:
        return self._retriever.top_for(self.ids.people(self._for_ids(queries)), k, offered, barred)

    def top(self, queries: Queries, k: int, offered: Ints | None, barred: CSRIndex) -> tuple[Ints, Floats]:
        if (queries.item_count if offered is None else len(offered)) <= MOST_SCORED:
            return super().top(queries, k, offered, barred)
        return retrieved_and_ranked(self._retrieve, self, DEPTH, queries, k, offered, barred)

    def providers(self, capability: type) -> list[BatchScorer]:
        return [self.ids] if capability is HasItemVectors else []

    def _with_offsets(self, rows: Rows) -> Rows:
        return replace(rows, offset=self._offsets(rows.user, rows.item, rows.context).astype(np.float32))

    def reindexed(self, side: Side, old: Ints, features: pl.DataFrame | None) -> Self:
        ids = self.ids.reindexed(side, old, features)
        return replace(self, features=self.features.reindexed(side, old, features), ids=ids)

    def folded_in(self, rows: Rows, features: pl.DataFrame | None) -> Self:
        return replace(self, ids=self.ids.folded_in(self._with_offsets(rows), features))

    def learned(self, side: Side, rows: Rows, counts: Ints) -> Self:
        return replace(self, ids=self.ids.learned(side, self._with_offsets(rows), counts))

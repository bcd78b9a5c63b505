"""Scorers whose scores are another's, and whose lists are in an order of their own."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.data.csr import CSRIndex
from evenhand.data.log import BaseLog
from evenhand.kernels.solver.grid import ITEMS, Side
from evenhand.scoring.batch import BatchScorer, Queries, best_of_pool, pool_depth
from evenhand.scoring.wrapper import Wrapper


@dataclass(frozen=True, eq=False)
class Reordered(Wrapper):
    """Scores, and all that follows from them, are those of `liking`. A subclass writes `merit`."""

    reorders: ClassVar[bool] = True

    liking: BatchScorer

    def __post_init__(self) -> None:
        for name in ("details", "is_fast", "uses_context"):
            object.__setattr__(self, name, getattr(self.liking, name))

    def retrievers(self, queries: Queries) -> list[tuple[BatchScorer, Queries]]:
        """Lists are made from the best items of each of these scorers, for these queries."""
        return [(self.liking, queries)]

    def score_pairs(self, queries: Queries, items: Ints) -> Floats:
        return self.liking.score_pairs(queries, items)

    def score_table(self, queries: Queries, items: Ints | None = None) -> Floats:
        return self.liking.score_table(queries, items)

    def top(self, queries: Queries, k: int, offered: Ints | None, barred: CSRIndex) -> tuple[Ints, Floats]:
        pools = [one.top(own, pool_depth(k), offered, barred)[0] for one, own in self.retrievers(queries)]
        items = best_of_pool(pools, k, lambda rows, items: self.merit(queries.take(rows), items))[0]
        repeated = queries.take(np.arange(len(queries)).repeat(items.shape[1]))
        return items, self.score_pairs(repeated, items.ravel()).reshape(items.shape)

    def providers(self, capability: type) -> list[BatchScorer]:
        return [self.liking]


@dataclass(frozen=True, eq=False)
class LessDisliked(Reordered):
    """Lists go by the score times the item's approval: the share of those who met it that did not turn it down."""

    kind: ClassVar[str] = "less disliked"

    approval: Floats  # with a last entry for an unknown item

    @classmethod
    def around(cls, scorer: BatchScorer, log: BaseLog) -> BatchScorer:
        """The scorer itself, if the log has nothing against any item."""
        rows = log.passed_over
        against = np.bincount(rows.item, np.isfinite(rows.outcome), len(log.items)) if rows else np.zeros(1)
        if not against.any():
            return scorer
        return cls(scorer, np.append((log.item_counts + 1) / (log.item_counts + against + 1), 1))

    def merit(self, queries: Queries, items: Ints) -> Floats:
        return np.maximum(self.score_pairs(queries, items), 1e-30) * self.approval[items]

    def merit_table(self, queries: Queries) -> Floats:
        return np.maximum(self.score_table(queries), 1e-30) * self.approval[:-1]

    def reindexed(self, side: Side, old: Ints, features: pl.DataFrame | None) -> Self:
        approval = self.approval[np.append(old, -1)] if side == ITEMS else self.approval
        return replace(super().reindexed(side, old, features), approval=approval)

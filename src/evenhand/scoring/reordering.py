"""Scorers whose scores are another's, and whose lists are in an order of their own."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.data.csr import CSRIndex
from evenhand.data.log import BaseLog
from evenhand.data.rows import Rows
from evenhand.kernels.solver.grid import ITEMS, Side
from evenhand.scoring.batch import BatchScorer, Queries, best_of_pool, pool_depth
from evenhand.scoring.registry import restored_scorer, saved_scorer
from evenhand.scoring.scorer import State


@dataclass(frozen=True, eq=False)
class Reordered(BatchScorer):
    """Scores, and all that follows from them, are those of `liking`. A subclass writes `merit`."""

    reorders: ClassVar[bool] = True

    liking: Any

    def __post_init__(self) -> None:
        for name in ("details", "is_fast", "uses_context"):
            object.__setattr__(self, name, getattr(self.liking, name))

    @property
    def retrievers(self) -> list[BatchScorer]:
        """Lists are made from the best items of each of these."""
        return [self.liking]

    def score_pairs(self, queries: Queries, items: Ints) -> Floats:
        return self.liking.score_pairs(queries, items)

    def score_table(self, queries: Queries, items: Ints | None = None) -> Floats:
        return self.liking.score_table(queries, items)

    def top(self, queries: Queries, k: int, offered: Ints | None, barred: CSRIndex) -> tuple[Ints, Floats]:
        pools = [scorer.top(queries, pool_depth(k), offered, barred)[0] for scorer in self.retrievers]
        items = best_of_pool(pools, k, lambda rows, items: self.merit(queries.take(rows), items))[0]
        repeated = queries.take(np.arange(len(queries)).repeat(items.shape[1]))
        return items, self.score_pairs(repeated, items.ravel()).reshape(items.shape)

    def offers(self, capability: type) -> bool:
        return self.liking.offers(capability)

    def folded_in(self, rows: Rows, features: pl.DataFrame | None) -> Self:
        return replace(self, liking=self.liking.folded_in(rows, features))

    def learned(self, side: Side, rows: Rows, counts: Ints) -> Self:
        return replace(self, liking=self.liking.learned(side, rows, counts))

    def similarities(self, item: int) -> Floats:
        return self.liking.similarities(item)

    def item_vectors(self) -> Floats:
        return self.liking.item_vectors()

    def factor_tables(self) -> tuple[Floats, Floats]:
        return self.liking.factor_tables()

    def write_onnx(self, path: Path) -> dict[str, Any]:
        return self.liking.write_onnx(path)

    def deviation(self, user: int, rated: Ints, items: Ints) -> Floats:
        return self.liking.deviation(user, rated, items)

    def inherent(self, user: Ints, item: Ints) -> Floats:
        return self.liking.inherent(user, item)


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
        return replace(self, liking=self.liking.reindexed(side, old, features), approval=approval)

    def state(self) -> State:
        spec, arrays = saved_scorer(self.liking, "liking.")
        return spec, arrays | {"approval": self.approval}

    @classmethod
    def restore(cls, spec: dict[str, Any], arrays: dict[str, Any]) -> Self:
        return cls(restored_scorer(spec, arrays, "liking."), arrays["approval"])

"""Retrieve, then rank: a slow model scores only what a fast one offers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, InstanceOf, field_serializer

from evenhand.arrays import Floats, Ints
from evenhand.data.csr import CSRIndex
from evenhand.data.log import BaseLog
from evenhand.errors import InputError
from evenhand.model.method import Method, as_method, fitted_scorer, learns_from_sample
from evenhand.model.prepared import PreparedLog
from evenhand.scoring.batch import PAIRS_AT_ONCE, BatchScorer, Queries, best_of_pool
from evenhand.scoring.capabilities import FindsSimilar, HasItemVectors
from evenhand.scoring.scorer import Scorer
from evenhand.scoring.wrapper import Wrapper

DEPTH = 500


class TwoStage(Method):
    """Any two methods as one model, as in `TwoStage("neighbours", Trees())`. The scores are the ranker's."""

    retriever: InstanceOf[Method] = Field(description="It offers each user's candidates, and should be fast.")
    ranker: InstanceOf[Method] = Field(description="It puts them in order.")
    depth: int = Field(
        default=DEPTH, ge=1, description="The number of candidates, unless the list is longer."
    )

    def __init__(self, retriever: str | Method, ranker: str | Method, **settings: Any) -> None:
        settings |= {"retriever": as_method(retriever), "ranker": as_method(ranker)}
        super().__init__(**settings)

    @field_serializer("retriever", "ranker", when_used="json")
    def _described(self, method: Method) -> dict[str, Any]:
        return method.described()

    def fit_scorer(self, data: PreparedLog) -> Scorer:
        return TwoStageScorer(
            fitted_scorer(self.retriever, data), fitted_scorer(self.ranker, data), self.depth
        )

    def check(self, data: PreparedLog) -> None:
        self.retriever.check(data)
        self.ranker.check(data)
        if self.ranker.order_only and not data.log.schema.has_only_positives:
            raise InputError(
                f"{self.ranker.name} only puts items in order. Use it as the retriever, not the ranker."
            )

    def uses_row_features(self) -> bool:
        return self.ranker.uses_row_features()

    def uses_sample(self, log: BaseLog) -> bool:
        return learns_from_sample(self.retriever, log) or learns_from_sample(self.ranker, log)

    def converts(self, log: BaseLog) -> bool:
        return self.ranker.converts(log)

    def runs_on_shards(self) -> bool:
        return True


def retrieved_and_ranked(
    retrieve: Callable[[Queries, int, Ints | None, CSRIndex], tuple[Ints, Floats]],
    ranker: BatchScorer,
    depth: int,
    queries: Queries,
    k: int,
    offered: Ints | None,
    barred: CSRIndex,
) -> tuple[Ints, Floats]:
    """As `BatchScorer.top`. `retrieve` is the `top` of a faster scorer."""
    depth = max(depth, k)

    def lists(some: Ints) -> tuple[Ints, Floats]:
        own = queries.take(some)
        pool = retrieve(own, depth, offered, barred.take(some))[0]
        return best_of_pool([pool], k, lambda rows, items: ranker.score_pairs(own.take(rows), items))

    batches = np.array_split(np.arange(len(queries)), 1 + len(queries) * depth // PAIRS_AT_ONCE)
    items, scores = zip(*map(lists, batches), strict=True)
    return np.vstack(items), np.vstack(scores)


@dataclass(frozen=True, eq=False)
class TwoStageScorer(Wrapper):
    kind: ClassVar[str] = "two stages"

    retriever: BatchScorer
    ranker: BatchScorer
    depth: int

    def __post_init__(self) -> None:
        details: Mapping[str, Any] = self.ranker.details
        object.__setattr__(self, "details", details)
        object.__setattr__(self, "is_fast", self.retriever.is_fast)
        object.__setattr__(self, "uses_context", self.ranker.uses_context or self.retriever.uses_context)

    def score_pairs(self, queries: Queries, items: Ints) -> Floats:
        return self.ranker.score_pairs(queries, items)

    def raw(self, queries: Queries, items: Ints) -> Floats:
        return self.ranker.raw(queries, items)

    def expect(self, queries: Queries, items: Ints, slots: Ints | None = None) -> Floats:
        return self.ranker.expect(queries, items, slots)

    def top(self, queries: Queries, k: int, offered: Ints | None, barred: CSRIndex) -> tuple[Ints, Floats]:
        return retrieved_and_ranked(self.retriever.top, self.ranker, self.depth, queries, k, offered, barred)

    def providers(self, capability: type) -> list[BatchScorer]:
        return [self.retriever] if capability in (HasItemVectors, FindsSimilar) else []

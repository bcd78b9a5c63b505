"""Averages and calibration of any scorers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from evenhand.arrays import Floats, Ints
from evenhand.data.csr import CSRIndex
from evenhand.scoring.batch import BatchScorer, Queries, best_of_pool, pool_depth
from evenhand.scoring.capabilities import FindsSimilar, HasItemVectors
from evenhand.scoring.link import Link
from evenhand.scoring.wrapper import Wrapper


@dataclass(frozen=True, eq=False)
class Combined(Wrapper):
    """link(Σ share · raw score) of its members. With no link, Σ share · score."""

    kind: ClassVar[str] = "combined"

    members: tuple[BatchScorer, ...]
    shares: tuple[float, ...]
    link: Link | None = None
    details: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "uses_context", any(member.uses_context for member in self.members))
        object.__setattr__(self, "is_fast", all(member.is_fast for member in self.members))

    def _sum(self, term: Callable[[BatchScorer], Floats]) -> Floats:
        return np.sum(
            [share * term(one) for one, share in zip(self.members, self.shares, strict=True)], axis=0
        )

    def raw(self, queries: Queries, items: Ints) -> Floats:
        if self.link is None:
            return self._sum(lambda member: member.score_pairs(queries, items))
        return self._sum(lambda member: member.raw(queries, items))

    def score_pairs(self, queries: Queries, items: Ints) -> Floats:
        raw = self.raw(queries, items)
        return raw if self.link is None else self.link(raw)

    def raw_table(self, queries: Queries) -> Floats:
        if self.link is None:
            return self._sum(lambda member: member.score_table(queries))
        return self._sum(lambda member: member.raw_table(queries))

    def score_table(self, queries: Queries, items: Ints | None = None) -> Floats:
        if items is not None:
            return super().score_table(queries, items)
        return self.raw_table(queries) if self.link is None else self.link(self.raw_table(queries))

    def top(self, queries: Queries, k: int, offered: Ints | None, barred: CSRIndex) -> tuple[Ints, Floats]:
        """From a large catalogue, only the best items of each member are looked at."""
        count, depth = queries.item_count if offered is None else len(offered), pool_depth(k)
        if count <= depth * len(self.members) or not self.is_fast:
            return super().top(queries, k, offered, barred)
        pools = [member.top(queries, depth, offered, barred)[0] for member in self.members]
        return best_of_pool(pools, k, lambda rows, items: self.score_pairs(queries.take(rows), items))

    def expect(self, queries: Queries, items: Ints, slots: Ints | None = None) -> Floats:
        if self.link is None:
            return self._sum(lambda member: member.expect(queries, items, slots))
        return super().expect(queries, items, slots)

    def providers(self, capability: type) -> list[BatchScorer]:
        return list(self.members) if capability in (HasItemVectors, FindsSimilar) else []

    def item_vectors(self) -> Floats:
        """Those of the members that have any, side by side and at equal size."""
        members: list[Any] = [member for member in self.members if member.offers(HasItemVectors)]
        tables = [member.item_vectors() for member in members]
        height = max(map(len, tables))
        scaled = (table / (np.linalg.norm(table) or 1) for table in tables)
        return np.hstack([np.pad(table, ((0, height - len(table)), (0, 0))) for table in scaled])


def combine(
    scorers: Sequence[BatchScorer], shares: Sequence[float], link: Link | None, details: Mapping[str, Any]
) -> BatchScorer:
    """Scorers of one class that can be `joined` become one of that class, and keep all its capabilities."""
    kind = type(scorers[0])
    if link is not None and hasattr(kind, "joined") and all(type(scorer) is kind for scorer in scorers):
        return kind.joined(scorers, shares, link, details)
    return Combined(tuple(scorers), tuple(map(float, shares)), link, details)

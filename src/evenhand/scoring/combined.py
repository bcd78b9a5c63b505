"""Averages and calibration of any scorers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.data.csr import CSRIndex
from evenhand.data.rows import Rows
from evenhand.kernels.solver.grid import Side
from evenhand.scoring.batch import BatchScorer, Queries, best_of_pool, pool_depth
from evenhand.scoring.capabilities import FindsSimilar, FoldsIn, HasItemVectors, Learns, require
from evenhand.scoring.link import Link
from evenhand.scoring.registry import restored_scorer, saved_scorer
from evenhand.scoring.scorer import State


@dataclass(frozen=True, eq=False)
class Combined(BatchScorer):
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

    def offers(self, capability: type) -> bool:
        if capability in (HasItemVectors, FindsSimilar):
            return any(member.offers(capability) for member in self.members)
        return capability in (FoldsIn, Learns) and all(member.offers(capability) for member in self.members)

    def item_vectors(self) -> Floats:
        """Those of the members that have any, side by side and at equal size."""
        members: list[Any] = [member for member in self.members if member.offers(HasItemVectors)]
        tables = [member.item_vectors() for member in members]
        height = max(map(len, tables))
        scaled = (table / (np.linalg.norm(table) or 1) for table in tables)
        return np.hstack([np.pad(table, ((0, height - len(table)), (0, 0))) for table in scaled])

    def similarities(self, item: int) -> Floats:
        return require(
            next(one for one in self.members if one.offers(FindsSimilar)), FindsSimilar
        ).similarities(item)

    def folded_in(self, rows: Rows, features: pl.DataFrame | None) -> Self:
        members: tuple[Any, ...] = self.members
        return replace(self, members=tuple(member.folded_in(rows, features) for member in members))

    def learned(self, side: Side, rows: Rows, counts: Ints) -> Self:
        members: tuple[Any, ...] = self.members
        return replace(self, members=tuple(member.learned(side, rows, counts) for member in members))

    def reindexed(self, side: Side, old: Ints, features: pl.DataFrame | None) -> Self:
        return replace(self, members=tuple(member.reindexed(side, old, features) for member in self.members))

    def state(self) -> State:
        members = [saved_scorer(member, f"{n}.") for n, member in enumerate(self.members)]
        spec = {
            "members": [spec for spec, _ in members],
            "shares": list(self.shares),
            "link": self.link and self.link.model_dump(mode="json"),
            "details": dict(self.details),
        }
        return spec, {name: array for _, arrays in members for name, array in arrays.items()}

    @classmethod
    def restore(cls, spec: dict[str, Any], arrays: dict[str, Any]) -> Self:
        members = tuple(restored_scorer(one, arrays, f"{n}.") for n, one in enumerate(spec["members"]))
        return cls(
            members,
            tuple(spec["shares"]),
            spec["link"] and Link.model_validate(spec["link"]),
            spec["details"],
        )


def combine(
    scorers: Sequence[BatchScorer], shares: Sequence[float], link: Link | None, details: Mapping[str, Any]
) -> BatchScorer:
    """Scorers of one class that can be `joined` become one of that class, and keep all its capabilities."""
    kind = type(scorers[0])
    if link is not None and hasattr(kind, "joined") and all(type(scorer) is kind for scorer in scorers):
        return kind.joined(scorers, shares, link, details)
    return Combined(tuple(scorers), tuple(map(float, shares)), link, details)

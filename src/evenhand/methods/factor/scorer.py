"""Scores from one factorisation, or from several joined into one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.data.csr import CSRIndex
from evenhand.data.rows import Rows
from evenhand.kernels.dense_topk import best_in_table
from evenhand.kernels.solver.grid import ITEMS, USERS, Side
from evenhand.kernels.solver.sweep import products
from evenhand.methods.factor.factors import TYPICAL_ROWS, Factors
from evenhand.scoring.batch import BatchScorer, Queries
from evenhand.scoring.capabilities import HasSocialPart
from evenhand.scoring.histories import Visits
from evenhand.scoring.link import Link
from evenhand.scoring.saving import SavedByFields

MOST_CATALOGUES = 32
LEAST_REACH = 1e-3  # of the spread of a stranger's scores; a pick that moves them less changes no list
FEW_USERS = 8  # for so few, loading the kernel and packing the items would cost more than it saves


@dataclass(frozen=True, eq=False)
class FactorScorer(SavedByFields, BatchScorer):
    """link(offset + Σ share · part), where a part is p·q + b_u + b_i + c in its loss's own units."""

    kind: ClassVar[str] = "factors"
    folds_in_from_queries: ClassVar[bool] = True
    is_fast = True

    parts: tuple[Factors, ...]
    shares: tuple[float, ...]
    link: Link
    details: Mapping[str, Any] = field(default_factory=dict)
    offset: float = 0.0

    @classmethod
    def joined(
        cls, scorers: Sequence[Any], shares: Sequence[float], link: Link, details: Mapping[str, Any]
    ) -> FactorScorer:
        """Factor models average by setting their factors side by side."""
        parts = tuple(part for scorer in scorers for part in scorer.parts)
        scaled = tuple(
            float(share * own) for scorer, share in zip(scorers, shares, strict=True) for own in scorer.shares
        )
        return cls(parts, scaled, link, details, float(np.dot(shares, [scorer.offset for scorer in scorers])))

    @property
    def vectors(self) -> tuple[Floats, Floats]:
        """For users and for items, whose dot product is the raw score. The last two columns are the biases."""
        return self._user_vectors, self._item_vectors

    @cached_property
    def _user_vectors(self) -> Floats:
        return self._vectors(USERS, [part.table(USERS) for part in self.parts])

    @cached_property
    def _item_vectors(self) -> Floats:
        return self._vectors(ITEMS, [part.table(ITEMS) for part in self.parts])

    @cached_property
    def _widths(self) -> list[int]:
        in_use = (part.table(ITEMS)[:, : part.recipe.factors].any(axis=0) for part in self.parts)
        return [1 + np.flatnonzero(columns).max(initial=-1) for columns in in_use]

    def _vectors(self, side: Side, tables: Sequence[Floats]) -> Floats:
        """From a table for each part."""
        vectors = np.zeros((len(tables[0]), sum(self._widths) + 2), np.float32)
        level = self.offset
        start = 0
        for part, table, share, width in zip(self.parts, tables, self.shares, self._widths, strict=True):
            weight = share * part.recipe.loss.unit
            level += share * part.recipe.loss.centre
            np.multiply(table[:, :width], weight**0.5, out=vectors[:, start : start + width])
            vectors[:, side - 2] += weight * table[:, part.recipe.factors + side]
            start += width
        vectors[:, -2] += level if side == USERS else 0
        vectors[:, -1 - side] = 1
        return vectors

    def _visited(self, visits: Visits) -> tuple[list[Floats], Floats]:
        """For each visit: its row in each part, and its vector."""
        tables = [part.visited(visits) for part in self.parts]
        return tables, self._vectors(USERS, tables)

    def _askers(self, queries: Queries) -> Floats:
        """The vectors that `queries.askers` point into."""
        return self._user_vectors if queries.visits is None else queries.visits.once(self, self._visited)[1]

    def people(self, queries: Queries) -> Floats:
        """The vector of each query."""
        return self._askers(queries)[queries.askers]

    @cached_property
    def _catalogues(self) -> dict[Any, Any]:
        return {}

    def _catalogue(self, offered: Ints | None) -> Any:
        """These items, packed for the kernel. A service meets the same few filters again and again."""
        from evenhand.kernels.topk import Catalogue

        packed = self._catalogues
        key = offered is not None and offered.tobytes()
        if (catalogue := packed.get(key)) is None:
            if len(packed) >= MOST_CATALOGUES:
                packed.clear()
            people, items = self.vectors
            offered = np.arange(len(items) - 1) if offered is None else offered
            catalogue = packed[key] = Catalogue.of(items, offered, people[:: 1 + len(people) // 2000])
        return catalogue

    @property
    def shared_link(self) -> Link:
        return self.link

    def raw(self, queries: Queries, items: Ints) -> Floats:
        return products(self._askers(queries), self._item_vectors, queries.askers, items)

    def score_pairs(self, queries: Queries, items: Ints) -> Floats:
        return self.link(self.raw(queries, items))

    def score_table(self, queries: Queries, items: Ints | None = None) -> Floats:
        things = self.vectors[ITEMS][:-1] if items is None else self.vectors[ITEMS][items]
        return self.link(self.people(queries) @ things.T)

    def raw_table(self, queries: Queries) -> Floats:
        return self.people(queries) @ self.vectors[ITEMS][:-1].T

    def top(self, queries: Queries, k: int, offered: Ints | None, barred: CSRIndex) -> tuple[Ints, Floats]:
        return self.top_for(self.people(queries), k, offered, barred)

    def top_for(self, people: Floats, k: int, offered: Ints | None, barred: CSRIndex) -> tuple[Ints, Floats]:
        """`top` for these vectors."""
        if len(people) <= FEW_USERS and not self._catalogues:
            items, raw = best_in_table(people @ self.vectors[ITEMS][:-1].T, k, offered, barred)
        else:
            items, raw = self._catalogue(offered).top(people, k, barred.starts, barred.items)
        return items, self.link(np.where(items >= 0, raw, 0))

    def offers(self, capability: type) -> bool:
        if capability is HasSocialPart:
            return any("social" in part.arrays for part in self.parts)
        return super().offers(capability)

    def inherent(self, user: Ints, item: Ints) -> Floats:
        social = sum(
            share * part.social_share(user, item) for part, share in zip(self.parts, self.shares, strict=True)
        )
        return self.link(products(*self.vectors, user, item) - social)

    def factor_tables(self) -> tuple[Floats, Floats]:
        return self.vectors[USERS][:-1], self.vectors[ITEMS][:-1]

    def write_onnx(self, path: Path) -> dict[str, Any]:
        from evenhand.scoring.onnx_graph import write_graph

        write_graph(self.vectors, self.link, path)
        return {}

    def item_vectors(self) -> Floats:
        tastes = self.vectors[ITEMS][:-1, :-2]
        return tastes if tastes.shape[1] else np.zeros((len(tastes), 1), np.float32)

    @property
    def reads_histories(self) -> bool:
        return False

    @property
    def ignores_history(self) -> bool:
        """Where a log shows no differences of taste, the factors fade away and only the biases are left."""
        reach = np.dot(self.shares, [part.reach_of_a_pick for part in self.parts])
        items = self._item_vectors[:: 1 + len(self._item_vectors) // TYPICAL_ROWS]
        return bool(reach <= LEAST_REACH * (items @ self._user_vectors[-1]).std())

    @property
    def drops_ids(self) -> bool:
        return True

    def reindexed(self, side: Side, old: Ints, features: pl.DataFrame | None) -> FactorScorer:
        return replace(self, parts=tuple(part.reindexed(side, old, features) for part in self.parts))

    def folded_in(self, rows: Rows, features: pl.DataFrame | None) -> FactorScorer:
        return replace(self, parts=tuple(part.folded_in(rows, features) for part in self.parts))

    def learned(self, side: Side, rows: Rows, counts: Ints) -> FactorScorer:
        return replace(self, parts=tuple(part.learned(side, rows, counts) for part in self.parts))

    def deviation(self, user: int, rated: Ints, items: Ints) -> Floats:
        rows = [part.table(USERS)[user] for part in self.parts]
        return self._deviation(user, rows, rated, items)

    def deviation_for(self, single: Queries, rated: Ints, items: Ints) -> Floats:
        user = int(single.users[0])
        if single.visits is None:
            return self.deviation(user, rated, items)
        tables, _ = single.visits.once(self, self._visited)
        return self._deviation(user, [table[single.askers[0]] for table in tables], rated, items)

    def _deviation(self, user: int, rows: Sequence[Floats], rated: Ints, items: Ints) -> Floats:
        # The parts learned from the same rows, so their errors add up rather than cancel.
        spread = sum(
            share * part.deviation(user, row, rated, items)
            for part, row, share in zip(self.parts, rows, self.shares, strict=True)
        )
        raw = self._item_vectors[items] @ self._vectors(USERS, [row[None] for row in rows])[0]
        return (self.link(raw + spread) - self.link(raw - spread)) / 2

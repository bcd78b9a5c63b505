"""Scores from one factorisation, or from several joined into one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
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
from evenhand.methods.factor.factors import Factors
from evenhand.scoring.batch import BatchScorer, Queries
from evenhand.scoring.capabilities import HasSocialPart
from evenhand.scoring.link import Link
from evenhand.scoring.saving import SavedByFields
from evenhand.scoring.sharing import item_cache, item_property, with_same_items

MOST_CATALOGUES = 32
FEW_USERS = 8  # for so few, loading the kernel and packing the items would cost more than it saves


@dataclass(frozen=True, eq=False)
class FactorScorer(SavedByFields, BatchScorer):
    """link(offset + Σ share · part), where a part is p·q + b_u + b_i + c in its loss's own units."""

    kind: ClassVar[str] = "factors"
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
        return self._vectors(USERS)

    @item_property
    def _item_vectors(self) -> Floats:
        return self._vectors(ITEMS)

    @item_property
    def _widths(self) -> list[int]:
        in_use = (part.table(ITEMS)[:, : part.recipe.factors].any(axis=0) for part in self.parts)
        return [1 + np.flatnonzero(columns).max(initial=-1) for columns in in_use]

    def _vectors(self, side: Side) -> Floats:
        widths, level = self._widths, self.offset
        table = np.zeros((len(self.parts[0].table(side)), sum(widths) + 2), np.float32)
        for part, share, width, end in zip(self.parts, self.shares, widths, np.cumsum(widths), strict=True):
            weight = share * part.recipe.loss.unit
            level += share * part.recipe.loss.centre
            np.multiply(part.table(side)[:, :width], weight**0.5, out=table[:, end - width : end])
            table[:, side - 2] += weight * part.table(side)[:, part.recipe.factors + side]
        table[:, -2] += level if side == USERS else 0
        table[:, -1 - side] = 1
        return table

    def _catalogue(self, offered: Ints | None) -> Any:
        """These items, packed for the kernel. A service meets the same few filters again and again."""
        from evenhand.kernels.topk import Catalogue

        packed, key = item_cache(self).setdefault("catalogues", {}), offered is not None and offered.tobytes()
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
        return products(*self.vectors, queries.users, items)

    def score_pairs(self, queries: Queries, items: Ints) -> Floats:
        return self.link(self.raw(queries, items))

    def score_table(self, queries: Queries, items: Ints | None = None) -> Floats:
        things = self.vectors[ITEMS][:-1] if items is None else self.vectors[ITEMS][items]
        return self.link(self.vectors[USERS][queries.users] @ things.T)

    def raw_table(self, queries: Queries) -> Floats:
        return self.vectors[USERS][queries.users] @ self.vectors[ITEMS][:-1].T

    def top(self, queries: Queries, k: int, offered: Ints | None, barred: CSRIndex) -> tuple[Ints, Floats]:
        people = self.vectors[USERS][queries.users]
        if len(people) <= FEW_USERS and "catalogues" not in item_cache(self):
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

    def _with_parts(self, side: Side, parts: Iterable[Factors]) -> FactorScorer:
        return (
            with_same_items(self, parts=tuple(parts)) if side == USERS else replace(self, parts=tuple(parts))
        )

    @property
    def drops_ids(self) -> bool:
        return True

    def reindexed(self, side: Side, old: Ints, features: pl.DataFrame | None) -> FactorScorer:
        return self._with_parts(side, (part.reindexed(side, old, features) for part in self.parts))

    def folded_in(self, rows: Rows, features: pl.DataFrame | None) -> FactorScorer:
        return self._with_parts(USERS, (part.folded_in(rows, features) for part in self.parts))

    def learned(self, side: Side, rows: Rows, counts: Ints) -> FactorScorer:
        return self._with_parts(side, (part.learned(side, rows, counts) for part in self.parts))

    def deviation(self, user: int, rated: Ints, items: Ints) -> Floats:
        # The parts learned from the same rows, so their errors add up rather than cancel.
        spread = sum(
            share * part.deviation(user, rated, items)
            for part, share in zip(self.parts, self.shares, strict=True)
        )
        raw = products(*self.vectors, np.full(len(items), user), items)
        return (self.link(raw + spread) - self.link(raw - spread)) / 2

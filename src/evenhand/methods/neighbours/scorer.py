"""Scores from item-item weights and each user's own picks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints, sums_by
from evenhand.data.csr import CSRIndex, WeightedCSR
from evenhand.data.rows import Rows
from evenhand.data.schema import Schema
from evenhand.kernels.solver.grid import USERS, Side
from evenhand.kernels.solver.sweep import products
from evenhand.methods.neighbours.content import Content
from evenhand.methods.neighbours.graphs import Edges
from evenhand.methods.neighbours.picks import faded, picks_among
from evenhand.scoring.batch import BatchScorer, Queries
from evenhand.scoring.link import Link
from evenhand.scoring.scorer import State
from evenhand.scoring.sharing import item_property, with_same_items

if TYPE_CHECKING:
    from evenhand.kernels.neighbours import ItemGraph

LEAST_LOAD = (
    1e-3  # of a typical item's weight goes to popularity, which orders the items that no pick points to
)
SIMILARITY_PRIOR = 5  # users; two items that only a few share are not yet alike


@dataclass(frozen=True, eq=False)
class NeighbourScorer(BatchScorer):
    """The raw score is an item's lift: how many times as likely the user is to pick it as a typical item."""

    kind: ClassVar[str] = "neighbours"
    is_fast = True

    edges: Edges
    shares: Floats  # each item's share of all picks
    picks: WeightedCSR
    half_life: float | None
    schema: Schema
    link: Link
    catalogue: int  # the items that lifts are relative to; later ones do not change them
    details: Mapping[str, Any] = field(default_factory=dict)
    content: Content | None = None  # for the items that nobody has picked

    @item_property
    def _graph(self) -> ItemGraph:
        from evenhand.kernels.neighbours import ItemGraph

        return ItemGraph(self.edges.weights, self.shares.astype(np.float32))

    @item_property
    def _masses(self) -> tuple[Floats, float]:
        """All that each item passes on to others, and the least that a user gives to popularity."""
        weights = self.edges.weights
        masses = weights.row_sums(np.maximum(weights.values, 0)) + np.maximum(self.edges.loads, 0)
        return masses, LEAST_LOAD * float(masses @ self.shares) or 1.0

    @item_property
    def _by_share(self) -> Ints:
        return np.argsort(-self._graph.prior, kind="stable").astype(np.int32)

    @item_property
    def _unpicked(self) -> Ints:
        """The items that are judged by their features."""
        return np.flatnonzero(self.shares == 0) if self.content else np.arange(0)

    def _tastes(self, users: Ints) -> Floats:
        assert self.content is not None
        return self.catalogue * self.content.tastes(
            faded(self.picks.take(users), self.half_life), self.shares
        )

    def _histories(self, users: Ints) -> tuple[WeightedCSR, Floats]:
        """Scaled so that popularity counts once in the graph's scores, and what turns those into lifts."""
        histories, (masses, least) = faded(self.picks.take(users), self.half_life), self._masses
        load = np.maximum(histories.row_sums(histories.values * self.edges.loads[histories.items]), 0) + least
        total = histories.row_sums(histories.values * masses[histories.items]) + least
        return histories.scaled(1 / load), self.catalogue * load / total

    def raw(self, queries: Queries, items: Ints) -> Floats:
        known = np.flatnonzero(items >= 0)
        order = known[np.argsort(queries.users[known], kind="stable")]
        starts = np.flatnonzero(np.diff(queries.users[order], prepend=-2))
        histories, lifts = self._histories(queries.users[order[starts]])
        asked, raw = CSRIndex(np.append(starts, len(order)), items[order]), np.zeros(len(items))
        raw[order] = self._graph.scores(histories, asked) * lifts.repeat(np.diff(asked.starts))
        if self.content and len(new := known[self.shares[items[known]] == 0]):
            users, user = np.unique(queries.users[new], return_inverse=True)
            raw[new] = _kept_positive(products(self._tastes(users), self.content.places, user, items[new]))
        return raw

    def score_pairs(self, queries: Queries, items: Ints) -> Floats:
        return self.link(self.raw(queries, items))

    def raw_table(self, queries: Queries) -> Floats:
        histories, lifts = self._histories(queries.users)
        table = self._graph.table(histories) * lifts[:, None]
        if self.content and len(new := self._unpicked):
            table[:, new] = _kept_positive(self._tastes(queries.users) @ self.content.places[new].T)
        return table

    def score_table(self, queries: Queries, items: Ints | None = None) -> Floats:
        return self.link(self.raw_table(queries)) if items is None else super().score_table(queries, items)

    def top(self, queries: Queries, k: int, offered: Ints | None, barred: CSRIndex) -> tuple[Ints, Floats]:
        allowed, by_share = np.ones(len(self.shares), bool), self._by_share
        if offered is not None:
            allowed = np.bincount(offered, minlength=len(allowed)) > 0
        new = self._unpicked[allowed[self._unpicked]]
        allowed[new] = False
        if offered is not None or len(new):
            by_share = by_share[allowed[by_share]]
        histories, lifts = self._histories(queries.users)
        items, scores = self._graph.top(histories, k, allowed, by_share, barred)
        raw = np.where(items >= 0, scores, 0) * lifts[:, None]
        if len(new):
            items, raw = self._with_unpicked(queries.users, k, (items, raw), new, barred)
        return items, self.link(raw)

    def _with_unpicked(
        self, users: Ints, k: int, lists: tuple[Ints, Floats], new: Ints, barred: CSRIndex
    ) -> tuple[Ints, Floats]:
        """These lists, merged with each user's best of the `new` items."""
        from evenhand.kernels.topk import Catalogue

        assert self.content is not None
        (items, raw), tastes = lists, self._tastes(users)
        others, lifts = Catalogue.of(self.content.places, new).top(tastes, k, barred.starts, barred.items)
        items, raw = (
            np.hstack([items, others]),
            np.hstack([raw, _kept_positive(np.where(others >= 0, lifts, 0))]),
        )
        best = np.argsort(np.where(items >= 0, -raw, np.inf), axis=1, kind="stable")[:, :k]
        return np.take_along_axis(items, best, axis=1), np.take_along_axis(raw, best, axis=1)

    def similarities(self, item: int) -> Floats:
        """The cosine of two items' sets of users, shrunk where those are small."""
        matrix, by_item = self._who_picked_what
        counts = np.diff(by_item.indptr)
        users = by_item.indices[by_item.indptr[item] : by_item.indptr[item + 1]]
        shared = np.bincount(matrix[users].indices, minlength=len(counts))
        return shared / (np.sqrt(counts * float(counts[item])) + SIMILARITY_PRIOR)

    @cached_property
    def _who_picked_what(self) -> tuple[Any, Any]:
        from scipy.sparse import csr_array

        picks = self.picks
        pairs = picks.index.owners, picks.items
        matrix = csr_array((np.ones(len(picks.items), bool), pairs), (len(picks), len(self.shares)))
        return matrix, matrix.tocsc()

    def folded_in(self, rows: Rows, features: pl.DataFrame | None) -> Self:
        fresh, users = picks_among(rows, self.schema, len(self.picks)), np.arange(len(self.picks))
        is_replaced = np.bincount(rows.user, minlength=len(users)) > 0
        if not np.diff(self.picks.starts)[is_replaced].any():
            return self.learned(USERS, rows, users)  # nothing is dropped, so the others need not be gathered
        return with_same_items(
            self, picks=WeightedCSR.stacked([self.picks, fresh]).take(users + len(users) * is_replaced)
        )

    def learned(self, side: Side, rows: Rows, counts: Ints) -> Self:
        """The users' picks grow, and the items' popularity. The weights between items wait for the next refit."""
        fresh, old = picks_among(rows, self.schema, len(self.picks)), self.picks
        if side == USERS:
            places = old.starts[1:].repeat(np.diff(fresh.starts))
            items, values = (
                np.insert(old.items, places, fresh.items),
                np.insert(old.values, places, fresh.values),
            )
            return with_same_items(self, picks=WeightedCSR(old.starts + fresh.starts, items, values))
        added = sums_by(fresh.items, fresh.values, len(self.shares)) / max(old.values.sum(), 1)
        added[self._unpicked] = 0  # until then, its features say more of a new item than a few picks do
        return replace(self, shares=(self.shares + added) / (1 + added.sum()))

    def reindexed(self, side: Side, old: Ints, features: pl.DataFrame | None) -> Self:
        if side == USERS:
            return with_same_items(self, picks=self.picks.take(old))
        added = 0, len(old) - len(self.shares)  # items are only ever appended
        edges = Edges(self.edges.weights.take(old), np.pad(self.edges.loads, added))
        content = self.content and self.content.reindexed(old, features)
        return replace(self, edges=edges, shares=np.pad(self.shares, added), content=content)

    def state(self) -> State:
        spec = {
            "half_life": self.half_life,
            "schema": self.schema.model_dump(mode="json"),
            "link": self.link.model_dump(mode="json"),
            "catalogue": self.catalogue,
            "details": dict(self.details),
        }
        matrices = {"weights": self.edges.weights, "picks": self.picks}
        arrays = {
            f"{name}.{part}": array for name, one in matrices.items() for part, array in vars(one).items()
        }
        content, more = self.content.state() if self.content else ({}, {})
        return spec | content, arrays | more | {"loads": self.edges.loads, "shares": self.shares}

    @classmethod
    def restore(cls, spec: dict[str, Any], arrays: dict[str, Any]) -> Self:
        weights, picks = (
            WeightedCSR(*(arrays[f"{name}.{part}"] for part in ("starts", "items", "values")))
            for name in ("weights", "picks")
        )
        schema, link = Schema.model_validate(spec["schema"]), Link.model_validate(spec["link"])
        edges = Edges(weights, arrays["loads"])
        return cls(
            edges,
            arrays["shares"],
            picks,
            spec["half_life"],
            schema,
            link,
            spec["catalogue"],
            spec["details"],
            Content.restore(spec, arrays),
        )


def _kept_positive(lifts: Floats) -> Floats:
    """A regression may predict a lift below 0. This bends such lifts up towards it, and keeps their order."""
    lifts = lifts.astype(np.float64)
    return (lifts + np.hypot(lifts, 0.2)) / 2

"""Scores from item-item weights and each user's own picks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints, sums_by
from evenhand.data.csr import CSRIndex, WeightedCSR, new_codes_of
from evenhand.data.rows import Rows
from evenhand.data.schema import Schema
from evenhand.kernels.solver.grid import USERS, Side
from evenhand.kernels.solver.sweep import products
from evenhand.methods.neighbours.content import Content
from evenhand.methods.neighbours.graphs import Edges
from evenhand.methods.neighbours.picks import faded, picks_among
from evenhand.scoring.batch import BatchScorer, Queries
from evenhand.scoring.histories import Visits
from evenhand.scoring.link import Link
from evenhand.scoring.saving import SavedByFields

if TYPE_CHECKING:
    from evenhand.kernels.neighbours import ItemGraph

LEAST_LOAD = (
    1e-3  # of a typical item's weight goes to popularity, which orders the items that no pick points to
)
SIMILARITY_PRIOR = 5  # users; two items that only a few share are not yet alike


@dataclass(frozen=True, eq=False)
class NeighbourScorer(SavedByFields, BatchScorer):
    """The raw score is an item's lift: how many times as likely the user is to pick it as a typical item."""

    kind: ClassVar[str] = "neighbours"
    folds_in_from_queries: ClassVar[bool] = True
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
    # These keep the other items' lifts as they were, once some items have been dropped.
    dropped_masses: Floats | None = None  # what each item passed on to those
    dropped_typical_mass: float = 0.0  # what those passed on, weighted by their shares

    @cached_property
    def _graph(self) -> ItemGraph:
        from evenhand.kernels.neighbours import ItemGraph

        return ItemGraph(self.edges.weights, self.shares.astype(np.float32))

    @cached_property
    def _masses(self) -> tuple[Floats, float]:
        """All that each item passes on to others, and the least that a user gives to popularity."""
        weights = self.edges.weights
        masses = weights.row_sums(np.maximum(weights.values, 0)) + np.maximum(self.edges.loads, 0)
        if self.dropped_masses is not None:
            masses = masses + self.dropped_masses
        return masses, LEAST_LOAD * (float(masses @ self.shares) + self.dropped_typical_mass) or 1.0

    @cached_property
    def _by_share(self) -> Ints:
        return np.argsort(-self._graph.prior, kind="stable").astype(np.int32)

    @cached_property
    def _unpicked(self) -> Ints:
        """The items that are judged by their features."""
        return np.flatnonzero(self.shares == 0) if self.content else np.arange(0)

    def _visited(self, visits: Visits) -> WeightedCSR:
        """The picks of each visit's user, and then its own."""
        stored = self.picks.take(np.where(visits.is_fresh, -1, visits.users))
        return stored.followed_by(picks_among(visits.news, self.schema, len(visits)))

    def _picks(self, queries: Queries) -> WeightedCSR:
        """Of each query, weighted by how recent they are."""
        picks = self.picks if queries.visits is None else queries.visits.once(self, self._visited)
        return faded(picks.take(queries.askers), self.half_life)

    def _tastes(self, queries: Queries) -> Floats:
        assert self.content is not None
        return self.catalogue * self.content.tastes(self._picks(queries), self.shares)

    def _histories(self, queries: Queries) -> tuple[WeightedCSR, Floats]:
        """Scaled so that popularity counts once in the graph's scores, and what turns those into lifts."""
        histories = self._picks(queries)
        masses, least = self._masses
        load = np.maximum(histories.row_sums(histories.values * self.edges.loads[histories.items]), 0) + least
        total = histories.row_sums(histories.values * masses[histories.items]) + least
        return histories.scaled(1 / load), self.catalogue * load / total

    def raw(self, queries: Queries, items: Ints) -> Floats:
        queries = queries.with_context(None)
        askers, asked, order = queries.by_asker(items)
        histories, lifts = self._histories(askers)
        raw = np.zeros(len(items))
        raw[order] = self._graph.scores(histories, asked) * lifts.repeat(np.diff(asked.starts))
        if self.content and len(new := order[self.shares[asked.items] == 0]):
            askers, asker = queries.take(new).distinct()
            raw[new] = _kept_positive(products(self._tastes(askers), self.content.places, asker, items[new]))
        return raw

    def score_pairs(self, queries: Queries, items: Ints) -> Floats:
        return self.link(self.raw(queries, items))

    def raw_table(self, queries: Queries) -> Floats:
        histories, lifts = self._histories(queries)
        table = self._graph.table(histories) * lifts[:, None]
        if self.content and len(new := self._unpicked):
            table[:, new] = _kept_positive(self._tastes(queries) @ self.content.places[new].T)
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
        histories, lifts = self._histories(queries)
        items, scores = self._graph.top(histories, k, allowed, by_share, barred)
        raw = np.where(items >= 0, scores, 0) * lifts[:, None]
        if len(new):
            items, raw = self._with_unpicked(queries, k, (items, raw), new, barred)
        return items, self.link(raw)

    def _with_unpicked(
        self, queries: Queries, k: int, lists: tuple[Ints, Floats], new: Ints, barred: CSRIndex
    ) -> tuple[Ints, Floats]:
        """These lists, merged with each user's best of the `new` items."""
        from evenhand.kernels.topk import Catalogue

        assert self.content is not None
        (items, raw), tastes = lists, self._tastes(queries)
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
        return replace(
            self, picks=WeightedCSR.stacked([self.picks, fresh]).take(users + len(users) * is_replaced)
        )

    def learned(self, side: Side, rows: Rows, counts: Ints) -> Self:
        """The users' picks grow, and the items' popularity. The weights between items wait for the next refit."""
        fresh, old = picks_among(rows, self.schema, len(self.picks)), self.picks
        if side == USERS:
            return replace(self, picks=old.followed_by(fresh))
        added = sums_by(fresh.items, fresh.values, len(self.shares)) / max(old.values.sum(), 1)
        added[self._unpicked] = 0  # until then, its features say more of a new item than a few picks do
        return replace(self, shares=(self.shares + added) / (1 + added.sum()))

    @property
    def drops_ids(self) -> bool:
        return True

    @property
    def reads_histories(self) -> bool:
        return False

    @property
    def ignores_history(self) -> bool:
        return not len(self.edges.weights.items) and not len(self._unpicked)

    def reindexed(self, side: Side, old: Ints, features: pl.DataFrame | None) -> Self:
        if side == USERS:
            return replace(self, picks=self.picks.take(old))
        new_codes = new_codes_of(old, len(self.shares))
        weights = self.edges.weights
        picks = self.picks
        dropped_masses = self.dropped_masses
        if (new_codes < 0).any():
            passed_on = weights.row_sums(np.maximum(weights.values, 0) * (new_codes[weights.items] < 0))
            dropped_masses = passed_on if dropped_masses is None else dropped_masses + passed_on
        if (new_codes != np.arange(len(new_codes))).any():
            weights = weights.renumbered(new_codes)
            picks = picks.renumbered(new_codes)
        dropped_shares = self.shares * (new_codes < 0)
        return replace(
            self,
            edges=Edges(weights.take(old), _taken(self.edges.loads, old)),
            shares=_taken(self.shares, old),
            picks=picks,
            content=self.content and self.content.reindexed(old, features, dropped_shares),
            dropped_masses=None if dropped_masses is None else _taken(dropped_masses, old),
            dropped_typical_mass=self.dropped_typical_mass + float(self._masses[0] @ dropped_shares),
        )


def _taken(values: Floats, old: Ints) -> Floats:
    """With 0 for a new item."""
    return np.pad(values, (0, 1))[old]


def _kept_positive(lifts: Floats) -> Floats:
    """A regression may predict a lift below 0. This bends such lifts up towards it, and keeps their order."""
    lifts = lifts.astype(np.float64)
    return (lifts + np.hypot(lifts, 0.2)) / 2

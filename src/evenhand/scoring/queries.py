"""Many queries at once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from evenhand.arrays import Ints
from evenhand.data.csr import CSRIndex
from evenhand.data.rows import Rows
from evenhand.scoring.histories import Histories, Visits
from evenhand.scoring.scorer import Query


@dataclass(frozen=True)
class Queries:
    """A query for each of `users`. A code of −1 stands for a user or an item of which nothing is known."""

    users: Ints
    seen: CSRIndex  # for every user code, their items in rising order. `histories` says more
    item_count: int
    context: pl.DataFrame | None = None  # one row for all, or one for each query
    stored: Callable[[], Histories] | None = None  # gives every user's stored rows, if a scorer wants them
    visits: Visits | None = None
    visit: Ints | None = None  # if there are visits, the number of each query's own

    @classmethod
    def of(cls, query: Query, item_count: int) -> Queries:
        """A single query as a batch."""
        code = query.user or 0
        rows = Rows(np.full(len(query.history), code), query.history, query.outcomes, time=query.times)
        seen = CSRIndex.of(rows.user, rows.item, code + 1)
        if query.user is not None:
            users = np.full(1, code, np.int32)
            return cls(users, seen, item_count, query.context, lambda: Histories.in_order(rows, code + 1))
        users = np.full(1, -1, np.int32)
        visits = Visits(users, rows, latest_of_each_item(rows), np.ones(1, bool), np.zeros(1, int), seen)
        return cls(users, seen, item_count, query.context, None, visits, np.zeros(1, np.int32))

    def __len__(self) -> int:
        return len(self.users)

    @cached_property
    def histories(self) -> Histories:
        """For each query, the user's stored rows and then those that came with the request."""
        stored = Histories.unordered(self.seen, 1.0) if self.stored is None else self.stored()
        if self.visits is None or self.visit is None:
            return stored.take(self.users)
        earlier = stored.take(np.where(self.visits.replaces[self.visit], -1, self.users))
        return earlier.followed_by(self.visits.histories.take(self.visit))

    @property
    def askers(self) -> Ints:
        """A number for each query. Queries with the same number have the same user and history."""
        return self.users if self.visit is None else self.visit

    def distinct(self) -> tuple[Queries, Ints]:
        """One query for each asker, and for each of these queries its place among those."""
        _, first, place = np.unique(self.askers, return_index=True, return_inverse=True)
        return self.take(first), place

    def by_asker(self, items: Ints) -> tuple[Queries, CSRIndex, Ints]:
        """One query for each asker, the known items that each is asked about, and the places of those pairs."""
        known = np.flatnonzero(items >= 0)
        order = known[np.argsort(self.askers[known], kind="stable")]
        firsts = np.flatnonzero(np.diff(self.askers[order], prepend=-2))
        asked = CSRIndex(np.append(firsts, len(order)), items[order])
        return self.with_context(None).take(order[firsts]), asked, order

    def take(self, which: Ints) -> Queries:
        context = self.context
        if context is not None and len(context) != 1:
            context = context[which]
        visit = None if self.visit is None else self.visit[which]
        return Queries(
            self.users[which], self.seen, self.item_count, context, self.stored, self.visits, visit
        )

    def with_context(self, context: pl.DataFrame | None) -> Queries:
        return self if context is self.context else replace(self, context=context)

    def with_visits(self, visits: Visits) -> Queries:
        """The nth query gets the nth visit."""
        visit = np.arange(len(visits), dtype=np.int32)
        return replace(self, seen=_SeenWithVisits(self.seen, visits), visits=visits, visit=visit)

    def without_visits(self) -> Queries:
        return self if self.visits is None else replace(self, visits=None, visit=None)


class _SeenWithVisits(CSRIndex):
    """Also what known users have brought. Merging costs as much as the whole index, so it waits for a reader."""

    _stored: CSRIndex
    _visits: Visits

    def __init__(self, stored: CSRIndex, visits: Visits) -> None:
        vars(self).update(_stored=stored, _visits=visits)

    @cached_property
    def _merged(self) -> CSRIndex:
        news = self._visits.news
        user = self._visits.users[news.user]
        added = CSRIndex.of(user[user >= 0], news.item[user >= 0], len(self._stored.starts) - 1)
        return self._stored.merged(added.distinct())

    @property
    def starts(self) -> Ints:
        return self._merged.starts

    @property
    def items(self) -> Ints:
        return self._merged.items


def latest_of_each_item(rows: Rows) -> Rows:
    """Of a user's rows of one item, only the last. Their times become their places, so the order stands."""
    _, from_end = np.unique(rows.pair_keys()[::-1], return_index=True)
    kept = np.sort(len(rows) - 1 - from_end)
    return Rows(rows.user[kept], rows.item[kept], rows.outcome[kept], time=kept.astype(float))

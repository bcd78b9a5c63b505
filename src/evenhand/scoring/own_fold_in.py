"""Visits for a user's scorer that folds in only by making a copy of itself, with `reindexed` and `folded_in`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from evenhand.arrays import Floats, Ints
from evenhand.data.csr import CSRIndex
from evenhand.kernels.solver.grid import USERS
from evenhand.scoring.batch import BatchScorer
from evenhand.scoring.capabilities import FoldsIn, Learns
from evenhand.scoring.histories import Visits
from evenhand.scoring.queries import Queries
from evenhand.scoring.wrapper import Wrapper


def answering_visits(scorer: BatchScorer) -> BatchScorer:
    """The scorer itself, unless it is or holds such a scorer."""
    if not _needs_copy(scorer):
        return scorer
    return scorer.with_each(answering_visits) if isinstance(scorer, Wrapper) else _FoldedInByCopy(scorer)


def _needs_copy(scorer: BatchScorer) -> bool:
    if isinstance(scorer, Wrapper):
        return any(map(_needs_copy, scorer.scorers()))
    has_own_codes = type(scorer).reindexed is not BatchScorer.reindexed
    return not scorer.folds_in_from_queries and has_own_codes and scorer.offers(FoldsIn)


@dataclass(frozen=True, eq=False)
class _FoldedInByCopy(BatchScorer):
    inner: Any

    def offers(self, capability: type) -> bool:
        return self.inner.offers(capability)

    def _copy_for(self, visits: Visits) -> BatchScorer:
        """Its users are the visits."""
        scorer = self.inner.reindexed(USERS, visits.users, None)
        is_fresh = visits.is_fresh[visits.news.user]
        if is_fresh.any():
            scorer = scorer.folded_in(visits.news.take(is_fresh), visits.features)
        if not is_fresh.all() and scorer.offers(Learns):
            scorer = scorer.learned(USERS, visits.news.take(~is_fresh), visits.counts)
        return scorer

    def _asked(self, queries: Queries) -> tuple[BatchScorer, Queries]:
        visits = queries.visits
        if visits is None:
            return self.inner, queries
        histories = Queries(visits.users, queries.seen, 0, None, queries.stored).with_visits(visits).histories
        seen = CSRIndex.of(histories.rows().user, histories.items, len(visits))
        renumbered = Queries(queries.askers, seen, queries.item_count, queries.context, lambda: histories)
        return visits.once(self, self._copy_for), renumbered

    def score_pairs(self, queries: Queries, items: Ints) -> Floats:
        scorer, queries = self._asked(queries)
        return scorer.score_pairs(queries, items)

    def raw(self, queries: Queries, items: Ints) -> Floats:
        scorer, queries = self._asked(queries)
        return scorer.raw(queries, items)

    def top(self, queries: Queries, k: int, offered: Ints | None, barred: CSRIndex) -> tuple[Ints, Floats]:
        scorer, queries = self._asked(queries)
        return scorer.top(queries, k, offered, barred)

    def deviation_for(self, single: Queries, rated: Ints, items: Ints) -> Floats:
        scorer, single = self._asked(single)
        return scorer.deviation_for(single, rated, items)

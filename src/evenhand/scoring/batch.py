"""Scoring many queries at once. `Model` asks only in this way, and a plain `Scorer` is adapted to it."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import ClassVar, Self

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.data.csr import CSRIndex, grouped
from evenhand.data.rows import Rows
from evenhand.errors import InputError
from evenhand.kernels.dense_topk import best_in_table
from evenhand.kernels.solver.grid import USERS, Side
from evenhand.scoring.capabilities import FoldsIn, HasItemVectors, HasUncertainty, Learns, require
from evenhand.scoring.link import Link
from evenhand.scoring.queries import Queries as Queries
from evenhand.scoring.saving import SavedByFields
from evenhand.scoring.scorer import Query, Scorer

PAIRS_AT_ONCE = 500_000  # bounds the memory of a table of scores
REFERENCE_ITEMS = 256  # whose mean score stands for an unknown item's


class BatchScorer(Scorer):
    """A scorer that is faster on many pairs at once. It needs only `score_pairs`, which may be given −1."""

    reorders: ClassVar[bool] = False  # whether `merit` differs from the score
    # Whether visits reach it through the queries. If not, they need its `reindexed` and `folded_in`.
    folds_in_from_queries: ClassVar[bool] = False
    is_fast: bool = False  # whether a list from a large catalogue takes a few milliseconds at most
    uses_context: bool = False

    @abstractmethod
    def score_pairs(self, queries: Queries, items: Ints) -> Floats:
        """The score of the nth item for the nth query, on the outcome's scale."""

    def score(self, query: Query, items: Ints) -> Floats:
        single = Queries.of(query, int(items.max(initial=0)) + 1)
        return self.score_pairs(single.take(np.zeros(len(items), np.intp)), items)

    @property
    def reads_histories(self) -> bool:
        """Whether it may ask for `queries.histories`. If so, a model needs its record to answer."""
        return True

    @property
    def ignores_history(self) -> bool:
        """Whether it is known that no history can change the order of its lists."""
        return False

    def deviation_for(self, single: Queries, rated: Ints, items: Ints) -> Floats:
        """`deviation` for one query, which may bring a visit."""
        return require(self, HasUncertainty).deviation(int(single.users[0]), rated, items)

    def score_table(self, queries: Queries, items: Ints | None = None) -> Floats:
        """A row for each query, and a column for each of these items or of all."""
        return table_of(self.score_pairs, queries, items)

    def top(self, queries: Queries, k: int, offered: Ints | None, barred: CSRIndex) -> tuple[Ints, Floats]:
        """For each query, the best items and their scores, padded with item −1. `barred` has a row for each."""
        count = queries.item_count
        offered = np.arange(count, dtype=np.int32) if offered is None else offered
        k, size = min(k, count), max(1, PAIRS_AT_ONCE // count)
        items, scores = np.full((len(queries), k), -1, np.int32), np.zeros((len(queries), k))
        for start in range(0, len(queries) if len(offered) else 0, size):
            some = np.arange(start, min(start + size, len(queries)))
            table = np.full((len(some), count), -np.inf)
            table[:, offered] = self.score_table(queries.take(some), offered)
            items[some], scores[some] = best_in_table(table, k, None, barred.take(some))
        return items, scores

    def merit(self, queries: Queries, items: Ints) -> Floats:
        """What lists are ordered by. It is the score, unless `reorders` says otherwise."""
        return self.score_pairs(queries, items)

    def merit_table(self, queries: Queries) -> Floats:
        return self.score_table(queries)

    def raw_table(self, queries: Queries) -> Floats:
        """`raw` with a row for each query, and a column for each item."""
        return table_of(self.raw, queries, None)

    def offers(self, capability: type) -> bool:
        return _has_capability(type(self), capability)

    def reindexed(self, side: Side, old: Ints, features: pl.DataFrame | None) -> BatchScorer:
        """A scorer whose code n is this one's `old[n]`, or else a newcomer with the nth features.

        Ids may come in a new order, and those that `old` leaves out are dropped.
        """
        return QueryByQuery(self).reindexed(side, old, features)

    @property
    def drops_ids(self) -> bool:
        """Whether `reindexed` leaves nothing of a dropped user in the saved arrays."""
        return False

    @property
    def shared_link(self) -> Link | None:
        """What turns `raw` into the score, if fits with the same link can be joined into one."""
        return None

    def raw(self, queries: Queries, items: Ints) -> Floats:
        """The score before any squashing to the scale. Calibration and stacking start from it."""
        return self.score_pairs(queries, items)

    @property
    def knows_slots(self) -> bool:
        """Whether it has its own idea of how the slot changes a click."""
        return "seen" in self.details

    def expect(self, queries: Queries, items: Ints, slots: Ints | None = None) -> Floats:
        """What a log's own clicks can judge: the score with any habit put back, and in the given slots."""
        return self.score_pairs(queries, items) * self.examination(slots)

    def examination(self, slots: Ints | None) -> Floats | float:
        curve = self.details.get("seen")
        return 1.0 if slots is None or curve is None else np.array(curve)[np.minimum(slots, len(curve) - 1)]


@dataclass(frozen=True, eq=False)
class QueryByQuery(SavedByFields, BatchScorer):
    """A plain scorer, asked once for each user and context. It never meets an id that its training log lacked."""

    kind: ClassVar[str] = "plain"
    folds_in_from_queries: ClassVar[bool] = True

    inner: Scorer
    known_items: int | None = None  # how many the training log had. None if the items are still the same
    user_codes: Ints | None = None  # each user's code in training, if users have been added or dropped
    item_codes: Ints | None = None  # the same for items, unless they have only been appended
    uses_context = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "details", self.inner.details)

    def score_pairs(self, queries: Queries, items: Ints) -> Floats:
        scores, context = np.empty(len(items)), queries.context
        occasions = queries.askers
        if context is not None and len(context) > 1:
            occasions = context.with_columns(pl.Series("\0asker", occasions)).hash_rows().to_numpy()
        for rows in grouped(occasions):
            scores[rows] = self._scores(queries.take(rows[:1]), items[rows])
        return scores

    def _scores(self, single: Queries, items: Ints) -> Floats:
        count = self.known_items or single.item_count
        user = int(single.users[0])
        code = user if self.user_codes is None or user < 0 else int(self.user_codes[user])
        rows = single.histories
        history = self._as_trained(rows.items)
        kept = history >= 0
        query = Query(
            code if code >= 0 else None, history[kept], single.context, rows.outcomes[kept], rows.times[kept]
        )
        items = self._as_trained(items)
        scores = np.empty(len(items))
        is_known = items >= 0
        if is_known.any():
            scores[is_known] = self._checked(query, items[is_known])
        if not is_known.all():
            reference = np.arange(0, count, 1 + count // REFERENCE_ITEMS, dtype=np.int32)
            scores[~is_known] = self._checked(query, reference).mean()
        return scores

    def _as_trained(self, items: Ints) -> Ints:
        """These items' codes in the training log, with −1 for the others."""
        if self.item_codes is not None:
            return np.where(items >= 0, self.item_codes[items], -1)
        if self.known_items is not None:
            return np.where(items < self.known_items, items, -1)
        return items

    def _checked(self, query: Query, items: Ints) -> Floats:
        scores = np.asarray(self.inner.score(query, items), np.float64)
        if scores.shape != items.shape or not np.isfinite(scores).all():
            fault = "some that are not finite" if scores.shape == items.shape else f"the shape {scores.shape}"
            raise InputError(
                f"{self.inner.kind}.score must give one finite score for each of its {len(items):,} items, "
                f"but it gave {fault}."
            )
        return scores

    def offers(self, capability: type) -> bool:
        if capability in (FoldsIn, Learns):
            return self.inner.needs_only_history
        return capability is HasItemVectors and isinstance(self.inner, HasItemVectors)

    def item_vectors(self) -> Floats:
        assert isinstance(self.inner, HasItemVectors)
        vectors = np.asarray(self.inner.item_vectors(), np.float32)
        if self.item_codes is None:
            return vectors
        return np.pad(vectors, ((0, 1), (0, 0)))[self.item_codes]

    def folded_in(self, rows: Rows, features: pl.DataFrame | None) -> Self:
        """The model has added the rows to the users' histories, which is all that this scorer needs."""
        return self

    def learned(self, side: Side, rows: Rows, counts: Ints) -> Self:
        return self

    def reindexed(self, side: Side, old: Ints, features: pl.DataFrame | None) -> Self:
        if side == USERS:
            codes = old if self.user_codes is None else np.append(self.user_codes, -1)[old]
            return replace(self, user_codes=codes)
        known_items = self.known_items or int(old.max()) + 1
        return replace(self, known_items=known_items, item_codes=self._as_trained(old).astype(np.int32))


@cache
def _has_capability(kind: type, capability: type) -> bool:
    return issubclass(kind, capability)


def table_of(of_pairs: Callable[[Queries, Ints], Floats], queries: Queries, items: Ints | None) -> Floats:
    items = np.arange(queries.item_count, dtype=np.int32) if items is None else items
    repeated = queries.take(np.arange(len(queries)).repeat(len(items)))
    return of_pairs(repeated, np.tile(items, len(queries))).reshape(len(queries), len(items))


def pool_depth(k: int) -> int:
    """How many items each part of a model offers for a list of k. An item that none ranks so high seldom wins."""
    return 2 * k + 60


def best_of_pool(pools: Sequence[Ints], k: int, merit: Callable[[Ints, Ints], Floats]) -> tuple[Ints, Floats]:
    """The k best of several lists for each query, padded with −1, and their merits. `merit` takes rows and items."""
    pool = np.sort(np.hstack(pools), axis=1)
    pool[:, 1:][pool[:, 1:] == pool[:, :-1]] = -1
    row, place = np.nonzero(pool >= 0)
    merits = np.full(pool.shape, -np.inf)
    merits[row, place] = merit(row, pool[row, place])
    best = np.argsort(-merits, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(pool, best, axis=1), np.take_along_axis(merits, best, axis=1)


def in_batches(scorer: Scorer) -> BatchScorer:
    if not isinstance(scorer, Scorer):
        raise InputError(f"fit_scorer must return an evenhand.Scorer, not {type(scorer).__name__}.")
    return scorer if isinstance(scorer, BatchScorer) else QueryByQuery(scorer)

"""Lists: who may be offered what, how it is re-ranked, and the table that comes back."""

from __future__ import annotations

import warnings
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from evenhand.arrays import Ints, Mask
from evenhand.data.csr import CSRIndex, among, pair_keys
from evenhand.data.feature_types import as_feature
from evenhand.data.log import ANYONE
from evenhand.data.rows import Rows, scrambled
from evenhand.data.vocabulary import id_column, id_text
from evenhand.errors import DataWarning, InputError, listing, unknown_name
from evenhand.executor import in_waves
from evenhand.io.pairs import Pairs, id_list
from evenhand.model.candidates import Ids, NamedItems, numbered, read_named
from evenhand.model.filters import allowed_by
from evenhand.model.newcomers import with_items_in
from evenhand.model.parts import ModelParts, check_k
from evenhand.model.stored_histories import outcome_of_a_pick
from evenhand.model.visitors import Brought, visiting
from evenhand.rerank.floors import quotas, reserved
from evenhand.rerank.popularity import POOL, against_popularity
from evenhand.rerank.reranking import Reranking
from evenhand.scoring.queries import Queries

BATCH_ROWS = 250_000  # bounds the memory of one batch of lists
VISITOR = "visitor"  # the user of a list for a history alone
_HISTORY_UNUSED = (
    "A history cannot inform the lists of this model ({method}), so its items are only left out. For lists that "
    "follow a history, fit a log that has users with the method neighbours."
)
Found = dict[str, Any]  # for each slot: row (whose list), code and score


@dataclass(frozen=True)
class ListRequest:
    model: ModelParts
    k: int
    candidates: NamedItems | None
    excluded: NamedItems | None
    include_seen: bool
    context: pl.DataFrame | None
    reranking: Reranking
    explore: float
    rng: np.random.Generator | None  # only to explore
    offered: Ints | None = None  # the model's items that anybody may be offered, if not all
    is_filtered: bool = False  # whether an item that the model does not know fails `where`
    history: Ints | None = None
    histories: Brought | None = None

    @classmethod
    def of(
        cls,
        model: ModelParts,
        k: int,
        *,
        candidates: Any = None,
        exclude: Any = None,
        where: Mapping[str, Any] | None = None,
        history: Any = None,
        histories: Any = None,
        include_seen: bool = False,
        context: Mapping[str, Any] | None = None,
        explore: float = 0.0,
        seed: int | None = None,
        popularity: float | None = None,
        floors: float | Mapping[str, float] | None = None,
        floors_by: str | None = None,
    ) -> ListRequest:
        for name in context or ():
            if not model.schema.features:
                raise InputError(f"This model has no context features, so it cannot use {name!r}.")
            if name not in model.schema.features:
                raise unknown_name("context feature", name, model.schema.features)
        values = [as_feature(pl.Series(n, [v]), model.schema.features) for n, v in (context or {}).items()]
        given = pl.DataFrame(values) if values else None
        if isinstance(candidates := read_named(model, candidates, "the candidates"), Pairs):
            model = with_items_in(model, candidates)
        offered = NamedItems.of(model, candidates, given)
        if offered is not None and isinstance(candidates, Pairs):
            offered = offered.by_query(model, candidates)
        excluded = NamedItems.of(model, read_named(model, exclude, "the exclusions"))
        if offered is not None and history is not None and not include_seen:  # they may be new to the model
            offered = offered.without(id_list(history))
        features = offered.features if offered and offered.features is not None else given
        if features is not None:
            model.warn_of_absent_features(features, "the candidates or the context")
        if not 0 <= explore <= 1:
            raise InputError(f"explore is the share of random slots, from 0 to 1, not {explore}.")
        reranking: dict[str, Any] = {"popularity": popularity, "floors": floors, "floors_by": floors_by}
        reranking = {name: value for name, value in reranking.items() if value is not None}
        settings = Reranking(**model.about.reranking | reranking)
        rng = np.random.default_rng(seed) if explore else None
        allowed = _allowed(model, offered, excluded, where)
        if history is not None and histories is not None:
            raise InputError(
                "Give a history, or histories for many, but not both. Add its items to the table."
            )
        brought = None if histories is None else Brought.read(model, histories)
        if brought is not None:
            _warn_if_histories_are_unused(model)
        visited = None if history is None else _known(model, history)
        return cls(
            model,
            check_k(k),
            offered,
            excluded,
            include_seen,
            given,
            settings,
            explore,
            rng,
            allowed,
            bool(where),
            visited,
            brought,
        )

    def batches(self, users: Any) -> Iterator[pl.DataFrame]:
        model, candidates = self.model, self.candidates
        askers = None if candidates is None else candidates.askers
        if users is not None and not (
            askers is not None and askers.name == "list" and id_list(users) == [ANYONE]
        ):
            given = id_list(users)
            ids, codes = id_column("user", given), model.user_codes(given)
        elif self.history is not None:
            ids, codes = pl.Series([VISITOR]), model.user_codes(["\0"])
        elif self.histories is not None:
            ids = self.histories.users.ids.alias("user")
            codes = model.user_codes(ids)
        elif askers is not None:
            ids = askers.unique(maintain_order=True)
            codes = model.user_codes(ids)
        else:
            ids, codes = model.users.ids.alias("user"), np.arange(len(model.users), dtype=np.int32)
        searches = None
        if candidates is not None and candidates.queries is not None:  # each search gets a list of its own
            asker, searches = candidates.searches_of(ids)
            ids = ids.gather(asker)
            codes = codes[asker]
        depth = len(candidates.codes) if candidates and self.is_listed and askers is None else self._depth
        size = max(1, BATCH_ROWS // max(depth, 1))
        starts = range(0, max(len(ids), 1), size)
        rngs = self.rng.spawn(len(starts)) if self.rng else [None] * len(starts)
        parts = [slice(start, start + size) for start in starts]
        jobs = [
            (ids[part], codes[part], rng, None if searches is None else searches[part])
            for part, rng in zip(parts, rngs, strict=True)
        ]
        return in_waves(lambda job, request: request.lists(*job), jobs, "Recommending", self)

    def lists(
        self, ids: pl.Series, codes: Ints, rng: np.random.Generator | None, searches: pl.Series | None = None
    ) -> pl.DataFrame:
        queries = self._queries(ids, codes)
        found = self.found(ids, queries, rng, searches)
        row, code = found["row"], found["code"]
        rank = np.arange(1, len(row) + 1) - np.searchsorted(row, np.arange(len(ids)))[row]
        given, is_by_list = self.candidates, False
        if given is not None and self.is_listed:
            item, is_by_list = (
                given.items[found["entry"]],
                given.askers is not None and given.askers.name == "list",
            )
        else:
            item = self.model.items.decode(code)
        asker = ids.new_from_index(0, len(row)) if len(ids) == 1 else ids.gather(row)
        fallback = self.model.is_fallback(queries.take(row), code)
        arrays = {"rank": rank, "score": found["score"], "fallback": fallback}
        ranks, *others = (pl.Series(name, array) for name, array in arrays.items())
        frame = pl.DataFrame(
            [asker.alias("list" if is_by_list else "user"), ranks, item.alias("item"), *others]
        )
        if searches is not None:
            frame.insert_column(1, searches.gather(row).alias("list"))
        if rng is None:
            return frame
        frame = frame.rename({"list": "query"}, strict=False)
        names = f"L{rng.bytes(6).hex()}-" + pl.Series(row).cast(pl.String)
        return frame.with_columns(list=names, propensity=found["propensity"], random=found["random"])

    def _queries(self, ids: pl.Series, codes: Ints) -> Queries:
        if self.histories is not None:
            return self.histories.queries(self.model, ids)
        if self.history is None:
            return self.model.queries(codes)
        user = np.arange(len(codes), dtype=np.int32).repeat(len(self.history))
        outcome = np.full(len(user), outcome_of_a_pick(self.model.schema), np.float32)
        return visiting(self.model, codes, Rows(user, np.tile(self.history, len(codes)), outcome))

    def found(
        self,
        ids: Ids,
        queries: Queries,
        rng: np.random.Generator | None = None,
        searches: pl.Series | None = None,
    ) -> Found:
        """The lists as arrays, in order. Without re-ranking no frame is built, which matters for a single list."""
        queries = queries.with_context(self.context)
        barred = self.barred(ids, queries)
        rng = rng or self.rng
        listed = self._among_candidates(ids, queries, barred, searches) if self.is_listed else None
        if self.reranking.is_active or (listed and self.model.scorer.reorders):
            owed = self._owed(ids)
            pool = pl.DataFrame(listed) if listed else self._pool(queries, barred, owed)
            found = {
                one.name: one.to_numpy() for one in self._reranked(self._with_merit(pool, queries), owed)
            }
        elif listed:
            found = self._best(listed)
        else:
            found = self._top(queries, np.arange(len(queries)), self.k, self.offered, barred)
        if rng is None:
            return found
        return (
            self._explored_among(found, listed, rng)
            if listed
            else self._explored(found, queries, barred, rng)
        )

    def _explored(self, found: Found, queries: Queries, barred: CSRIndex, rng: np.random.Generator) -> Found:
        from evenhand.rerank.exploration import explored  # it loads Numba

        row, offered, top, count = found["row"], self.offered, found["code"], len(self.model.items)
        if offered is not None:  # then items go by their places among those
            is_offered = among(barred.items, offered)
            places = np.searchsorted(offered, barred.items[is_offered])
            barred = CSRIndex(np.append(0, np.cumsum(is_offered))[barred.starts], places)
            top, count = np.searchsorted(offered, top), len(offered)
        lists = CSRIndex(np.searchsorted(row, np.arange(len(queries) + 1)), top)
        code, propensity, random = explored(lists, np.full(len(queries), count), barred, self.explore, rng)
        code = (code if offered is None else offered[code]).astype(found["code"].dtype)
        score, moved = found["score"].copy(), code != found["code"]
        score[moved] = self.model.answerer.score_pairs(queries.take(row[moved]), code[moved])
        return {"row": row, "code": code, "score": score, "propensity": propensity, "random": random}

    def _explored_among(self, found: Found, pool: Found, rng: np.random.Generator) -> Found:
        """The same, where each list has candidates of its own. `pool` holds all of those that may be offered."""
        from evenhand.rerank.exploration import explored

        rows = np.arange(pool["row"].max(initial=-1) + 2)
        firsts, starts = (np.searchsorted(one["row"], rows) for one in (pool, found))
        every, best = (pair_keys(one["row"], one["entry"].astype(np.int64)) for one in (pool, found))
        lists = CSRIndex(starts, np.searchsorted(every, best) - firsts[found["row"]])
        shown, propensity, random = explored(
            lists, np.diff(firsts), CSRIndex(0 * starts, starts[:0]), self.explore, rng
        )
        places = firsts[found["row"]] + shown
        return {name: column[places] for name, column in pool.items()} | {
            "propensity": propensity,
            "random": random,
        }

    @cached_property
    def is_listed(self) -> bool:
        """Whether candidates differ by user, have features, or are new to the model, so that each is scored singly."""
        return self.candidates is not None and not self.candidates.is_plain

    def barred(self, ids: Ids, queries: Queries) -> CSRIndex:
        barred = self._had(queries)
        if self.excluded is None or self.excluded.askers is None:
            return barred
        row, entry = self.excluded.paired_with(ids)
        item = self.excluded.codes[entry]
        return barred.merged(CSRIndex.of(row[item >= 0], item[item >= 0], len(ids)))

    def _had(self, queries: Queries) -> CSRIndex:
        history = self.model.history
        if self.include_seen:
            return history.barred(np.full(len(queries), -1))
        if self.histories is None or queries.visits is None:
            return self.model.had(queries)
        stored = history.barred(np.where(queries.visits.replaces, -1, queries.users))
        return stored.merged(queries.visits.had)

    @property
    def _depth(self) -> int:
        return min(self.k * (POOL if self.reranking.popularity else 1), len(self.model.items))

    @cached_property
    def _floors(self) -> tuple[dict[str, float], list[Mask]]:
        return self.reranking.floor_groups(self.model.item_profiles)

    def _owed(self, ids: Ids) -> Ints:
        if not self.reranking.floors:
            return np.zeros((len(ids), 0), np.int64)
        draws = (
            scrambled(np.array([zlib.crc32(one.encode()) for one in numbered(ids)["key"]], np.int64))
            / 2.0**64
        )
        return quotas(self._floors[0], min(self.k, len(self.model.items)), draws)

    def _top(self, queries: Queries, rows: Ints, k: int, offered: Ints | None, barred: CSRIndex) -> Found:
        lists = barred if len(rows) == len(queries) else barred.take(rows)
        items, scores = self.model.answerer.top(queries.take(rows), k, offered, lists)
        row, place = np.nonzero(items >= 0)
        return {"row": rows[row], "code": items[row, place], "score": scores[row, place]}

    def _pool(self, queries: Queries, barred: CSRIndex, owed: Ints) -> pl.DataFrame:
        """Each user's best items, and the best of each group that is owed a slot in their list."""
        parts = [pl.DataFrame(self._top(queries, np.arange(len(queries)), self._depth, self.offered, barred))]
        for items, slots in zip(self._floors[1], owed.T, strict=True):
            if slots.any():
                offered = np.flatnonzero(items) if self.offered is None else self.offered[items[self.offered]]
                found = pl.DataFrame(
                    self._top(queries, np.flatnonzero(slots), int(slots.max()), offered, barred)
                )
                parts.append(
                    found.filter(pl.int_range(pl.len()).over("row") < slots[found["row"].to_numpy()])
                )
        return pl.concat(parts).unique(["row", "code"], keep="first", maintain_order=True)

    def _among_candidates(
        self, ids: Ids, queries: Queries, barred: CSRIndex, searches: pl.Series | None
    ) -> Found:
        """Every candidate that may be offered, with its score and its entry among the candidates."""
        given = self.candidates
        assert given is not None
        row, entry = given.paired_with(ids, searches)
        kept = ~barred.holds(row, given.codes[entry]) if len(barred.items) else np.ones(len(row), bool)
        if self.is_filtered and self.offered is not None:
            kept &= among(given.codes[entry], self.offered)
        if self.excluded is not None:
            kept &= ~self.excluded.holds(ids, row, given.items.gather(entry))
        row, entry, features = row[kept], entry[kept], self.context
        if given.features is not None:
            is_whole = len(entry) == len(given.codes) and (np.diff(entry) == 1).all()
            features = given.features if is_whole else given.features[entry]
        asked = queries.take(row).with_context(features)
        score = self.model.answerer.score_pairs(asked, given.codes[entry]) if len(row) else np.empty(0)
        return {"row": row, "code": given.codes[entry], "score": score, "entry": entry}

    def _best(self, found: Found) -> Found:
        """The k best of each list, by their scores."""
        order = np.lexsort((-found["score"], found["row"]))
        order = order[np.arange(len(order)) - np.searchsorted(found["row"], found["row"]) < self.k]
        return {name: column[order] for name, column in found.items()}

    def _with_merit(self, found: pl.DataFrame, queries: Queries) -> pl.DataFrame:
        if not self.model.scorer.reorders:
            return found.with_columns(merit="score")
        asked = queries.take(found["row"].to_numpy())
        if self.candidates and self.candidates.features is not None:
            asked = asked.with_context(self.candidates.features[found["entry"]])
        # The re-rankers take differences, and merit is a product.
        return found.with_columns(merit=np.log(self.model.answerer.merit(asked, found["code"].to_numpy())))

    def _reranked(self, found: pl.DataFrame, owed: Ints) -> pl.DataFrame:
        if dial := self.reranking.popularity:
            found = against_popularity(found, self.model.history.popularity, dial)
        found = found.sort("row", "merit", descending=[False, True], maintain_order=True)
        kept = pl.lit(pl.Series(reserved(found, self._floors[1], owed)))
        spare = (~pl.col("kept")).cum_sum() <= self.k - pl.col("kept").sum().cast(pl.Int64)
        return found.with_columns(kept=kept).filter(pl.col("kept") | spare.over("row"))


def _allowed(
    model: ModelParts,
    candidates: NamedItems | None,
    excluded: NamedItems | None,
    where: Mapping[str, Any] | None,
) -> Ints | None:
    allowed = np.flatnonzero(allowed_by(where, model.item_profiles)) if where else None
    if candidates is not None:
        if not candidates.is_plain:
            return allowed  # each is looked at by itself
        allowed = (
            np.unique(candidates.codes) if allowed is None else np.intersect1d(allowed, candidates.codes)
        )
    if excluded is not None and excluded.askers is None:
        allowed = np.setdiff1d(np.arange(len(model.items)) if allowed is None else allowed, excluded.codes)
    return allowed


def _known(model: ModelParts, history: Any) -> Ints:
    """The codes of a history's items, in order."""
    ids = list(map(id_text, id_list(history)))
    codes = model.items.encode(ids)
    if unknown := [one for one, code in zip(ids, codes, strict=True) if code < 0]:
        message = f"The model does not know these items of the history: {listing(dict.fromkeys(unknown), 5)}."
        warnings.warn(message, DataWarning, 5)
    if len(unknown) < len(ids):
        _warn_if_histories_are_unused(model, stacklevel=6)
    return codes[codes >= 0]


def _warn_if_histories_are_unused(model: ModelParts, stacklevel: int = 5) -> None:
    if model.scorer.ignores_history or not model.schema.has_users:
        warnings.warn(_HISTORY_UNUSED.format(method=model.about.method), DataWarning, stacklevel)

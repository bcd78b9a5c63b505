"""Lists: who may be offered what, how it is re-ranked, and the table that comes back."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from evenhand.arrays import Ints, Mask
from evenhand.data.csr import CSRIndex, among
from evenhand.data.feature_types import as_feature
from evenhand.data.rows import scrambled
from evenhand.data.vocabulary import as_text, id_column
from evenhand.errors import InputError, unknown_name
from evenhand.executor import in_waves
from evenhand.io.pairs import id_list, is_table
from evenhand.model.parts import ModelParts, check_k
from evenhand.rerank.exploration import explored
from evenhand.rerank.floors import quotas, reserved
from evenhand.rerank.popularity import POOL, against_popularity
from evenhand.rerank.reranking import Reranking

BATCH_ROWS = 250_000  # bounds the memory of one batch of lists
Ids = pl.Series | list[Any]
Found = dict[str, Any]  # for each slot: row (whose list), code and score


@dataclass(frozen=True)
class ListRequest:
    model: ModelParts
    k: int
    candidates: pl.DataFrame | None  # item, perhaps user, and features
    excluded: pl.DataFrame | None  # item, perhaps user
    include_seen: bool
    context: pl.DataFrame | None
    reranking: Reranking
    explore: float
    rng: np.random.Generator

    @classmethod
    def of(
        cls,
        model: ModelParts,
        k: int,
        *,
        candidates: Any = None,
        exclude: Any = None,
        include_seen: bool = False,
        context: Mapping[str, Any] | None = None,
        explore: float = 0.0,
        seed: int | None = None,
        **reranking: Any,
    ) -> ListRequest:
        for name in context or ():
            if not model.schema.features:
                raise InputError(f"This model has no context features, so it cannot use {name!r}.")
            if name not in model.schema.features:
                raise unknown_name("context feature", name, model.schema.features)
        values = [as_feature(pl.Series(n, [v]), model.schema.features) for n, v in (context or {}).items()]
        given = pl.DataFrame(values) if values else None
        offered, excluded = (
            _items(model, candidates, "the candidates"),
            _items(model, exclude, "the exclusions"),
        )
        if not 0 <= explore <= 1:
            raise InputError(f"explore is the share of random slots, from 0 to 1, not {explore}.")
        settings, rng = Reranking(**model.about.reranking | reranking), np.random.default_rng(seed)
        request = cls(model, check_k(k), offered, excluded, include_seen, given, settings, explore, rng)
        if explore and request.is_listed:
            raise InputError("To explore, give candidates as one list of items that the model knows.")
        return request

    def batches(self, users: Any) -> Iterator[pl.DataFrame]:
        model, candidates = self.model, self.candidates
        if users is not None:
            given = id_list(users)
            ids, codes = id_column("user", given), model.users.encode(given)
        elif candidates is not None and "user" in candidates.columns:
            ids = candidates["user"].unique(maintain_order=True)
            codes = model.users.encode(ids)
        else:
            ids, codes = model.users.ids.alias("user"), np.arange(len(model.users), dtype=np.int32)
        crossed = self.is_listed and candidates is not None and "user" not in candidates.columns
        size = max(
            1, BATCH_ROWS // max(len(candidates) if crossed and candidates is not None else self._depth, 1)
        )
        starts = range(0, max(len(ids), 1), size)
        jobs = [
            (ids[n : n + size], codes[n : n + size], rng)
            for n, rng in zip(starts, self.rng.spawn(len(starts)), strict=True)
        ]
        return in_waves(lambda job, request: request.lists(*job), jobs, "Recommending", self)

    def lists(self, ids: pl.Series, codes: Ints, rng: np.random.Generator) -> pl.DataFrame:
        found = self.found(ids, codes, rng)
        row, code = found["row"], found["code"]
        rank = np.arange(1, len(row) + 1) - np.searchsorted(row, np.arange(len(ids)))[row]
        item = found["item"] if self.is_listed else self.model.items.decode(code)
        columns = {"user": ids.gather(row), "rank": rank, "item": item, "score": found["score"]}
        frame = pl.DataFrame(columns | {"fallback": self.model.is_cold(codes[row], code)})
        if not self.explore:
            return frame
        names = f"L{rng.bytes(6).hex()}-" + pl.Series(row).cast(pl.String)
        return frame.with_columns(list=names, propensity=found["propensity"], random=found["random"])

    def found(self, ids: Ids, codes: Ints, rng: np.random.Generator | None = None) -> Found:
        """The lists as arrays, in order. Without re-ranking no frame is built, which matters for a single list."""
        barred = self.barred(ids, codes)
        if self.is_listed or self.reranking.is_active:
            owed = self._owed(ids)
            pool = (
                self._among_candidates(ids, codes, barred)
                if self.is_listed
                else self._pool(codes, barred, owed)
            )
            found = {
                c.name: c if c.name == "item" else c.to_numpy()
                for c in self._reranked(self._with_merit(pool, codes), owed)
            }
        else:
            found = self._top(codes, np.arange(len(codes)), self.k, self.offered, barred)
        return self._explored(found, codes, barred, rng or self.rng) if self.explore else found

    def _explored(self, found: Found, codes: Ints, barred: CSRIndex, rng: np.random.Generator) -> Found:
        row, offered = (
            found["row"],
            np.arange(len(self.model.items)) if self.offered is None else self.offered,
        )
        code, propensity, random = found["code"].copy(), np.ones(len(row)), np.zeros(len(row), bool)
        for user, (start, stop) in enumerate(pairwise(np.searchsorted(row, np.arange(len(codes) + 1)))):
            own, part = (
                np.unique(barred.items[barred.starts[user] : barred.starts[user + 1]]),
                slice(start, stop),
            )
            if self.offered is not None:
                own = np.searchsorted(offered, own[among(own, offered)])
            top = np.searchsorted(offered, code[part])
            shown, propensity[part], random[part] = explored(top, len(offered), own, self.explore, rng)
            code[part] = offered[shown]
        score, moved = found["score"].copy(), code != found["code"]
        score[moved] = self.model.score_codes(codes[row[moved]], code[moved], self.context)
        return {"row": row, "code": code, "score": score, "propensity": propensity, "random": random}

    @cached_property
    def is_listed(self) -> bool:
        """Whether candidates differ by user, have features, or are new to the model, so that each is scored singly."""
        given = self.candidates
        return given is not None and (
            given.width > 1 or bool((self.model.items.encode(given["item"]) < 0).any())
        )

    @cached_property
    def offered(self) -> Ints | None:
        items = self.model.items
        offered = None if self.candidates is None else np.unique(items.encode(self.candidates["item"]))
        if self.excluded is not None and "user" not in self.excluded.columns:
            every = np.arange(len(items)) if offered is None else offered
            offered = np.setdiff1d(every, items.encode(self.excluded["item"]))
        return offered

    def barred(self, ids: Ids, codes: Ints) -> CSRIndex:
        barred = self.model.history.barred(np.full_like(codes, -1) if self.include_seen else codes)
        if self.excluded is None or "user" not in self.excluded.columns:
            return barred
        pairs = _numbered(ids).join(self.excluded.with_columns(key=as_text(self.excluded["user"])), "key")
        item = self.model.items.encode(pairs["item"])
        return barred.merged(CSRIndex.of(pairs["row"].to_numpy()[item >= 0], item[item >= 0], len(ids)))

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
            scrambled(np.array([zlib.crc32(one.encode()) for one in _numbered(ids)["key"]], np.int64))
            / 2.0**64
        )
        return quotas(self._floors[0], min(self.k, len(self.model.items)), draws)

    def _top(self, codes: Ints, rows: Ints, k: int, offered: Ints | None, barred: CSRIndex) -> Found:
        lists = barred if len(rows) == len(codes) else barred.take(rows)
        items, scores = self.model.scorer.top(
            self.model.queries(codes[rows], self.context), k, offered, lists
        )
        row, place = np.nonzero(items >= 0)
        return {"row": rows[row], "code": items[row, place], "score": scores[row, place]}

    def _pool(self, codes: Ints, barred: CSRIndex, owed: Ints) -> pl.DataFrame:
        """Each user's best items, and the best of each group that is owed a slot in their list."""
        parts = [pl.DataFrame(self._top(codes, np.arange(len(codes)), self._depth, self.offered, barred))]
        for items, slots in zip(self._floors[1], owed.T, strict=True):
            if slots.any():
                offered = np.flatnonzero(items) if self.offered is None else self.offered[items[self.offered]]
                found = pl.DataFrame(
                    self._top(codes, np.flatnonzero(slots), int(slots.max()), offered, barred)
                )
                parts.append(
                    found.filter(pl.int_range(pl.len()).over("row") < slots[found["row"].to_numpy()])
                )
        return pl.concat(parts).unique(["row", "code"], keep="first", maintain_order=True)

    def _among_candidates(self, ids: Ids, codes: Ints, barred: CSRIndex) -> pl.DataFrame:
        assert self.candidates is not None
        model, pairs = self.model, self.candidates.with_columns(item_key=as_text(self.candidates["item"]))
        if "user" in pairs.columns:
            pairs = _numbered(ids).join(
                pairs.with_columns(key=as_text(pairs["user"])), "key", maintain_order="left_right"
            )
        else:
            pairs = _numbered(ids).join(pairs, how="cross", maintain_order="left_right")
        if self.excluded is not None:
            keys = {"item_key": "item", "key": "user"}
            unwanted = pl.DataFrame(
                {k: as_text(self.excluded[r]) for k, r in keys.items() if r in self.excluded.columns}
            )
            pairs = pairs.join(unwanted, unwanted.columns, "anti", maintain_order="left")
        pairs = pairs.unique(["row", "item_key"], keep="first", maintain_order=True)
        row, item = pairs["row"].to_numpy().astype(np.int32), model.items.encode(pairs["item"])
        given = [] if self.context is None else [pl.lit(c[0], c.dtype).alias(c.name) for c in self.context]
        features = pairs.with_columns(given).select(
            pl.selectors.by_name(list(model.schema.features), require_all=False)
        )
        score = model.score_codes(codes[row], item, features if features.width else None)
        return pl.DataFrame({"row": row, "code": item, "score": score, "item": pairs["item"]}).filter(
            ~barred.holds(row, item)
        )

    def _with_merit(self, found: pl.DataFrame, codes: Ints) -> pl.DataFrame:
        if not self.model.scorer.reorders:
            return found.with_columns(merit="score")
        users, items = codes[found["row"].to_numpy()], found["code"].to_numpy()
        # The re-rankers take differences, and merit is a product.
        return found.with_columns(merit=np.log(self.model.merit_codes(users, items, self.context)))

    def _reranked(self, found: pl.DataFrame, owed: Ints) -> pl.DataFrame:
        if dial := self.reranking.popularity:
            found = against_popularity(found, self.model.history.popularity, dial)
        found = found.sort("row", "merit", descending=[False, True], maintain_order=True)
        kept = pl.lit(pl.Series(reserved(found, self._floors[1], owed)))
        spare = (~pl.col("kept")).cum_sum() <= self.k - pl.col("kept").sum().cast(pl.Int64)
        return found.with_columns(kept=kept).filter(pl.col("kept") | spare.over("row"))


def _numbered(ids: Ids) -> pl.DataFrame:
    return (
        as_text(id_column("user", ids) if isinstance(ids, list) else ids)
        .to_frame("key")
        .with_row_index("row")
    )


def _items(model: ModelParts, source: Any, what: str) -> pl.DataFrame | None:
    if source is None:
        return None
    is_path = isinstance(source, str) and "." in source and model.items.encode([source])[0] < 0
    if not is_table(source) and not is_path:
        return id_column("item", id_list(source)).to_frame()
    pairs = model.read_pairs(source, what, needs_user=False)
    context = pairs.context(model.schema.features)
    return pairs.frame if context is None else pairs.frame.with_columns(*context)

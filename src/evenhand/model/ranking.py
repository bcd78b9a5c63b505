"""Lists: who may be offered what, and the table that comes back."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.data.lists import Lists
from evenhand.data.pairs import Pairs, id_list, is_table
from evenhand.data.profiles import as_feature
from evenhand.data.vocabulary import Vocabulary, as_text, id_column
from evenhand.errors import DataWarning, InputError, listing, unknown_name
from evenhand.model.model import Model, check_k
from evenhand.progress import track
from evenhand.solver.topk import Catalogue

BATCH_ROWS = 250_000


@dataclass(frozen=True)
class Request:
    model: Model
    k: int
    candidates: pl.DataFrame | None  # item, perhaps user, and features
    excluded: pl.DataFrame | None  # item, perhaps user
    include_seen: bool
    context: pl.DataFrame | None

    @classmethod
    def of(
        cls,
        model: Model,
        k: int,
        candidates: Any,
        exclude: Any,
        include_seen: bool,
        context: Mapping[str, Any] | None,
    ) -> Request:
        for name in context or ():
            if not model.about.features:
                raise InputError(f"This model has no context features, so it cannot use {name!r}.")
            if name not in model.about.features:
                raise unknown_name("context feature", name, model.about.features)
        given = pl.DataFrame([as_feature(pl.Series(n, [v])) for n, v in context.items()]) if context else None
        offered, excluded = (
            _items(model, candidates, "the candidates"),
            _items(model, exclude, "the exclusions"),
        )
        return cls(model, check_k(k), offered, excluded, include_seen, given)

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
        size = max(1, BATCH_ROWS // min(self.k, len(model.items)))
        listed = candidates is not None and (
            candidates.width > 1 or (model.items.encode(candidates["item"]) < 0).any()
        )
        offered = None if listed else self._offered()
        if listed and candidates is not None and "user" not in candidates.columns:
            size = max(1, BATCH_ROWS // max(len(candidates), 1))
        for start in track(range(0, max(len(ids), 1), size), "Recommending"):
            part = ids[start : start + size], codes[start : start + size]
            yield self._among_candidates(*part) if listed else self._among_all(*part, offered)

    def _offered(self) -> Ints | None:
        items = self.model.items
        offered = None if self.candidates is None else np.unique(items.encode(self.candidates["item"]))
        if self.excluded is not None and "user" not in self.excluded.columns:
            every = np.arange(len(items)) if offered is None else offered
            offered = np.setdiff1d(every, items.encode(self.excluded["item"]))
        return offered

    def _barred(self, ids: pl.Series, codes: Ints) -> Lists:
        barred = self.model.history.barred(np.full_like(codes, -1) if self.include_seen else codes)
        if self.excluded is None or "user" not in self.excluded.columns:
            return barred
        pairs = _numbered(ids).join(self.excluded.with_columns(key=as_text(self.excluded["user"])), "key")
        item = self.model.items.encode(pairs["item"])
        return barred.merged(Lists.of(pairs["row"].to_numpy()[item >= 0], item[item >= 0], len(ids)))

    def _among_all(self, ids: pl.Series, codes: Ints, offered: Ints | None) -> pl.DataFrame:
        items, scores = self.model.scorer.top(codes, self.k, offered, self._barred(ids, codes), self.context)
        return table_of(self.model, ids, codes, items, scores)

    def _among_candidates(self, ids: pl.Series, codes: Ints) -> pl.DataFrame:
        """For candidates that differ by user, have features, or are new to the model."""
        assert self.candidates is not None
        model, pairs = self.model, self.candidates.with_columns(item_key=as_text(self.candidates["item"]))
        if "user" in pairs.columns:
            pairs = _numbered(ids).join(
                pairs.with_columns(key=as_text(pairs["user"])), "key", maintain_order="left_right"
            )
        else:
            pairs = _numbered(ids).join(pairs, how="cross")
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
            pl.selectors.by_name(model.about.features, require_all=False)
        )
        score = model.scorer.score(codes[row], item, features if features.width else None)
        scored = pl.DataFrame({"row": row, "user": ids.gather(row), "item": pairs["item"], "score": score})
        return (
            scored.with_columns(fallback=model.is_cold(codes[row], item))
            .filter(~self._barred(ids, codes).holds(row, item))
            .sort("row", "score", descending=[False, True], maintain_order=True)
            .with_columns(rank=pl.int_range(1, pl.len() + 1, dtype=pl.Int64).over("row"))
            .filter(pl.col("rank") <= self.k)
            .select("user", "rank", "item", "score", "fallback")
        )


def table_of(model: Model, ids: pl.Series, codes: Ints, items: Ints, scores: Floats) -> pl.DataFrame:
    """Padded lists as one row for each recommendation."""
    row, place = np.nonzero(items >= 0)
    item = items[row, place]
    columns = {"user": ids.gather(row), "rank": place + 1, "item": model.items.decode(item)}
    return pl.DataFrame(columns | {"score": scores[row, place], "fallback": model.is_cold(codes[row], item)})


def _numbered(ids: pl.Series) -> pl.DataFrame:
    return as_text(ids).to_frame("key").with_row_index("row")


def _items(model: Model, source: Any, what: str) -> pl.DataFrame | None:
    if source is None:
        return None
    if not is_table(source) and not (isinstance(source, str) and _is_path(source, model.items)):
        return id_column("item", id_list(source)).to_frame()
    pairs: Pairs = model.read_pairs(source, what, needs_user=False)
    context = pairs.context()
    return pairs.frame if context is None else pairs.frame.with_columns(*context)


def _is_path(text: str, items: Vocabulary) -> bool:
    return items.encode([text])[0] < 0 and "." in text


def similar_items(model: Model, ids: pl.Series, k: int) -> pl.DataFrame:
    codes = model.items.encode(ids)
    if (codes < 0).any():
        raise InputError(
            f"The model does not know the item {listing(ids.filter(codes < 0), 5)}. "
            "Add it with model.with_newcomers(items=...)."
        )
    vectors = model.scorer.item_vectors()
    if not vectors.any():
        warnings.warn("The log shows no differences in taste, so no item is like another.", DataWarning, 3)
    vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    catalogue = Catalogue.of(vectors, np.arange(len(vectors)))
    items, scores = catalogue.top(vectors[codes], check_k(k), np.arange(len(codes) + 1), codes)
    row, place = np.nonzero(items >= 0)
    similar, similarity = model.items.decode(items[row, place]), scores[row, place].clip(-1, 1).astype(float)
    return pl.DataFrame(
        {"item": ids.gather(row), "rank": place + 1, "similar": similar, "similarity": similarity}
    )

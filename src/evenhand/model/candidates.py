"""Items that a request names: its candidates, or its exclusions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from evenhand.arrays import Ints, Mask
from evenhand.data.vocabulary import SOME, as_text, id_column, id_text
from evenhand.io.pairs import Pairs, id_list, is_table
from evenhand.model.parts import ModelParts

Ids = pl.Series | list[Any]


@dataclass(frozen=True)
class NamedItems:
    items: pl.Series
    codes: Ints
    askers: pl.Series | None = (
        None  # whose each is: a user's or, if the model has none, a list's. None for all
    )
    features: pl.DataFrame | None = None
    queries: pl.Series | None = None  # which of its user's searches each is for

    @classmethod
    def of(cls, model: ModelParts, source: Any, given: pl.DataFrame | None = None) -> NamedItems | None:
        """From ids, or from what `read_named` made of a table. `given` holds features that all of them share."""
        if source is None:
            return None
        if not isinstance(source, Pairs):
            items = id_column("item", id_list(source))
            return cls(items, model.items.encode(items))
        pairs = source
        askers = next((pairs[role] for role in ("list", "user") if role in pairs.frame.columns), None)
        features = pairs.context(model.schema.features)
        if features is not None and given is not None:
            features = features.with_columns(one.new_from_index(0, len(features)) for one in given)
        return cls(pairs["item"], model.items.encode(pairs["item"]), askers, features)

    def by_query(self, model: ModelParts, pairs: Pairs) -> NamedItems:
        """With the queries of the table that they came from, unless those are the askers already."""
        return self if "list" in pairs.frame.columns else replace(self, queries=model.lists_of(pairs))

    def without(self, ids: list[Any]) -> NamedItems:
        kept = ~as_text(self.items).is_in(list(map(id_text, ids))).to_numpy()
        askers, features, queries = (
            None if part is None else part.filter(kept) for part in (self.askers, self.features, self.queries)
        )
        return NamedItems(self.items.filter(kept), self.codes[kept], askers, features, queries)  # type: ignore[arg-type]

    @property
    def is_plain(self) -> bool:
        """Whether it is one list for everybody, of items that the model knows."""
        is_shared = self.askers is None and self.queries is None
        return is_shared and self.features is None and bool((self.codes >= 0).all())

    @cached_property
    def _entries(self) -> Ints:
        """Of repeats, the first counts."""
        if len(self.items) <= SOME and len(set(self.items.to_list())) == len(self.items):
            return np.arange(len(self.items))
        keys = pl.DataFrame([self.items] if self.askers is None else [self.askers, self.items])
        return np.flatnonzero(keys.to_struct().is_first_distinct().to_numpy())

    @cached_property
    def _searched(self) -> pl.DataFrame:
        """The entry, the query and perhaps the asker of each item. Of repeats within a search, the first counts."""
        assert self.queries is not None
        keys = {"query": self.queries, "item": self.items}
        if self.askers is not None:
            keys["key"] = as_text(self.askers)
        entries = pl.DataFrame(keys).with_row_index("entry")
        return entries.unique(list(keys), keep="first", maintain_order=True).drop("item")

    def searches_of(self, ids: Ids) -> tuple[Ints, pl.Series]:
        """For each search of one of these askers: which asker, and its query."""
        searches = self._searched.drop("entry").unique(maintain_order=True)
        if self.askers is None:
            own = numbered(ids).join(searches, how="cross", maintain_order="left_right")
        else:
            own = numbered(ids).join(searches, "key", maintain_order="left_right")
        return own["row"].to_numpy(), own["query"]

    def paired_with(self, ids: Ids, queries: pl.Series | None = None) -> tuple[Ints, Ints]:
        """For each item that is named for one of these askers, in that query: which asker, and which entry."""
        if queries is not None:
            keys = ["query"] if self.askers is None else ["key", "query"]
            asked = numbered(ids).with_columns(query=queries)
            pairs = asked.join(self._searched, keys, nulls_equal=True, maintain_order="left_right")
            return pairs["row"].to_numpy().astype(np.int64), pairs["entry"].to_numpy()
        if self.askers is None:
            return np.arange(len(ids)).repeat(len(self._entries)), np.tile(self._entries, len(ids))
        own = pl.DataFrame({"key": as_text(self.askers).gather(self._entries), "entry": self._entries})
        pairs = numbered(ids).join(own, "key", maintain_order="left_right")
        return pairs["row"].to_numpy().astype(np.int64), pairs["entry"].to_numpy()

    def holds(self, ids: Ids, row: Ints, items: pl.Series) -> Mask:
        """Whether each of these items is named for the asker `ids[row]`. They may be new to the model."""
        if self.askers is None:
            return as_text(items).is_in(as_text(self.items).implode()).to_numpy()
        own_row, entry = self.paired_with(ids)
        named = pl.DataFrame({"row": own_row, "item": as_text(self.items).gather(entry), "is_named": True})
        asked = pl.DataFrame({"row": row, "item": as_text(items)})
        return (
            asked.join(named, ["row", "item"], "left", maintain_order="left")["is_named"]
            .is_not_null()
            .to_numpy()
        )


def read_named(model: ModelParts, source: Any, what: str) -> Any:
    """A table as its pairs. Ids stay as they are."""
    if isinstance(source, list | tuple) and any(isinstance(one, Mapping) for one in source):
        source = columns_of([one if isinstance(one, Mapping) else {"item": one} for one in source])
    is_path = isinstance(source, str) and "." in source and model.items.encode([source])[0] < 0
    return model.read_pairs(source, what, needs_user=False) if is_table(source) or is_path else source


def columns_of(rows: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    return {
        name: [row.get(name) for row in rows] for name in dict.fromkeys(name for row in rows for name in row)
    }


def numbered(ids: Ids) -> pl.DataFrame:
    return (
        as_text(id_column("user", ids) if isinstance(ids, list) else ids)
        .to_frame("key")
        .with_row_index("row")
    )

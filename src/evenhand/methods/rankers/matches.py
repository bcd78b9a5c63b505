"""How well two features agree: a query's words with a title's, or a user's vector with an item's."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.data.csr import WeightedCSR
from evenhand.data.embeddings import as_vectors, vector_rows
from evenhand.data.features import exploded
from evenhand.data.vocabulary import Coded
from evenhand.data.words import is_text, words

ROW = 2  # the third owner of features, after the users and the items
WIDTH = 2**31  # words are hashed, so that those which training never met still match
MOST_MATCHES = 8
ROWS_AT_ONCE = 20_000

Feature = tuple[int, str, bool]  # its owner, its name, and whether it holds vectors


@dataclass(frozen=True)
class Matches:
    pairs: list[tuple[Feature, Feature]]
    tables: dict[Feature, WeightedCSR]  # of the users' and the items' features: a unit vector for each id

    @classmethod
    def learn(cls, frames: Sequence[pl.DataFrame | None], title: str | None) -> Matches:
        columns = {
            (owner, column.name, column.dtype == pl.Array): column
            for owner, frame in enumerate(frames)
            for column in (() if frame is None else frame)
            if column.dtype == pl.Array or is_text(column) or (owner, column.name) == (1, title)
        }

        def can_match(one: Feature, other: Feature) -> bool:
            return columns[one].dtype == columns[other].dtype and (one[0] != other[0] or one[0] == ROW)

        pairs = [pair for pair in combinations(columns, 2) if can_match(*pair)][:MOST_MATCHES]
        stored = {one for pair in pairs for one in pair if one[0] != ROW}
        return cls(pairs, {one: _unit_rows(frames[one[0]], one, len(columns[one])) for one in sorted(stored)})

    def cosines(self, users: Ints, items: Ints, context: pl.DataFrame | None) -> Floats:
        """A row for each pair of features. It is 0 where either is missing."""
        cosines = np.zeros((len(self.pairs), len(items)))
        for start in range(0, len(items) if self.pairs else 0, ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            own = None if context is None else context if len(context) == 1 else context[rows]
            for cosine, pair in zip(cosines, self.pairs, strict=True):
                one, other = (self._matrix(feature, (users[rows], items[rows]), own) for feature in pair)
                cosine[rows] = one.multiply(other).sum(axis=1)
        return cosines

    def _matrix(self, feature: Feature, codes: tuple[Ints, Ints], context: pl.DataFrame | None) -> Any:
        from scipy.sparse import csr_array

        count = len(codes[0])
        if feature[0] == ROW:
            height = 1 if context is None else len(context)
            rows = _unit_rows(context, feature, height).take(np.arange(count) % height)
        else:
            rows = self.tables[feature].take(codes[feature[0]])
        return csr_array((rows.values, rows.items, rows.starts), (count, WIDTH))

    def reindexed(self, side: int, old: Ints, features: pl.DataFrame | None) -> Matches:
        tables = dict(self.tables)
        for feature, known in self.tables.items():
            if feature[0] == side:
                both = WeightedCSR.stacked([known, _unit_rows(features, feature, len(old))])
                tables[feature] = both.take(np.where(old >= 0, old, len(known) + np.arange(len(old))))
        return replace(self, tables=tables)


def _unit_rows(frame: pl.DataFrame | None, feature: Feature, height: int) -> WeightedCSR:
    """With each row's slots in rising order. SciPy would otherwise multiply by way of an array WIDTH long."""
    _, name, is_vector = feature
    if frame is None or name not in frame.columns:
        return _scaled(np.arange(0), np.arange(0), np.ones(0), height)
    if is_vector:
        rows, vectors = vector_rows(as_vectors(frame[name]))
        width = vectors.shape[1]
        return _scaled(rows.repeat(width), np.tile(np.arange(width), len(rows)), vectors.ravel(), height)
    texts = Coded.of(frame[name].cast(pl.String))
    rows, found = exploded(words(texts.values))
    distinct = Coded.of(found)
    hashes = np.array([zlib.crc32(word.encode()) % WIDTH for word in distinct.values], np.int64)
    rows, slots = np.divmod(np.unique(rows * WIDTH + hashes[distinct.which]), WIDTH)
    return _scaled(rows, slots, np.ones(len(rows)), len(texts.values)).take(texts.which)


def _scaled(rows: Ints, slots: Ints, values: Floats, height: int) -> WeightedCSR:
    lengths = np.sqrt(np.bincount(rows, values**2, height)) + 1e-12
    starts = np.searchsorted(rows, np.arange(height + 1))
    return WeightedCSR(starts, slots.astype(np.int32), (values / lengths[rows]).astype(np.float32))

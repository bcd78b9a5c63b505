"""The part of a ranker's score that comes from features: a linear model, and trees on top of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.kernels.ranking.trees import Forest
from evenhand.methods.rankers.columns import Columns, Encoded
from evenhand.methods.rankers.matches import ROW, Matches

ROWS_AT_ONCE = 200_000
Scored = tuple[Floats, Ints]  # a part of the linear score, and columns for the trees


@dataclass(frozen=True)
class FeatureModel:
    columns: tuple[Columns, ...]  # of the users, the items, the rows and the matches
    matches: Matches
    level: float
    tables: tuple[Scored, ...]  # of the users and the items, with a last entry for an unknown id
    usual: Floats  # what each item's row features added in training, to stand in where they are not given
    forest: Forest

    def scores(self, users: Ints, items: Ints, context: pl.DataFrame | None) -> Floats:
        """The log of a rate of clicks, or a rating in deviations from the mean."""
        if len(items) > ROWS_AT_ONCE:
            is_shared, starts = context is None or len(context) == 1, range(0, len(items), ROWS_AT_ONCE)
            parts = (slice(start, start + ROWS_AT_ONCE) for start in starts)
            return np.concatenate(
                [
                    self.scores(users[n], items[n], context if is_shared or context is None else context[n])
                    for n in parts
                ]
            )
        own = [self.columns[ROW].encode(context, 1 if context is None else len(context))]
        if self.matches.pairs:
            own.append(self.columns[-1].encode(cosine_frame(self.matches, users, items, context), len(items)))
        scores, bins = self.linear(users, items, own)
        self.forest.add_to(scores, bins)
        names, given = self.columns[ROW].names, set(() if context is None else context.columns)
        if absent := sum(name not in given for name in names):
            scores += self.usual[items] * (absent / len(names))
        return scores

    def linear(self, users: Ints, items: Ints, own: Sequence[Encoded]) -> Scored:
        """`own` holds the rows' features, and their matches if there are any."""
        parts = [columns.scored(encoded) for columns, encoded in zip(self.columns[ROW:], own, strict=False)]
        for (linear, bins), codes in zip(self.tables, (users, items), strict=True):
            if len(bins):
                parts.append((linear[codes], bins.take(codes, axis=1)))
        scores = np.full(len(items), self.level, np.float32)
        bins, start = np.empty((sum(len(part) for _, part in parts), len(items)), np.uint8), 0
        for linear, part in parts:
            scores += linear
            bins[start : start + len(part)] = part
            start += len(part)
        return scores, bins

    def reindexed(self, side: int, old: Ints, features: pl.DataFrame | None) -> FeatureModel:
        tables, kept, new = list(self.tables), np.append(old, -1), np.flatnonzero(old < 0)
        linear, bins = tables[side] = tables[side][0][kept], tables[side][1].take(kept, axis=1)
        if features is not None and len(new):
            linear[new], bins[:, new] = self.columns[side].scored(
                self.columns[side].encode(features[new], len(new))
            )
        matches, usual = self.matches.reindexed(side, old, features), self.usual[kept] if side else self.usual
        return replace(self, tables=tuple(tables), matches=matches, usual=usual)

    def verify(self) -> None:
        nobody = np.full(1, -1)
        _, bins = self.linear(nobody, nobody, [one.encode(None, 1) for one in self.columns[ROW:]])
        self.forest.check(len(bins))


def cosine_frame(matches: Matches, users: Ints, items: Ints, context: pl.DataFrame | None) -> pl.DataFrame:
    return pl.DataFrame({str(n): cosine for n, cosine in enumerate(matches.cosines(users, items, context))})

"""Pairs as rows of a dense matrix of numbers, the same way in training and in scoring."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.data.features import Encoder
from evenhand.data.log import Log
from evenhand.data.rows import Rows
from evenhand.data.splits import split_draws
from evenhand.kernels.solver.grid import SIDES, Side

MOST_LEVELS = 64  # of one feature; the matrix is dense, since many estimators take no other
FOLDS = 5  # a training row's means come from the other folds, or they would give its outcome away
PRIOR_ROWS = 5  # an id's mean is shrunk by this many rows at the overall mean
STATISTICS = 2  # the first columns of a side: its log count and its mean outcome


@dataclass(frozen=True)
class Design:
    encoders: tuple[Encoder, ...]  # of the users, the items and the context
    tables: tuple[Floats, ...]  # a row for each user and each item, and a last one for an unknown id

    @classmethod
    def fit(cls, log: Log, rows: Rows, target: Floats, weight: Floats, seed: int) -> tuple[Design, Floats]:
        """The design, and the matrix of these training rows."""
        frames = [one.frame if one else None for one in (log.user_profiles, log.item_profiles)]
        learned = [*(encoder for encoder, _ in log.encoded_profiles()), Encoder.learn(rows.context)]
        encoders = tuple(map(_shortened, learned))
        level, fold = np.average(target, weights=weight), (split_draws(log, rows, seed) * FOLDS).astype(int)
        tables, crossed = [], []
        for side, codes, height in zip(SIDES, (rows.user, rows.item), log.shape, strict=True):
            count, mass, total = (
                np.bincount(codes.astype(np.int64) * FOLDS + fold, part, (height + 1) * FOLDS).reshape(
                    -1, FOLDS
                )
                for part in (
                    rows.outcome if log.schema.has_only_positives else None,
                    weight,
                    weight * (target - level),
                )
            )
            whole = [part.sum(axis=1) for part in (count, mass, total)]
            features = np.pad(encoders[side].encode(frames[side], height).toarray(), ((0, 1), (0, 0)))
            tables.append(np.hstack([_statistics(*whole), features]).astype(np.float32))
            others = (
                sums[codes] - part[codes, fold]
                for sums, part in zip(whole, (count, mass, total), strict=True)
            )
            crossed.append(_statistics(*(part * FOLDS / (FOLDS - 1) for part in others)))
        design = cls(encoders, tuple(tables))
        matrix = design.matrix(rows.user, rows.item, rows.context)
        for start, statistics in zip((0, tables[0].shape[1]), crossed, strict=True):
            matrix[:, start : start + STATISTICS] = statistics
        return design, matrix

    @property
    def width(self) -> int:
        return sum(table.shape[1] for table in self.tables) + self.encoders[-1].size

    def matrix(self, users: Ints, items: Ints, context: pl.DataFrame | None) -> Floats:
        own = self.encoders[-1].encode(context, 1 if context is None else len(context)).toarray()
        return np.hstack(
            [self.tables[0][users], self.tables[1][items], np.broadcast_to(own, (len(users), own.shape[1]))]
        )

    def reindexed(self, side: Side, old: Ints, features: pl.DataFrame | None) -> Design:
        tables, new = list(self.tables), np.flatnonzero(old < 0)
        tables[side] = tables[side][np.append(old, -1)]
        if features is not None:
            tables[side][new, STATISTICS:] = self.encoders[side].encode(features[new], len(new)).toarray()
        return replace(self, tables=tuple(tables))


def _statistics(count: Floats, mass: Floats, total: Floats) -> Floats:
    return np.column_stack([np.log1p(count), total / (mass + PRIOR_ROWS)])


def _shortened(encoder: Encoder) -> Encoder:
    """With only each feature's commonest levels."""
    return Encoder(
        fields=tuple(one.model_copy(update={"levels": one.levels[:MOST_LEVELS]}) for one in encoder.fields)
    )

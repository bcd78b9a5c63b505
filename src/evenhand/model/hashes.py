"""Hashes of training rows, by which `evaluate` knows them again even if their times have been dropped or changed.

They are derived from the record. Only a model that has no record stores them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from evenhand.arrays import Floats, Ints
from evenhand.data.log import BaseLog
from evenhand.data.matching import row_hashes
from evenhand.data.rows import Rows
from evenhand.data.schema import Schema


def timed_hashes(rows: Rows) -> Ints:
    """Of each row's pair and any time. The outcome is left out: dropping rows by it would bias what remains."""
    return row_hashes(rows) if rows.time is None else row_hashes(rows, rows.time)


def with_click_bit(pair_hashes: Ints, outcome: Floats) -> Ints:
    """Each pair's hash, with its last bit telling whether the row was clicked."""
    return (pair_hashes & ~np.uint64(1)) | (outcome > 0)


@dataclass(frozen=True)
class RowHashes:
    """Each array of hashes is sorted."""

    logged: Ints  # of the impressions. Ratings and positives need none, since `History.seen` has their pairs
    sampled: Ints  # of the random sample, if the fit looked at it
    timed: bool  # whether those hold times
    shown: Ints  # if so, `with_click_bit` of both, to recognise the same impressions by another clock
    period: Floats  # and the first and the last time

    @classmethod
    def of(cls, rows: Rows, sample: Rows | None, schema: Schema) -> RowHashes:
        timed = schema.pairs_recur and rows.time is not None
        logged = rows if schema.pairs_recur else Rows.empty()
        sample = sample or Rows.empty()
        if not timed:
            nothing = np.empty(0, np.uint64)
            return cls(np.sort(row_hashes(logged)), np.sort(row_hashes(sample)), False, nothing, np.zeros(2))
        # Visitors with no id share one code, but no pair of theirs is another's.
        shown = [with_click_bit(row_hashes(part), part.outcome)[part.user >= 0] for part in (logged, sample)]
        times = np.asarray(rows.time)
        return cls(
            logged=np.sort(timed_hashes(logged)),
            sampled=np.sort(timed_hashes(sample)),
            timed=True,
            shown=np.sort(np.concatenate(shown)),
            period=np.array([np.nanmin(times, initial=np.inf), np.nanmax(times, initial=-np.inf)]),
        )

    @classmethod
    def of_shards(cls, log: BaseLog, *, used_sample: bool) -> RowHashes:
        schema = log.schema
        parts = log.each_part(lambda rows: RowHashes.of(rows, None, schema))
        sample = cls.of(log.subsample.take(np.arange(0)), log.random if used_sample else None, schema)
        periods = np.array([part.period for part in parts])
        return cls(
            logged=np.sort(np.concatenate([part.logged for part in parts])),
            sampled=sample.sampled,
            timed=sample.timed,
            shown=np.sort(np.concatenate([part.shown for part in (*parts, sample)])),
            period=np.array([periods[:, 0].min(), periods[:, 1].max()]),
        )

    def with_pairs_of(self, rows: Rows) -> RowHashes:
        return replace(self, logged=np.sort(np.append(self.logged, row_hashes(rows))))

"""Rows that repeat a user and an item."""

from dataclasses import replace

import numpy as np
import polars as pl

from evenhand.arrays import Ints
from evenhand.data.rows import Rows, scrambled
from evenhand.data.schema import Schema


def without_repeats(rows: Rows, schema: Schema, *, is_random_sample: bool = False) -> Rows:
    """Of a pair's ratings the latest counts, and its positives add up. Impressions all count."""
    if schema.pairs_recur:
        return rows
    return _latest_of_each_pair(rows, add_up=schema.has_only_positives and not is_random_sample)


def event_prints(rows: Rows) -> Ints:
    """A fingerprint of each row's pair, time and outcome, by which an update knows it again."""
    assert rows.time is not None
    timed = scrambled(rows.pair_keys()) ^ rows.time.view(np.uint64)
    return scrambled(scrambled(timed) ^ rows.outcome.astype(np.float32, copy=False).view(np.uint32))


def _latest_of_each_pair(rows: Rows, *, add_up: bool) -> Rows:
    keys = rows.pair_keys()
    keys.sort()
    repeated = keys[1:][keys[1:] == keys[:-1]]
    if not len(repeated):
        return rows
    keys = rows.pair_keys()
    clashing = np.flatnonzero(pl.Series(keys).is_in(pl.Series(repeated).implode()).to_numpy())
    # Without a time, a later line is a later rating. A row with no time counts as the oldest.
    when = np.zeros(len(clashing)) if rows.time is None else np.nan_to_num(rows.time[clashing], nan=-np.inf)
    is_rated = np.isfinite(rows.outcome[clashing])  # any rating outlasts a row with none
    clashing = clashing[np.lexsort((clashing, when, is_rated, keys[clashing]))]
    is_last = np.append(keys[clashing][1:] != keys[clashing][:-1], True)
    outcome, pair = rows.outcome.copy(), np.cumsum(is_last) - is_last
    if add_up:
        sums = np.bincount(pair, np.nan_to_num(outcome[clashing], neginf=0))
        outcome[clashing[is_last]] = np.where(np.isfinite(outcome[clashing[is_last]]), sums, -np.inf)
    if rows.random is not None:
        # Or a random pair would leave the sample by being rated again, which depends on its rating.
        random = rows.random.copy()
        random[clashing[is_last]] = np.bincount(pair, random[clashing]) > 0
        rows = replace(rows, random=random)
    kept = np.ones(len(rows), bool)
    kept[clashing[~is_last]] = False
    return replace(rows, outcome=outcome).traced(kept)

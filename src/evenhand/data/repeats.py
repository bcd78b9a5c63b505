"""Rows that repeat a user and an item."""

from dataclasses import replace

import numpy as np
import polars as pl

from evenhand.data.csr import pair_keys
from evenhand.data.matching import rows_with_keys
from evenhand.data.rows import Rows
from evenhand.data.schema import Schema


def without_repeats(rows: Rows, schema: Schema, *, is_random_sample: bool = False) -> Rows:
    """Of a pair's ratings the latest counts, and its positives add up. Impressions all count."""
    if schema.pairs_recur:
        return rows
    return _latest_of_each_pair(rows, add_up=schema.has_only_positives and not is_random_sample)


def _latest_of_each_pair(rows: Rows, *, add_up: bool) -> Rows:
    keys = rows.pair_keys()
    keys.sort()
    repeated = keys[1:][keys[1:] == keys[:-1]]
    if not len(repeated):
        return rows
    clashing = rows_with_keys(rows, repeated)
    # Without a time, a later line is a later rating. A row with no time counts as the oldest.
    when = np.zeros(len(clashing)) if rows.time is None else np.nan_to_num(rows.time[clashing], nan=-np.inf)
    is_rated = np.isfinite(rows.outcome[clashing])  # any rating outlasts a row with none
    keys = pair_keys(rows.user[clashing], rows.item[clashing])
    ordered = pl.DataFrame({"key": keys, "is_rated": is_rated, "when": when, "row": clashing}).sort(pl.all())
    clashing = ordered["row"].to_numpy()
    is_last = np.append(np.diff(ordered["key"].to_numpy()) != 0, True)
    pair = np.cumsum(is_last) - is_last
    outcome = rows.outcome.copy()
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

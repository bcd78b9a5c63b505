"""What each user picked, in order and with weights, from a log of any kind."""

from dataclasses import replace
from functools import partial

import numpy as np

from evenhand.arrays import Floats, Ints, counts_of
from evenhand.data.csr import WeightedCSR
from evenhand.data.log import BaseLog
from evenhand.data.rows import Rows
from evenhand.data.schema import Schema

DISLIKED = 0.6  # choosing to rate an item says much of a person's taste, even if they then disliked it
LEAST_RECENCY = 0.02  # of a fresh pick's weight, so that a long-standing taste still breaks ties


def has_times(log: BaseLog) -> bool:
    time = log.subsample.time
    return time is not None and len(time) > 0 and bool(np.fmin.reduce(time) < np.fmax.reduce(time))


def picks_of(log: BaseLog) -> WeightedCSR:
    """A row for each user, oldest pick first."""
    parts = log.each_part(partial(picks_among, schema=log.schema, users=len(log.users)))
    if len(parts) == 1:
        return parts[0]
    items, values = (np.concatenate([getattr(part, name) for part in parts]) for name in ("items", "values"))
    return WeightedCSR(np.sum([part.starts for part in parts], axis=0), items, values)


def picks_among(rows: Rows, schema: Schema, users: int) -> WeightedCSR:
    weight = pick_weights(rows, schema)
    if not weight.all():
        rows, weight = replace(rows, context=None).take(weight > 0), weight[weight > 0]
    order = _in_order(rows)
    starts = np.concatenate([[0], np.cumsum(counts_of(rows.user, users))])
    return WeightedCSR(starts, rows.item[order], weight[order])


def pick_weights(rows: Rows, schema: Schema) -> Floats:
    """A click is 1, a count of n is log2(1 + n) or at least 1, and a rating is 1 if it is relevant."""
    if schema.has_ratings:
        return np.where(rows.outcome >= schema.least_relevant, np.float32(1), np.float32(DISLIKED))
    return (np.log2(1 + np.maximum(rows.outcome / schema.typical_count, 1)) * (rows.outcome > 0)).astype(
        np.float32
    )


def faded(picks: WeightedCSR, half_life: float | None) -> WeightedCSR:
    """With each pick's weight halved for every `half_life` later picks of the same user."""
    if half_life is None:
        return picks
    later = picks.starts[1:].repeat(np.diff(picks.starts)) - 1 - np.arange(len(picks.items))
    recency = np.exp2(later.astype(np.float32) / np.float32(-half_life)) + np.float32(LEAST_RECENCY)
    return replace(picks, values=picks.values * recency)


def _in_order(rows: Rows) -> Ints:
    """By user, then time. Ties fall as if at random, so that the order of the file changes nothing."""
    import polars as pl

    # Multiplying by an odd number scrambles the items, and differently for each user.
    tiebreak = (rows.item.astype(np.uint32) + rows.user.astype(np.uint32) * np.uint32(40_503)) * np.uint32(
        2_654_435_761
    )
    if rows.time is None:
        return pl.Series((rows.user.astype(np.int64) << 32) | tiebreak).arg_sort().to_numpy()
    keys = pl.DataFrame({"user": rows.user, "time": rows.time, "tiebreak": tiebreak}).fill_nan(None)
    return keys.select(pl.arg_sort_by("user", "time", "tiebreak")).to_series().to_numpy()

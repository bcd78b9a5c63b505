"""How much of a rating is copied from the item's mean so far: y = (1 − c)·own + c·mean.

Regressing on that mean would take any drift in an item's ratings for copying. So the estimate uses
only one part of it, which drift cannot touch: whether the earlier raters are harsh or kind on
other items. That can reach a later rating only through copying (an instrumental variable).
"""

from dataclasses import replace

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.data.log import Log
from evenhand.data.rows import Rows
from evenhand.data.splits import some_items
from evenhand.errors import InputError

MOST_ROWS = 300_000  # bounds the time of the sort by item and time
LEAST_STRENGTH = 3.5  # standard errors by which the instrument must move the mean so far
MOST_COPIED = 0.8  # undoing more would multiply a rating's noise over fivefold


def earlier_means(rows: Rows, *columns: Floats) -> list[Floats]:
    """How many rated the item before each row, and each column's mean over them (0 if none)."""
    frame = pl.DataFrame(
        {"item": rows.item, "time": np.nan_to_num(np.asarray(rows.time), nan=-np.inf), "user": rows.user}
    )
    order = frame.with_row_index("row").sort("item", "time", "user")["row"].to_numpy()
    first = np.searchsorted(rows.item[order], rows.item[order])
    before = np.arange(len(order)) - first
    results: list[Floats] = []
    for column in (None, *columns):
        running = np.zeros(1) if column is None else np.append(0, np.cumsum(column[order], dtype=float))
        result = np.empty(len(order))
        result[order] = before if column is None else (running[:-1] - running[first]) / np.maximum(before, 1)
        results.append(result)
    return results


def copied_share(log: Log) -> tuple[float, float]:
    """c and its standard error, which is infinite if the log cannot tell."""
    whole = log.rows
    level = (np.bincount(whole.item, whole.outcome, len(log.items)) + 3 * whole.outcome.mean()) / (
        log.item_counts + 3
    )
    excess = np.bincount(whole.user, whole.outcome - level.astype(np.float32)[whole.item], len(log.users))
    rows = some_items(log, MOST_ROWS)
    kindness = (excess[rows.user] - rows.outcome + level[rows.item]) / (log.user_counts[rows.user] + 2)
    before, mean, instrument = earlier_means(rows, rows.outcome, kindness)
    later = before > 0
    if later.sum() < 100:
        return np.nan, np.inf
    item, age = rows.item[later], np.log2(before[later]).astype(np.intp)
    outcome, mean, instrument, own = (
        _within(column[later], item, age) for column in (rows.outcome, mean, instrument, kindness)
    )
    instrument -= own * (own @ instrument) / (own @ own + 1e-30)
    moved = np.bincount(item, instrument * mean)
    if moved.sum() <= LEAST_STRENGTH * np.linalg.norm(moved):
        return np.nan, np.inf
    share = float(instrument @ outcome / moved.sum())
    rest = outcome - share * mean
    rest -= own * (own @ rest) / (own @ own + 1e-30)
    return share, float(np.linalg.norm(np.bincount(item, instrument * rest)) / moved.sum())


def without_conformity(log: Log) -> tuple[Log, float]:
    """The ratings that people would have given alone, and the share that was taken out."""
    if not log.schema.has_ratings or log.rows.time is None:
        raise InputError(
            "The conformity correction needs ratings with times. Name them with --column time=NAME."
        )
    share, error = copied_share(log)
    if not share > error:
        return log, 0.0
    share, outcome = min(share - error**2 / share, MOST_COPIED), log.rows.outcome  # shrunk by its own noise
    before, mean = earlier_means(log.rows, outcome)
    own = np.where(before > 0, (outcome - share * mean) / (1 - share), outcome).astype(np.float32)
    return replace(log, rows=replace(log.rows, outcome=own)), share


def _within(values: Floats, *groups: Ints) -> Floats:
    """What is left once each group's mean is taken out."""
    left = values.astype(float)
    for group in (*groups, *groups, groups[0]):
        left -= (np.bincount(group, left) / np.maximum(np.bincount(group), 1))[group]
    return left

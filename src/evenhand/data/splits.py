"""Train and test parts of a log."""

from dataclasses import replace
from typing import Literal, TypeAlias, get_args

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints, Mask
from evenhand.data.log import BaseLog, Log
from evenhand.data.rows import Rows
from evenhand.errors import InputError, unknown_name

By: TypeAlias = Literal["random", "user", "time", "latest"]
FEW_GROUPS = 5
NEW_SHARE = 0.25  # of the latest rows
FEW_PAIRS = 50  # with fewer, splitting by pair could leave a part empty
CHECKED_ROWS = 100_000
NEXT_STREAM = 2**32  # added to a seed, it gives draws that no usual seed gives


def split_draws(log: BaseLog, rows: Rows, seed: int) -> Floats:
    """A random number in [0, 1) for each row. A pair's repeats share one, unless pairs are few.

    With no users, the rows of a list share one.
    """
    if log.anonymous and rows.list is not None and (draws := draws_by(rows.list, seed)) is not None:
        return draws
    pairs = replace(rows, time=None)
    drawn = pairs.hashed_uniforms(seed)
    if log.anonymous or len(np.unique(drawn[:CHECKED_ROWS])) < min(FEW_PAIRS, len(rows)):
        return np.random.default_rng(seed).permutation(len(rows)) / len(rows)
    # A part of an earlier split was chosen by these very numbers, so it needs others.
    while not _is_even(drawn[:CHECKED_ROWS]):
        seed += NEXT_STREAM
        drawn = pairs.hashed_uniforms(seed)
    return drawn


def _is_even(draws: Floats) -> bool:
    """Kolmogorov's test that the distinct draws are uniform. Fair ones fail it less than once in 1,000."""
    distinct = np.unique(draws)
    expected = (np.arange(len(distinct)) + 0.5) / len(distinct)
    return bool(np.abs(distinct - expected).max(initial=0) * len(distinct) ** 0.5 < 2)


def draws_by(groups: Ints, seed: int) -> Floats | None:
    """For each row, its group's number in [0, 1). They are spread evenly. None if the groups are too few."""
    present = np.flatnonzero(np.bincount(groups))
    if len(present) < FEW_GROUPS:
        return None
    draws = np.zeros(present[-1] + 1)
    draws[present] = np.random.default_rng(seed).permutation(len(present)) / len(present)
    return draws[groups]


def linked_lists(log: Log) -> Ints | None:
    """For each row, its group of lists. No item is in two groups: in a search log, each is a query's results.

    None if shared items link too many of the lists for a group to be held out.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    rows, items = log.rows, len(log.items)
    if rows.list is None:
        return None
    size = items + int(rows.list.max()) + 1
    links = coo_array((np.ones(len(rows), bool), (rows.item, items + rows.list)), (size, size))
    group = connected_components(links, directed=False)[1][rows.item]
    return group if np.bincount(group).max() <= len(rows) / FEW_GROUPS else None


def last_period(rows: Rows, share: float) -> Mask | None:
    """The latest rows of the whole log. None if it has no times, or they hardly differ."""
    if rows.time is None:
        return None
    time = np.nan_to_num(rows.time, nan=-np.inf)
    is_late = time > np.quantile(time, 1 - share, method="lower")
    return is_late if is_late.sum() > share * len(rows) / 4 else None


def new_items_keep_coming(rows: Rows) -> bool:
    """Whether many of the latest rows are of items that are new, and not merely rare."""
    is_late = last_period(rows, 0.2)
    if is_late is None:
        return False
    earlier = np.bincount(rows.item[~is_late], minlength=rows.item.max() + 1)
    rare = np.mean(
        earlier[rows.item[~is_late]] == 1
    )  # Good and Turing's chance of an item that was not yet seen
    return bool(np.mean(earlier[rows.item[is_late]] == 0) > rare + NEW_SHARE)


def split(log: Log, by: By = "random", test: float = 0.2, seed: int = 0) -> tuple[Log, Log]:
    """A training log and a test log, with the same ids and side tables.

    Args:
        by: "random" rows, or with no users whole lists; a random share of each "user"'s rows; the last
            rows in "time"; or each user's "latest" rows. The last three leave every user, or the log, a
            row to train on.
        test: The share of rows to test on.
    """
    if by not in get_args(By):
        raise unknown_name("way to split", by, get_args(By))
    if not 0 < test < 1:
        raise InputError(f"test is a share between 0 and 1, not {test}.")
    log = log.local()
    rows = log.rows
    if by in ("time", "latest"):
        if rows.time is None:
            raise InputError("The log has no time column. Name it with --column time=NAME.")
        turn = np.nan_to_num(rows.time, nan=-np.inf)
    else:
        turn = split_draws(log, rows, seed)
    if by == "random":
        held = turn < test
    elif by == "time":
        held = turn > np.quantile(turn, 1 - test, method="lower")
    else:
        place = pl.DataFrame({"user": rows.user, "turn": turn}).select(
            pl.col("turn").rank("min").over("user")
        )
        kept = np.maximum(np.round(log.user_counts * (1 - test)), 1)
        held = place.to_series().to_numpy() > kept[rows.user]
    if held.all() or not held.any():
        raise InputError(f"Splitting by {by} leaves one part empty. Try another way, or another test share.")
    return part_of(log, ~held), part_of(log, held)


def part_of(log: Log, kept: Mask) -> Log:
    """Some rows. A rating's chance of being among them is less than its chance of being in the log."""
    part = log.take(kept)
    if part.rows.propensity is None or log.schema.has_impressions:
        return part
    return replace(part, rows=replace(part.rows, propensity=part.rows.propensity * np.float32(kept.mean())))


def some_users(log: BaseLog, seed: int, rows: int) -> Log:
    """Whole users, the random sample's first, or else whole lists, up to about this many rows."""
    if len(log) <= 1.5 * rows:
        return log.gathered()
    rng = np.random.default_rng(seed)
    if log.anonymous:
        whole = log.gathered()
        return whole.take(split_draws(whole, whole.rows, seed) < rows / len(whole))
    turn = rng.random(len(log.users))
    if log.random is not None:
        turn[log.random.user] -= 1
    order = np.argsort(turn)
    kept = np.zeros(len(log.users), bool)
    kept[order[: max(100, np.searchsorted(np.cumsum(log.user_counts[order]), rows))]] = True
    some = log.of_users(kept)
    return some if len(some) <= 2 * rows else some.take(rng.random(len(some)) < rows / len(some))


def some_items(log: Log, rows: int) -> Rows:
    """All rows of some items, about this many in all."""
    if len(log) <= 1.5 * rows:
        return log.rows
    order = np.random.default_rng(0).permutation(len(log.items))
    kept = np.zeros(len(order), bool)
    kept[order[: max(50, int(np.searchsorted(np.cumsum(log.item_counts[order]), rows)))]] = True
    return log.rows.take(kept[log.rows.item])

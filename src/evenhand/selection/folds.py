"""Which rows are held out, and what is left to train on. They are held out as the model will meet new ones."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from evenhand.arrays import Ints, Mask
from evenhand.data.csr import CSRIndex
from evenhand.data.log import Log
from evenhand.data.overlap import without_pairs
from evenhand.data.rows import Rows, scrambled
from evenhand.data.splits import draws_by, last_period, linked_lists, split_draws
from evenhand.model.history import seen_among, seen_in
from evenhand.model.prepared import PreparedLog

ENOUGH_HELD_ROWS = 20_000  # a mean squared error is then known to about 1%, so no more folds are fitted
SAMPLE_FOLDS = 3  # few, since each is another fit of the whole log
LOG_FOLDS = 10  # many, so that each fit sees nearly as many rows as the final one
ITEM_FOLDS = 4  # every row is held out, since a search log has far fewer queries than rows
HELD_SHARE = 0.2  # where there is only one fold
MOST_LATEST = 10  # of a user's rows: lists are for what comes next, not for the months after
MOST_LISTED_USERS = 4000  # their lists tell apart recalls that differ by a few percent
# If leaving out all pairs of the sample keeps this share of the log, one fit can serve all its folds.
LEAST_COMMON_SHARE = 0.8


@dataclass(frozen=True)
class Fold:
    train: PreparedLog
    test: Ints  # into the held rows

    @cached_property
    def seen(self) -> CSRIndex:
        return seen_in(self.train.log)

    @cached_property
    def barred(self) -> CSRIndex:
        """What a list made from this fold's training rows would leave out."""
        log = self.train.log
        return (
            self.seen.merged(seen_among(log.random, log.schema, len(log.users))) if log.random else self.seen
        )


def sample_folds(data: PreparedLog, seed: int) -> tuple[Rows, list[Fold], PreparedLog | None]:
    """The random sample, its folds, and the logged rows that all folds train on if they share them.

    A row is judged by fits that saw no logged row of its pair, which might be a copy of it.
    """
    log, sample = data.log, data.log.random
    assert sample is not None
    part = (split_draws(log, sample, seed) * SAMPLE_FOLDS).astype(int)
    # With no users a pair is a whole item, so there only the copies themselves can be left out.
    rest = log if log.anonymous else without_pairs(log, sample)
    common = data.part(rest) if rest is not None and len(rest) >= LEAST_COMMON_SHARE * len(log) else None
    folds = []
    for n in np.unique(part):
        train = common or data.part(without_pairs(log, sample.take(part == n)) or log)
        folds.append(Fold(train.with_random(sample.take(part != n)), np.flatnonzero(part == n)))
    return sample, folds, common and common.with_random(None)


def log_folds(data: PreparedLog, seed: int, *, for_lists: bool) -> tuple[Rows, list[Fold]]:
    """With times, the latest rows are held out. Without, rows are drawn at random."""
    log = data.log.local()
    if log.anonymous and (log.schema.features or (log.item_profiles and data.has_new_items)):
        return _unseen_item_folds(data, seed)
    draws = split_draws(log, log.rows, seed)
    latest = _latest(log, MOST_LATEST if for_lists else len(log))
    if holds_out_new_items(data):
        latest = last_period(log.rows, HELD_SHARE)
    elif latest is None and log.schema.features and log.rows.list is not None:
        by_list = draws_by(log.rows.list, seed)
        latest = None if by_list is None else by_list < HELD_SHARE
    if latest is None and not for_lists:
        part = (draws * LOG_FOLDS).astype(int)
        used = part < int(np.ceil(LOG_FOLDS * ENOUGH_HELD_ROWS / len(log)))
        folds = [
            Fold(data.part(log.take(part != n)), np.flatnonzero(part[used] == n))
            for n in np.unique(part[used])
        ]
        return log.rows.take(used), [fold for fold in folds if len(fold.train.log)]
    is_held = draws < HELD_SHARE if latest is None else latest
    share = (
        MOST_LISTED_USERS / np.count_nonzero(log.user_counts)
        if for_lists
        else 5 * ENOUGH_HELD_ROWS / len(log) / HELD_SHARE
    )
    if not log.anonymous:
        is_held = (
            is_held & (scrambled(np.arange(len(log.users)) + (seed << 32)) < share * 2.0**64)[log.rows.user]
        )
    held, rest = log.rows.take(is_held), log.take(~is_held)
    if log.schema.has_impressions and not log.anonymous and len(rest):
        # An earlier showing of a held pair might be a copy of it. In a log of few pairs, too little would be left.
        apart = without_pairs(rest, held)
        rest = apart if apart is not None and len(apart) >= len(rest) / 4 else rest
    return held, [Fold(data.part(rest), np.arange(len(held)))] if len(held) and len(rest) else []


def holds_out_new_items(data: PreparedLog) -> bool:
    """If so, the held rows are the whole log's latest. Otherwise other users' rows would show their items."""
    return bool(data.log.item_profiles or data.log.schema.features) and data.has_new_items


def _unseen_item_folds(data: PreparedLog, seed: int) -> tuple[Rows, list[Fold]]:
    """No row is predicted by a fit that has seen its item. Lists that share items are held out together.

    Where that would link nearly all lists, each fold holds out some of the items instead. Every row is then
    held out once, so the lists are judged whole.
    """
    log = data.log.local()
    linked = linked_lists(log)
    draws = draws_by(log.rows.item if linked is None else linked, seed)
    part = ((split_draws(log, log.rows, seed) if draws is None else draws) * ITEM_FOLDS).astype(int)
    held = log.rows if linked is None else replace(log.rows, unit=np.unique(linked, return_inverse=True)[1])
    folds = [Fold(data.part(log.take(part != n)), np.flatnonzero(part == n)) for n in np.unique(part)]
    return held, folds if len(folds) > 1 else []


def _latest(log: Log, most: int) -> Mask | None:
    """Each user's last rows. None if the log has no times, or they hardly differ."""
    if log.rows.time is None:
        return None
    frame = pl.DataFrame({"user": log.rows.user, "time": np.nan_to_num(log.rows.time, nan=-np.inf)})
    # Rows with equal times stay together.
    later = frame.select(pl.col("time").rank("max", descending=True).over("user")).to_series().to_numpy()
    counts = log.user_counts
    wanted = np.minimum(np.ceil(HELD_SHARE * (counts - 1)), most)
    latest = later <= wanted[log.rows.user]
    return latest if latest.sum() >= wanted.sum() / 4 and latest.any() else None

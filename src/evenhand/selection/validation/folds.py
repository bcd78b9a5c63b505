"""Which rows are held out, and what is left to train on. They are held out as the model will meet new ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints, Mask
from evenhand.data.csr import CSRIndex, among
from evenhand.data.log import Log
from evenhand.data.overlap import without_pairs
from evenhand.data.rows import Rows, scrambled
from evenhand.data.sessions import first_times, users_are_sessions
from evenhand.data.splits import draws_by, last_period, linked_lists, split_draws
from evenhand.evaluation.intervals import units_of
from evenhand.model.history import seen_among
from evenhand.model.prepared import PreparedLog
from evenhand.model.stored_histories import LogQueries
from evenhand.scoring.batch import Queries

ENOUGH_HELD_ROWS = 20_000  # a mean squared error is then known to about 1%, so no more folds are fitted
SAMPLE_FOLDS = 3  # few, since each is another fit of the whole log
LOG_FOLDS = 10  # many, so that each fit sees nearly as many rows as the final one
ITEM_FOLDS = 4  # every row is held out, since a search log has far fewer queries than rows
OUTER_FOLDS = 5  # each choice is made on four fifths of the held rows, so it is much like the final one
HELD_SHARE = 0.2  # where there is only one fold
MOST_LATEST = 10  # of a user's rows: lists are for what comes next, not for the months after
MOST_LISTED_USERS = 4000  # their lists tell apart recalls that differ by a few percent
LEAST_SESSIONS = 50  # with fewer, each user's latest rows are better evidence
# If leaving out all pairs of the sample keeps this share of the log, one fit can serve all its folds.
LEAST_COMMON_SHARE = 0.8


@dataclass(frozen=True)
class Fold:
    train: PreparedLog
    test: Ints  # into the held rows
    brought: Rows | None = (
        None  # if whole sessions are held out, their rows before the held one, oldest first
    )

    @cached_property
    def _trained(self) -> LogQueries:
        return LogQueries(self.train.log)

    @property
    def seen(self) -> CSRIndex:
        return self._trained.seen

    @cached_property
    def barred(self) -> CSRIndex:
        """What a list made from this fold's training rows would leave out."""
        log = self.train.log
        barred = self.seen
        for rows in (log.random, self.brought):
            if rows:
                barred = barred.merged(seen_among(rows, log.schema, len(log.users)))
        return barred

    def queries(self, users: Ints, context: pl.DataFrame | None = None) -> Queries:
        """These users, as a fit of the training rows knows them."""
        if self.brought is None:
            return self._trained.of(users, context)
        sessions, session = np.unique(users, return_inverse=True)
        rows = self.brought.take(among(self.brought.user, sessions))
        rows = replace(rows, user=np.searchsorted(sessions, rows.user).astype(np.int32))
        return self._trained.bringing(sessions, rows).take(session).with_context(context)


@dataclass(frozen=True)
class Split:
    """The held rows, and the folds that predict them. Each held row is in one fold."""

    data: PreparedLog  # the whole log, or some of its users if it is large
    held: Rows
    folds: list[Fold]
    seed: int
    common: PreparedLog | None = None  # for a method that ignores the random sample, one fit serves all folds
    converts: bool = False  # whether the held outcomes are conversions after a click

    @cached_property
    def outer_folds(self) -> list[Mask]:
        """The held rows, split by unit. What is reported on one outer fold was chosen on the others."""
        unit, _ = units_of(self.data.log.local(), self.held)
        part = scrambled(unit + np.int64(self.seed << 31)) % np.uint64(OUTER_FOLDS)
        return [part == number for number in np.unique(part)]

    def gathered(self, by_fold: Sequence[Floats]) -> Floats:
        """Values for each fold's held rows, put in the order of all held rows."""
        values = np.zeros((len(self.held), *by_fold[0].shape[1:]))
        for fold, own in zip(self.folds, by_fold, strict=True):
            values[fold.test] = own
        return values

    def of_conversions(self) -> Split:
        """The same folds with only the clicked rows held, whose outcome is whether they converted."""
        is_clicked = self.held.outcome > 0
        new_index = np.cumsum(is_clicked) - 1
        held = replace(self.data.log.local(), rows=self.held).conversions().rows
        folds = [Fold(fold.train, new_index[fold.test[is_clicked[fold.test]]]) for fold in self.folds]
        return replace(self, held=held, folds=folds, converts=True)


def split_sample(data: PreparedLog, seed: int) -> Split:
    """Hold out the random sample, a part at a time.

    A row is judged by fits that saw no logged row of its pair, which might be a copy of it.
    """
    log = data.log
    sample = log.random
    assert sample is not None
    part = (split_draws(log, sample, seed) * SAMPLE_FOLDS).astype(int)
    # With no users a pair is a whole item, so there only the copies themselves can be left out.
    rest = log if log.anonymous else without_pairs(log, sample)
    common = None
    if rest is not None and len(rest) >= LEAST_COMMON_SHARE * len(log):
        common = data.part(rest)
    folds = []
    for number in np.unique(part):
        is_held = part == number
        train = common or data.part(without_pairs(log, sample.take(is_held)) or log)
        folds.append(Fold(train.with_random(sample.take(~is_held)), np.flatnonzero(is_held)))
    return Split(data, sample, folds, seed, common and common.with_random(None))


def split_log(data: PreparedLog, seed: int, *, for_lists: bool) -> Split:
    """Hold out some of the log's own rows. The split has no folds if the log is too small for that."""
    log = data.log.local()
    if log.anonymous and (log.schema.features or (log.item_profiles and data.has_new_items)):
        return _split_by_item(data, seed)
    if for_lists and not holds_out_new_items(data) and users_are_sessions(log.rows):
        by_session = _split_by_session(data, seed)
        if len(by_session.held) >= LEAST_SESSIONS:
            return by_session
    is_held = _rows_like_new_ones(data, seed, for_lists=for_lists)
    if is_held is None and not for_lists:
        return _split_at_random(data, seed)
    if is_held is None:
        is_held = split_draws(log, log.rows, seed) < HELD_SHARE
    if not log.anonymous:
        is_held = is_held & _judged_users(log, seed, for_lists=for_lists)[log.rows.user]
    return _split_once(data, is_held, seed)


def holds_out_new_items(data: PreparedLog) -> bool:
    """If so, the held rows are the whole log's latest. Otherwise other users' rows would show their items."""
    return bool(data.log.item_profiles or data.log.schema.features) and data.has_new_items


def _rows_like_new_ones(data: PreparedLog, seed: int, *, for_lists: bool) -> Mask | None:
    """The latest rows, or else whole lists. None if rows drawn at random will do."""
    log = data.log.local()
    if holds_out_new_items(data):
        return last_period(log.rows, HELD_SHARE)
    latest = _latest_of_each_user(log, MOST_LATEST if for_lists else len(log))
    if latest is not None:
        return latest
    if not log.schema.features or log.rows.list is None:
        return None
    draws = draws_by(log.rows.list, seed)
    return None if draws is None else draws < HELD_SHARE


def _latest_of_each_user(log: Log, most: int) -> Mask | None:
    """None if the log has no times, or they hardly differ."""
    if log.rows.time is None:
        return None
    frame = pl.DataFrame({"user": log.rows.user, "time": np.nan_to_num(log.rows.time, nan=-np.inf)})
    # Rows with equal times stay together.
    from_last = frame.select(pl.col("time").rank("max", descending=True).over("user")).to_series().to_numpy()
    wanted = np.minimum(np.ceil(HELD_SHARE * (log.user_counts - 1)), most)
    is_latest = from_last <= wanted[log.rows.user]
    if not is_latest.any() or is_latest.sum() < wanted.sum() / 4:
        return None
    return is_latest


def _judged_users(log: Log, seed: int, *, for_lists: bool) -> Mask:
    """As many users as it takes to tell fits apart. The others keep all their rows for training."""
    if for_lists:
        share = MOST_LISTED_USERS / int(np.count_nonzero(log.user_counts))
    else:
        share = 5 * ENOUGH_HELD_ROWS / len(log) / HELD_SHARE
    return scrambled(np.arange(len(log.users)) + (seed << 32)) < share * 2.0**64


def _split_once(data: PreparedLog, is_held: Mask, seed: int) -> Split:
    log = data.log.local()
    held = log.rows.take(is_held)
    rest = log.take(~is_held)
    if not len(held) or not len(rest):
        return Split(data, held, [], seed)
    if log.schema.has_impressions and not log.anonymous:
        # An earlier showing of a held pair might be a copy of it. In a log of few pairs, too little would be left.
        apart = without_pairs(rest, held)
        if apart is not None and len(apart) >= len(rest) / 4:
            rest = apart
    return Split(data, held, [Fold(data.part(rest), np.arange(len(held)))], seed)


def _split_by_session(data: PreparedLog, seed: int) -> Split:
    """The latest sessions are held out whole. Each is asked for its last row, and brings the others as a visitor."""
    log = data.log.local()
    started = first_times(log.rows, len(log.users))
    sessions = np.flatnonzero(log.user_counts > 1)
    count = min(MOST_LISTED_USERS, int(HELD_SHARE * len(sessions)))
    is_late = started >= np.sort(started[sessions])[-count] if count else np.zeros(len(started), bool)
    rest = log.take(~is_late[log.rows.user])
    late = log.rows.take((is_late & (log.user_counts > 1))[log.rows.user])
    assert late.time is not None
    late = late.take(np.lexsort((late.time, late.user)))
    is_last = np.diff(late.user, append=-1) != 0
    held = late.take(is_last & (len(rest) > 0))
    brought = Rows(late.user, late.item, late.outcome, time=late.time).take(~is_last)
    return Split(data, held, [Fold(data.part(rest), np.arange(len(held)), brought)], seed)


def _split_at_random(data: PreparedLog, seed: int) -> Split:
    """Cross-validation, with only as many of its folds as give enough held rows."""
    log = data.log.local()
    part = (split_draws(log, log.rows, seed) * LOG_FOLDS).astype(int)
    is_held = part < int(np.ceil(LOG_FOLDS * ENOUGH_HELD_ROWS / len(log)))
    folds = []
    for number in np.unique(part[is_held]):
        train = data.part(log.take(part != number))
        if len(train.log):
            folds.append(Fold(train, np.flatnonzero(part[is_held] == number)))
    return Split(data, log.rows.take(is_held), folds, seed)


def _split_by_item(data: PreparedLog, seed: int) -> Split:
    """No row is predicted by a fit that has seen its item. Lists that share items are held out together.

    Where that would link nearly all lists, each fold holds out some of the items instead. Every row is then
    held out once, so the lists are judged whole.
    """
    log = data.log.local()
    linked = linked_lists(log)
    draws = draws_by(log.rows.item if linked is None else linked, seed)
    if draws is None:
        draws = split_draws(log, log.rows, seed)
    part = (draws * ITEM_FOLDS).astype(int)
    held = log.rows
    if linked is not None:
        held = replace(held, unit=np.unique(linked, return_inverse=True)[1])
    folds = [Fold(data.part(log.take(part != n)), np.flatnonzero(part == n)) for n in np.unique(part)]
    return Split(data, held, folds if len(folds) > 1 else [], seed)

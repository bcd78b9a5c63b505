"""Each user's stored rows, oldest first. They are worked out from the record, and only once a scorer asks."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from evenhand.arrays import Ints, Mask
from evenhand.data.csr import CSRIndex
from evenhand.data.log import BaseLog, Log
from evenhand.data.profiles import Profiles
from evenhand.data.rows import Rows
from evenhand.data.schema import Schema
from evenhand.model.history import seen_in
from evenhand.model.record import Record
from evenhand.scoring.batch import Queries
from evenhand.scoring.histories import Histories, Visits

# A model is copied for each request that names new items. Its record stays the same, so the order is kept with that.
_ORDERED: WeakKeyDictionary[Record, tuple[Record | None, CSRIndex, Histories]] = WeakKeyDictionary()


def outcome_of_a_pick(schema: Schema) -> float:
    """What an item of a history counts as: a click, a typical positive, or a rating among the relevant ones."""
    return (schema.least_relevant + schema.scale[1]) / 2 if schema.has_ratings else schema.typical_count


def features_of_users(profiles: Profiles, users: Ints) -> pl.DataFrame:
    """With an empty row for a stranger."""
    codes = pl.Series(users)
    return profiles.frame.select(pl.all().gather(codes.set(codes < 0, None)))


def stored_histories(record: Record, collected: Record | None, seen: CSRIndex) -> Histories:
    """The rows of a model's record whose items are `seen`, and the clicks on its lists."""
    known = _ORDERED.get(record)
    if known is None or known[0] is not collected or known[1] is not seen:
        rows = _rated_or_clicked(record.rows, record.schema, seen)
        if collected is not None and record.schema.has_users:
            rows = Rows.joined([rows, _as_picks(collected.rows, record.schema)])
        known = _ORDERED[record] = collected, seen, Histories.of(rows, len(seen.starts) - 1)
    return known[2]


@dataclass(frozen=True, eq=False)
class LogQueries:
    """Queries for a scorer that was fitted on this log, and is in no model yet."""

    log: BaseLog

    def of(self, users: Ints, context: pl.DataFrame | None = None) -> Queries:
        return Queries(users, self.seen, len(self.log.items), context, self._stored)

    def bringing(self, users: Ints, rows: Rows) -> Queries:
        """For users who have no rows in the log. The nth brings those whose user is n, oldest first."""
        had = CSRIndex.of(rows.user, rows.item, len(users))
        profiles = self.log.user_profiles
        features = None if profiles is None else features_of_users(profiles, users)
        is_fresh = np.ones(len(users), bool)
        visits = Visits(users, rows, rows, is_fresh, np.zeros(len(users), int), had, features)
        return self.of(users).with_visits(visits)

    @cached_property
    def seen(self) -> CSRIndex:
        return seen_in(self.log)

    def _stored(self) -> Histories:
        return self._histories

    @cached_property
    def _histories(self) -> Histories:
        log = self.log
        if isinstance(log, Log):
            return stored_histories(Record.of(log), None, self.seen)
        parts = log.each_part(partial(_rated_or_clicked, schema=log.schema, seen=self.seen))
        return Histories.of(Rows.joined(parts), len(log.users))


def is_in_history(rows: Rows, schema: Schema, seen: CSRIndex) -> Mask:
    """Whether each row is a rating or a click, of an item that its user has not since taken back."""
    is_pick = np.isfinite(rows.outcome) if schema.has_ratings else rows.outcome > 0
    return is_pick & seen.holds(np.where(is_pick, rows.user, -1), rows.item)


def _rated_or_clicked(rows: Rows, schema: Schema, seen: CSRIndex) -> Rows:
    return _timed(rows).take(is_in_history(rows, schema, seen))


def _as_picks(shown: Rows, schema: Schema) -> Rows:
    clicks = _timed(shown).take((shown.outcome > 0) & (shown.user >= 0))
    outcome = np.full(len(clicks), outcome_of_a_pick(schema), np.float32)
    return Rows(clicks.user, clicks.item, outcome, time=clicks.time)


def _timed(rows: Rows) -> Rows:
    """With only the columns of a history."""
    time = np.full(len(rows), np.nan) if rows.time is None else rows.time
    return Rows(rows.user, rows.item, rows.outcome, time=time)

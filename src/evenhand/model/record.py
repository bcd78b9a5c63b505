"""The record: the events that a model has learned from, in order. All else that it knows of them is derived."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from evenhand.arrays import Ints, Numbers
from evenhand.data.csr import among
from evenhand.data.log import Log
from evenhand.data.repeats import without_repeats
from evenhand.data.rows import Rows
from evenhand.data.schema import Schema
from evenhand.data.social import Graph
from evenhand.data.vocabulary import Vocabulary
from evenhand.io.outcomes import typical_count, with_rows_set_aside

NOBODY = -1  # the user of a row that a visitor with no id made


@dataclass(frozen=True, eq=False)
class Record:
    """In its model's codes. Of a pair's ratings it holds the latest, and of other rows all."""

    schema: Schema
    rows: Rows  # with those that only keep an item out of a list, such as dislikes
    random: Rows | None = None
    lists: Vocabulary | None = None
    social: Graph | None = None
    # Rows with no list and no time can be recognised only as a whole batch.
    first_batch: int = 0  # its number of rows
    last_batch: int = 0
    batch_hashes: tuple[int, ...] = ()  # of those after the first
    summed_events: Ints | None = None  # format version 3 added a pair's positives up, and kept their hashes

    @classmethod
    def of(cls, log: Log) -> Record:
        rows = replace(_events_of(log), origin=None)
        random = log.random and replace(log.random, origin=None)
        return cls(log.schema, rows, random, log.lists, log.social, len(rows), len(rows))

    def log(self, **sides: Any) -> Log:
        """As reading its rows whole would give it. `sides` are the model's ids and their tables."""
        rows = self.rows
        if self.schema.has_only_positives:
            rows = without_repeats(rows, self.schema)
        log = Log(
            schema=self.schema, rows=rows, random=self.random, lists=self.lists, social=self.social, **sides
        )
        return with_rows_set_aside(log)[0].merged_from(self.rows)

    def with_derived_schema(self) -> Record:
        """With the scale of its ratings, or the size of a typical count, worked out from its rows."""
        schema = self.schema
        if schema.has_ratings and schema.threshold is None:
            schema = schema.with_scale_of(part.outcome for part in (self.rows, self.random) if part)
        elif schema.has_only_positives and schema.threshold is None and not schema.events:
            schema = schema.changed(typical_count=typical_count(self.rows.outcome))
        return replace(self, schema=schema)


def with_visitors_as_users(log: Log) -> Log:
    """Each list that nobody known was shown gets a user of its own. Their codes follow those of the known users."""
    parts = {name: getattr(log, name) for name in ("rows", "random", "passed_over")}
    parts = {name: rows for name, rows in parts.items() if rows and rows.user.min() == NOBODY}
    if not parts:
        return log
    visits = {name: _visits(rows)[rows.user == NOBODY] for name, rows in parts.items()}
    distinct = np.unique(np.concatenate(list(visits.values())))
    for name, rows in parts.items():
        user = rows.user.copy()
        user[rows.user == NOBODY] = len(log.users) + np.searchsorted(distinct, visits[name])
        parts[name] = replace(rows, user=user)
    names = "visitor #" + pl.int_range(len(distinct), eager=True).cast(pl.String)
    return replace(log.extended(names, log.items.ids.clear()), **parts)


def _visits(rows: Rows) -> Numbers:
    """What the rows of one visit have in common: their list, or else their time."""
    if rows.list is not None:
        return rows.list
    return np.arange(len(rows)) if rows.time is None else np.nan_to_num(rows.time)


def _events_of(log: Log) -> Rows:
    if log.unmerged is None:
        return with_blank_rows(log.rows, log.passed_over)
    events = log.unmerged.rows
    if log.unmerged.merged_count == len(log):
        return events
    # It is a part of the log that was read.
    pairs = np.concatenate([part.pair_keys() for part in (log.rows, log.passed_over) if part is not None])
    return events.take(among(events.pair_keys(), np.sort(pairs)))


def with_blank_rows(rows: Rows, aside: Rows | None) -> Rows:
    """These rows and then those that were set aside, which lack most columns. Nothing reads those of them."""
    if aside is None:
        return rows
    columns = replace(rows, context=None, origin=None).columns()
    blank: dict[str, Any] = {role: np.zeros(len(aside), column.dtype) for role, column in columns.items()}
    if rows.context is not None:
        blank["context"] = rows.context.clear(len(aside))
    return Rows.joined([rows, Rows(**blank | aside.columns())])


def joined(known: Rows, given: Rows) -> Rows:
    """End to end, with the columns of `known`. Times are kept even if it has none, since they tell later repeats."""
    if not given:
        return known
    if known.time is None and given.time is not None:
        known = replace(known, time=np.full(len(known), np.nan))
    return Rows.joined([known, with_columns_of(known, given)])


def with_columns_of(known: Rows, given: Rows) -> Rows:
    """The given rows, with a stand-in for each column that only the known ones have."""
    count = len(given)
    had = known.columns()
    fillers = {
        "time": lambda: np.full(count, np.nanmax(had["time"], initial=0) + 1.0),  # they are the latest
        "propensity": lambda: np.full(count, 1 / np.mean(1 / had["propensity"][:100_000]), np.float32),
        "position": lambda: np.zeros(count, np.int16),
        "conversion": lambda: np.zeros(count, np.float32),
        "random": lambda: np.zeros(count, bool),
        "shuffled": lambda: np.zeros(count, bool),
        "context": lambda: had["context"].clear(count),
    }
    missing = {role: fill() for role, fill in fillers.items() if role in had and getattr(given, role) is None}
    return replace(given, **missing)

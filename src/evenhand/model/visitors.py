"""People who ask for a list and bring rows with them: a visitor's history, a guest's ratings, or clicks just now."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from evenhand.arrays import Ints, Mask
from evenhand.data.csr import CSRIndex, among
from evenhand.data.log import Log
from evenhand.data.rows import Rows
from evenhand.data.vocabulary import Vocabulary
from evenhand.errors import InputError
from evenhand.io.frames import Source
from evenhand.model.parts import ModelParts
from evenhand.model.stored_histories import features_of_users, outcome_of_a_pick
from evenhand.model.updating.folding import in_codes_of, rows_to_fold_in
from evenhand.scoring.capabilities import FoldsIn, require
from evenhand.scoring.histories import Visits, by_time
from evenhand.scoring.queries import Queries, latest_of_each_item


def visiting(model: ModelParts, users: Ints, rows: Rows, replaces: Mask | None = None) -> Queries:
    """A query for each of these user codes. The nth brings the rows whose user is n, oldest first.

    None of those items is offered. A row whose outcome is NaN does only that. The rows follow the user's
    stored ones, unless `replaces` says that they take their place.
    """
    queries = model.queries(users)
    if replaces is None:
        replaces = np.zeros(len(users), bool)
    if not rows and not replaces.any():
        return queries
    had = CSRIndex.of(rows.user, rows.item, len(users))
    rows = rows.take(~np.isnan(rows.outcome) & model.schema.has_users)
    news = latest_of_each_item(rows)
    if (users >= 0).any():
        is_learned = model.history.seen.take(users).holds(news.user, news.item)
        news = news.take(~is_learned | replaces[news.user])
    return queries.with_visits(_visits(model, users, _rated_or_clicked(model, rows), news, replaces, had))


@dataclass(frozen=True)
class Brought:
    """A log's rows, for lists alone: the model learns none of them. The items have the model's codes."""

    users: Vocabulary
    rows: Rows
    aside: Rows  # they only keep an item out of a list
    picks: Rows  # the ratings and clicks, oldest first and with their repeats
    always_replaces: bool = False  # whether a user's stored rows go even if none of these is of use

    @classmethod
    def of(cls, model: ModelParts, log: Log) -> Brought:
        rows, aside = rows_to_fold_in(model, log)
        require(model.scorer, FoldsIn)
        if log.unmerged is None:
            return cls(log.users, rows, aside, by_time(rows))
        events = in_codes_of(model, log, log.unmerged.rows)
        is_pick = (events.outcome > 0) & among(events.pair_keys(), np.sort(rows.pair_keys()))
        return cls(log.users, rows, aside, by_time(events.take(is_pick)))

    @classmethod
    def read(cls, model: ModelParts, source: Log | Source) -> Brought:
        """A table with no outcome holds picks, whatever the model's own log held."""
        if not model.schema.has_users:
            raise InputError("This model's log had no users, so histories cannot inform its lists.")
        log = source if isinstance(source, Log) else model.read_histories(source)
        if log.anonymous:
            raise InputError(
                "The histories need a column that says whose each row is, named user or session_id."
            )
        if not {"outcome", "event"} & log.columns.keys() and not model.schema.has_only_positives:
            log = _as_picks_of(model, log)
        return replace(cls.of(model, log), always_replaces=True)

    def queries(self, model: ModelParts, users: Any) -> Queries:
        """A query for each of these ids. Those who have rows here bring them in place of any stored ones."""
        codes = self.users.encode(users)

        def theirs(index: CSRIndex, rows: Rows) -> Rows:
            own = index.take(codes)
            return replace(rows.take(own.items), user=own.owners)

        rows, aside, picks = map(theirs, self._indexes, (self.rows, self.aside, self.picks))
        replaces = codes >= 0 if self.always_replaces else np.bincount(rows.user, minlength=len(codes)) > 0
        return _as_guests(model, model.users.encode(users), rows, aside, picks, replaces)

    @cached_property
    def _indexes(self) -> list[CSRIndex]:
        """Where each user's rows are."""
        parts = self.rows, self.aside, self.picks
        return [CSRIndex.of(part.user, np.arange(len(part)), len(self.users)) for part in parts]


def _as_picks_of(model: ModelParts, log: Log) -> Log:
    def as_picks(rows: Rows) -> Rows:
        return replace(rows, outcome=np.full(len(rows), outcome_of_a_pick(model.schema), np.float32))

    unmerged = log.unmerged and replace(log.unmerged, rows=as_picks(log.unmerged.rows))
    return replace(log, schema=model.schema, rows=as_picks(log.rows), unmerged=unmerged)


def as_guests(model: ModelParts, users: Ints, rows: Rows, aside: Rows) -> Queries:
    """As `visiting`, for a log's rows, which all count and keep their slots. Rows set `aside` only bar items."""
    return _as_guests(
        model, users, rows, aside, by_time(rows), np.bincount(rows.user, minlength=len(users)) > 0
    )


def _as_guests(
    model: ModelParts, users: Ints, rows: Rows, aside: Rows, picks: Rows, replaces: Mask
) -> Queries:
    own = _rated_or_clicked(model, replace(picks, context=None))
    barred = Rows.joined([own, aside])
    had = CSRIndex.of(barred.user, barred.item, len(users))
    return model.queries(users).with_visits(_visits(model, users, own, rows, replaces, had))


def _rated_or_clicked(model: ModelParts, rows: Rows) -> Rows:
    return rows.take(rows.outcome > 0) if model.schema.has_impressions else rows


def _visits(model: ModelParts, users: Ints, rows: Rows, news: Rows, replaces: Mask, had: CSRIndex) -> Visits:
    counts = np.where(users >= 0, model.history.user_counts[users], 0)
    visits = Visits(users, rows, news, replaces, counts, had)
    # Only a fresh start needs the features, and a stranger has none.
    if model.user_profiles is None or not (visits.is_fresh & (users >= 0)).any():
        return visits
    return replace(visits, features=features_of_users(model.user_profiles, users))

"""People who ask for a list and bring rows with them: a visitor's history, a guest's ratings, or clicks just now."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from evenhand.arrays import Ints, Mask
from evenhand.data.csr import CSRIndex
from evenhand.data.log import Log
from evenhand.data.rows import Rows
from evenhand.model.parts import ModelParts
from evenhand.model.updating.folding import rows_to_fold_in
from evenhand.scoring.capabilities import FoldsIn, require
from evenhand.scoring.histories import Visits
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


def guest_queries(model: ModelParts, users: list[Any], log: Log) -> Queries:
    """A query for each of these ids. Those who are in the log bring its rows in place of any stored ones."""
    rows, aside = rows_to_fold_in(model, log)
    require(model.scorer, FoldsIn)
    codes = log.users.encode(users)
    places = np.full(len(log.users), -1, np.int32)
    places[codes[codes >= 0]] = np.flatnonzero(codes >= 0)

    def theirs(rows: Rows) -> Rows:
        return replace(rows, user=places[rows.user]).take(places[rows.user] >= 0)

    return as_guests(model, model.users.encode(users), theirs(rows), theirs(aside))


def as_guests(model: ModelParts, users: Ints, rows: Rows, aside: Rows) -> Queries:
    """As `visiting`, for a log's rows, which all count and keep their slots. Rows set `aside` only bar items."""
    ordered = rows if rows.time is None else rows.take(np.argsort(rows.time, kind="stable"))
    own = _rated_or_clicked(model, replace(ordered, context=None))
    barred = Rows.joined([own, aside])
    had = CSRIndex.of(barred.user, barred.item, len(users))
    replaces = np.bincount(rows.user, minlength=len(users)) > 0
    return model.queries(users).with_visits(_visits(model, users, own, rows, replaces, had))


def _rated_or_clicked(model: ModelParts, rows: Rows) -> Rows:
    return rows.take(rows.outcome > 0) if model.schema.has_impressions else rows


def _visits(model: ModelParts, users: Ints, rows: Rows, news: Rows, replaces: Mask, had: CSRIndex) -> Visits:
    counts = np.where(users >= 0, model.history.user_counts[users], 0)
    visits = Visits(users, rows, news, replaces, counts, had)
    # Only a fresh start needs the features, and a stranger has none.
    if model.user_profiles is None or not (visits.is_fresh & (users >= 0)).any():
        return visits
    codes = pl.Series(users)
    return replace(
        visits, features=model.user_profiles.frame.select(pl.all().gather(codes.set(codes < 0, None)))
    )

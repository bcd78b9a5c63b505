"""What a fitted model is made of, and the small questions that every use of it asks."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import polars as pl
from pydantic import BaseModel

from evenhand.arrays import Floats, Ints, Kind, Mask
from evenhand.data.audience import PUBLIC, Audience
from evenhand.data.csr import CSRIndex
from evenhand.data.log import Log
from evenhand.data.profiles import Profiles
from evenhand.data.provenance import Provenance
from evenhand.data.schema import Schema
from evenhand.data.vocabulary import Vocabulary
from evenhand.errors import DataWarning, InputError, listing
from evenhand.io.frames import Source
from evenhand.io.pairs import Pairs, read_pairs
from evenhand.io.reader import Reader
from evenhand.io.roles import Roles, query_columns
from evenhand.model.blueprint import Blueprint
from evenhand.model.drift import Drift
from evenhand.model.hashes import RowHashes
from evenhand.model.history import History
from evenhand.model.record import Record, with_visitors_as_users
from evenhand.model.stored_histories import outcome_of_a_pick, stored_histories
from evenhand.scoring.batch import BatchScorer, Queries
from evenhand.scoring.capabilities import FoldsIn
from evenhand.scoring.histories import Histories
from evenhand.scoring.own_fold_in import answering_visits


class About(BaseModel, frozen=True):
    """How a model came to be, and how it answers by default."""

    method: str
    settings: dict[str, Any]
    order_only: bool = False  # whether the scores are no estimates of the outcome
    kind: Kind = "polars"
    reranking: dict[str, Any] = {}
    drift: Drift | None = None  # what the last update found
    used_sample: bool = False  # whether the fit or the choice of settings looked at the random sample
    tuned_rows: int = 0  # how many rows there were when the settings were chosen
    refitted_rows: int = 0  # and at the last fit from scratch; 0 if the next update must make one

    def changed(self, **fields: Any) -> About:
        return self.model_copy(update=fields)


@dataclass(frozen=True, eq=False, repr=False)
class ModelParts:
    about: About
    schema: Schema
    scorer: BatchScorer
    users: Vocabulary
    items: Vocabulary
    history: History
    user_profiles: Profiles | None = None
    item_profiles: Profiles | None = None
    # These two are missing from an old model, and the second from one that was loaded only to answer.
    blueprint: Blueprint | None = None
    record: Record | None = None
    collected: Record | None = None  # clicks on its lists, if those cannot stand beside its own rows
    hashes: RowHashes | None = None  # of the training rows, where there is no record
    audience: Audience = PUBLIC  # who may read all the files that it was made from

    def queries(self, users: Ints, context: pl.DataFrame | None = None) -> Queries:
        return Queries(users, self.history.seen, len(self.items), context, self._stored_histories)

    def _stored_histories(self) -> Histories:
        if self.record is None:
            return self._unordered_histories
        return stored_histories(self.record, self.collected, self.history.seen)

    @cached_property
    def _unordered_histories(self) -> Histories:
        return Histories.unordered(self.history.seen, outcome_of_a_pick(self.schema))

    @cached_property
    def answerer(self) -> BatchScorer:
        """The scorer, as it is asked about queries that may bring visits."""
        return answering_visits(self.scorer)

    def had(self, queries: Queries) -> CSRIndex:
        """For each query, the items that are not offered again."""
        barred = self.history.barred(queries.users)
        return barred if queries.visits is None else barred.merged(queries.visits.had.take(queries.askers))

    def row_counts(self, queries: Queries) -> Ints:
        """For each query, how many rows the scorer has learned of its user."""
        visits = queries.visits
        if visits is None:
            return np.where(queries.users >= 0, self.history.user_counts[queries.users], 0)
        brought = np.bincount(visits.news.user, minlength=len(visits)) * self._folds_in
        return (visits.counts * ~visits.replaces + brought)[queries.askers]

    @cached_property
    def _folds_in(self) -> bool:
        return self.scorer.offers(FoldsIn)

    def is_fallback(self, queries: Queries, items: Ints) -> Mask:
        """Whether nothing is known of the nth query's user, or of the nth item."""
        return (self.row_counts(queries) == 0) | (items < 0) | (self.history.item_counts[items] == 0)

    def score_codes(self, users: Ints, items: Ints, context: pl.DataFrame | None = None) -> Floats:
        return self.scorer.score_pairs(self.queries(users, context), items)

    def score_table(self, users: Ints) -> Floats:
        """A row for each of these users, and a column for each item."""
        return self.scorer.score_table(self.queries(users))

    def merit_codes(self, users: Ints, items: Ints, context: pl.DataFrame | None = None) -> Floats:
        """What lists are ordered by."""
        return self.scorer.merit(self.queries(users, context), items)

    def merit_table(self, users: Ints) -> Floats:
        return self.scorer.merit_table(self.queries(users))

    def log_of(self, record: Record) -> Log:
        """One of its records as a log. Each visitor with no id is a user of that log, and not of the model."""
        log = record.log(
            users=self.users,
            items=self.items,
            user_profiles=self.user_profiles,
            item_profiles=self.item_profiles,
            kind=self.about.kind,
            provenance=Provenance(audience=self.audience),
        )
        return with_visitors_as_users(log)

    def required_record(self) -> Record:
        if self.record is None or self.blueprint is None:
            raise InputError(
                "This model does not hold its training rows, so nothing can be added to them. It is too old, or was "
                "fitted on a cluster or folded in alone. It still answers as before. Fit it once more on all rows, "
                "on one machine."
            )
        return self.record

    def read_log(self, source: Source) -> Log:
        """New rows, read as the training log was."""
        return Reader(Roles(known=self.schema), feedback=self.schema.feedback, is_history=True).read(source)

    def read_histories(self, source: Source) -> Log:
        """The same, but a table with no outcome holds positives."""
        log = Reader(Roles(known=self.schema), is_history=True).read(source)
        is_read_alike = log.feedback == self.schema.feedback or not {"outcome", "event"} & log.columns.keys()
        return log if is_read_alike else self.read_log(source)

    def read_pairs(self, source: Source, what: str, *, needs_user: bool = True) -> Pairs:
        schema = self.schema
        needs = ("user", "item") if needs_user and schema.has_users else ("item",)
        asker = ("user",) if schema.has_users else ("user", "list")
        return read_pairs(
            source, what, schema.columns, needs=needs, may_have=asker, keep=list(schema.features)
        )

    def user_codes(self, ids: pl.Series | list[Any]) -> Ints:
        """A model of a log with no users takes everybody for its one user."""
        return self.users.encode(ids) if self.schema.has_users else np.zeros(len(ids), np.int32)

    def score_pairs(self, pairs: Pairs) -> pl.DataFrame:
        users, items, context = pairs["user"], pairs["item"], pairs.context(self.schema.features)
        self.warn_of_absent_features(pairs.rest, pairs.table.where)
        user, item = self.user_codes(users), self.items.encode(items)
        score, fallback = self.score_codes(user, item, context), self.is_cold(user, item)
        columns = [users, items, pl.Series("score", score), pl.Series("fallback", fallback)]
        lists = self.lists_of(pairs)
        return pl.DataFrame(columns if lists is None else [*columns, lists])

    def lists_of(self, pairs: Pairs) -> pl.Series | None:
        """Which list or query each pair is of, if its table says so."""
        if "list" in pairs.frame.columns:
            return pairs["list"]
        if not pairs.table.headed:
            return None
        names = query_columns(pairs.table.names, self.schema.columns.get("list"))
        return pairs.with_lists(names[0])["list"] if names else None

    def warn_of_absent_features(self, given: pl.DataFrame, where: str) -> None:
        if self.scorer.uses_context and given.width < len(self.schema.features):
            absent = listing((name for name in self.schema.features if name not in given.columns), 8)
            message = f"The model ranks by {absent}, which {where} should have too. They count as unknown."
            warnings.warn(message, DataWarning, stacklevel=4)

    def is_cold(self, user: Ints, item: Ints) -> Mask:
        return self.is_fallback(self.queries(user), item)

    def titles(self, items: pl.Series) -> pl.Series | None:
        """The items' titles, if the item table had some."""
        if self.item_profiles is None or self.item_profiles.title is None:
            return None
        codes, titles = (
            pl.Series(self.items.encode(items)),
            self.item_profiles.frame[self.item_profiles.title],
        )
        return titles.gather(codes.set(codes < 0, None)).alias("title")


AnyModel = TypeVar("AnyModel", bound=ModelParts)


def check_k(k: int) -> int:
    if isinstance(k, bool) or not isinstance(k, int | np.integer) or k < 1:
        raise InputError(f"k is the length of a list, so it must be a whole number from 1 up, not {k!r}.")
    return int(k)

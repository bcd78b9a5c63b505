"""Scores for a log's pairs, from one of our models or from anybody's table."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.data.csr import pair_keys
from evenhand.data.log import BaseLog, Log
from evenhand.data.rows import Rows
from evenhand.data.vocabulary import Coded, as_text
from evenhand.errors import InputError, counted, listing
from evenhand.evaluation.metrics import ranks
from evenhand.evaluation.scorefile import ScoreFile
from evenhand.evaluation.scoreids import UnreadQueryError, unread_query
from evenhand.evaluation.toplists import top_lists
from evenhand.executor import threads
from evenhand.io.pairs import Pairs
from evenhand.model.model import Model
from evenhand.model.overlap import Overlap, overlap
from evenhand.model.prepared import PreparedLog


@dataclass(frozen=True)
class ModelScores:
    model: Model
    data: PreparedLog

    covers_all_pairs = True
    ranks_unobserved = True
    is_by_query = False

    @property
    def log(self) -> BaseLog:
        return self.data.log

    @cached_property
    def _codes(self) -> tuple[Ints, Ints]:
        return self.model.users.encode(self.log.users.ids), self.model.items.encode(self.log.items.ids)

    @property
    def scale_doubt(self) -> str | None:
        """Why its scores are no estimates of this log's outcome, if they are not."""
        if self.model.about.order_only:
            return f"The scores of {self.model.about.method} only put items in order."
        if self.model.schema.has_ratings != self.log.schema.has_ratings:
            return f"The model was trained on {self.model.schema.feedback}, and this log holds {self.log.feedback}."
        return None

    @cached_property
    def uses_own_curve(self) -> bool:
        """A score for the best slot cannot be compared with the clicks in the others without some curve."""
        return (
            self.log.schema.has_slots and self.model.scorer.knows_slots and not self.data.examination_by_slot
        )

    def translated(self, rows: Rows) -> Rows:
        """In the model's own codes."""
        position = (
            None if rows.position is None else self.model.schema.slot_codes(self.log.schema)[rows.position]
        )
        return replace(
            rows, user=self._codes[0][rows.user], item=self._codes[1][rows.item], position=position
        )

    def score(self, rows: Rows) -> Floats:
        own = self.translated(rows)
        return self.model.score_codes(own.user, own.item, rows.context)

    @property
    def reorders(self) -> bool:
        return self.model.scorer.reorders

    def merit(self, rows: Rows) -> Floats:
        own = self.translated(rows)
        return self.model.merit_codes(own.user, own.item, rows.context)

    def expected(self, rows: Rows) -> Floats:
        """The outcome that the model expects, which is what an error is taken from."""
        own = self.translated(rows)
        slots = own.position if self.uses_own_curve else None
        if (
            slots is None
            and own.position is not None
            and self.model.scorer.knows_slots
            and (curve := self.data.curve)
        ):
            # This log's curve counts from its own best slot, which need not be the model's.
            slots = np.full(len(rows), self.model.schema.slot_codes(self.log.schema)[curve.best])
        return self.model.scorer.expect(self.model.queries(own.user, rows.context), own.item, slots)

    def trained_on(self, rows: Rows) -> Overlap:
        return overlap(self.model, self.log.local(), self.translated(rows))

    def lists(self, k: int, offered: Ints | None = None, *, unseen: bool) -> pl.DataFrame:
        """User, item (−1 if the log lacks it) and rank, in the log's codes."""
        users, history = self._codes[0], self.model.history
        own = None if offered is None else np.setdiff1d(self._codes[1][offered], -1)
        if self.model.about.reranking:
            return self._reranked_lists(k, own, unseen)
        top = top_lists(
            self.model.scorer,
            self.model.queries(users),
            k,
            lambda some: history.seen.take(some if unseen else some * 0 - 1),
            own,
        )
        return top.with_columns(item=self.log.items.encode(self.model.items.ids)[top["item"].to_numpy()])

    def _reranked_lists(self, k: int, offered: Ints | None, unseen: bool) -> pl.DataFrame:
        """As `recommend` gives them, with the re-rankers that were saved with the model."""
        candidates = None if offered is None else self.model.items.decode(offered)
        batches = self.model.recommend_batches(
            self.log.users.ids, k, candidates=candidates, include_seen=not unseen
        )
        lists = pl.concat(batches)
        user, item = self.log.users.encode(lists["user"]), self.log.items.encode(lists["item"])
        return pl.DataFrame({"user": user, "item": item, "rank": lists["rank"].cast(pl.Float64)})


@dataclass(frozen=True)
class TableScores:
    """A pair that the table lacks has the score NaN, and stands in no list."""

    # The user, the item and perhaps the list in the log's codes; score; merit; the item's place among equals.
    table: pl.DataFrame
    log: Log
    file: ScoreFile
    unknown_queries: int = 0  # that the file has and the log lacks

    uses_own_curve = False

    @property
    def is_by_query(self) -> bool:
        return "list" in self.table.columns

    @property
    def where(self) -> str:
        return self.file.pairs.table.where

    @property
    def scale_doubt(self) -> str | None:
        return "Ranks only put items in order." if self.file.holds_ranks else None

    @cached_property
    def _keyed(self) -> pl.DataFrame:
        known = self.table.filter(pl.col("item") >= 0)
        keys = pair_keys(known["user"].to_numpy(), known["item"].to_numpy())
        return known.drop("user", "item", "merit", "tiebreak").with_columns(key=keys)

    def _keys(self, rows: Rows) -> pl.DataFrame:
        """What these rows are matched by: their pair, and their query if both sides have one."""
        keys = pl.DataFrame({"key": rows.pair_keys()})
        if self.is_by_query and rows.list is not None:
            return keys.with_columns(list=rows.list.astype(np.int32, copy=False))
        return keys

    @cached_property
    def _row_by_row(self) -> bool:
        """A table that repeats the log's rows in order may score the same pair differently each time."""
        rows = self.log.rows
        roles = ("user", "item", "list") if self.is_by_query else ("user", "item")
        return all(np.array_equal(self.table[role], getattr(rows, role)) for role in roles)

    def check(self) -> None:
        """Refuse scores that cannot be told apart by their query, and scores of other rows than the log's."""
        if self._row_by_row:
            return
        query = None if self.is_by_query else unread_query(self.file.pairs.table, self.log)
        if query is not None:
            sides = (self._keyed, self._keys(self.log.rows))
            if any(side["key"].is_duplicated().any() for side in sides):
                raise UnreadQueryError(query, self.where)
        if self.log.schema.has_only_positives and not self.is_by_query and len(self._keyed):
            return  # such a log holds only hits, and lists of its items may well have none
        for rows in (self.log.rows, self.log.random):
            keys = self._keys(rows) if rows else None
            if keys is not None and len(keys.join(self._keyed, keys.columns, "semi")):
                return
        raise _no_match(self.file.pairs, self.log)

    def unjudged(self, rows: Rows) -> pl.DataFrame:
        """The table's results that are none of these rows, in the lists that the rows have."""
        askers = ["user", "list"] if self.is_by_query and rows.list is not None else ["user"]
        judged = pl.DataFrame({role: getattr(rows, role) for role in (*askers, "item")}).cast(pl.Int32)
        results = self.table.join(judged, judged.columns, "anti").join(judged, askers, "semi")
        return results.unique([*askers, "tiebreak"], keep="first")

    @cached_property
    def covers_all_pairs(self) -> bool:
        pairs = len(self.log.users) * len(self.log.items)
        return len(self.table) >= pairs and self._keyed["key"].n_unique() == pairs

    @cached_property
    def ranks_unobserved(self) -> bool:
        if self._row_by_row:
            return False
        observed = np.concatenate([rows.pair_keys() for rows in (self.log.rows, self.log.random) if rows])
        return (
            len(self._keyed) < len(self.table)
            or not self._keyed["key"].is_in(pl.Series(observed).implode()).all()
        )

    def score(self, rows: Rows) -> Floats:
        if rows is self.log.rows and self._row_by_row:
            return self.table["score"].to_numpy()
        distinct = self._keyed.unique()
        if not self._row_by_row and distinct.drop("score").n_unique() < len(distinct):
            what = "result of a query" if self.is_by_query else "pair"
            cure = f"Give one score for each {what}, or one for each row of the log, in the log's order."
            if "list" in self.log.columns and not self.is_by_query:
                cure += (
                    f" If they are for several queries, add the log's column {self.log.columns['list']!r}."
                )
            raise InputError(f"The scores give one {what} different values. {cure}")
        asked = self._keys(rows)
        if self._row_by_row or asked.width < distinct.width - 1:  # then some keys have several scores
            distinct = distinct.group_by(asked.columns).agg(pl.col("score").mean())
        return asked.join(distinct, asked.columns, "left", maintain_order="left")["score"].to_numpy()

    expected = score

    def trained_on(self, rows: Rows) -> Overlap:
        """Only the table's maker knows."""
        return Overlap(np.zeros(len(rows), bool), is_certain=False)

    @property
    def reorders(self) -> bool:
        return self.file.ranks is not None

    def merit(self, rows: Rows) -> Floats:
        return replace(self, table=self.table.with_columns(score="merit")).score(rows)

    def lists(self, k: int, offered: Ints | None = None, *, unseen: bool) -> pl.DataFrame:
        table = self.table.filter((pl.col("item") < 0) | pl.struct("user", "item").is_first_distinct())
        table = table if offered is None else table.filter(pl.col("item").is_in(pl.Series(offered).implode()))
        table = table.sort("tiebreak")  # so that equal scores owe nothing to the file's order or length
        rank = ranks(table["user"].to_numpy(), table["merit"].to_numpy())
        return table.select("user", "item", rank=rank.astype(float)).filter(rank <= k)


Scores: TypeAlias = ModelScores | TableScores


def widened(log: Log, pairs: Pairs) -> Log:
    """Logged propensities speak for all users and items, so a table may name some that have no row.

    Estimated propensities speak only for the ids that they were fitted on, and must not depend on the table.
    """
    if log.rows.propensity is None or ("user" not in pairs.frame.columns and not log.anonymous):
        return log
    users, items = pairs["user"].unique(maintain_order=True), pairs["item"].unique(maintain_order=True)
    if len(users) < len(log.users):
        return log
    is_complete = len(users) * len(items) == len(pairs.frame) and len(items) >= len(log.items)
    return log.extended(users, items if is_complete else items.clear())


def scores_for(source: Model | ScoreFile, data: PreparedLog) -> Scores:
    if isinstance(source, Model):
        return ModelScores(source, data)
    log = data.log.local()
    pairs = source.pairs
    users, items = threads().map(Coded.of, [pairs["user"], pairs["item"]])
    columns = {
        "user": log.users.encode(users),
        "item": log.items.encode(items),
        "score": source.scores,
        "merit": source.scores if source.ranks is None else -source.ranks,
        "tiebreak": as_text(items.values).rank("ordinal").to_numpy()[items.which],
    }
    table = pl.DataFrame(columns)
    unknown_queries = 0
    if log.lists is not None and source.query_column is not None:
        table = table.with_columns(list=log.lists.encode(pairs["list"]))
        unknown_queries = pairs["list"].filter(table["list"] < 0).drop_nulls().n_unique()
        table = table.filter(pl.col("list") >= 0)
        if not log.anonymous and "user" not in pairs.frame.columns:
            table = _for_each_asker(table, log)
    elif not (table["user"] >= 0).any():
        raise InputError(f"No user in {pairs.table.where} is in the log. Check that both use the same ids.")
    table = table.filter(pl.col("user") >= 0, pl.col("score").is_not_nan())
    scores = TableScores(table, log, source, unknown_queries)
    scores.check()
    return scores


def _for_each_asker(table: pl.DataFrame, log: Log) -> pl.DataFrame:
    """A query's scores hold for every user who ran it."""
    parts = [rows for rows in (log.rows, log.random) if rows and rows.list is not None]
    askers = pl.concat(pl.DataFrame({"list": rows.list, "user": rows.user}) for rows in parts)
    return table.drop("user").join(askers.cast(pl.Int32).unique(), "list", maintain_order="left")


def _no_match(pairs: Pairs, log: Log) -> InputError:
    roles = [role for role in ("user", "list", "item") if role in pairs.frame.columns]
    theirs = listing(pairs[role][0] for role in roles) if len(pairs.frame) else "empty"
    ours = listing(log.to_frame(log.rows.take(np.arange(1))).select(roles).row(0))
    return InputError(
        f"None of the {counted(len(pairs.frame), 'score')} in {pairs.table.where} is for a row of the log. They are "
        f"matched by {listing(log.columns[role] for role in roles)}. The first score's are {theirs}, and the first "
        f"row's are {ours}. Check that both use the same ids, and that the scores are for this log."
    )

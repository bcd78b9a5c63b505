"""Scores for a log's pairs, from one of our models or from anybody's table."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints, Mask
from evenhand.data.lists import pair_keys
from evenhand.data.log import Log, Rows
from evenhand.data.pairs import Pairs, read_pairs
from evenhand.data.table import Source
from evenhand.errors import InputError
from evenhand.evaluation.metrics import ranks
from evenhand.evaluation.toplists import top_lists
from evenhand.model.model import Model


@dataclass(frozen=True)
class ModelScores:
    model: Model
    log: Log
    covers_all_pairs = True
    ranks_unobserved = True

    @cached_property
    def _codes(self) -> tuple[Ints, Ints]:
        return self.model.users.encode(self.log.users.ids), self.model.items.encode(self.log.items.ids)

    def translated(self, rows: Rows) -> Rows:
        return replace(rows, user=self._codes[0][rows.user], item=self._codes[1][rows.item])

    def score(self, rows: Rows) -> Floats:
        own = self.translated(rows)
        return self.model.scorer.score(own.user, own.item, rows.context)

    def trained_on(self, rows: Rows, *, is_sample: bool) -> Mask:
        own, history = self.translated(rows), self.model.history
        logged = history.in_log(own)
        # A random sample meets a few logged pairs by chance. If it meets most, it is that log.
        return history.in_sample(own) | (logged & (not is_sample or logged.mean() > 0.5))

    def lists(self, k: int, *, unseen: bool) -> pl.DataFrame:
        """User, item (−1 if the log lacks it) and rank, in the log's codes."""
        users, history = self._codes[0], self.model.history
        top = top_lists(
            self.model.scorer, users, k, lambda some: history.seen.take(some if unseen else some * 0 - 1)
        )
        return top.with_columns(item=self.log.items.encode(self.model.items.ids)[top["item"].to_numpy()])


@dataclass(frozen=True)
class TableScores:
    """A pair that the table lacks has the score NaN, and stands in no list."""

    table: pl.DataFrame  # user, item and score, in the log's codes
    log: Log

    @cached_property
    def _keyed(self) -> pl.DataFrame:
        known = self.table.filter(pl.col("item") >= 0)
        keys = pair_keys(known["user"].to_numpy(), known["item"].to_numpy())
        return pl.DataFrame({"key": keys, "score": known["score"]})

    @cached_property
    def _row_by_row(self) -> bool:
        """A table that repeats the log's rows in order may score the same pair differently each time."""
        rows = self.log.rows
        return all(np.array_equal(self.table[role], getattr(rows, role)) for role in ("user", "item"))

    @cached_property
    def covers_all_pairs(self) -> bool:
        return self._keyed["key"].n_unique() == len(self.log.users) * len(self.log.items)

    @cached_property
    def ranks_unobserved(self) -> bool:
        observed = np.concatenate([rows.pair_keys() for rows in (self.log.rows, self.log.random) if rows])
        return (
            len(self._keyed) < len(self.table)
            or not self._keyed["key"].is_in(pl.Series(observed).implode()).all()
        )

    def score(self, rows: Rows) -> Floats:
        if rows is self.log.rows and self._row_by_row:
            return self.table["score"].to_numpy()
        distinct = self._keyed.unique()
        if not self._row_by_row and distinct["key"].is_duplicated().any():
            raise InputError(
                "The scores give one pair different values. Give one score for each pair, "
                "or one for each row of the log, in the log's order."
            )
        asked = pl.DataFrame({"key": rows.pair_keys()})
        means = distinct.group_by("key").mean() if self._row_by_row else distinct
        return asked.join(means, "key", "left", maintain_order="left")["score"].to_numpy()

    def trained_on(self, rows: Rows, *, is_sample: bool) -> None:
        """Only the table's maker knows."""

    def lists(self, k: int, *, unseen: bool) -> pl.DataFrame:
        table = self.table.filter((pl.col("item") < 0) | pl.struct("user", "item").is_first_distinct())
        rank = ranks(table["user"].to_numpy(), table["score"].to_numpy())
        return table.select("user", "item", rank=rank.astype(float)).filter(rank <= k)


Scores: TypeAlias = ModelScores | TableScores


def read_scores(source: Source, log: Log) -> Pairs:
    needs = ("item", "score") if log.anonymous else ("user", "item", "score")
    return read_pairs(source, "the scores", dict(log.columns), needs=needs)


def widened(log: Log, pairs: Pairs) -> Log:
    """A table that scores every user for every item defines the population, even where the log has no row."""
    users, items = pairs["user"].unique(maintain_order=True), pairs["item"].unique(maintain_order=True)
    if (
        len(users) * len(items) != len(pairs.frame)
        or len(users) < len(log.users)
        or len(items) < len(log.items)
    ):
        return log
    return log.extended(users, items)


def scores_for(source: Model | Pairs, log: Log) -> Scores:
    if isinstance(source, Model):
        return ModelScores(source, log)
    columns = {"user": log.users.encode(source["user"]), "item": log.items.encode(source["item"])}
    table = pl.DataFrame(columns | {"score": source.numbers("score")}).filter(pl.col("user") >= 0)
    if table.is_empty():
        raise InputError(f"No user in {source.table.where} is in the log. Check that both use the same ids.")
    return TableScores(table.filter(pl.col("score").is_not_nan()), log)

"""Validation by the outcome that a fit expects for each held row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.evaluation.metric import Scored
from evenhand.model.model import Model
from evenhand.scoring.batch import BatchScorer
from evenhand.selection.validation.base import K, References, Scores, Validation
from evenhand.selection.validation.folds import Fold, Split

REFERENCE_PAIRS = 100_000  # at most; each trial scores them
MOST_REFERENCES = 20  # for one row; its place in the list is then known to about a tenth


@dataclass(frozen=True)
class PointwiseValidation(Validation):
    """A prediction is a held row's expected outcome, so more is better liked."""

    def predict(self, scorer: BatchScorer, fold: Fold) -> Floats:
        rows = self.held.take(fold.test)
        slots = rows.position if self.uses_own_curves else None
        return scorer.expect(fold.queries(rows.user, rows.context), rows.item, slots)

    def predict_as_served(self, model: Model, fold: Fold) -> Floats:
        """From 0 to 1, with 1 at the top. Each user's held rows are candidates or, with no users, each list's."""
        log = self.log
        asker = "list" if log.anonymous else "user"
        keys = [asker, "item"]
        shown = log.to_frame(self.held.take(fold.test)).select(*keys, *log.schema.features)
        options: dict[str, Any] = {"candidates": shown, "include_seen": True}
        ranked = shown.select(keys)
        # Floors act on a list of the usual length. The other rows follow in the order of a whole list.
        for name, k in (("in_top", K), ("in_whole", len(shown))):
            lists = pl.concat(model.recommend_batches(None, k, **options))
            ranks = lists.select(*keys, pl.col("rank").alias(name))
            ranked = ranked.join(ranks, keys, "left", maintain_order="left")
        rank = pl.coalesce("in_top", K + pl.col("in_whole")).rank().over(asker)
        return ranked.select(1 - (rank - 0.5) / pl.len().over(asker)).to_series().to_numpy()

    def score(self, scorer: BatchScorer, fold: Fold) -> Scores:
        rows = self.held.take(fold.test)
        predictions = self.predict(scorer, fold)
        raw = scorer.raw(fold.queries(rows.user, rows.context), rows.item)
        if not self.is_on_sample or self.log.anonymous:
            return Scores(predictions, raw)
        return Scores(predictions, raw, references=self._references(scorer, fold))

    def joined(self, by_fold: Sequence[Scores]) -> Scores:
        gathered = self.split.gathered
        predictions = gathered([scores.predictions for scores in by_fold])
        raw = gathered([scores.raw for scores in by_fold])
        parts = [scores.references for scores in by_fold if scores.references]
        if not parts:
            return Scores(predictions, raw)
        references = References(
            raw=gathered([part.raw for part in parts]),
            scores=gathered([part.scores for part in parts]),
        )
        return Scores(predictions, raw, references=references)

    @property
    def calibrates(self) -> bool:
        return self.is_on_sample

    @property
    def uses_own_curves(self) -> bool:
        """With no curve from the log, a model that has its own is judged by the clicks which that implies."""
        return self.held.position is not None and self.examination is None and self.metric.is_error

    @property
    def rows_in_words(self) -> str:
        if self.is_on_sample:
            return "the random sample"
        rows = "held-out rows of the log, among the items that each user was shown"
        if self.log.anonymous:
            rows = "held-out lists"
        return rows if self.examination is None else f"{rows}, corrected for position"

    def _with_predictions(self, scored: Scored, predictions: Floats) -> Scored:
        return replace(scored, score=predictions)

    @cached_property
    def _reference_rows(self) -> Ints:
        return own_and_reference_rows(self.split)

    def _references(self, scorer: BatchScorer, fold: Fold) -> References:
        table = self._reference_rows[fold.test]
        rows = self.held.take(table.ravel())
        users = self.held.user[fold.test].repeat(table.shape[1])
        queries = fold.queries(users, rows.context)
        raw = scorer.raw(queries, rows.item)
        link = scorer.shared_link
        scores = scorer.score_pairs(queries, rows.item) if link is None else link(raw)
        return References(raw.reshape(table.shape), scores.reshape(table.shape))


def own_and_reference_rows(split: Split) -> Ints:
    """For each row of a random sample: itself, then others whose items show where its own stands in a list.

    A sample has too few rows of each user to compare those with each other.
    """
    rows = len(split.held)
    count = int(np.clip(REFERENCE_PAIRS // rows, 1, MOST_REFERENCES))
    others = np.random.default_rng(split.seed).integers(rows, size=(rows, count))
    return np.column_stack([np.arange(rows), others])

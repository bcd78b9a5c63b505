"""Validation by where each held row's item stands in its user's list from the whole catalogue."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.errors import DataWarning
from evenhand.evaluation.metric import Metric, Scored
from evenhand.evaluation.toplists import ranks_in, ranks_in_table
from evenhand.model.model import Model
from evenhand.scoring.batch import BatchScorer, pool_depth
from evenhand.scoring.capabilities import FoldsIn
from evenhand.scoring.own_fold_in import answering_visits
from evenhand.selection.validation.base import Scores, Validation
from evenhand.selection.validation.folds import Fold

HIGH_RECALL = 0.8


@dataclass(frozen=True)
class RankingValidation(Validation):
    """A prediction is a held row's rank among the items that its user lacks: 1 at the top, infinite if unlisted."""

    offered: Ints | None = None  # the items that held rows are ranked among, if not all
    is_metric_given: bool = False

    def predict(self, scorer: BatchScorer, fold: Fold) -> Floats:
        return self._ranks(self._lists(scorer, fold, self.metric.k), fold)

    def predict_as_served(self, model: Model, fold: Fold) -> Floats:
        rows = self.held.take(fold.test)
        users = model.users.decode(self._users(fold))
        offered = None if self.offered is None else model.items.decode(self.offered)
        histories = None
        if fold.brought is not None and model.scorer.offers(FoldsIn):
            histories = replace(fold.train.log.local(), rows=fold.brought, unmerged=None, passed_over=None)
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # that a model ignores histories
            lists = pl.concat(
                model.recommend_batches(users, self.metric.k, candidates=offered, histories=histories)
            )
        coded = {
            "user": model.users.encode(lists["user"]),
            "item": model.items.encode(lists["item"]),
            "rank": lists["rank"].cast(pl.Float64),
        }
        return ranks_in(pl.DataFrame(coded), rows.user, rows.item)

    def score(self, scorer: BatchScorer, fold: Fold) -> Scores:
        """The lists are deeper than the metric's, since an average may lift an item from further down."""
        depth = pool_depth(self.metric.k)
        lists = self._lists(scorer, fold, depth)
        row, place = np.nonzero(lists >= 0)
        listed = lists[row, place]
        items = np.full((len(lists), depth), -1, np.int32)
        items[row, place] = listed
        raw = np.full(items.shape, np.nan, np.float32)
        raw[row, place] = answering_visits(scorer).raw(fold.queries(self._users(fold)).take(row), listed)
        return Scores(self._ranks(items, fold), raw, items)

    def joined(self, by_fold: Sequence[Scores]) -> Scores:
        """Each fold's lists follow those of the fold before."""
        return Scores(
            predictions=self.split.gathered([scores.predictions for scores in by_fold]),
            raw=np.vstack([scores.raw for scores in by_fold]),
            items=np.vstack([scores.items for scores in by_fold if scores.items is not None]),
        )

    def list_of_each_row(self) -> Ints:
        """For each held row, which of the `joined` lists is its user's."""
        lists = np.empty(len(self.held), np.intp)
        start = 0
        for fold in self.folds:
            lists[fold.test] = start + self._list_in_fold(fold)
            start += len(self._users(fold))
        return lists

    def with_ndcg_if_saturated(self, best: float) -> RankingValidation:
        """If the `best` fit recalls nearly all, the default metric cannot tell fits apart. NDCG sees their order."""
        may_change = self.metric.base == "recall" and not self.is_metric_given and self.propensity is None
        if not may_change or best < HIGH_RECALL:
            return self
        return replace(self, metric=Metric("ndcg", self.metric.k))

    def _with_predictions(self, scored: Scored, predictions: Floats) -> Scored:
        return replace(scored, rank=predictions)

    def _users(self, fold: Fold) -> Ints:
        return np.unique(self.held.user[fold.test])

    def _list_in_fold(self, fold: Fold) -> Ints:
        """For each of the fold's held rows, its user's place in `_users`."""
        return np.unique(self.held.user[fold.test], return_inverse=True)[1]

    def _lists(self, scorer: BatchScorer, fold: Fold, k: int) -> Ints:
        """The top k items of each user with held rows, padded with −1."""
        users = self._users(fold)
        return answering_visits(scorer).top(fold.queries(users), k, self.offered, fold.barred.take(users))[0]

    def _ranks(self, lists: Ints, fold: Fold) -> Floats:
        return ranks_in_table(lists, self._list_in_fold(fold), self.held.item[fold.test])

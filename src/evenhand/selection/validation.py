"""Held-out rows that say which fit is better, from the best evidence that the log has."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evenhand.arrays import Floats, Ints, Mask
from evenhand.data.log import BaseLog, Log
from evenhand.data.rows import Rows, scrambled
from evenhand.data.splits import some_users
from evenhand.errors import InputError
from evenhand.evaluation.intervals import Interval, Tally, units_of
from evenhand.evaluation.metric import Metric, Scored
from evenhand.evaluation.toplists import covered_items, ranks_in_table
from evenhand.model.prepared import PreparedLog
from evenhand.propensity import Evidence, effective_size
from evenhand.scoring.batch import BatchScorer, Queries
from evenhand.selection.folds import Fold, holds_out_new_items, log_folds, sample_folds

HIGH_RECALL = 0.8
LEAST_HELD_ROWS = 20  # with fewer, no interval could tell any two fits apart
MOST_TUNING_ROWS = 1_000_000  # more would seldom change which settings win
MOST_SEARCH_ROWS = 200_000  # fewer with row features and no users, where each setting is fitted once a fold
ROWS_PER_SECOND = 20_000  # of a time budget: about what a comparison gets through on two cores
REFERENCE_PAIRS = 100_000  # at most; each trial scores them
MOST_REFERENCES = 20  # for one row; its place in the list is then known to about a tenth
OUTER_FOLDS = 5  # each choice is made on four fifths of the held rows, so it is much like the final one


@dataclass(frozen=True)
class Validation:
    data: PreparedLog  # the whole log, or some of its users if it is large
    held: Rows
    folds: list[Fold]
    evidence: Evidence
    metric: Metric
    seed: int
    is_metric_given: bool
    propensity: Floats | None = None  # of each held row, clipped
    ranks_catalogue: bool = False  # whether held rows are ranked among all that their user lacks
    common: PreparedLog | None = None  # for a method that ignores the random sample, one fit serves all folds
    offered: Ints | None = None  # the items that held rows are ranked among, if not all
    converts: bool = False
    assumed_curve: tuple[float, ...] | None = None  # in place of the log's; empty to ignore position

    @classmethod
    def of(
        cls,
        data: PreparedLog,
        metric_name: str | None,
        seed: int,
        budget: float | None,
        *,
        order_only: bool = False,
    ) -> Validation | None:
        """None if the log is too small to hold anything out. With `order_only`, errors would mean nothing."""
        most = MOST_SEARCH_ROWS if data.log.anonymous and data.log.schema.features else MOST_TUNING_ROWS
        log = some_users(data.log, seed, int(min(most, max(10, budget or np.inf) * ROWS_PER_SECOND)))
        if log is not data.log:
            data = PreparedLog(log, curve=data.curve)
        schema, has_sample = log.schema, log.random is not None and len(log.random) >= LEAST_HELD_ROWS
        has_negatives = has_sample and not log.sample_has_only_positives
        # Positives have no negatives to be ranked against. A model of what people pick is judged the same way.
        is_picks = schema.has_only_positives or (order_only and schema.has_ratings and schema.has_users)
        metric = Metric.named(metric_name or _default_metric(log, is_picks and not has_negatives, order_only))
        _check(metric, log, has_negatives, order_only)
        ranks_catalogue, is_given = is_picks and not has_negatives and bool(metric.k), metric_name is not None
        if has_sample:
            held, folds, common = sample_folds(data, seed)
            offered = covered_items(held) if ranks_catalogue else None
            return cls(
                data,
                held,
                folds,
                "random sample",
                metric,
                seed,
                is_given,
                None,
                ranks_catalogue,
                common,
                offered,
            )
        held, folds = log_folds(data, seed, for_lists=ranks_catalogue)
        if len(log) < LEAST_HELD_ROWS or not folds:
            return None
        # Guessed weights for popularity choose no better among lists than none do.
        is_guess = ranks_catalogue and "propensity" not in log.columns
        # Items that had left the catalogue by then would crowd the new ones out of the lists.
        offered = np.unique(held.item) if ranks_catalogue and holds_out_new_items(data) else None
        if is_guess or not metric.takes_weights(ranks_catalogue) or metric.is_per_list(log):
            return cls(
                data, held, folds, "biased log", metric, seed, is_given, None, ranks_catalogue, None, offered
            )
        chances = data.with_random(None).propensities()
        return cls(
            data,
            held,
            folds,
            chances.evidence,
            metric,
            seed,
            is_given,
            chances.clipped(held),
            ranks_catalogue,
            offered=offered,
        )

    @property
    def log(self) -> Log:
        return self.data.log.local()

    @cached_property
    def examination(self) -> Floats | None:
        """On a log with a position effect, fits are judged by the clicks that they imply in each slot."""
        if self.held.position is None:
            return None
        curve = self.data.examination_by_slot if self.assumed_curve is None else self.assumed_curve
        return np.array(curve)[self.held.position] if curve else None

    def sharpened(self, best: float) -> Validation:
        """Where the best fit recalls nearly all, the default metric cannot tell fits apart. NDCG sees their order."""
        if (
            self.is_metric_given
            or self.metric.base != "recall"
            or self.propensity is not None
            or best < HIGH_RECALL
        ):
            return self
        return replace(self, metric=Metric("ndcg", self.metric.k))

    def of_conversions(self) -> Validation:
        """The same folds, judged on whether the clicked rows converted."""
        clicked = self.held.outcome > 0
        place = np.cumsum(clicked) - 1
        return replace(
            self,
            held=replace(self.log, rows=self.held).conversions().rows,
            folds=[Fold(fold.train, place[fold.test[clicked[fold.test]]]) for fold in self.folds],
            propensity=None if self.propensity is None else self.propensity[clicked],
            converts=True,
        )

    def queries(self, fold: Fold) -> Queries:
        rows = self.held.take(fold.test)
        return Queries(rows.user, fold.seen, len(self.log.items), rows.context)

    def predict(self, scorer: BatchScorer, fold: Fold) -> Floats:
        """For each of the fold's held rows, its expected outcome or else its rank."""
        rows = self.held.take(fold.test)
        if self.ranks_catalogue:
            return ranks_in_table(self.lists(scorer, fold, self.metric.k), self.list_of(fold), rows.item)
        return scorer.expect(self.queries(fold), rows.item, rows.position if self.uses_own_curves else None)

    @property
    def uses_own_curves(self) -> bool:
        """With no curve from the log, a model that has its own is judged by the clicks which that implies."""
        return self.held.position is not None and self.examination is None and self.metric.is_error

    @cached_property
    def reference_rows(self) -> Ints | None:
        """For each row of a random sample, some others whose items show where its own stands in its user's list.

        A sample has too few rows of each user to compare those with each other.
        """
        if self.evidence != "random sample" or self.ranks_catalogue or self.log.anonymous:
            return None
        rows = len(self.held)
        count = int(np.clip(REFERENCE_PAIRS // rows, 1, MOST_REFERENCES))
        return np.random.default_rng(self.seed).integers(rows, size=(rows, count))

    def own_and_reference_pairs(self, fold: Fold) -> tuple[Queries, Ints]:
        """For each of the fold's held rows, its user with its own item and then with each reference item."""
        assert self.reference_rows is not None
        donors = np.column_stack([fold.test, self.reference_rows[fold.test]])
        rows = self.held.take(donors.ravel())
        users = self.held.user[fold.test].repeat(donors.shape[1])
        return Queries(users, fold.seen, len(self.log.items), rows.context), rows.item

    def listed_users(self, fold: Fold) -> Queries:
        return Queries(np.unique(self.held.user[fold.test]), fold.seen, len(self.log.items))

    def list_of(self, fold: Fold) -> Ints:
        """For each of the fold's held rows, which of its `lists` is that user's."""
        return np.unique(self.held.user[fold.test], return_inverse=True)[1]

    def lists(self, scorer: BatchScorer, fold: Fold, k: int) -> Ints:
        """The top k items of each user with held rows, padded with −1."""
        queries = self.listed_users(fold)
        return scorer.top(queries, k, self.offered, fold.barred.take(queries.users))[0]

    def tally(self, predictions: Floats) -> Tally:
        """The metric of all held rows, by the code that `evaluate` reports it with."""
        if not self._is_tallied_by_fold:
            return self._tally(self._scored, predictions)
        tallies = [
            self._tally(scored, predictions[fold.test])
            for scored, fold in zip(self._scored_by_fold, self.folds, strict=True)
        ]
        top, bottom = np.sum([(tally.top, tally.bottom) for tally in tallies], axis=0)
        return replace(tallies[0], top=top, bottom=bottom)

    @property
    def _is_tallied_by_fold(self) -> bool:
        """A user's rows are ranked together only if one fit scored them.

        The fit that lacks a user's click expects less of that user, so across fits the click would rank low.
        """
        return self.metric.is_per_user and not self.metric.is_per_list(self.log)

    @cached_property
    def _scored(self) -> Scored:
        return self._unscored(np.arange(len(self.held)))

    @cached_property
    def _scored_by_fold(self) -> list[Scored]:
        return [self._unscored(fold.test) for fold in self.folds]

    def _unscored(self, which: Ints) -> Scored:
        """Some held rows with their weights, still without predictions."""
        scored = Scored.of(self.log, self.held.take(which), np.zeros(len(which)))
        if self.examination is not None:
            scored = replace(scored, examination=self.examination[which])
        return scored if self.propensity is None else scored.debiased(self.propensity[which])

    def _tally(self, scored: Scored, predictions: Floats) -> Tally:
        if self.ranks_catalogue:
            return self.metric.tally(replace(scored, rank=predictions))
        return self.metric.tally(replace(scored, score=predictions))

    def cost(self, tally: Tally, rows: Mask) -> float:
        """The metric on the units of these rows, with its sign turned so that less is better."""
        value = self._among(tally, rows).value
        return float(np.nan_to_num(value if self.metric.is_error else -value))

    def gain(self, tally: Tally, over: Tally, level: float = 0.95) -> Interval:
        """The paired difference, with its sign turned so that above 0 is better."""
        return over.minus(tally, level) if self.metric.is_error else tally.minus(over, level)

    def beats(self, tally: Tally, incumbent: Tally, rows: Mask, level: float) -> bool:
        return self.gain(self._among(tally, rows), self._among(incumbent, rows), level).low > 0

    def _among(self, tally: Tally, rows: Mask) -> Tally:
        unit, units = units_of(self.log, self.held)
        return tally.among(np.bincount(unit[rows], minlength=units) > 0) if len(tally.top) == units else tally

    @cached_property
    def outer_folds(self) -> list[Mask]:
        """The held rows, split by unit. What is reported on one outer fold was chosen on the others."""
        fold = scrambled(units_of(self.log, self.held)[0] + np.int64(self.seed << 31)) % np.uint64(
            OUTER_FOLDS
        )
        return [fold == n for n in np.unique(fold)]

    def summary(self) -> dict[str, float]:
        weights = np.ones(len(self.held)) if self.propensity is None else 1 / self.propensity
        return {"rows": len(self.held), "effective_sample_size": effective_size(weights)}


def _default_metric(log: BaseLog, ranks_catalogue: bool, order_only: bool) -> str:
    if ranks_catalogue:
        return "recall@10"
    if order_only or log.schema.has_only_positives:
        return "auc"
    if log.schema.has_ratings and log.anonymous and "list" in log.columns:  # judgements of a query's results
        return "ndcg@10"
    return "mse" if log.schema.has_ratings else "log_loss"


def _check(metric: Metric, log: BaseLog, has_negatives: bool, order_only: bool) -> None:
    metric.check(log)
    if log.schema.has_only_positives and not has_negatives and not metric.k:
        raise InputError(
            f"{metric} cannot choose among fits of this log. Use a metric of lists, such as recall@10."
        )
    if metric.is_error and order_only and not log.schema.has_only_positives:
        raise InputError(
            f"This method's scores only put items in order, so {metric} cannot judge it. Use auc."
        )
    if metric.base == "bias":
        raise InputError(f"{metric} cannot choose among fits of this log. Use mse or mae.")

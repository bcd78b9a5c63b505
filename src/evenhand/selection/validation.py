"""Held-out rows that say which fit is better, from the best evidence that the log has."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evenhand.arrays import Floats, Ints, Mask
from evenhand.data.csr import CSRIndex
from evenhand.data.log import BaseLog, Log
from evenhand.data.overlap import without_pairs
from evenhand.data.rows import Rows, scrambled
from evenhand.data.splits import some_users, split_draws
from evenhand.errors import InputError
from evenhand.evaluation.intervals import Interval, Tally, units_of
from evenhand.evaluation.metric import Metric, Scored
from evenhand.evaluation.toplists import ranks_in_top
from evenhand.model.batch import BatchScorer, Queries
from evenhand.model.history import seen_in
from evenhand.model.prepared import PreparedLog
from evenhand.propensity import Evidence, effective_size

LEAST_HELD_ROWS = 20  # with fewer, no interval could tell any two fits apart
ENOUGH_HELD_ROWS = 20_000  # a mean squared error is then known to about 1%, so no more folds are fitted
MOST_TUNING_ROWS = 1_000_000  # more would seldom change which settings win
ROWS_PER_SECOND = 20_000  # of a time budget: about what a comparison gets through on two cores
SAMPLE_FOLDS = 3  # few, since each is another fit of the whole log
LOG_FOLDS = 10  # many, so that each fit sees nearly as many rows as the final one
OUTER_FOLDS = 5  # each choice is made on four fifths of the held rows, so it is much like the final one
# If leaving out all pairs of the sample keeps this share of the log, one fit can serve all its folds.
LEAST_COMMON_SHARE = 0.8


@dataclass(frozen=True)
class Fold:
    train: PreparedLog
    test: Ints  # into Validation.held

    @cached_property
    def seen(self) -> CSRIndex:
        return seen_in(self.train.log)


@dataclass(frozen=True)
class Validation:
    data: PreparedLog  # the whole log, or some of its users if it is large
    held: Rows
    folds: list[Fold]
    evidence: Evidence
    metric: Metric
    seed: int
    propensity: Floats | None = None  # of each held row, clipped
    ranks_catalogue: bool = False  # whether held rows are ranked among all that their user lacks
    common: Fold | None = None  # for a method that ignores the random sample, one fold can stand for all
    converts: bool = False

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
        log = some_users(
            data.log, seed, int(min(MOST_TUNING_ROWS, max(10, budget or np.inf) * ROWS_PER_SECOND))
        )
        if log is not data.log:
            data = PreparedLog(log, curve=data.curve)
        schema, has_sample = log.schema, log.random is not None and len(log.random) >= LEAST_HELD_ROWS
        # Positives have no negatives to be ranked against. A model of what people pick is judged the same way.
        is_picks = schema.has_only_positives or (order_only and schema.has_ratings and schema.has_users)
        metric = Metric.named(metric_name or _default_metric(log, is_picks and not has_sample, order_only))
        _check(metric, log, has_sample, order_only)
        if has_sample:
            return cls._on_sample(data, metric, seed)
        if len(log) < LEAST_HELD_ROWS:
            return None
        return cls._on_log(data, metric, seed, ranks_catalogue=is_picks and bool(metric.k))

    @classmethod
    def _on_sample(cls, data: PreparedLog, metric: Metric, seed: int) -> Validation:
        """A row is judged by fits that saw no logged row of its pair, which might be a copy of it."""
        log, sample = data.log, data.log.random
        assert sample is not None
        part = (split_draws(log, sample, seed) * SAMPLE_FOLDS).astype(int)
        # With no users a pair is a whole item, so there only the copies themselves can be left out.
        rest = log if log.anonymous else without_pairs(log, sample)
        common = data.part(rest) if rest is not None and len(rest) >= LEAST_COMMON_SHARE * len(log) else None
        folds = []
        for n in np.unique(part):
            train = common or data.part(without_pairs(log, sample.take(part == n)) or log)
            folds.append(Fold(train.with_random(sample.take(part != n)), np.flatnonzero(part == n)))
        single = None if common is None else Fold(common.with_random(None), np.arange(len(sample)))
        return cls(data, sample, folds, "random sample", metric, seed, common=single)

    @classmethod
    def _on_log(cls, data: PreparedLog, metric: Metric, seed: int, *, ranks_catalogue: bool) -> Validation:
        log = data.log.local()
        part = (split_draws(log, log.rows, seed) * LOG_FOLDS).astype(int)
        used = int(np.ceil(LOG_FOLDS * ENOUGH_HELD_ROWS / len(log)))
        held, held_part = log.rows.take(part < used), part[part < used]
        folds = [
            Fold(data.part(log.take(part != n)), np.flatnonzero(held_part == n)) for n in np.unique(held_part)
        ]
        if not metric.takes_weights(ranks_catalogue):
            return cls(data, held, folds, "biased log", metric, seed, ranks_catalogue=ranks_catalogue)
        chances = data.with_random(None).propensities()
        return cls(data, held, folds, chances.evidence, metric, seed, chances.clipped(held), ranks_catalogue)

    @property
    def log(self) -> Log:
        return self.data.log.local()

    @cached_property
    def examination(self) -> Floats | None:
        """On a log with a position effect, fits are judged by the clicks that they imply in each slot."""
        has_curve = self.held.position is not None and self.data.examination_by_slot
        return self.data.examination(self.held) if has_curve else None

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
            return ranks_in_top(scorer, rows, self.metric.k, fold.seen, len(self.log.items))
        # With no curve from the log, a model that has its own is judged by the clicks which that implies.
        slots = rows.position if self.examination is None and self.metric.is_error else None
        return scorer.expect(self.queries(fold), rows.item, slots)

    def tally(self, predictions: Floats) -> Tally:
        """The metric of all held rows, by the code that `evaluate` reports it with."""
        if self.ranks_catalogue and self.propensity is None:
            # Each fold has lists of its own, so a user's figure is their mean over the folds.
            tallies = [self._tally(self.held.take(fold.test), predictions[fold.test]) for fold in self.folds]
            top, bottom = np.sum([(tally.top, tally.bottom) for tally in tallies], axis=0)
            return replace(tallies[0], top=top, bottom=bottom)
        return self._tally(self.held, predictions)

    def _tally(self, rows: Rows, predictions: Floats) -> Tally:
        rank = predictions if self.ranks_catalogue else None
        scored = replace(Scored.of(self.log, rows, predictions), rank=rank, examination=self.examination)
        return self.metric.tally(scored if self.propensity is None else scored.debiased(self.propensity))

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
    return "mse" if log.schema.has_ratings else "log_loss"


def _check(metric: Metric, log: BaseLog, has_sample: bool, order_only: bool) -> None:
    metric.check(log)
    if log.schema.has_only_positives and not has_sample and not metric.k:
        raise InputError(
            f"{metric} cannot choose among fits of this log. Use a metric of lists, such as recall@10."
        )
    if metric.is_error and order_only and not log.schema.has_only_positives:
        raise InputError(
            f"This method's scores only put items in order, so {metric} cannot judge it. Use auc."
        )
    if metric.base == "bias":
        raise InputError(f"{metric} cannot choose among fits of this log. Use mse or mae.")

"""Held-out rows that say which fit is better: from the best evidence that the log has."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evenhand.arrays import Floats, Ints, Mask
from evenhand.data.csr import CSRIndex
from evenhand.data.log import Log, Rows, scrambled
from evenhand.data.overlap import without_pairs
from evenhand.data.splits import some_users, split_draws
from evenhand.errors import InputError
from evenhand.evaluation.intervals import Interval, Tally, units_of
from evenhand.evaluation.metric import Metric, Scored
from evenhand.evaluation.toplists import ranks_in_top
from evenhand.model.scorer import Scorer
from evenhand.propensity import Evidence, effective_size, propensities
from evenhand.propensity.position import seen_by_slot, seen_in

LEAST_HELD_ROWS = 20
ENOUGH_HELD_ROWS = 20_000
MOST_TUNING_ROWS = 1_000_000
ROWS_PER_SECOND = 20_000  # of a time budget
SAMPLE_FOLDS = 3
LOG_FOLDS = 10
OUTER_FOLDS = 5
# If leaving out all pairs of the sample keeps this share of the log, one fit can serve all its folds.
LEAST_COMMON_SHARE = 0.8


@dataclass(frozen=True)
class Fold:
    train: Log
    test: Ints  # into Validation.held


@dataclass(frozen=True)
class Validation:
    log: Log  # the whole log, or some of its users if it is large
    held: Rows
    weight: Floats
    folds: list[Fold]
    evidence: Evidence
    metric: Metric
    seed: int
    ranks_catalogue: bool = False  # whether held rows are ranked among all that their user lacks
    common: Log | None = None  # the rows that all folds of a random sample train on, if they share them
    converts: bool = False

    @classmethod
    def of(
        cls, log: Log, metric_name: str | None, seed: int, budget: float | None, *, order_only: bool = False
    ) -> Validation | None:
        """None if the log is too small to hold anything out. With `order_only`, errors would mean nothing."""
        log = some_users(log, seed, int(min(MOST_TUNING_ROWS, max(10, budget or np.inf) * ROWS_PER_SECOND)))
        has_sample = log.random is not None and len(log.random) >= LEAST_HELD_ROWS
        # Positives have no negatives to be ranked against. A model of what people pick is judged the same way.
        is_picks = log.feedback == "positives" or (
            order_only and log.feedback == "ratings" and not log.anonymous
        )
        metric = Metric.named(metric_name or _default_metric(log, is_picks and not has_sample, order_only))
        metric.check(log)
        if log.feedback == "positives" and not has_sample and not metric.k:
            raise InputError(
                f"{metric} cannot choose among fits of this log. Use a metric of lists, such as recall@10."
            )
        if metric.is_error and order_only and log.feedback != "positives":
            raise InputError(
                f"This method's scores only put items in order, so {metric} cannot judge it. Use auc."
            )
        if metric.base == "bias":
            raise InputError(f"{metric} cannot choose among fits of this log. Use mse or mae.")
        if has_sample:
            return cls._on_sample(log, metric, seed)
        if len(log) < LEAST_HELD_ROWS:
            return None
        return cls._on_log(log, metric, seed, ranks_catalogue=is_picks and bool(metric.k))

    @classmethod
    def _on_sample(cls, log: Log, metric: Metric, seed: int) -> Validation:
        """A row is judged by fits that saw no logged row of its pair, which might be a copy of it."""
        sample = log.random
        assert sample is not None
        part = (split_draws(log, sample, seed) * SAMPLE_FOLDS).astype(int)
        # With no users a pair is a whole item, so there only the copies themselves can be left out.
        common = log if log.anonymous else without_pairs(log, sample)
        if common is not None and len(common) < LEAST_COMMON_SHARE * len(log):
            common = None
        folds = []
        for n in np.unique(part):
            train = common or without_pairs(log, sample.take(part == n)) or log
            folds.append(Fold(train.with_random(sample.take(part != n)), np.flatnonzero(part == n)))
        return cls(log, sample, np.ones(len(sample)), folds, "random sample", metric, seed, common=common)

    @classmethod
    def _on_log(cls, log: Log, metric: Metric, seed: int, *, ranks_catalogue: bool) -> Validation:
        part = (split_draws(log, log.rows, seed) * LOG_FOLDS).astype(int)
        used = int(np.ceil(LOG_FOLDS * ENOUGH_HELD_ROWS / len(log)))
        held, held_part = log.rows.take(part < used), part[part < used]
        folds = [Fold(log.take(part != n), np.flatnonzero(held_part == n)) for n in np.unique(held_part)]
        if metric.k and not (ranks_catalogue and metric.base == "recall"):
            # No weights can debias the other metrics of lists.
            return cls(log, held, np.ones(len(held)), folds, "biased log", metric, seed, ranks_catalogue)
        chances = propensities(log.with_random(None) if log.random else log)
        return cls(
            log, held, 1 / chances.clipped(held), folds, chances.evidence, metric, seed, ranks_catalogue
        )

    @cached_property
    def seen(self) -> Floats | None:
        """On a log with a position effect, fits are judged by the clicks that they imply in each slot."""
        return (
            seen_in(self.log, self.held)
            if self.held.position is not None and seen_by_slot(self.log)
            else None
        )

    def of_conversions(self) -> Validation:
        """The same folds, judged on whether the clicked rows converted."""
        clicked = self.held.outcome > 0
        place = np.cumsum(clicked) - 1
        folds = [Fold(fold.train, place[fold.test[clicked[fold.test]]]) for fold in self.folds]
        held = replace(self.log, rows=self.held).conversions().rows
        return replace(self, held=held, weight=self.weight[clicked], folds=folds, converts=True)

    def predict(self, scorer: Scorer, fold: Fold) -> Floats:
        rows = self.held.take(fold.test)
        if not self.ranks_catalogue:
            # With no curve from the log, a model that has its own is judged by the clicks which that implies.
            slot = rows.position if self.seen is None and self.metric.is_error else None
            return scorer.expect(rows.user, rows.item, rows.context, slot)
        seen = CSRIndex.of(fold.train.rows.user, fold.train.rows.item, len(self.log.users))
        return ranks_in_top(scorer, rows, self.metric.k, seen.take)

    def tally(self, predictions: Floats) -> Tally:
        scored = Scored.of(self.log, self.held, predictions).weighted(self.weight)
        if not self.ranks_catalogue:
            return self.metric.tally(replace(scored, seen=self.seen))
        if self.metric.base == "recall":
            return self.metric.weighted_recall(replace(scored, rank=predictions))
        # Each fold has lists of its own, so a user's figure is their mean over the folds.
        tallies = [
            self.metric.tally(replace(Scored.of(self.log, self.held.take(fold.test), rank), rank=rank))
            for fold in self.folds
            for rank in [predictions[fold.test]]
        ]
        top, bottom = np.sum([(tally.top, tally.bottom) for tally in tallies], axis=0)
        return replace(tallies[0], top=top, bottom=bottom)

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
        """The held rows, split by unit. What is reported on a panel was chosen on the other outer folds."""
        panel = scrambled(units_of(self.log, self.held)[0] + np.int64(self.seed << 31)) % np.uint64(
            OUTER_FOLDS
        )
        return [panel == n for n in np.unique(panel)]

    def summary(self) -> dict[str, float]:
        return {"rows": len(self.held), "effective_sample_size": effective_size(self.weight)}


def _default_metric(log: Log, ranks_catalogue: bool, order_only: bool) -> str:
    if ranks_catalogue:
        return "recall@10"
    if order_only or log.feedback == "positives":
        return "auc"
    return "mse" if log.feedback == "ratings" else "log_loss"

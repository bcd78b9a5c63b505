"""Held-out rows that say which fit is better: from the best evidence that the log has."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evenhand.arrays import Floats, Ints, Mask
from evenhand.data.lists import Lists
from evenhand.data.log import Log, Rows, scrambled
from evenhand.data.splits import lots, some_users
from evenhand.errors import InputError
from evenhand.evaluation.intervals import Interval, Tally, units_of
from evenhand.evaluation.measures import Measure, Scored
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
PANELS = 5


@dataclass(frozen=True)
class Fold:
    train: Log
    test: Ints  # into Judge.held


@dataclass(frozen=True)
class Judge:
    log: Log  # the whole log, or some of its users if it is large
    held: Rows
    weight: Floats
    folds: list[Fold]
    evidence: Evidence
    measure: Measure
    seed: int
    converts: bool = False

    @classmethod
    def of(cls, log: Log, metric: str | None, seed: int, budget: float | None) -> Judge | None:
        """None if the log is too small to hold anything out."""
        log = some_users(log, seed, int(min(MOST_TUNING_ROWS, max(10, budget or np.inf) * ROWS_PER_SECOND)))
        has_sample = log.random is not None and len(log.random) >= LEAST_HELD_ROWS
        measure = Measure.named(metric or _default_metric(log, has_sample))
        measure.check(log)
        if measure.base == "bias" or (log.feedback == "positives" and not has_sample and not measure.k):
            cure = "a metric of lists, such as recall@10" if log.feedback == "positives" else "mse or mae"
            raise InputError(f"{measure} cannot choose among fits of this log. Use {cure}.")
        if has_sample and log.random is not None:
            part = (lots(log, log.random, seed) * SAMPLE_FOLDS).astype(int)
            folds = [
                Fold(log.with_random(log.random.take(part != n)), np.flatnonzero(part == n))
                for n in np.unique(part)
            ]
            return cls(log, log.random, np.ones(len(log.random)), folds, "random sample", measure, seed)
        if len(log) < LEAST_HELD_ROWS:
            return None
        part = (lots(log, log.rows, seed) * LOG_FOLDS).astype(int)
        used = int(np.ceil(LOG_FOLDS * ENOUGH_HELD_ROWS / len(log)))
        held, held_part = log.rows.take(part < used), part[part < used]
        folds = [Fold(log.take(part != n), np.flatnonzero(held_part == n)) for n in np.unique(held_part)]
        chances = propensities(log.with_random(None) if log.random else log)
        return cls(log, held, 1 / chances.clipped(held), folds, chances.evidence, measure, seed)

    @property
    def ranks_catalogue(self) -> bool:
        """Positives alone have no negatives to be ranked against, other than all that the user lacks."""
        return self.log.feedback == "positives" and self.evidence != "random sample"

    @cached_property
    def seen(self) -> Floats | None:
        """On a log with a position effect, fits are judged by the clicks that they imply in each slot."""
        return (
            seen_in(self.log, self.held)
            if self.held.position is not None and seen_by_slot(self.log)
            else None
        )

    def of_conversions(self) -> Judge:
        """The same folds, judged on whether the clicked rows converted."""
        clicked = self.held.outcome > 0
        place = np.cumsum(clicked) - 1
        folds = [Fold(fold.train, place[fold.test[clicked[fold.test]]]) for fold in self.folds]
        held = replace(self.log, rows=self.held).conversions().rows
        return replace(self, held=held, weight=self.weight[clicked], folds=folds, converts=True)

    def predict(self, scorer: Scorer, fold: Fold) -> Floats:
        rows = self.held.take(fold.test)
        if not self.ranks_catalogue:
            return scorer.expect(rows.user, rows.item, rows.context)
        seen = Lists.of(fold.train.rows.user, fold.train.rows.item, len(self.log.users))
        return ranks_in_top(scorer, rows, self.measure.k, seen.take)

    def tally(self, predictions: Floats) -> Tally:
        scored = Scored.of(self.log, self.held, predictions).weighted(self.weight)
        if not self.ranks_catalogue:
            return self.measure.tally(replace(scored, seen=self.seen))
        return self.measure.per_positive(replace(scored, rank=predictions))

    def cost(self, tally: Tally, rows: Mask) -> float:
        """The metric on the units of these rows, with its sign turned so that less is better."""
        value = self._among(tally, rows).value
        return float(np.nan_to_num(value if self.measure.is_error else -value))

    def gain(self, tally: Tally, over: Tally, level: float = 0.95) -> Interval:
        """The paired difference, with its sign turned so that above 0 is better."""
        return over.minus(tally, level) if self.measure.is_error else tally.minus(over, level)

    def beats(self, tally: Tally, incumbent: Tally, rows: Mask, level: float) -> bool:
        return self.gain(self._among(tally, rows), self._among(incumbent, rows), level).low > 0

    def _among(self, tally: Tally, rows: Mask) -> Tally:
        unit, units = units_of(self.log, self.held)
        return tally.among(np.bincount(unit[rows], minlength=units) > 0) if len(tally.top) == units else tally

    @cached_property
    def panels(self) -> list[Mask]:
        """The held rows, split by unit. What is reported on a panel was chosen on the other panels."""
        panel = scrambled(units_of(self.log, self.held)[0] + np.int64(self.seed << 31)) % np.uint64(PANELS)
        return [panel == n for n in np.unique(panel)]

    def summary(self) -> dict[str, float]:
        return {"rows": len(self.held), "effective_sample_size": effective_size(self.weight)}


def _default_metric(log: Log, has_sample: bool) -> str:
    if log.feedback == "positives":
        return "auc" if has_sample else "recall@10"
    return "mse" if log.feedback == "ratings" else "log_loss"

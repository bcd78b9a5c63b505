"""What the two kinds of validation share: a metric of the held rows, and paired comparisons by it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from evenhand.arrays import Floats, Ints, Mask
from evenhand.data.log import Log
from evenhand.data.rows import Rows
from evenhand.evaluation.intervals import Interval, Tally, units_of
from evenhand.evaluation.metric import Metric, Scored
from evenhand.model.model import Model
from evenhand.propensity import Evidence, effective_size
from evenhand.scoring.batch import BatchScorer
from evenhand.selection.validation.folds import Fold, Split

K = 10  # the length of the lists that are reported on
LIKELY = 0.68  # one standard error ahead
CLEARLY = 0.95  # two standard errors ahead


@dataclass(frozen=True)
class References:
    """A row for each held row. Its first column is for the row's own item, and the others for reference items."""

    raw: Floats
    scores: Floats


@dataclass(frozen=True)
class Scores:
    """What a fit says of some held rows: enough to judge it, and to judge its averages with other fits."""

    predictions: Floats  # of each held row, as `Validation.predict` gives them
    raw: Floats  # before the link: of each held row, or else of each of `items`
    items: Ints | None = None  # a row for each user's list, padded with −1
    references: References | None = None


@dataclass(frozen=True)
class Validation(ABC):
    """Judges fits on the held rows of a split. A subclass says what a fit predicts for a held row."""

    split: Split
    metric: Metric
    evidence: Evidence
    propensity: Floats | None = None  # of each held row, clipped
    assumed_curve: tuple[float, ...] | None = None  # in place of the log's; empty to ignore position

    @abstractmethod
    def predict(self, scorer: BatchScorer, fold: Fold) -> Floats:
        """What `tally` takes, for each of the fold's held rows. `scorer` was fitted on its training rows."""

    @abstractmethod
    def predict_as_served(self, model: Model, fold: Fold) -> Floats:
        """Where the fold's held rows stand in the lists that `recommend` gives, with its re-rankers."""

    @abstractmethod
    def score(self, scorer: BatchScorer, fold: Fold) -> Scores:
        """All that a trial keeps of one fold's fit."""

    @abstractmethod
    def joined(self, by_fold: Sequence[Scores]) -> Scores:
        """Those of all folds as one."""

    @abstractmethod
    def _with_predictions(self, scored: Scored, predictions: Floats) -> Scored: ...

    @property
    def calibrates(self) -> bool:
        """Whether the held rows can map a fit's scores to unbiased outcomes."""
        return False

    @property
    def uses_own_curves(self) -> bool:
        """Whether the predictions hold each model's own idea of the slot in which a row was shown."""
        return False

    @property
    def rows_in_words(self) -> str:
        """The rows that lists are judged on."""
        return "the random sample" if self.is_on_sample else "held-out rows of the log"

    @property
    def log(self) -> Log:
        return self.split.data.log.local()

    @property
    def held(self) -> Rows:
        return self.split.held

    @property
    def folds(self) -> list[Fold]:
        return self.split.folds

    @property
    def is_on_sample(self) -> bool:
        return self.evidence == "random sample"

    @cached_property
    def examination(self) -> Floats | None:
        """On a log with a position effect, fits are judged by the clicks that they imply in each slot."""
        if self.held.position is None:
            return None
        curve = self.assumed_curve
        if curve is None:
            curve = self.split.data.examination_by_slot
        return np.array(curve)[self.held.position] if curve else None

    def of_conversions(self) -> Self:
        """The same folds, judged on whether the clicked rows converted."""
        propensity = self.propensity
        if propensity is not None:
            propensity = propensity[self.held.outcome > 0]
        return replace(self, split=self.split.of_conversions(), propensity=propensity)

    def tally(self, predictions: Floats) -> Tally:
        """The metric of all held rows, by the code that `evaluate` reports it with."""
        if not self._is_tallied_by_fold:
            return self._tally(self._all_unscored, predictions)
        tallies = [
            self._tally(unscored, predictions[fold.test])
            for unscored, fold in zip(self._unscored_by_fold, self.folds, strict=True)
        ]
        top, bottom = np.sum([(tally.top, tally.bottom) for tally in tallies], axis=0)
        return replace(tallies[0], top=top, bottom=bottom)

    def cost(self, tally: Tally, rows: Mask | None = None) -> float:
        """The metric on the units of these held rows, or of all, with its sign turned so that less is better."""
        value = self._among(tally, rows).value
        return float(np.nan_to_num(value if self.metric.is_error else -value))

    def gain(self, tally: Tally, over: Tally, level: float = CLEARLY) -> Interval:
        """The paired difference, with its sign turned so that above 0 is better."""
        if self.metric.is_error:
            return over.minus(tally, level)
        return tally.minus(over, level)

    def beats(self, tally: Tally, other: Tally, level: float, rows: Mask | None = None) -> bool:
        """Whether the gain's interval at this level is above 0, on these held rows or on all."""
        return self.gain(self._among(tally, rows), self._among(other, rows), level).low > 0

    def summary(self) -> dict[str, float]:
        weights = np.ones(len(self.held)) if self.propensity is None else 1 / self.propensity
        return {"rows": len(self.held), "effective_sample_size": effective_size(weights)}

    @property
    def _is_tallied_by_fold(self) -> bool:
        """A user's rows are ranked together only if one fit scored them.

        The fit that lacks a user's click expects less of that user, so across fits the click would rank low.
        """
        return self.metric.is_per_user and not self.metric.is_per_list(self.log)

    @cached_property
    def _all_unscored(self) -> Scored:
        return self._unscored(np.arange(len(self.held)))

    @cached_property
    def _unscored_by_fold(self) -> list[Scored]:
        return [self._unscored(fold.test) for fold in self.folds]

    def _unscored(self, which: Ints) -> Scored:
        """Some held rows with their weights, still without predictions."""
        scored = Scored.of(self.log, self.held.take(which), np.zeros(len(which)))
        if self.examination is not None:
            scored = replace(scored, examination=self.examination[which])
        if self.propensity is not None:
            scored = scored.debiased(self.propensity[which])
        return scored

    def _tally(self, unscored: Scored, predictions: Floats) -> Tally:
        return self.metric.tally(self._with_predictions(unscored, predictions))

    def _among(self, tally: Tally, rows: Mask | None) -> Tally:
        unit, units = units_of(self.log, self.held)
        if len(tally.top) != units:
            return tally
        if rows is not None:
            unit = unit[rows]
        return tally.among(np.bincount(unit, minlength=units) > 0)

"""Fits with particular settings, and what they predict for the rows that they did not see."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from evenhand.arrays import Floats
from evenhand.evaluation.intervals import Tally
from evenhand.model.method import Method, fitted_scorer, learns_from_sample
from evenhand.model.prepared import PreparedLog
from evenhand.progress import listening
from evenhand.scoring.batch import BatchScorer
from evenhand.scoring.capabilities import HasFactors, require
from evenhand.scoring.link import Link
from evenhand.selection.validation.base import Scores, Validation


@dataclass(frozen=True, eq=False)
class Trial:
    method: Method
    scores: Scores
    tally: Tally
    link: Link | None  # trials that share one can be joined into a single fit
    scorer: BatchScorer | None  # kept if it saw all of the common rows, so that it need not be fitted again
    starts: list[Floats]  # the first trial's item vectors for each fold, as a warm start for the other trials

    @cached_property
    def spread(self) -> float:
        return float(self.scores.raw.std()) or 1.0


def run_trial(method: Method, validation: Validation, starts: Sequence[Floats] | None = None) -> Trial:
    """Fit the method for each fold, and score that fold's held rows. The first trial is given no `starts`."""
    common = None if learns_from_sample(method, validation.log) else validation.split.common
    scorer = None
    own_starts = []
    by_fold = []
    for number, fold in enumerate(validation.folds):
        if scorer is None or common is None:
            # Where the first trial needed only one fit, that saw the same logged rows as every fold does.
            start = starts[number % len(starts)] if starts else None
            scorer = _fitted(method, validation, (common or fold.train).starting_from(start))
            if starts is None and scorer.offers(HasFactors):
                own_starts.append(require(scorer, HasFactors).item_vectors())
        by_fold.append(validation.score(scorer, fold))
    assert scorer is not None
    scores = validation.joined(by_fold)
    return Trial(
        method,
        scores,
        tally=validation.tally(scores.predictions),
        link=scorer.shared_link,
        scorer=scorer if common else None,
        starts=own_starts,
    )


def _fitted(method: Method, validation: Validation, data: PreparedLog) -> BatchScorer:
    if validation.split.converts and not method.converts(data.log):
        data = data.part(data.log.local().conversions()).starting_from(data.start)
    with listening(None):
        return fitted_scorer(method, data)

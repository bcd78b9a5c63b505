"""Fits with particular settings, and what they predict for the rows that they did not see."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.arrays import Floats
from evenhand.evaluation.intervals import Tally
from evenhand.model.batch import BatchScorer
from evenhand.model.capabilities import HasFactors, require
from evenhand.model.link import Link
from evenhand.model.method import Method, fitted_scorer, learns_from_sample
from evenhand.progress import listening
from evenhand.selection.validation import Validation


@dataclass(frozen=True, eq=False)
class Trial:
    method: Method
    predictions: Floats
    tally: Tally
    raw: Floats | None  # before the link. None where the predictions are ranks, which cannot be averaged
    link: Link | None  # trials that share one can be joined into a single fit
    scorer: BatchScorer | None  # kept if it saw all of the common rows, so that it need not be fitted again
    starts: list[Floats]  # the first trial's item vectors for each fold, as a warm start for the other trials

    @classmethod
    def run(cls, method: Method, validation: Validation, starts: Sequence[Floats] | None = None) -> Trial:
        common = None if learns_from_sample(method, validation.log) else validation.common
        predictions, raw, own_starts = np.empty(len(validation.held)), np.empty(len(validation.held)), []
        for number, fold in enumerate([common] if common else validation.folds):
            data = fold.train
            if validation.converts and not method.converts(data.log):
                data = data.part(data.log.local().conversions())
            # Where the first trial needed only one fit, that saw the same logged rows as every fold does.
            start = starts[number % len(starts)] if starts else None
            with listening(None):
                scorer = fitted_scorer(method, data.starting_from(start))
            predictions[fold.test] = validation.predict(scorer, fold)
            if not validation.ranks_catalogue:
                raw[fold.test] = scorer.raw(validation.queries(fold), validation.held.item[fold.test])
            if starts is None and scorer.offers(HasFactors):
                own_starts.append(require(scorer, HasFactors).item_vectors())
        return cls(
            method,
            predictions,
            validation.tally(predictions),
            None if validation.ranks_catalogue else raw,
            scorer.shared_link,
            scorer if common else None,
            own_starts,
        )

"""Fits with particular settings, and what they predict for the rows that they did not see."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.arrays import Floats
from evenhand.evaluation.intervals import Tally
from evenhand.methods.factor.scorer import FactorScorer
from evenhand.model.link import Link
from evenhand.model.method import Method
from evenhand.model.scorer import Scorer
from evenhand.progress import listening
from evenhand.selection.validation import Fold, Validation


@dataclass(frozen=True, eq=False)
class Trial:
    method: Method
    predictions: Floats
    tally: Tally
    raw: Floats | None  # before the link; only factor fits have them, and only those can be joined
    link: Link | None
    scorer: (
        Scorer | None
    )  # kept if it saw all of the judge's common rows, so that it need not be fitted again
    starts: list[Scorer]  # the first trial's fit of each fold, as a warm start for the other trials

    @classmethod
    def run(cls, method: Method, validation: Validation, starts: Sequence[Scorer] = ()) -> Trial:
        held, scorers = validation.held, []
        common = None if method.uses_sample(validation.log) else validation.common
        predictions, raw, link = np.empty(len(held)), np.empty(len(held)), None
        for number, fold in enumerate([Fold(common, np.arange(len(held)))] if common else validation.folds):
            rows = (
                fold.train.conversions()
                if validation.converts and not method.converts(fold.train)
                else fold.train
            )
            with listening(None):
                # Folds of the random sample share the log's rows, and the one first fit saw only those.
                scorers.append(scorer := method.train(rows, starts[number % len(starts)] if starts else None))
            predictions[fold.test] = validation.predict(scorer, fold)
            if isinstance(scorer, FactorScorer) and not validation.ranks_catalogue:
                raw[fold.test], link = scorer.raw(held.user[fold.test], held.item[fold.test]), scorer.link
        kept = scorer if common else None, [] if starts else scorers
        return cls(method, predictions, validation.tally(predictions), raw if link else None, link, *kept)

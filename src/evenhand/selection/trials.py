"""Fits with particular settings, and what they predict for the rows that they did not see."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenhand.arrays import Floats
from evenhand.evaluation.intervals import Tally
from evenhand.evaluation.toplists import ranks_in_table
from evenhand.model.method import Method, fitted_scorer, learns_from_sample
from evenhand.model.prepared import PreparedLog
from evenhand.progress import listening
from evenhand.scoring.batch import BatchScorer
from evenhand.scoring.capabilities import HasFactors, require
from evenhand.scoring.link import Link
from evenhand.selection.folds import Fold
from evenhand.selection.pool import Top
from evenhand.selection.validation import Validation


@dataclass(frozen=True)
class References:
    """A row for each held row. Its first column is for the row's own item, and the others for reference items."""

    raw: Floats
    scores: Floats

    @classmethod
    def blank(cls, validation: Validation) -> References | None:
        if validation.reference_rows is None:
            return None
        rows, count = validation.reference_rows.shape
        return cls(np.empty((rows, 1 + count)), np.empty((rows, 1 + count)))

    def fill(self, scorer: BatchScorer, validation: Validation, fold: Fold) -> None:
        queries, items = validation.own_and_reference_pairs(fold)
        raw = scorer.raw(queries, items)
        link = scorer.shared_link
        scores = scorer.score_pairs(queries, items) if link is None else link(raw)
        self.raw[fold.test] = raw.reshape(len(fold.test), -1)
        self.scores[fold.test] = scores.reshape(len(fold.test), -1)


@dataclass(frozen=True, eq=False)
class Trial:
    method: Method
    predictions: Floats
    tally: Tally
    raw: Floats  # before the link: for each held row or, where lists are judged, for each item of their pool
    link: Link | None  # trials that share one can be joined into a single fit
    scorer: BatchScorer | None  # kept if it saw all of the common rows, so that it need not be fitted again
    starts: list[Floats]  # the first trial's item vectors for each fold, as a warm start for the other trials
    top: Top | None  # its lists, where those are judged
    references: References | None  # where lists are judged on a random sample

    @cached_property
    def spread(self) -> float:
        return float(self.raw.std()) or 1.0

    @classmethod
    def run(cls, method: Method, validation: Validation, starts: Sequence[Floats] | None = None) -> Trial:
        common = None if learns_from_sample(method, validation.log) else validation.common
        predictions, raw = np.empty(len(validation.held)), np.zeros(len(validation.held))
        scorer, own_starts, tops = None, [], []
        references = References.blank(validation)
        for number, fold in enumerate(validation.folds):
            if scorer is None or common is None:
                # Where the first trial needed only one fit, that saw the same logged rows as every fold does.
                start = starts[number % len(starts)] if starts else None
                scorer = _fitted(method, validation, (common or fold.train).starting_from(start))
                if starts is None and scorer.offers(HasFactors):
                    own_starts.append(require(scorer, HasFactors).item_vectors())
            items = validation.held.item[fold.test]
            if validation.ranks_catalogue:
                tops.append(Top.of(scorer, validation, fold))
                predictions[fold.test] = ranks_in_table(tops[-1].items, validation.list_of(fold), items)
            else:
                predictions[fold.test] = validation.predict(scorer, fold)
                raw[fold.test] = scorer.raw(validation.queries(fold), items)
            if references is not None:
                references.fill(scorer, validation, fold)
        assert scorer is not None
        return cls(
            method,
            predictions,
            validation.tally(predictions),
            raw,
            scorer.shared_link,
            scorer if common else None,
            own_starts,
            Top.stacked(tops) if tops else None,
            references,
        )


def _fitted(method: Method, validation: Validation, data: PreparedLog) -> BatchScorer:
    if validation.converts and not method.converts(data.log):
        data = data.part(data.log.local().conversions()).starting_from(data.start)
    with listening(None):
        return fitted_scorer(method, data)

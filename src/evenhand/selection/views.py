"""One metric of several models on the same held-out rows, and the claims that follow from it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evenhand.arrays import Floats
from evenhand.data.levels import level_edges
from evenhand.evaluation.bylist import LOGGED_ORDER
from evenhand.evaluation.claims import (
    About,
    Against,
    Claim,
    Examination,
    allowing_for_any_curve,
    allowing_for_curve,
)
from evenhand.evaluation.intervals import Interval, Tally
from evenhand.evaluation.metric import Metric, Scored
from evenhand.selection.choosing import MODEL
from evenhand.selection.entrants import POPULAR, RIVAL
from evenhand.selection.validation.base import Validation

CONCORDANCE = "concordance"
RIVALS: dict[Against, str] = {"naive": RIVAL, "popular": POPULAR, "logged order": LOGGED_ORDER}


@dataclass(frozen=True)
class View:
    validation: Validation
    predictions: Mapping[str, Floats]  # of each held row, by the label of the model

    @property
    def metric(self) -> str:
        return str(self.validation.metric)

    @property
    def about(self) -> About:
        return "lists" if self.validation.metric.is_per_user else "scores"

    def tally(self, label: str) -> Tally:
        return self.validation.tally(self.predictions[label])

    @cached_property
    def tallies(self) -> dict[str, Tally]:
        return {label: self.tally(label) for label in self.predictions}

    def figure(self, label: str) -> Interval | None:
        if label not in self.predictions:
            return None
        return self.validation.metric.interval(self.tallies[label])

    def claims(self) -> list[Claim]:
        """Of `MODEL` against each rival that is here. There are none if no held row can tell them apart."""
        claims = [self._claim(against) for against, label in RIVALS.items() if label in self.predictions]
        return [claim for claim in claims if np.isfinite(claim.gain.value)]

    def _claim(self, against: Against) -> Claim:
        validation = self.validation
        rival = RIVALS[against]
        return Claim(
            about=self.about,
            against=against,
            metric=self.metric,
            value=self.tallies[MODEL].value,
            rival_value=self.tallies[rival].value,
            gain=self._gain_with_doubts(rival),
            rows=len(validation.held),
            source="random sample" if validation.is_on_sample else "log",
            evidence=validation.evidence,
        )

    def _gain(self, rival: str) -> Interval:
        """Each fold's rows also train the other folds' fits, which makes the gain vary more than it seems to.

        Where two rows are both held out, what they share counts twice: once as each predicts the other.
        """
        validation = self.validation
        gain = validation.gain(self.tallies[MODEL], self.tallies[rival])
        fold = validation.folds[0]
        reused = min((len(validation.held) - len(fold.test)) / len(fold.train.log), 1)
        return gain.widened(np.sqrt(1 + reused))

    def _gain_with_doubts(self, rival: str) -> Interval:
        validation = self.validation
        gain = self._gain(rival)
        curve = validation.split.data.curve
        if curve is None or validation.held.position is None:
            return gain

        def gain_under(examination: Examination) -> Interval:
            both = {label: self.predictions[label] for label in (MODEL, rival)}
            return View(replace(validation, assumed_curve=examination), both)._gain(rival)

        if validation.examination is not None:
            return allowing_for_curve(gain, gain_under, curve)
        if self.about == "lists" and not validation.is_on_sample:
            return allowing_for_any_curve(gain, gain_under, validation.log)
        return gain


class Concordance(View):
    """How often a better liked row of a random sample stands higher in its user's list than a less liked one.

    The predictions are `places`, so a score that is the same for all of a user's items gets 0.5. A pair of rows
    counts once for each step of the scale between their outcomes.
    """

    @classmethod
    def of(cls, validation: Validation, merits: Mapping[str, Floats]) -> Concordance:
        """Each table of `merits` has a held row's own item first, and then its reference items."""
        # A random row's slot says nothing of its item, so position needs no correction.
        by_order = replace(validation, metric=Metric("auc"), assumed_curve=())
        return cls(by_order, {label: places(table) for label, table in merits.items()})

    @property
    def metric(self) -> str:
        return CONCORDANCE

    @property
    def about(self) -> About:
        return "lists"

    def tally(self, label: str) -> Tally:
        held = self.validation.held
        scored = Scored.of(self.validation.log, held, self.predictions[label])
        edges = level_edges(held.outcome)
        if not len(edges):  # all outcomes are equal, so there is no pair to order
            return Metric("auc").tally(scored)
        tallies = [Metric("auc").tally(replace(scored, threshold=edge)) for edge in edges]
        shares_above = np.array([np.mean(held.outcome > edge) for edge in edges])
        pairs = shares_above * (1 - shares_above)
        top = np.average([tally.top for tally in tallies], axis=0, weights=pairs)
        return replace(tallies[int(pairs.argmax())], top=top)


def places(merits: Floats) -> Floats:
    """For each row, the share of its later columns that its first is above. Ties count half.

    >>> places(np.array([[2.0, 1.0, 3.0, 0.0, 2.0]]))
    array([0.625])
    """
    return (np.sign(merits[:, :1] - merits[:, 1:]).mean(axis=1) + 1) / 2

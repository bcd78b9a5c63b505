"""`search` runs the trials and `choose` only reads them. What differs between methods, they declare."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest

import evenhand as eh
from evenhand.selection.choosing import choose
from evenhand.selection.entrants import Entrants
from evenhand.selection.searching import search
from evenhand.selection.validation.planning import validation_for
from evenhand.selection.validation.pointwise import PointwiseValidation
from evenhand.selection.validation.ranking import RankingValidation
from tests.noise import NOISE


@dataclass
class ConstantScorer(eh.Scorer):
    level: float

    def score(self, query, items):
        return np.full(len(items), self.level)


class Constant(eh.Method):
    fits: ClassVar[list[str]] = []

    level: float = 0.9

    def fit_scorer(self, data):
        self.fits.append(self.name)
        return ConstantScorer(self.level)

    def variants(self, log):
        return [{"level": 0.8}]


class Dear(Constant):
    is_costly: ClassVar[bool] = True

    def reason_to_skip(self, log, standings):
        if standings.has_tried(Dear) and not standings.likely_beats_cheap_methods(Dear):
            return "One try was enough."
        return None


def validation_of(kind):
    return validation_for(eh.PreparedLog(NOISE[kind](np.random.default_rng(0)).log), None, 0, None)


def as_in_auto(**others):
    naive = eh.Naive(factors=0, regularization=5)
    return Entrants({"naive": naive, "popular": eh.Popular(), **others}, None)


@pytest.fixture(scope="module")
def clicks():
    return validation_of("clicks with no slots")


def test_positives_are_ranked_and_clicks_are_predicted(clicks):
    assert isinstance(validation_of("positives"), RankingValidation)
    assert isinstance(clicks, PointwiseValidation)


def test_a_costly_method_goes_last_and_may_say_why_it_is_skipped(clicks):
    found = search(as_in_auto(dear=Dear(), constant=Constant()), clicks, None)
    # The second setting of `constant` is dropped too, since its first is far behind.
    assert [trial.method.name for trial in found.trials] == ["naive", "popular", "constant", "dear"]
    assert found.notes == ["One try was enough."]


def test_methods_that_the_caller_listed_are_tried_in_full(clicks):
    entrants = Entrants(as_in_auto(dear=Dear()).by_label, ("dear",))
    assert [trial.method.level for trial in search(entrants, clicks, None).by_label()["dear"]] == [0.9, 0.8]


def test_choosing_fits_nothing_and_can_be_done_again():
    found = search(as_in_auto(constant=Constant()), validation_of("positives"), None)
    fits = len(Constant.fits)
    first = choose(found)
    second = choose(found)
    assert len(Constant.fits) == fits
    assert first.chosen == second.chosen
    for label, ranks in first.predictions.items():
        assert np.array_equal(ranks, second.predictions[label])

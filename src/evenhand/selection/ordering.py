"""For ratings: the model of what people pick, and how far it orders the lists."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from evenhand.arrays import Floats, Mask
from evenhand.data.log import BaseLog
from evenhand.errors import InputError
from evenhand.methods.compose.choice import LikingAndChoice, Merit
from evenhand.methods.neighbours.neighbours import Neighbours
from evenhand.methods.neighbours.popular import Popular
from evenhand.methods.sequence.method import Sequence
from evenhand.model.blueprint import Blueprint
from evenhand.model.method import Method, fitted_scorer
from evenhand.model.model import Model
from evenhand.model.prepared import PreparedLog
from evenhand.model.stored_histories import LogQueries
from evenhand.scoring.batch import BatchScorer
from evenhand.selection.choosing import MODEL, Selection, choose
from evenhand.selection.entrants import NEIGHBOURS, POPULAR, RIVAL, Entrants
from evenhand.selection.searching import search
from evenhand.selection.validation.base import K
from evenhand.selection.validation.folds import Split
from evenhand.selection.validation.planning import validation_for
from evenhand.selection.validation.pointwise import own_and_reference_rows
from evenhand.selection.validation.ranking import RankingValidation

# Held-out logged rows always ask for more, since they were chosen in the same way as the others. In simulations
# whose truth is known, this much costs under 2% of the lift that predicted ratings give.
DEFAULT_CHOICE = 0.75
CHOICE_DEVIATION = 0.5  # of the prior about the default, which a sample of a thousand rows outweighs


def given_choice(given: Any, entrants: Entrants, log: BaseLog) -> float | None:
    """The exponent of choice: as given, None if `auto` is to choose it, and otherwise 0."""
    if given is None:
        return None if entrants.is_auto else 0.0
    if isinstance(given, bool) or not isinstance(given, int | float) or not 0 <= given <= 1:
        raise InputError(f"choice is a number from 0 to 1, not {given!r}.")
    is_order_only = any(entrants.by_label[label].order_only for label in entrants.eligible)
    if given and (not log.schema.has_ratings or log.anonymous or is_order_only):
        raise InputError(
            "choice reorders the lists of a model that predicts users' ratings. Leave it out here."
        )
    return float(given)


def with_plain_choice(model: Model, data: PreparedLog, exponent: float) -> Model:
    """With no held-out rows, the ratings' own spread stands for that of their errors."""
    ratings = data.log.subsample.outcome
    rule = Merit.of(exponent, ratings, float(ratings.std()))
    blueprint = model.blueprint and replace(model.blueprint, choice=Blueprint([Neighbours()]))
    scorer = LikingAndChoice(model.scorer, fitted_scorer(Neighbours(), data), rule)
    return replace(model, scorer=scorer, blueprint=blueprint)


def choice_models(selection: Selection, budget: float | None) -> Selection | None:
    """Models of who picks what, judged by whether their lists hold the held-out items that people liked.

    None if the log cannot show that, or if the selection's own fits were judged that way.
    """
    own = selection.validation
    if not own.log.schema.has_users or own.log.schema.has_impressions:
        return None
    if isinstance(own, RankingValidation) and not own.is_on_sample:
        return None
    seed = own.split.seed
    validation = validation_for(own.split.data.with_random(None), f"ndcg@{K}", seed, None, order_only=True)
    if validation is None:
        return None
    given = selection.entrants.by_label[RIVAL].given()
    shared = {key: value for key, value in given.items() if key == "features"}
    methods: dict[str, Method] = {NEIGHBOURS: Neighbours(seed=seed, **shared)}
    if selection.entrants.is_auto and Sequence.suits(own.split.data):
        methods[Sequence.name] = Sequence(seed=seed, **shared)
    entrants = Entrants({POPULAR: Popular(seed=seed)} | methods, tuple(methods))
    return choose(search(entrants, validation, budget))


def merit_for(selection: Selection, choice: BatchScorer, data: PreparedLog, exponent: float | None) -> Merit:
    """The exponent is chosen on the random sample, if none is given and there is one. `choice` is a fit of `data`."""
    validation = selection.validation
    ratings = selection.predictions[MODEL]
    errors = ratings - validation.held.outcome
    first_guess = DEFAULT_CHOICE if exponent is None else exponent
    rule = Merit.of(first_guess, data.log.subsample.outcome, float(errors.std()))
    if exponent is not None or not validation.is_on_sample:
        return rule
    lifts = reference_lifts(validation.split, choice, data)[:, 0]
    is_liked = validation.held.outcome >= rule.bar
    return replace(rule, exponent=_fitted_exponent(rule.liked(ratings), lifts, is_liked))


def _fitted_exponent(chance: Floats, lifts: Floats, is_liked: Mask) -> float:
    """A logistic regression: how much the lift adds to the predicted chance of liking a random item."""
    from scipy.optimize import minimize
    from scipy.special import logit

    odds = logit(chance.clip(1e-4, 1 - 1e-4))
    fame = np.log1p(np.maximum(lifts, 0))

    def cost(parameters: Floats) -> float:
        level, slope, exponent = parameters
        logits = level + slope * (odds + exponent * fame)
        doubt = ((exponent - DEFAULT_CHOICE) / CHOICE_DEVIATION) ** 2 / 2
        return float(np.sum(np.logaddexp(0, logits) - is_liked * logits) + doubt)

    found = minimize(cost, [0, 1, DEFAULT_CHOICE], bounds=[(None, None), (0, None), (0, 1)])
    return round(float(found.x[2]), 2)


def reference_lifts(split: Split, choice: BatchScorer, data: PreparedLog) -> Floats:
    """A row for each row of the sample: the lift of its own item, and then those of its reference items."""
    items = split.held.item[own_and_reference_rows(split)]
    # The split may hold only some of the users, under codes of its own.
    users = data.log.users.encode(split.data.log.users.ids)[split.held.user].repeat(items.shape[1])
    queries = LogQueries(data.log).of(users)
    return choice.raw(queries, items.ravel()).reshape(items.shape)

"""A user's ratings as a guest and recent clicks, as the model being served sees them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.arrays import Floats, Ints
from evenhand.data.rows import Rows
from evenhand.model.model import Model
from evenhand.model.parts import ModelParts
from evenhand.model.stored_histories import outcome_of_a_pick
from evenhand.model.visitors import visiting
from evenhand.scoring.capabilities import FoldsIn
from evenhand.scoring.queries import Queries
from evenhand.serve.activity import Activity
from evenhand.serve.scales import Scale


@dataclass(frozen=True)
class Visit:
    """Items that leave a user's list. Those whose outcome is not NaN also inform it."""

    items: list[int]
    outcomes: list[float]
    afresh: bool = False  # whether they say more than the model knows of the user

    @classmethod
    def of(cls, model: Model, user: str | None, activity: Activity) -> Visit:
        code = np.full(1, -1, np.int32) if user is None else model.user_codes([user])
        items, outcomes = guest_ratings(model, code, activity)
        had = {*items.tolist(), *model.history.barred(code).items.tolist()}
        clicks = [
            item
            for item in model.items.encode(list(activity.clicks)).tolist()
            if item >= 0 and item not in had
        ]
        picks = [outcome_of_a_pick(model.schema)] * len(clicks)
        return cls(items.tolist() + clicks, outcomes.tolist() + picks, not np.isnan(outcomes).all())

    def plus(self, items: list[int], outcome: float) -> Visit:
        """With these items after its own. One that a guest has rated keeps that rating."""
        known = [item for item in items if item >= 0]
        outcomes = [outcome] * len(known)
        if self.afresh and not np.isnan(outcome):
            rated = dict(zip(self.items, self.outcomes, strict=True))
            outcomes = [rated.get(item, outcome) for item in known]
        return Visit(self.items + known, self.outcomes + outcomes, self.afresh)


NO_VISIT = Visit([], [])


def guest_ratings(model: Model, code: Ints, activity: Activity) -> tuple[Ints, Floats]:
    """The items that the model knows, and their ratings on its scale. Those that should not teach it are NaN."""
    target, items = Scale.of(model), model.items.encode(list(activity.ratings))
    ratings = np.array([rating for rating, _ in activity.ratings.values()], float)
    scales = [scale for _, scale in activity.ratings.values()]
    for scale in set(scales):
        own = [one == scale for one in scales]
        ratings[own] = scale.translated(ratings[own], target)
    items, ratings = items[items >= 0], ratings[items >= 0]
    # A guest who was shown explored lists is in the next model's log, perhaps without one click.
    # Their ratings say more than that model knows, until it has as many of their items.
    teaches = len(model.history.seen.take(code).items) < len(items) and model.scorer.offers(FoldsIn)
    return items, np.where(teaches & ((ratings > 0) | (target.feedback != "positives")), ratings, np.nan)


def queries_of(model: ModelParts, codes: Ints, visits: Sequence[Visit]) -> Queries:
    """A query for each of these user codes, which brings that user's visit."""
    if not any(visit.items for visit in visits):
        return model.queries(codes)
    user = np.arange(len(codes), dtype=np.int32).repeat([len(visit.items) for visit in visits])
    item = np.array([item for visit in visits for item in visit.items], np.int32)
    outcome = np.array([outcome for visit in visits for outcome in visit.outcomes], np.float32)
    return visiting(model, codes, Rows(user, item, outcome), np.array([visit.afresh for visit in visits]))

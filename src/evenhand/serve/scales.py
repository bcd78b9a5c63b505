"""What a guest's rating means, so that it can be carried from one model to the next."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evenhand.arrays import Floats
from evenhand.data.schema import Feedback, least_relevant
from evenhand.model.model import Model

USUAL_TOPS = (1, 5, 10, 100)


class Scale(NamedTuple):
    feedback: Feedback
    low: float
    high: float

    @classmethod
    def of(cls, model: Model) -> Scale:
        return cls(model.schema.feedback, *model.schema.scale)

    @property
    def threshold(self) -> float:
        """The least rating that counts as liked, by the rule that evaluation follows."""
        return max(least_relevant(self.feedback, (self.low, self.high)), self.low)

    def translated(self, ratings: Floats, target: Scale) -> Floats:
        """The ratings on another scale. What was liked stays liked, and the rest stays not liked."""
        if self == target:  # A click model also takes -1 for "no".
            return np.maximum(ratings, self.low)
        if self.feedback == target.feedback == "ratings":
            return np.interp(
                ratings, (self.low, self.threshold, self.high), (target.low, target.threshold, target.high)
            )
        liked = ratings >= self.threshold if self.feedback == "ratings" else ratings > 0
        return np.where(liked, target.high, target.low)


CLICKS = Scale("impressions", 0.0, 1.0)


def inferred_scales(ratings: Sequence[tuple[str, float]]) -> dict[str, Scale]:
    """Each guest's scale, from pairs of guest and rating that were stored with none.

    One guest's few ratings say little, so all share a scale. The exception is a guest with only
    noes and yeses, who may have come after a click model took over.
    """
    given: dict[str, set[float]] = defaultdict(set)
    for guest, rating in ratings:
        given[guest].add(rating)
    clicked = {guest for guest, own in given.items() if 0 in own and own <= {0, 1}}
    shared = _scale_of({rating for guest in given.keys() - clicked for rating in given[guest]})
    return {guest: CLICKS if guest in clicked else shared for guest in given}


def _scale_of(ratings: set[float]) -> Scale:
    """The narrowest usual scale that holds them all."""
    if ratings <= {-1, 1}:
        return CLICKS
    low, high = min(ratings), max(ratings)
    if low < 0:
        reach = max(-low, high)
        return Scale("ratings", -reach, reach)
    top = float(next((top for top in USUAL_TOPS if high <= top), high))
    return Scale("ratings", 0.0 if top == 1 else min(low, 1.0), top)

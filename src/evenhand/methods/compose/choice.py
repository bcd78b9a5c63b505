"""Liking × choice: lists of what a person would both like and pick.

Predicted stars say what people would like if made to try it, and favour obscure items that a few loved. A model
of who picks what says what they will try. Lists are ordered by P(like) × (1 + lift)^exponent.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from evenhand.arrays import Floats, Ints
from evenhand.data.levels import usual_range
from evenhand.data.schema import least_relevant
from evenhand.scoring.batch import BatchScorer, Queries
from evenhand.scoring.capabilities import FindsSimilar
from evenhand.scoring.reordering import Reordered


@dataclass(frozen=True)
class Merit:
    exponent: float
    bar: float  # the predicted rating at which liking is as likely as not
    deviation: float  # of ratings about their predictions

    @classmethod
    def of(cls, exponent: float, ratings: Floats, deviation: float) -> Merit:
        low, high = usual_range(ratings)  # so that one stray rating cannot move the bar
        # Ratings are rounded, so about half a star below the least relevant one would round up to it.
        return cls(
            exponent,
            least_relevant("ratings", (low, high)) - (high - low) / 9,
            max(deviation, 1e-3 * (high - low), 1e-9),
        )

    def __call__(self, rating: Floats, lift: Floats) -> Floats:
        return self.liked(rating) * (1 + np.maximum(lift, 0)) ** self.exponent

    def liked(self, rating: Floats) -> Floats:
        from scipy.special import ndtr

        # Beyond 30 deviations the tail would round to nothing, and tie.
        return ndtr(np.maximum((rating - self.bar) / self.deviation, -30))


@dataclass(frozen=True, eq=False)
class LikingAndChoice(Reordered):
    kind: ClassVar[str] = "liking and choice"

    choice: BatchScorer  # its raw score is a lift
    rule: Merit

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "details", {**self.liking.details, "choice": self.rule.exponent})

    def merit(self, queries: Queries, items: Ints) -> Floats:
        return self.rule(self.score_pairs(queries, items), self.choice.raw(queries, items))

    def merit_table(self, queries: Queries) -> Floats:
        return self.rule(self.score_table(queries), self.choice.raw_table(queries))

    def retrievers(self, queries: Queries) -> list[tuple[BatchScorer, Queries]]:
        return [(self.choice, queries), (self.liking, queries)]

    def providers(self, capability: type) -> list[BatchScorer]:
        return [self.choice if capability is FindsSimilar else self.liking]

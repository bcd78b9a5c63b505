"""What a log's columns mean. Reading fits it, a model stores it, and later tables are read through it."""

from collections.abc import Iterable
from typing import Literal, TypeAlias

import numpy as np
from pydantic import BaseModel, field_validator

from evenhand.arrays import Floats, Ints
from evenhand.data.feature_types import FeatureType
from evenhand.data.feedback import KINDS, FeedbackKind

Feedback: TypeAlias = Literal["ratings", "impressions", "positives"]


def least_relevant(feedback: Feedback, scale: tuple[float, float]) -> float:
    """The least outcome that counts as relevant: a click, 4 of 5 stars, or the top quarter of another scale."""
    low, high = scale
    if feedback != "ratings":
        return 0.5
    return 4.0 if low >= 0 and 4 <= high <= 5 else low + 0.75 * (high - low)


class Schema(BaseModel, frozen=True, defer_build=True):
    """The roles and types of a log's columns, and the meaning of its outcome."""

    feedback: Feedback
    columns: dict[str, str]  # the column read for each role
    scale: tuple[float, float] = (0.0, 1.0)  # the least and greatest outcome
    threshold: float | None = None  # from which a written outcome was read as a click
    least_written: float | None = None  # the least outcome before that
    typical_count: float = 1.0  # of positives that are counts or durations
    events: dict[str, float] = {}  # the weight of each
    unrated: tuple[str, ...] = ()  # the outcomes that mean "not rated"
    has_no_other_unrated: bool = False  # whether the user said that all other outcomes are real
    slots: tuple[int, ...] = ()  # the positions as they were written, top first
    features: dict[str, FeatureType] = {}  # the log's own
    user_features: dict[str, FeatureType] = {}
    item_features: dict[str, FeatureType] = {}
    switched_off: tuple[str, ...] = ()  # roles that no column may take, whatever its name
    unused: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()  # those of the unused columns that the user left out
    encoding: str | None = None  # that the user gave for text files
    day_first: bool | None = None  # in dates such as 01/02/2024, if the log showed it

    @field_validator("unrated", mode="before")
    @classmethod
    def _several(cls, stored: object) -> object:
        """Older models store one value, or none."""
        return (stored,) if isinstance(stored, str) else stored or ()

    @property
    def kind(self) -> FeedbackKind:
        return KINDS[self.feedback]

    @property
    def has_ratings(self) -> bool:
        """Whether people chose what to rate, and graded it."""
        return self.feedback == "ratings"

    @property
    def has_impressions(self) -> bool:
        """Whether the log says what was shown, clicked or not."""
        return self.feedback == "impressions"

    @property
    def has_only_positives(self) -> bool:
        return self.feedback == "positives"

    @property
    def has_users(self) -> bool:
        return "user" in self.columns

    @property
    def has_slots(self) -> bool:
        """Whether the log holds clicks and non-clicks by position."""
        return self.has_impressions and bool(self.slots)

    @property
    def pairs_recur(self) -> bool:
        """Whether each row of a user and an item counts by itself, rather than being merged with the others."""
        return self.has_impressions or not self.has_users

    @property
    def least_relevant(self) -> float:
        """Any positive is relevant, even a count that is a small fraction."""
        return 1e-9 if self.has_only_positives else least_relevant(self.feedback, self.scale)

    def slot_codes(self, other: "Schema") -> Ints:
        """For each of another log's slots, this one's nearest from above. With no slots here, their own."""
        if not self.slots:
            return np.arange(len(other.slots))
        return np.maximum(np.searchsorted(self.slots, other.slots, "right") - 1, 0)

    def with_scale_of(self, outcomes: Iterable[Floats]) -> "Schema":
        """With the scale of these ratings, if any of them is one."""
        low = np.inf
        high = -np.inf
        for part in outcomes:
            low = min(low, float(part.min(initial=np.inf, where=part > -np.inf)))
            high = max(high, float(part.max(initial=-np.inf)))
        return self.changed(scale=(low, high)) if low <= high else self

    def changed(self, **fields: object) -> "Schema":
        return self.model_copy(update=fields)

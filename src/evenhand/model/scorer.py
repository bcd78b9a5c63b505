"""The part of a model that knows only codes and numbers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.data.csr import CSRIndex
from evenhand.data.log import Rows
from evenhand.errors import InputError
from evenhand.kernels.solver.grid import Side


class Scorer(ABC):
    """A code of −1 stands for a user or an item of which nothing is known."""

    kind: ClassVar[str]
    uses_context: bool = False  # whether scores depend on the log's own features
    details: dict[str, Any]  # what training found out, as JSON

    @abstractmethod
    def score(self, user: Ints, item: Ints, context: pl.DataFrame | None = None) -> Floats:
        """Pair by pair, on the outcome's scale."""

    def score_all(self, users: Ints) -> Floats:
        """A users × items table."""
        items = np.arange(len(self.item_vectors()), dtype=np.int32)
        return self.score(users.repeat(len(items)), np.tile(items, len(users))).reshape(len(users), -1)

    @property
    def knows_slots(self) -> bool:
        """Whether it has its own idea of how the slot changes a click."""
        return "seen" in self.details

    def expect(
        self, user: Ints, item: Ints, context: pl.DataFrame | None = None, slot: Ints | None = None
    ) -> Floats:
        """What a log's own clicks can judge: `score` with any habit put back, and in the given slots."""
        return self.score(user, item, context) * self.examination(slot)

    def examination(self, slot: Ints | None) -> Floats | float:
        curve = self.details.get("seen")
        return 1.0 if slot is None or curve is None else np.array(curve)[np.minimum(slot, len(curve) - 1)]

    def inherent(self, user: Ints, item: Ints) -> Floats:
        """`score`, without the part of the user's taste that the graph predicts."""
        raise InputError("This model did not use a social graph. Fit one with --social and --method denc.")

    def habits(self, users: Ints) -> Floats:
        raise InputError("Only OrDA and centred click models separate habit. Fit one with --method orda.")

    @abstractmethod
    def top(
        self, users: Ints, k: int, offered: Ints | None, barred: CSRIndex, context: pl.DataFrame | None = None
    ) -> tuple[Ints, Floats]:
        """For each user, the best items and their scores, padded with item −1."""

    @abstractmethod
    def item_vectors(self) -> Floats:
        """One row for each item. Items that point the same way are alike."""

    @abstractmethod
    def reindexed(self, side: Side, old: Ints, features: pl.DataFrame | None) -> Self:
        """A scorer whose code n is this one's `old[n]`, or else a newcomer with the nth features."""

    def folded_in(self, rows: Rows, features: pl.DataFrame | None) -> Self:
        """A scorer in which the users of these rows are fitted afresh to them."""
        raise InputError("Only factor models can fold in a user. Pass the user's features, or fit again.")

    def deviation(self, user: int, rated: Ints, items: Ints) -> Floats:
        """The standard deviation of this user's score for each of the items."""
        raise InputError("Only factor models state their uncertainty.")

    @abstractmethod
    def state(self) -> tuple[dict[str, Any], dict[str, Floats]]:
        """All that is needed to restore it: JSON, and named arrays."""

    @classmethod
    @abstractmethod
    def restore(cls, spec: dict[str, Any], arrays: dict[str, Floats]) -> Self: ...

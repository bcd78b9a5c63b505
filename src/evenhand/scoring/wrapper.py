"""The base of scorers that hold other scorers."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.data.rows import Rows
from evenhand.kernels.solver.grid import Side
from evenhand.scoring import capabilities
from evenhand.scoring.batch import BatchScorer, Queries
from evenhand.scoring.capabilities import FoldsIn, Learns
from evenhand.scoring.saving import SavedByFields


@dataclass(frozen=True, eq=False)
class Wrapper(SavedByFields, BatchScorer):
    """A dataclass whose members are the scorers in its fields, alone or in tuples.

    New ids and new rows go to all members. Any other capability is that of the first of its `providers`
    that has it.
    """

    held_still: ClassVar[tuple[str, ...]] = ()  # the fields whose scorers learn nothing from new rows

    def providers(self, capability: type) -> list[BatchScorer]:
        """The members whose capability may stand as the wrapper's own."""
        return []

    def scorers(self, without: Collection[str] = ()) -> list[BatchScorer]:
        """The members, but for those in these fields."""
        found: list[BatchScorer] = []
        for held in self._holding(without).values():
            found.extend(held if isinstance(held, tuple) else [held])
        return found

    def with_each(self, change: Callable[[Any], BatchScorer], without: Collection[str] = ()) -> Self:
        """A copy in which the members are changed, but for those in these fields."""
        changed: dict[str, Any] = {
            name: tuple(map(change, held)) if isinstance(held, tuple) else change(held)
            for name, held in self._holding(without).items()
        }
        return replace(self, **changed)

    def _holding(self, without: Collection[str]) -> dict[str, Any]:
        values = {one.name: getattr(self, one.name) for one in fields(self) if one.name not in without}
        return {name: value for name, value in values.items() if _holds_scorers(value)}

    @property
    def drops_ids(self) -> bool:
        return all(member.drops_ids for member in self.scorers())

    @property
    def reads_histories(self) -> bool:
        return any(member.reads_histories for member in self.scorers())

    @property
    def ignores_history(self) -> bool:
        return all(member.ignores_history for member in self.scorers(self.held_still))

    def reindexed(self, side: Side, old: Ints, features: pl.DataFrame | None) -> Self:
        return self.with_each(lambda member: member.reindexed(side, old, features))

    def folded_in(self, rows: Rows, features: pl.DataFrame | None) -> Self:
        return self.with_each(lambda member: member.folded_in(rows, features), self.held_still)

    def learned(self, side: Side, rows: Rows, counts: Ints) -> Self:
        return self.with_each(lambda member: member.learned(side, rows, counts), self.held_still)

    def offers(self, capability: type) -> bool:
        if capability in (FoldsIn, Learns):
            return all(member.offers(capability) for member in self.scorers(self.held_still))
        return any(member.offers(capability) for member in self.providers(capability))

    def _provider(self, capability: type) -> Any:
        capabilities.require(self, capability)
        return next(member for member in self.providers(capability) if member.offers(capability))

    def item_vectors(self) -> Floats:
        return self._provider(capabilities.HasItemVectors).item_vectors()

    def similarities(self, item: int) -> Floats:
        return self._provider(capabilities.FindsSimilar).similarities(item)

    def factor_tables(self) -> tuple[Floats, Floats]:
        return self._provider(capabilities.HasFactors).factor_tables()

    def deviation(self, user: int, rated: Ints, items: Ints) -> Floats:
        return self._provider(capabilities.HasUncertainty).deviation(user, rated, items)

    def deviation_for(self, single: Queries, rated: Ints, items: Ints) -> Floats:
        return self._provider(capabilities.HasUncertainty).deviation_for(single, rated, items)

    def inherent(self, user: Ints, item: Ints) -> Floats:
        return self._provider(capabilities.HasSocialPart).inherent(user, item)

    def habits(self, users: Ints) -> Floats:
        return self._provider(capabilities.HasHabits).habits(users)

    def write_onnx(self, path: Path) -> dict[str, Any]:
        return self._provider(capabilities.ExportsOnnx).write_onnx(path)


def _holds_scorers(value: Any) -> bool:
    if isinstance(value, tuple):
        return any(isinstance(entry, BatchScorer) for entry in value)
    return isinstance(value, BatchScorer)

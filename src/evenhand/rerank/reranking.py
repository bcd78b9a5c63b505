"""The re-rankers' settings."""

from typing import Annotated

from pydantic import Field

from evenhand.arrays import Mask
from evenhand.data.profiles import Profiles
from evenhand.errors import InputError
from evenhand.rerank.floors import floor_shares
from evenhand.settings import Settings

Share = Annotated[float, Field(ge=0, le=1)]


class Reranking(Settings):
    popularity: Share = Field(
        default=0.0, description="0 ranks by score alone; 1 by obscurity among the good items."
    )
    floors: Share | dict[str, Share] = Field(
        default=0.0,
        description="Each category's least share of the slots; or one fraction of its catalogue share.",
    )
    floors_by: str | None = Field(
        default=None, description="The item table's column for floors, if not the category."
    )

    @property
    def is_active(self) -> bool:
        return bool(self.popularity or self.floors)

    def floor_groups(self, items: Profiles | None) -> tuple[dict[str, float], list[Mask]]:
        """Each floor, and the items that count towards it."""
        if not self.floors:
            return {}, []
        if items is None or not (column := self.floors_by or items.group):
            raise InputError(
                "Floors need the items' categories. Fit with --items; name the column with --floors-by."
            )
        groups = items.groups(column)
        shares = floor_shares(self.floors, groups)
        return shares, [groups[name] for name in shares]

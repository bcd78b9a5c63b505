"""Least shares of exposure for categories or providers."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints, Mask
from evenhand.errors import InputError, unknown_name


def floor_shares(floors: float | Mapping[str, float], groups: Mapping[str, Mask]) -> dict[str, float]:
    """One number gives each group that much of its share of the catalogue."""
    if not isinstance(floors, Mapping):
        total = sum(int(items.sum()) for items in groups.values())
        return {name: floors * int(items.sum()) / total for name, items in groups.items()}
    for name in floors:
        if name not in groups:
            raise unknown_name("category", name, groups)
    if sum(floors.values()) > 1 + 1e-9:
        raise InputError(
            f"The floors add up to {sum(floors.values()):g}. They are shares of a list, so at most 1."
        )
    return dict(floors)


def quotas(shares: Mapping[str, float], k: int, draws: Floats) -> Ints:
    """Users × groups: slots owed. A fraction of a slot goes to that share of users, by each user's own lot."""
    edges = np.floor(np.append(0, np.cumsum(list(shares.values()))) * k + draws[:, None] + 1e-9)
    return np.diff(np.minimum(edges, k), axis=1).astype(np.int64)


def reserved(candidates: pl.DataFrame, groups: list[Mask], owed: Ints) -> Mask:
    """Which candidates, sorted by row and merit, are a group's best up to what it is owed."""
    row, code = candidates["row"].to_numpy(), candidates["code"].to_numpy()
    first, kept = np.searchsorted(row, row), np.zeros(len(row), bool)
    for number in np.flatnonzero(owed.any(axis=0)):
        member = groups[number][code] & (code >= 0)
        so_far = np.append(0, np.cumsum(member))
        kept |= member & (so_far[1:] - so_far[first] <= owed[row, number])
    return kept

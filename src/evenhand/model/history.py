"""What each user has had, and how many rows each id has. It is derived from the training rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from evenhand.arrays import Ints, counts_of
from evenhand.data.csr import CSRIndex
from evenhand.data.log import BaseLog
from evenhand.data.rows import Rows
from evenhand.data.schema import Schema


def seen_in(log: BaseLog) -> CSRIndex:
    """What each user of the log rated or clicked."""
    parts = log.each_part(partial(seen_among, schema=log.schema, users=len(log.users)))
    if len(parts) == 1:
        return parts[0]
    starts = np.sum([part.starts for part in parts], axis=0)
    return CSRIndex(starts, np.concatenate([part.items for part in parts]))


def passed_over_in(log: BaseLog) -> CSRIndex:
    rows = log.passed_over if log.passed_over and not log.anonymous else Rows.empty()
    return CSRIndex.of(rows.user, rows.item, len(log.users))


def seen_among(rows: Rows, schema: Schema, users: int) -> CSRIndex:
    if not schema.pairs_recur:
        return CSRIndex.of(rows.user, rows.item, users)
    clicked = np.flatnonzero(rows.outcome > 0) if schema.has_users else np.arange(0)
    return CSRIndex.of(rows.user[clicked], rows.item[clicked], users)


@dataclass(frozen=True)
class History:
    seen: CSRIndex  # rated, or for impressions clicked
    asked: CSRIndex  # the same, from the random sample, and anything else that must not be offered again
    user_counts: Ints
    item_counts: Ints
    known_popularity: Ints | None = None  # everybody's, where `seen` holds only a few users

    @classmethod
    def of(cls, log: BaseLog) -> History:
        asked = seen_among(log.random or Rows.empty(), log.schema, len(log.users))
        return cls(seen_in(log), asked.merged(passed_over_in(log)), log.user_counts, log.item_counts)

    @cached_property
    def popularity(self) -> Ints:
        """How many users rated or clicked each item. With no users, how often it was shown."""
        if self.known_popularity is not None:
            return np.pad(self.known_popularity, (0, len(self.item_counts) - len(self.known_popularity)))
        return counts_of(self.seen.items, len(self.item_counts)) if len(self.seen.items) else self.item_counts

    def barred(self, users: Ints) -> CSRIndex:
        seen = self.seen.take(users)
        return seen.merged(self.asked.take(users)) if len(self.asked.items) else seen

    def arrays(self) -> dict[str, Any]:
        arrays = {"user_counts": self.user_counts, "item_counts": self.item_counts}
        for name, index in (("seen", self.seen), ("asked", self.asked)):
            arrays[f"{name}.starts"] = index.starts
            arrays[f"{name}.items"] = index.items
        if self.known_popularity is not None:
            arrays["known_popularity"] = self.known_popularity
        return arrays

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any]) -> History:
        return cls(
            seen=CSRIndex(arrays["seen.starts"], arrays["seen.items"]),
            asked=CSRIndex(arrays["asked.starts"], arrays["asked.items"]),
            user_counts=arrays["user_counts"],
            item_counts=arrays["item_counts"],
            known_popularity=arrays.get("known_popularity"),
        )

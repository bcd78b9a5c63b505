"""Users' rows in order: those that a model has stored, and those that come with a request."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints, Mask, counts_of
from evenhand.data.csr import CSRIndex
from evenhand.data.rows import Rows

Value = TypeVar("Value")


def by_time(rows: Rows) -> Rows:
    """A row with no time comes after all that precede it."""
    if rows.time is None:
        return rows
    latest = np.fmax.accumulate(np.append(-np.inf, rows.time))[1:]
    return rows.take(np.argsort(np.where(np.isnan(rows.time), latest, rows.time), kind="stable"))


@dataclass(frozen=True, eq=False)
class Histories:
    """Several histories end to end, each oldest first. The nth runs from `starts[n]` to `starts[n + 1]`."""

    starts: Ints
    items: Ints
    outcomes: Floats
    times: Floats  # NaN where a row has none

    @classmethod
    def of(cls, rows: Rows, users: int) -> Histories:
        """A history for each user code, by time."""
        return cls.in_order(by_time(rows), users)

    @classmethod
    def in_order(cls, rows: Rows, users: int) -> Histories:
        """A history for each user code, in the order of these rows."""
        order = np.argsort(rows.user, kind="stable")
        starts = np.append(0, np.cumsum(counts_of(rows.user, users)))
        times = np.full(len(rows), np.nan) if rows.time is None else rows.time[order]
        return cls(starts, rows.item[order], rows.outcome[order], times)

    @classmethod
    def unordered(cls, seen: CSRIndex, outcome: float) -> Histories:
        """For a model that knows only which items each user has had."""
        count = len(seen.items)
        return cls(seen.starts, seen.items, np.full(count, outcome, np.float32), np.full(count, np.nan))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def rows(self) -> Rows:
        """With each history's number as the user."""
        return Rows(CSRIndex(self.starts, self.items).owners, self.items, self.outcomes, time=self.times)

    def take(self, which: Ints) -> Histories:
        """These histories. One that it does not have, such as −1, is empty."""
        which = np.where(which < len(self), which, -1)
        counts = np.where(which >= 0, self.starts[which + 1] - self.starts[which], 0)
        starts = np.append(0, np.cumsum(counts))
        entries = np.repeat(self.starts[which] - starts[:-1], counts) + np.arange(starts[-1])
        return Histories(starts, self.items[entries], self.outcomes[entries], self.times[entries])

    def followed_by(self, later: Histories) -> Histories:
        """Each history, continued by the same one of `later`."""
        return Histories.in_order(Rows.joined([self.rows(), later.rows()]), len(self))


@dataclass(frozen=True, eq=False)
class Visits:
    """People who ask and bring rows with them: a visitor's history, a guest's ratings, or clicks just now.

    In its rows, the user is the number of the visit.
    """

    users: Ints  # each visit's user code, or −1
    rows: Rows  # what they rated or clicked, oldest first, with repeats
    news: Rows  # what there is to learn from: without repeats, and without what the model has learned already
    replaces: Mask  # whether a visit's rows take the place of its user's stored rows, or follow them
    counts: Ints  # how many rows the model has of each visit's user
    had: CSRIndex  # for each visit, the items that leave its list
    features: pl.DataFrame | None = None  # a row for each visit, from the table of users
    _worked_out: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.users)

    @cached_property
    def histories(self) -> Histories:
        return Histories.in_order(self.rows, len(self))

    @cached_property
    def has_news(self) -> Mask:
        return np.bincount(self.news.user, minlength=len(self)) > 0

    @cached_property
    def is_fresh(self) -> Mask:
        """Whether a visit's rows are all that counts of its user."""
        return self.replaces | (self.has_news & (self.counts == 0))

    def once(self, asker: Any, work_out: Callable[[Visits], Value]) -> Value:
        """What a scorer makes of these visits, worked out once however often it is asked about them."""
        if id(asker) not in self._worked_out:
            self._worked_out[id(asker)] = asker, work_out(self)  # holding the asker keeps its id its own
        return self._worked_out[id(asker)][1]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_worked_out": {}}  # an id means nothing in another process

"""Sets of items, one for each user."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from evenhand.arrays import Floats, Ints, Mask, sums_by
from evenhand.executor import in_pieces


@dataclass(frozen=True)
class CSRIndex:
    """For each user, some items in rising order: the index of a compressed sparse row matrix."""

    starts: Ints
    items: Ints

    @classmethod
    def of(cls, user: Ints, item: Ints, height: int) -> CSRIndex:
        bits = int(item.max(initial=0)).bit_length()
        keys: Ints = user.astype(
            np.uint32 if (height + 1) << bits < 2**32 else np.int64
        )  # narrow keys sort twice as fast
        keys <<= bits
        np.bitwise_or(keys, item, out=keys, casting="unsafe")
        keys.sort()
        starts = np.searchsorted(keys, np.arange(height + 1, dtype=keys.dtype) << bits)
        keys &= (1 << bits) - 1
        return cls(starts, keys.view(np.int32) if keys.itemsize == 4 else keys.astype(np.int32))

    @property
    def owners(self) -> Ints:
        return np.repeat(np.arange(len(self.starts) - 1, dtype=np.int32), np.diff(self.starts))

    def take(self, users: Ints) -> CSRIndex:
        """The lists of these users. An unknown user's is empty."""
        starts, entries = _entries(self.starts, users)
        return CSRIndex(starts, self.items[entries])

    def merged(self, other: CSRIndex) -> CSRIndex:
        if not len(other.items):
            return self
        if len(other.items) < len(self.items) // 32 > 10_000:  # then searching beats sorting everything again
            places = self._places(other.owners, other.items)
            return CSRIndex(self.starts + other.starts, np.insert(self.items, places, other.items))
        owners, items = np.concatenate([self.owners, other.owners]), np.concatenate([self.items, other.items])
        return CSRIndex.of(owners, items, len(self.starts) - 1)

    def distinct(self) -> CSRIndex:
        owners = self.owners
        is_first = (np.diff(owners, prepend=-1) != 0) | (np.diff(self.items, prepend=-1) != 0)
        return CSRIndex.of(owners[is_first], self.items[is_first], len(self.starts) - 1)

    def holds(self, user: Ints, item: Ints) -> Mask:
        return in_pieces(self._holds, user, item) if len(self.items) else np.zeros(len(user), bool)

    def _holds(self, user: Ints, item: Ints) -> Mask:
        rows, found = np.flatnonzero((user >= 0) & (item >= 0)), np.zeros(len(user), bool)
        before = self._places(user[rows], item[rows]) - 1
        found[rows] = (before >= self.starts[user[rows]]) & (self.items[before] == item[rows])
        return found

    def _places(self, user: Ints, item: Ints) -> Ints:
        """Where each item would go in its user's list, after any equal one: a binary search of all at once."""
        place, end = self.starts[user], self.starts[user + 1]
        step = 1 << int((end - place).max(initial=0)).bit_length()
        while step := step >> 1:
            last = place + step - 1
            place += step * ((last < end) & (self.items[np.minimum(last, end - 1)] <= item))
        return place


@dataclass(frozen=True)
class WeightedCSR:
    """A compressed sparse row matrix: for each row, some items in any order, each with a value."""

    starts: Ints
    items: Ints
    values: Floats

    @classmethod
    def stacked(cls, parts: Sequence[WeightedCSR]) -> WeightedCSR:
        starts = np.concatenate([[0], np.cumsum(np.concatenate([np.diff(part.starts) for part in parts]))])
        return cls(
            starts,
            np.concatenate([part.items for part in parts]),
            np.concatenate([part.values for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def index(self) -> CSRIndex:
        return CSRIndex(self.starts, self.items)

    def take(self, rows: Ints) -> WeightedCSR:
        """These rows. A row of −1 is empty."""
        starts, entries = _entries(self.starts, rows)
        return WeightedCSR(starts, self.items[entries], self.values[entries])

    def row_sums(self, values: Floats | None = None) -> Floats:
        """Of its values, or of others in their place."""
        return sums_by(self.index.owners, self.values if values is None else values, len(self))

    def followed_by(self, later: WeightedCSR) -> WeightedCSR:
        """Each row, continued by the same row of `later`."""
        if not len(self.items):
            return later
        places = self.starts[1:].repeat(np.diff(later.starts))
        items = np.insert(self.items, places, later.items)
        return WeightedCSR(self.starts + later.starts, items, np.insert(self.values, places, later.values))

    def renumbered(self, new_codes: Ints) -> WeightedCSR:
        """With each item under its new code, or left out if that is −1."""
        items = new_codes[self.items]
        kept = items >= 0
        starts = np.append(0, np.cumsum(kept))[self.starts]
        return WeightedCSR(starts, items[kept], self.values[kept])

    def scaled(self, by_row: Floats) -> WeightedCSR:
        return replace(self, values=self.values * by_row.astype(np.float32).repeat(np.diff(self.starts)))


def _entries(starts: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """The starts of these rows once they are put side by side, and the places of their entries."""
    counts = np.where(rows >= 0, starts[rows + 1] - starts[rows], 0)
    new = np.concatenate([[0], np.cumsum(counts)])
    return new, np.repeat(starts[rows] - new[:-1], counts) + np.arange(new[-1])


def new_codes_of(old: Ints, count: int) -> Ints:
    """For each of `count` codes, its place in `old`, or −1."""
    codes = np.full(count, -1, np.int32)
    codes[old[old >= 0]] = np.flatnonzero(old >= 0)
    return codes


def pair_keys(first: Ints, second: Ints) -> Ints:
    """One integer for each pair of codes, ordered by the first and then the second."""
    return (first.astype(np.int64) << 32) | second


def grouped(codes: Ints) -> list[Ints]:
    """For each distinct code, the rows that hold it."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1) if len(codes) else []


def among(keys: Ints, ordered: Ints) -> Mask:
    found = np.zeros(len(keys), bool)
    if len(ordered):
        order = np.argsort(keys)  # searching in order stays in the cache
        found[order] = (
            ordered[np.minimum(np.searchsorted(ordered, keys[order]), len(ordered) - 1)] == keys[order]
        )
    return found

"""Sets of items, one for each user."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from evenhand.arrays import Ints, Mask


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
        return cls(starts, keys.astype(np.int32))

    @property
    def owners(self) -> Ints:
        return np.repeat(np.arange(len(self.starts) - 1, dtype=np.int32), np.diff(self.starts))

    def take(self, users: Ints) -> CSRIndex:
        """The lists of these users. An unknown user's is empty."""
        counts = np.where(users >= 0, self.starts[users + 1] - self.starts[users], 0)
        starts = np.concatenate([[0], np.cumsum(counts)])
        return CSRIndex(
            starts, self.items[np.repeat(self.starts[users] - starts[:-1], counts) + np.arange(starts[-1])]
        )

    def merged(self, other: CSRIndex) -> CSRIndex:
        if not len(other.items):
            return self
        owners, items = np.concatenate([self.owners, other.owners]), np.concatenate([self.items, other.items])
        return CSRIndex.of(owners, items, len(self.starts) - 1)

    def holds(self, user: Ints, item: Ints) -> Mask:
        known = (user >= 0) & (item >= 0)
        found = np.zeros(len(user), bool)
        for start in range(
            0, len(user) if len(self.items) else 0, 2**18
        ):  # a binary search of each pair's own list
            rows = start + np.flatnonzero(known[start : start + 2**18])
            low, end, wanted = self.starts[user[rows]], self.starts[user[rows] + 1], item[rows]
            step = 1 << int((end - low).max(initial=0)).bit_length()
            while step := step >> 1:
                low += step * ((low + step < end) & (self.items[np.minimum(low + step, end - 1)] <= wanted))
            found[rows] = (low < end) & (self.items[np.minimum(low, end - 1)] == wanted)
        return found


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

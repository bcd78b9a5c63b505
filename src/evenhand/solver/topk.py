"""Each user's best items, without ever holding a users × items matrix.

Scores are made in registers, four users by one tile of items at a time, and are looked at singly
only when one of them beats the worst item that the user has so far.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite.binding import get_host_cpu_features
from numba import njit

from evenhand.arrays import Floats, Ints
from evenhand.executor import threads
from evenhand.solver.search import holds
from evenhand.solver.vectors import aligned_zeros, any_at_least, for_kernel, load, store, width_token, zeros

TILE = 64 if get_host_cpu_features().get("avx512f") else 16  # as many items as the registers hold
USERS_PER_TASK = 256
NONE = -1


@dataclass(frozen=True)
class Catalogue:
    """Item vectors, transposed tile by tile."""

    tiles: Floats
    items: Ints

    @classmethod
    def of(cls, vectors: Floats, items: Ints) -> Catalogue:
        """`items` are the rows of `vectors` on offer, in rising order."""
        count, depth = -(-len(items) // TILE), vectors.shape[1]
        padded = np.zeros((count * TILE, depth), np.float32)
        padded[: len(items)] = vectors[items]
        tiles = aligned_zeros((count, depth, TILE))
        tiles[:] = padded.reshape(count, TILE, depth).transpose(0, 2, 1)
        return cls(tiles.reshape(-1, TILE), items.astype(np.int32))

    def top(self, users: Floats, k: int, starts: Ints, barred: Ints) -> tuple[Ints, Floats]:
        """Items and scores, best first, padded with NONE. Ties go to the lower item.

        User n may not have `barred[starts[n]:starts[n + 1]]`, which is in rising order.
        """
        k = max(1, min(k, len(self.items)))
        items, scores = (
            np.full((len(users), k), NONE, np.int32),
            np.full((len(users), k), -np.inf, np.float32),
        )
        users = for_kernel(users, np.float32)
        starts, barred = for_kernel(starts, np.int64), for_kernel(barred, np.int32)
        tiles, offered = for_kernel(self.tiles, np.float32), for_kernel(self.items, np.int32)

        def work(first: int) -> None:
            part = slice(first, first + USERS_PER_TASK)
            _top(
                users[part],
                tiles,
                offered,
                starts[first:],
                barred,
                items[part],
                scores[part],
                width_token(TILE),
            )

        threads().map(work, range(0, len(users), USERS_PER_TASK))
        return items, scores


@njit(cache=True, nogil=True)
def _top(
    users: Floats,
    tiles: Floats,
    offered: Ints,
    starts: Ints,
    barred: Ints,
    items: Ints,
    scores: Floats,
    width: Any,
) -> None:
    count, depth = users.shape
    tile = tiles.shape[1]
    fresh = np.empty((4, tile), np.float32)
    for number in range(len(tiles) // depth):
        for first in range(0, count, 4):
            second, third, fourth = (
                min(first + 1, count - 1),
                min(first + 2, count - 1),
                min(first + 3, count - 1),
            )
            a = b = c = d = zeros(tiles, width)
            for column in range(depth):
                values = load(tiles, number * depth + column, width)
                a += values * users[first, np.uint64(column)]
                b += values * users[second, np.uint64(column)]
                c += values * users[third, np.uint64(column)]
                d += values * users[fourth, np.uint64(column)]
            store(fresh, 0, a)
            store(fresh, 1, b)
            store(fresh, 2, c)
            store(fresh, 3, d)
            for user in range(first, fourth + 1):
                if not any_at_least(load(fresh, user - first, width), scores[user, 0]):
                    continue
                for lane in range(min(tile, len(offered) - number * tile)):
                    score = fresh[user - first, lane]
                    if score > scores[user, 0]:
                        item = offered[number * tile + lane]
                        if not holds(barred, starts[user], starts[user + 1], item):
                            _replace_worst(items, scores, user, items.shape[1], item, score)
    for user in range(count):
        for size in range(items.shape[1] - 1, 0, -1):  # heapsort, which leaves the best first
            item, score = items[user, size], scores[user, size]
            items[user, size], scores[user, size] = items[user, 0], scores[user, 0]
            _replace_worst(items, scores, user, size, item, score)


@njit(inline="always")
def _worse(score: float, item: int, other_score: float, other_item: int) -> bool:
    return score < other_score or (score == other_score and item > other_item)


@njit(cache=True, nogil=True)
def _replace_worst(items: Ints, scores: Floats, user: int, size: int, item: int, score: float) -> None:
    """A user's list is a heap with the worst item first."""
    place = 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size and _worse(
            scores[user, child + 1], items[user, child + 1], scores[user, child], items[user, child]
        ):
            child += 1
        if not _worse(scores[user, child], items[user, child], score, item):
            break
        items[user, place], scores[user, place] = items[user, child], scores[user, child]
        place = child
    items[user, place], scores[user, place] = item, score

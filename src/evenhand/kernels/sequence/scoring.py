"""The sequence model's logits: a weighted sum of the signals of a query and an item.

Most items have only the first three signals, which are a dot product. The few items that a history holds or points
to are its *near* items, and are worked out one by one.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from evenhand.arrays import Floats, Ints, Mask
from evenhand.kernels.compiling import kernel
from evenhand.kernels.search import holds
from evenhand.kernels.topk import NONE, keep_if_better, sort_best_first

SIGNALS = (
    "similarity",
    "popularity",
    "recent popularity",
    "transitions",
    "transitions from the last",
    "repeat",
    "repeat of the last",
    "repeat of the one before",
    "repeat, steps back",
    "repeat, times",
    "repeat, similarity",
    "repeat, transitions",
    "repeat, popularity",
)
COUNT = len(SIGNALS)
DENSE = 3  # the signals that every item has
FIRST_REPEAT = 5
FADING = 0.7  # of an item's transitions, for each step back in the history
FAINT = 0.02  # a weight of transitions below this says little
WINDOW = 10  # steps back from which transitions count
# The columns of a near item's facts.
FROM_ALL = 0
FROM_LAST = 1
STEPS_BACK = 2
TIMES = 3


class Items(NamedTuple):
    vectors: Floats
    popularity: Floats  # two columns: the logs of all picks, and of recent ones
    starts: Ints  # the transitions from each item
    followers: Ints
    strengths: Floats


class Asking(NamedTuple):
    vectors: Floats  # of each query, over the temperature
    weights: Floats  # of each query's signals
    starts: Ints  # their histories
    items: Ints


@njit(inline="always")
def _room(items: Items, asking: Asking) -> tuple[Ints, Ints, Floats]:
    """Each item's place among the near ones, from 1; those items; and their facts."""
    most = 0
    for row in range(len(asking.vectors)):
        history = asking.items[asking.starts[row] : asking.starts[row + 1]]
        count = len(history)
        for item in history[-WINDOW:]:
            count += items.starts[item + 1] - items.starts[item]
        most = max(most, count)
    return (
        np.zeros(len(items.vectors), np.int32),
        np.zeros(most + 1, np.int32),
        np.zeros((most + 1, 4), np.float32),
    )


@kernel()
def _find_near(items: Items, asking: Asking, row: int, places: Ints, near: Ints, facts: Floats) -> int:
    """Fill the room for this query. The near items have the places from 1 to the number that is returned."""
    history = asking.items[asking.starts[row] : asking.starts[row + 1]]
    count = 0
    for step in range(len(history)):
        item = history[len(history) - 1 - step]
        if not places[item]:
            count += 1
            places[item] = count
            near[count] = item
            facts[count, STEPS_BACK] = step
        facts[places[item], TIMES] += 1
    for step in range(min(len(history), WINDOW)):
        source = history[len(history) - 1 - step]
        fading = np.float32(FADING**step)
        for edge in range(items.starts[source], items.starts[source + 1]):
            item = items.followers[edge]
            if not places[item]:
                count += 1
                places[item] = count
                near[count] = item
            facts[places[item], FROM_ALL] += fading * items.strengths[edge]
            facts[places[item], FROM_LAST] += (step == 0) * items.strengths[edge]
    return count


@njit(inline="always")
def _clear(places: Ints, near: Ints, facts: Floats, count: int) -> None:
    for place in range(1, count + 1):
        places[near[place]] = 0
    facts[: count + 1] = 0


@njit(inline="always", fastmath=True)
def _fill(
    items: Items, asking: Asking, row: int, item: int, facts: Floats, place: int, signals: Floats
) -> None:
    similarity = np.float32(0)
    for column in range(items.vectors.shape[1]):
        similarity += asking.vectors[row, np.uint64(column)] * items.vectors[item, np.uint64(column)]
    signals[0] = similarity
    signals[1] = items.popularity[item, 0]
    signals[2] = items.popularity[item, 1]
    signals[3] = np.log1p(facts[place, FROM_ALL] / np.float32(FAINT))
    signals[4] = np.log1p(facts[place, FROM_LAST] / np.float32(FAINT)) if facts[place, FROM_LAST] else 0
    if not facts[place, TIMES]:
        for signal in range(FIRST_REPEAT, COUNT):
            signals[signal] = 0
        return
    signals[5] = 1
    signals[6] = facts[place, STEPS_BACK] == 0
    signals[7] = facts[place, STEPS_BACK] == 1
    signals[8] = np.log1p(facts[place, STEPS_BACK])
    signals[9] = np.log(facts[place, TIMES])
    signals[10] = signals[0]
    signals[11] = signals[3]
    signals[12] = signals[1]


@njit(inline="always", fastmath=True)
def _logit(asking: Asking, row: int, signals: Floats) -> np.float32:
    logit = np.float32(0)
    for signal in range(COUNT):
        logit += asking.weights[row, signal] * signals[signal]
    return logit


@kernel(fastmath=True)
def signals_of(items: Items, asking: Asking, starts: Ints, asked: Ints) -> Floats:
    """A row for each asked item. Those of the nth query run from `starts[n]` to `starts[n + 1]`."""
    signals = np.empty((len(asked), COUNT), np.float32)
    places, near, facts = _room(items, asking)
    for row in range(len(asking.vectors)):
        count = _find_near(items, asking, row, places, near, facts)
        for entry in range(starts[row], starts[row + 1]):
            _fill(items, asking, row, asked[entry], facts, places[asked[entry]], signals[entry])
        _clear(places, near, facts, count)
    return signals


@kernel(fastmath=True)
def correct_table(items: Items, asking: Asking, logits: Floats) -> None:
    """In a table of the dense signals' logits, put those of the near items right."""
    signals = np.empty(COUNT, np.float32)
    places, near, facts = _room(items, asking)
    for row in range(len(logits)):
        count = _find_near(items, asking, row, places, near, facts)
        for place in range(1, count + 1):
            _fill(items, asking, row, near[place], facts, place, signals)
            logits[row, near[place]] = _logit(asking, row, signals)
        _clear(places, near, facts, count)


@kernel(fastmath={"reassoc", "contract"})
def best_items(
    items: Items, asking: Asking, dense_best: Ints, is_offered: Mask, starts: Ints, barred: Ints
) -> tuple[Ints, Floats]:
    """The best of each query's near items and of its `dense_best`, which hold none of its history.

    Transitions only ever add to a logit, so no other item could be better.
    """
    best = np.full(dense_best.shape, NONE, np.int32)
    logits = np.full(dense_best.shape, -np.inf, np.float32)
    signals = np.empty(COUNT, np.float32)
    places, near, facts = _room(items, asking)
    for row in range(len(best)):
        count = _find_near(items, asking, row, places, near, facts)
        for item in dense_best[row]:
            if item != NONE and not places[item]:
                _fill(items, asking, row, item, facts, 0, signals)
                keep_if_better(best, logits, row, item, _logit(asking, row, signals))
        for place in range(1, count + 1):
            item = near[place]
            if not is_offered[item]:
                continue
            _fill(items, asking, row, item, facts, place, signals)
            logit = _logit(asking, row, signals)
            if logit >= logits[row, 0] and not holds(barred, starts[row], starts[row + 1], item):
                keep_if_better(best, logits, row, item, logit)
        sort_best_first(best, logits, row)
        _clear(places, near, facts, count)
    return best, logits

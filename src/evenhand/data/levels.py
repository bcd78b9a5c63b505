"""Outcomes as a few ordered levels."""

import numpy as np

from evenhand.arrays import Floats, Ints, Numbers

MOST_LEVELS = 12  # enough for half stars, or for 0 to 10


def level_edges(outcome: Floats) -> Floats:
    """Boundaries between the distinct outcomes, or between quantiles if there are many."""
    levels = np.unique(outcome)
    upper = levels[1:]
    if len(levels) > MOST_LEVELS:
        upper = np.unique(np.quantile(outcome, np.linspace(0, 1, MOST_LEVELS - 1)[1:-1], method="higher"))
        upper = upper[upper > levels[0]]
    return (upper + levels[np.searchsorted(levels, upper) - 1]) / 2


def level_of(outcome: Numbers, edges: Floats) -> Ints:
    level = np.zeros(len(outcome), np.uint8)
    for edge in edges:  # for so few edges, faster than a binary search
        level += outcome > edge
    return level


def level_shares(outcome: Numbers, edges: Floats) -> Floats:
    """A level that is absent counts as half a row, which keeps every ratio finite."""
    counts = np.maximum(np.bincount(level_of(outcome, edges), minlength=len(edges) + 1), 0.5)
    return counts / counts.sum()


def usual_range(outcome: Floats) -> tuple[float, float]:
    """The least and greatest outcome, but for one in a thousand at each end."""
    low, high = np.quantile(outcome[:: 1 + len(outcome) // 100_000], [0.001, 0.999], method="nearest")
    return float(low), float(high)

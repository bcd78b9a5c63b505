"""Popularity: a few items have most of the interactions."""

import numpy as np

from evenhand.arrays import Floats, sums_by
from evenhand.biases.finding import Finding, Question, root
from evenhand.data.log import Log
from evenhand.evaluation.intervals import Interval

QUESTION = Question("popularity")
NEGLIGIBLE = 0.25  # weights against this much spread would cost 6% of the effective rows
HEAD = 0.2  # the usual line between the head and the long tail


def unevenness(totals: Floats, squares: Floats) -> Interval:
    """The squared coefficient of variation of the items' true rates, with the part due to chance taken out.

    `totals` are each item's summed weights and `squares` their summed squares. For counts they are equal.
    """
    items, total, noise = len(totals), float(totals.sum()), float(squares.sum())
    if total**2 <= noise:
        return Interval(np.nan, np.nan, np.nan)
    value = items * (totals @ totals - noise) / (total**2 - noise) - 1
    each = items * (totals - squares / np.maximum(totals, 1e-30)) / total - 1
    variance = 4 * squares @ (each - value) ** 2 / total**2 + 2 * items**2 * (squares @ squares) / total**4
    return Interval.around(float(value), float(np.sqrt(variance)))


def head_share(counts: Floats) -> float:
    return float(np.sort(counts)[-max(1, round(HEAD * len(counts))) :].sum() / max(counts.sum(), 1))


def popularity(log: Log) -> Finding:
    counts: Floats = log.item_counts.astype(float)
    what = log.schema.kind.counted
    size = unevenness(counts, counts)
    if log.schema.has_impressions:
        # Good items would get more clicks under any showing, so only uneven showing counts towards the size.
        counts = sums_by(log.rows.item, log.rows.outcome, len(counts))
        size = min(size, unevenness(counts, counts), key=lambda one: np.nan_to_num(one.high, nan=np.inf))
    shares = np.append(0, np.cumsum(np.sort(counts)[::-1])) / max(counts.sum(), 1)
    return QUESTION.measured(
        "the spread of the items' rates over their mean",
        root(size),
        NEGLIGIBLE,
        found=f"The top {HEAD:.0%} of the items have {head_share(counts):.0%} of the {what}.",
        absent=f"No items have many more {what} than their own appeal or chance explains.",
        rows=len(log),
        tail=np.interp(np.linspace(0, 1, 101), np.linspace(0, 1, len(shares)), shares).tolist(),
    )

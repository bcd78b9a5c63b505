"""Where held-out rows stand in a model's lists over the whole catalogue."""

from collections.abc import Callable

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.data.log import Rows
from evenhand.model.history import Lists
from evenhand.model.scorer import Scorer

LISTED_AT_ONCE = 1_000_000


def ranks_in_top(scorer: Scorer, rows: Rows, k: int, barred: Callable[[Ints], Lists]) -> Floats:
    """Each row's rank in its user's top k, or infinity. Rows are in the scorer's codes."""
    users, size = pl.Series(rows.user).unique().sort().to_numpy(), max(1, LISTED_AT_ONCE // k)
    lists = []
    for start in range(0, len(users), size):
        some = users[start : start + size]
        items, _ = scorer.top(some, k, None, barred(some))
        row, place = np.nonzero(items >= 0)
        lists.append(
            pl.DataFrame({"key": (some[row].astype(np.int64) << 32) | items[row, place], "rank": place + 1.0})
        )
    found = pl.DataFrame({"key": rows.pair_keys()}).join(
        pl.concat(lists), "key", "left", maintain_order="left"
    )
    return np.where(rows.item >= 0, found["rank"].fill_null(np.inf).to_numpy(), np.inf)

"""Where rows stand in a model's lists over the whole catalogue."""

from collections.abc import Callable

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.data.csr import CSRIndex
from evenhand.data.rows import Rows
from evenhand.scoring.batch import BatchScorer, Queries

LISTED_AT_ONCE = 1_000_000  # slots; bounds the memory of one batch


def top_lists(
    scorer: BatchScorer,
    queries: Queries,
    k: int,
    barred: Callable[[Ints], CSRIndex],
    offered: Ints | None = None,
) -> pl.DataFrame:
    """User (an index into `queries`), item and rank."""
    size, lists = max(1, LISTED_AT_ONCE // k), []
    for start in range(0, len(queries), size):
        some = queries.take(np.arange(start, min(start + size, len(queries))))
        items, _ = scorer.top(some, k, offered, barred(some.users))
        row, place = np.nonzero(items >= 0)
        lists.append(
            pl.DataFrame(
                {"user": (start + row).astype(np.int32), "item": items[row, place], "rank": place + 1.0}
            )
        )
    return pl.concat(lists)


def covered_items(sample: Rows) -> Ints | None:
    """The items that a sample of positives speaks of. None if it is too thin to show which those are.

    Few items with a single positive mean that few with none were on offer (Good and Turing).
    """
    counts = np.bincount(sample.item)
    return np.flatnonzero(counts).astype(np.int32) if (counts == 1).sum() < 0.05 * len(sample) else None


def ranks_in(lists: pl.DataFrame, user: Ints, item: Ints) -> Floats:
    """Each pair's rank, or infinity."""
    asked = pl.DataFrame({"user": user, "item": item}).cast(pl.Int32)
    found = asked.join(lists, ["user", "item"], "left", maintain_order="left")
    return found["rank"].fill_null(np.inf).to_numpy()


def ranks_in_table(lists: Ints, row: Ints, item: Ints) -> Floats:
    """Each item's rank in that row of a table of lists, or infinity."""
    hits = lists[row] == item[:, None]
    return np.where(hits.any(axis=1), hits.argmax(axis=1) + 1, np.inf)


def ranks_in_top(scorer: BatchScorer, rows: Rows, k: int, seen: CSRIndex, item_count: int) -> Floats:
    """Each row's rank among the items that its user has not `seen`, or infinity beyond the top k."""
    users, index = np.unique(rows.user, return_inverse=True)
    return ranks_in(top_lists(scorer, Queries(users, seen, item_count), k, seen.take), index, rows.item)

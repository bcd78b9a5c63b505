"""Sparse item-item models: each item's strongest neighbours, and users' scores and lists from them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from evenhand.arrays import Floats, Ints, Mask
from evenhand.data.csr import CSRIndex, WeightedCSR
from evenhand.executor import threads
from evenhand.kernels.compiling import kernel
from evenhand.kernels.memory import for_kernel
from evenhand.kernels.topk import NONE, keep_if_better, sort_best_first

TASKS_PER_THREAD = 8  # each has a buffer as long as the catalogue, so they are few and large


def co_occurrence(
    baskets: WeightedCSR, user_scale: Floats, item_scale: Floats, by_distance: Floats, keep: int
) -> WeightedCSR:
    """For each item j, the `keep` greatest of item_scale[i] · Σ_users user_scale · x_uj · x_ui · by_distance.

    A user's items are in some order. `by_distance` has a weight for each offset from −reach to reach in that
    order, and items further apart do not count, which bounds the work for a user with very many rows.
    """
    count = len(item_scale)
    entries = np.argsort(baskets.items, kind="stable")
    starts = np.concatenate([[0], np.cumsum(np.bincount(baskets.items, minlength=count))])
    owners = baskets.index.owners[entries]
    shared = (
        *_arrays(baskets),
        for_kernel(starts, np.int64),
        for_kernel(entries, np.int64),
        for_kernel(owners, np.int32),
        *(for_kernel(array, np.float32) for array in (user_scale, item_scale, by_distance)),
    )

    def work(span: slice) -> WeightedCSR:
        shape = span.stop - span.start, keep
        items, weights = np.full(shape, NONE, np.int32), np.zeros(shape, np.float32)
        _co_occurrence(*shared, span.start, items, weights)
        kept = items != NONE
        return WeightedCSR(np.concatenate([[0], np.cumsum(kept.sum(axis=1))]), items[kept], weights[kept])

    # A span's table is dense while it is made, so spans are also cut by their number of items.
    work_done = np.cumsum(np.diff(starts) + 1)
    spans = _spans(work_done, max(threads().count * TASKS_PER_THREAD, count * keep // 2**22))
    return WeightedCSR.stacked(threads().map(work, spans))


@dataclass(frozen=True)
class ItemGraph:
    """score(user, i) = prior[i] + Σ_j history[user, j] · weights[j, i]."""

    weights: WeightedCSR
    prior: Floats

    def table(self, histories: WeightedCSR) -> Floats:
        """A row for each history, and a column for each item."""
        table = np.tile(self.prior.astype(np.float32), (len(histories), 1))
        own, graph = _arrays(histories), _arrays(self.weights)
        self._run(lambda span: _add_scores(*own, *graph, span.start, table[span]), histories)
        return table

    def scores(self, histories: WeightedCSR, asked: CSRIndex) -> Floats:
        """For the items that are asked of each history, in the order of `asked.items`."""
        scores = self.prior[asked.items].astype(np.float32)
        arrays = *_arrays(histories), *_arrays(self.weights), *_index_arrays(asked)
        self._run(lambda span: _add_asked(*arrays, span.start, span.stop, len(self.prior), scores), histories)
        return scores

    def top(
        self, histories: WeightedCSR, k: int, offered: Mask, by_prior: Ints, barred: CSRIndex
    ) -> tuple[Ints, Floats]:
        """Items and scores, best first, padded with NONE. `by_prior` lists the offered items by falling prior."""
        shape = len(histories), max(1, min(k, len(by_prior)))
        items, scores = np.full(shape, NONE, np.int32), np.full(shape, -np.inf, np.float32)
        arrays = (
            *_arrays(histories),
            *_arrays(self.weights),
            *_index_arrays(barred),
            for_kernel(self.prior, np.float32),
            for_kernel(offered, np.bool_),
            for_kernel(by_prior, np.int32),
        )
        self._run(lambda span: _top(*arrays, span.start, items[span], scores[span]), histories)
        return items, scores

    def _run(self, work: Callable[[slice], None], histories: WeightedCSR) -> None:
        pieces = threads().count * TASKS_PER_THREAD if len(histories) > 64 else 1
        threads().map(work, _spans(histories.starts[1:] + np.arange(1, len(histories) + 1), pieces))


def _spans(work_done: Ints, pieces: int) -> list[slice]:
    """Runs of rows with about equal work."""
    total = work_done[-1] if len(work_done) else 0
    cuts = np.unique([0, *np.searchsorted(work_done, np.arange(1, pieces) * total / pieces), len(work_done)])
    return [slice(int(start), int(stop)) for start, stop in pairwise(cuts)]


def _index_arrays(index: CSRIndex | WeightedCSR) -> tuple[Ints, Ints]:
    return for_kernel(index.starts, np.int64), for_kernel(index.items, np.int32)


def _arrays(matrix: WeightedCSR) -> tuple[Ints, Ints, Floats]:
    return *_index_arrays(matrix), for_kernel(matrix.values, np.float32)


@kernel()
def _co_occurrence(
    basket_starts: Ints,
    basket_items: Ints,
    basket_values: Floats,
    item_starts: Ints,
    entries: Ints,
    owners: Ints,
    user_scale: Floats,
    item_scale: Floats,
    by_distance: Floats,
    first: int,
    items: Ints,
    weights: Floats,
) -> None:
    total, touched = np.zeros(len(item_scale), np.float32), np.empty(len(item_scale) + 1, np.int32)
    reach = len(by_distance) // 2
    for row in range(len(items)):
        count = 0
        for place in range(item_starts[first + row], item_starts[first + row + 1]):
            entry, user = entries[place], owners[place]
            own = basket_values[entry] * user_scale[user]
            for other in range(
                max(basket_starts[user], entry - reach), min(basket_starts[user + 1], entry + reach + 1)
            ):
                item = np.uint32(basket_items[np.uint64(other)])
                touched[np.uint64(count)] = item
                count += total[item] == 0
                # The least positive number marks the item as touched, even if the rest rounds to nothing.
                total[item] += own * basket_values[np.uint64(other)] * by_distance[
                    np.uint64(other - entry + reach)
                ] + np.float32(1e-30)
        for place in range(count):
            item = touched[place]
            weight, total[item] = total[item] * item_scale[item], 0
            if weight >= weights[row, 0] and item != first + row:
                keep_if_better(items, weights, row, item, weight)


@kernel()
def _add_scores(
    history_starts: Ints,
    history_items: Ints,
    history_values: Floats,
    starts: Ints,
    neighbours: Ints,
    weights: Floats,
    first: int,
    table: Floats,
) -> None:
    for row in range(len(table)):
        own = table[row]
        for place in range(history_starts[first + row], history_starts[first + row + 1]):
            item, value = history_items[place], history_values[place]
            for edge in range(np.uint64(starts[item]), np.uint64(starts[item + 1])):
                own[np.uint32(neighbours[edge])] += value * weights[edge]


@kernel()
def _add_asked(
    history_starts: Ints,
    history_items: Ints,
    history_values: Floats,
    starts: Ints,
    neighbours: Ints,
    weights: Floats,
    asked_starts: Ints,
    asked: Ints,
    first: int,
    stop: int,
    count: int,
    scores: Floats,
) -> None:
    total = np.zeros((1, count), np.float32)
    for row in range(first, stop):
        # Only the asked items are read, so only they need to start from nothing.
        for place in range(asked_starts[row], asked_starts[row + 1]):
            total[0, asked[place]] = 0
        _add_scores(history_starts, history_items, history_values, starts, neighbours, weights, row, total)
        for place in range(asked_starts[row], asked_starts[row + 1]):
            scores[place] += total[0, asked[place]]


@kernel()
def _top(
    history_starts: Ints,
    history_items: Ints,
    history_values: Floats,
    starts: Ints,
    neighbours: Ints,
    weights: Floats,
    barred_starts: Ints,
    barred: Ints,
    prior: Floats,
    offered: Mask,
    by_prior: Ints,
    first: int,
    items: Ints,
    scores: Floats,
) -> None:
    table, touched = np.zeros((1, len(prior)), np.float32), np.empty(len(prior) + 1, np.int32)
    total = table[0]
    met_by = np.zeros(len(prior), np.int32)  # the last row, from 1, for which the item was touched or barred
    for row in range(len(items)):
        user, mark, count = first + row, np.int32(row + 1), 0
        for place in range(barred_starts[user], barred_starts[user + 1]):
            met_by[barred[place]] = mark
        edges = 0
        for source in history_items[history_starts[user] : history_starts[user + 1]]:
            edges += starts[source + 1] - starts[source]
        if edges > len(prior):  # then it is quicker to look at every item than to note which are touched
            total[:] = 0
            _add_scores(
                history_starts, history_items, history_values, starts, neighbours, weights, user, table
            )
            for item in by_prior:
                score = total[item] + prior[item]
                if score >= scores[row, 0] and met_by[item] != mark:
                    keep_if_better(items, scores, row, item, score)
            sort_best_first(items, scores, row)
            continue
        for place in range(history_starts[user], history_starts[user + 1]):
            source, value = history_items[place], history_values[place]
            for edge in range(np.uint64(starts[source]), np.uint64(starts[source + 1])):
                item = np.uint32(neighbours[edge])
                is_new = met_by[item] != mark
                touched[np.uint64(count)], met_by[item] = item, mark
                count += is_new
                total[item] = (np.float32(0) if is_new else total[item]) + value * weights[edge]
        for place in range(count):
            item = touched[place]
            score = total[item] + prior[item]
            if score >= scores[row, 0] and offered[item]:
                keep_if_better(items, scores, row, item, score)
        for item in by_prior:
            if prior[item] < scores[row, 0]:
                break
            if met_by[item] != mark and not keep_if_better(items, scores, row, item, prior[item]):
                break
        sort_best_first(items, scores, row)

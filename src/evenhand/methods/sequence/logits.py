"""The logits of histories and items, for one set of embeddings, counts and weights."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenhand.arrays import Floats, Ints, Mask
from evenhand.data.csr import CSRIndex
from evenhand.kernels.memory import for_kernel
from evenhand.kernels.sequence import scoring
from evenhand.kernels.sequence.scoring import DENSE, SIGNALS, Asking, Items
from evenhand.kernels.topk import Catalogue
from evenhand.methods.sequence.counts import Counts
from evenhand.methods.sequence.embeddings import Embeddings
from evenhand.scoring.histories import Histories

MOST_SHELVES = 8


def weights_of(**given: float) -> Floats:
    """With 0 for the other signals."""
    return np.array([given.get(signal, 0) for signal in SIGNALS], np.float32)


NO_HISTORY = weights_of(popularity=1)


@dataclass(frozen=True)
class Shelf:
    """The items on offer."""

    catalogue: Catalogue
    is_offered: Mask


@dataclass(frozen=True, eq=False)
class Logits:
    embeddings: Embeddings
    counts: Counts
    weights: Floats

    @cached_property
    def _items(self) -> Items:
        transitions = self.counts.transitions
        return Items(
            for_kernel(self.embeddings.vectors, np.float32),
            for_kernel(self.counts.popularity(), np.float32),
            for_kernel(transitions.starts, np.int64),
            for_kernel(transitions.items, np.int32),
            for_kernel(transitions.values, np.float32),
        )

    @cached_property
    def _shelves(self) -> dict[bytes | None, Shelf]:
        return {}

    def asking(self, histories: Histories) -> Asking:
        has_history = np.diff(histories.starts) > 0
        return Asking(
            for_kernel(self.embeddings.queries(histories), np.float32),
            for_kernel(np.where(has_history[:, None], self.weights, NO_HISTORY), np.float32),
            for_kernel(histories.starts, np.int64),
            for_kernel(histories.items, np.int32),
        )

    def dense_items(self, which: Ints | slice) -> Floats:
        return np.hstack([self._items.vectors[which], self._items.popularity[which]])

    def signals(self, asking: Asking, asked: CSRIndex) -> Floats:
        """A row for each of the items that are asked of each history."""
        return scoring.signals_of(self._items, asking, *_arrays(asked))

    def of_pairs(self, asking: Asking, asked: CSRIndex) -> Floats:
        signals = scoring.signals_of(self._items, asking, *_arrays(asked))
        return np.einsum("ij,ij->i", signals, asking.weights[asked.owners])

    def table(self, asking: Asking) -> Floats:
        queries = dense_queries(asking)
        logits = queries[:, :-2] @ self._items.vectors.T + queries[:, -2:] @ self._items.popularity.T
        scoring.correct_table(self._items, asking, logits)
        return logits

    def shelf(self, offered: Ints | None) -> Shelf:
        """Kept, since a service meets the same few filters again and again."""
        key = None if offered is None else offered.tobytes()
        shelf = self._shelves.get(key)
        if shelf is None:
            if len(self._shelves) >= MOST_SHELVES:
                self._shelves.clear()
            count = len(self._items.vectors)
            items = np.arange(count) if offered is None else offered
            catalogue = Catalogue.of(self.dense_items(slice(None)), items)
            shelf = self._shelves[key] = Shelf(catalogue, np.bincount(items, minlength=count) > 0)
        return shelf

    def top(self, asking: Asking, k: int, shelf: Shelf, barred: CSRIndex) -> tuple[Ints, Floats]:
        # A repeat may be worth less than its dense signals say, so it must not take another item's place.
        own = CSRIndex(asking.starts, asking.items)
        passed_over = barred.merged(CSRIndex.of(own.owners, own.items, len(asking.vectors)))
        dense_best, _ = shelf.catalogue.top(dense_queries(asking), k, passed_over.starts, passed_over.items)
        return scoring.best_items(self._items, asking, dense_best, shelf.is_offered, *_arrays(barred))


def dense_queries(asking: Asking) -> Floats:
    """Their products with `dense_items` are the logits of all but a history's near items."""
    return np.hstack([asking.vectors * asking.weights[:, :1], asking.weights[:, 1:DENSE]])


def _arrays(index: CSRIndex) -> tuple[Ints, Ints]:
    return for_kernel(index.starts, np.int64), for_kernel(index.items, np.int32)

"""Scores from the query alone: its history's last items, what follows those, and what it repeats."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.data.csr import CSRIndex
from evenhand.data.rows import Rows
from evenhand.data.schema import Schema
from evenhand.executor import threads
from evenhand.kernels.sequence.scoring import Asking
from evenhand.kernels.solver.grid import USERS, Side
from evenhand.methods.neighbours.picks import pick_weights
from evenhand.methods.sequence.counts import Counts
from evenhand.methods.sequence.embeddings import Embeddings, Trainer, unit_vectors
from evenhand.methods.sequence.examples import Examples
from evenhand.methods.sequence.features import FromFeatures
from evenhand.methods.sequence.logits import Logits, dense_queries
from evenhand.scoring.batch import BatchScorer, Queries
from evenhand.scoring.link import Link
from evenhand.scoring.saving import SavedByFields

REFERENCE_ITEMS = 256
QUERIES_AT_ONCE = 256
LATE_EPOCHS = 3  # for examples that come after the main training
LATE_RATE = 0.75
LATE_NEGATIVES = 512


@dataclass(frozen=True, eq=False)
class SequenceScorer(SavedByFields, BatchScorer):
    """The raw score is an item's lift: about how many times as likely it is to come next as a typical item."""

    kind: ClassVar[str] = "sequence"
    folds_in_from_queries: ClassVar[bool] = True
    is_fast = True

    embeddings: Embeddings
    counts: Counts
    weights: Floats  # of the signals
    references: Floats  # the dense signals of some typical items, which lifts are relative to
    schema: Schema
    link: Link
    from_features: FromFeatures | None = None  # for the items that nobody has picked
    details: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def _logits(self) -> Logits:
        return Logits(self.embeddings, self.counts, self.weights)

    def _levels(self, asking: Asking) -> Floats:
        """For each query, the logit of a typical item."""
        logits = np.einsum("ij,kj->ik", dense_queries(asking), self.references).astype(np.float64)
        highest = logits.max(axis=1)
        return highest + np.log(np.exp(logits - highest[:, None]).mean(axis=1))

    def raw(self, queries: Queries, items: Ints) -> Floats:
        askers, asked, order = queries.by_asker(items)
        histories = askers.histories

        def lifts_of(some: Ints) -> Floats:
            own = self._logits.asking(histories.take(some))
            theirs = asked.take(some)
            levels = self._levels(own).repeat(np.diff(theirs.starts))
            return np.exp(self._logits.of_pairs(own, theirs) - levels)

        raw = np.zeros(len(items))
        if len(order):
            raw[order] = np.concatenate(_in_parts(lifts_of, len(histories)))
        return raw

    def score_pairs(self, queries: Queries, items: Ints) -> Floats:
        return self.link(self.raw(queries, items))

    def raw_table(self, queries: Queries) -> Floats:
        asking = self._logits.asking(queries.histories)
        return np.exp(self._logits.table(asking) - self._levels(asking)[:, None])

    def score_table(self, queries: Queries, items: Ints | None = None) -> Floats:
        return self.link(self.raw_table(queries)) if items is None else super().score_table(queries, items)

    def top(self, queries: Queries, k: int, offered: Ints | None, barred: CSRIndex) -> tuple[Ints, Floats]:
        histories = queries.histories
        shelf = self._logits.shelf(offered)

        def lists_of(some: Ints) -> tuple[Ints, Floats]:
            own = self._logits.asking(histories if len(some) == len(histories) else histories.take(some))
            items, logits = self._logits.top(own, k, shelf, barred.take(some))
            return items, self.link(np.exp(logits - self._levels(own)[:, None]))

        items, scores = zip(*_in_parts(lists_of, len(histories)), strict=True)
        return np.vstack(items), np.vstack(scores)

    def item_vectors(self) -> Floats:
        return self.embeddings.vectors

    def folded_in(self, rows: Rows, features: pl.DataFrame | None) -> Self:
        """The model has added the rows to the users' histories, which is all that this scorer needs."""
        return self

    def learned(self, side: Side, rows: Rows, counts: Ints) -> Self:
        """The items move towards the order within these rows."""
        weights = pick_weights(rows, self.schema)
        rows = rows.take(weights > 0)
        if side == USERS or not rows:
            return self
        examples = Examples.among(rows, weights[weights > 0], int(rows.user.max()) + 1)
        later = self.counts.plus(examples.histories)
        embeddings = self.embeddings.copy()
        places = examples.places()
        met = np.unique(examples.histories.items[np.append(places, places - 1)])
        blank = met[~embeddings.vectors[met].any(axis=1)]
        embeddings.vectors[blank] = unit_vectors(len(blank), embeddings.vectors.shape[1], 0)
        trainer = Trainer(embeddings, examples, later.picks, LATE_NEGATIVES, len(rows))
        trainer.run(places, LATE_EPOCHS, LATE_RATE, moves_steps=False)
        return replace(self, embeddings=embeddings, counts=later)

    @property
    def drops_ids(self) -> bool:
        return True

    def reindexed(self, side: Side, old: Ints, features: pl.DataFrame | None) -> Self:
        if side == USERS:
            return self
        vectors = self.embeddings.vectors[old]
        new = np.flatnonzero(old < 0)
        vectors[new] = 0
        if self.from_features is not None:
            vectors[new] = self.from_features.vectors(None if features is None else features[new], len(new))
        squares = np.append(self.embeddings.squares, np.float32(1))[old]
        embeddings = replace(self.embeddings, vectors=vectors, squares=squares)
        return replace(self, embeddings=embeddings, counts=self.counts.reindexed(old))


def references_of(logits: Logits, seed: int) -> Floats:
    picked = np.flatnonzero(logits.counts.picks)
    return logits.dense_items(np.random.default_rng(seed).permutation(picked)[:REFERENCE_ITEMS])


def _in_parts(work: Callable[[Ints], Any], count: int) -> list[Any]:
    starts = range(0, max(count, 1), QUERIES_AT_ONCE)
    return threads().map(work, [np.arange(start, min(start + QUERIES_AT_ONCE, count)) for start in starts])

"""Item vectors of unit length, and a query that is a weighted sum of a history's last ones.

They are trained by a softmax over the target and some shared negatives. Those are drawn in proportion to the root of
their popularity, and the log of that chance is taken off their logits, so the loss stands for the full softmax.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from evenhand.arrays import Floats, Ints
from evenhand.executor import single_threaded_blas, threads
from evenhand.methods.sequence.examples import Examples
from evenhand.progress import track
from evenhand.scoring.histories import Histories

FIRST_FADING = 0.75  # of the weight of each step back, before training
BLOCKS = 4  # of a batch. They are fixed, so the number of threads changes no result
BLOCK_ROWS = 256
LEAST_BLOCK_ROWS = 8
STEPS_OF_AN_EPOCH = 12  # a small log gets smaller batches, so as to take this many
STEP_RATE = 0.1  # for the weights of the steps back
DROPOUT = 0.1
MASKS = 4093  # a prime, so that neighbouring examples seldom share one


@dataclass(frozen=True, eq=False)
class Embeddings:
    vectors: Floats
    by_step: Floats  # a row for each step back, with a weight for each dimension
    squares: Floats  # each item's sum of squared gradients, which slows its later steps
    temperature: float

    @classmethod
    def drawn(cls, items: int, width: int, window: int, temperature: float, seed: int) -> Embeddings:
        fading = FIRST_FADING ** np.arange(window, dtype=np.float32)
        by_step = np.repeat(fading[:, None], width, axis=1)
        return cls(unit_vectors(items, width, seed), by_step, np.ones(items, np.float32), temperature)

    def copy(self) -> Embeddings:
        return Embeddings(self.vectors.copy(), self.by_step.copy(), self.squares.copy(), self.temperature)

    def queries(self, histories: Histories) -> Floats:
        """A vector for each history, whose product with an item's is their cosine over the temperature."""
        from evenhand.kernels.memory import for_kernel
        from evenhand.kernels.sequence.training import encode

        depth = np.minimum(np.diff(histories.starts), len(self.by_step))
        queries, _ = encode(
            for_kernel(self.vectors, np.float32),
            for_kernel(self.by_step, np.float32),
            for_kernel(histories.items, np.int32),
            for_kernel(histories.starts[1:], np.int64),
            for_kernel(depth, np.int32),
            for_kernel(np.ones((1, self.vectors.shape[1])), np.float32),
        )
        return queries / np.float32(self.temperature)

    def verify(self) -> None:
        if self.vectors.shape != (len(self.squares), self.by_step.shape[1]):
            raise ValueError("the vectors do not match their weights")


def unit_vectors(count: int, width: int, seed: int) -> Floats:
    vectors = np.random.default_rng(seed).standard_normal((count, width), np.float32)
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    return vectors


def chances_of_negatives(counts: Floats) -> Floats:
    """An item that nobody has picked is never drawn, since nothing is known against it."""
    roots = np.sqrt(counts, dtype=np.float64)
    return roots / roots.sum()


@dataclass(frozen=True)
class _Block:
    """Some examples of a batch, and what they pull on."""

    at: Ints
    depth: Ints
    queries: Floats
    own_gradients: Floats
    gradients: Floats
    negatives: Ints
    negative_gradients: Floats
    step_gradients: Floats


class Trainer:
    """It changes the embeddings in place."""

    def __init__(
        self, embeddings: Embeddings, examples: Examples, counts: Floats, negatives: int, seed: int
    ) -> None:
        from evenhand.kernels.memory import for_kernel

        self.embeddings = embeddings
        self.examples = examples
        self.items = for_kernel(examples.histories.items, np.int32)
        self.rng = np.random.default_rng(seed)
        self.negatives = min(negatives, 2 * int(np.count_nonzero(counts)))
        chances = chances_of_negatives(counts)
        self.cumulative = np.cumsum(chances)
        # No cosine is above 1, so with this shift no logit is large enough to overflow.
        draws = np.maximum(chances * self.negatives, 1e-9)
        self.offsets = (-np.log(draws) - 1 / embeddings.temperature).astype(np.float32)
        self.masks = (self.rng.random((2 * MASKS, embeddings.vectors.shape[1])) > DROPOUT).astype(np.float32)
        self.totals = np.zeros_like(embeddings.vectors)
        self.step_squares = np.full_like(embeddings.by_step, 1e-3)
        shares = np.linspace(0, 1, threads().count + 1)[1:-1]
        cuts = np.searchsorted(np.cumsum(counts) / counts.sum(), shares).tolist()
        self.item_ranges = list(pairwise([0, *cuts, len(counts)]))

    def run(self, places: Ints, epochs: int, rate: float, *, moves_steps: bool = True) -> None:
        """The rate holds for half of the steps, and then falls to nothing."""
        rows = int(np.clip(len(places) // (STEPS_OF_AN_EPOCH * BLOCKS), LEAST_BLOCK_ROWS, BLOCK_ROWS))
        starts = range(0, len(places), rows * BLOCKS)
        with single_threaded_blas():
            for epoch in track(range(epochs), "Learning the order"):
                order = self.rng.permutation(places)
                for start in starts:
                    done = (epoch + start / len(places)) / epochs
                    batch = order[start : start + rows * BLOCKS]
                    self._step(batch, rows, rate * min(1, 2 * (1 - done)), moves_steps=moves_steps)

    def _step(self, batch: Ints, rows: int, rate: float, *, moves_steps: bool) -> None:
        masks = self.masks[self.rng.integers(MASKS) :][:MASKS]
        jobs = [(batch[start : start + rows], self._draw()) for start in range(0, len(batch), rows)]
        pool = threads()
        blocks = pool.map(self._gradients, jobs, masks)
        pool.map(self._descend, self.item_ranges, blocks, masks, rate)
        if moves_steps:
            gradient = np.sum([block.step_gradients for block in blocks], axis=0)
            self.step_squares += gradient**2
            self.embeddings.by_step[:] -= STEP_RATE * gradient / np.sqrt(self.step_squares)

    def _draw(self) -> Floats:
        """One draw from each of as many equal strata, which is steadier than independent ones."""
        return (np.arange(self.negatives) + self.rng.random(self.negatives)) / self.negatives

    def _gradients(self, job: tuple[Ints, Floats], masks: Floats) -> _Block:
        from evenhand.kernels.sequence.training import back_through_queries, encode, softmax_gradients

        at, draws = job
        vectors = self.embeddings.vectors
        by_step = self.embeddings.by_step
        negatives = np.searchsorted(self.cumulative, draws * self.cumulative[-1]).astype(np.int32)
        depth = np.minimum(self.examples.earlier[at], len(by_step))
        targets = self.items[at]
        queries, scales = encode(vectors, by_step, self.items, at, depth, masks)

        sharpened = queries / np.float32(self.embeddings.temperature)
        negative_vectors = vectors[negatives]
        logits = sharpened @ negative_vectors.T
        own_logits = np.einsum("ij,ij->i", sharpened, vectors[targets])
        weights = self.examples.histories.outcomes[at]
        own_gradients = softmax_gradients(logits, negatives, own_logits, targets, self.offsets, weights)

        gradients = logits @ negative_vectors
        step_gradients = np.zeros_like(by_step)
        back_through_queries(
            vectors, self.items, at, depth, masks, queries, scales, own_gradients, gradients, step_gradients
        )
        return _Block(
            at, depth, queries, own_gradients, gradients, negatives, logits.T @ queries, step_gradients
        )

    def _descend(self, item_range: tuple[int, int], blocks: list[_Block], masks: Floats, rate: float) -> None:
        from evenhand.kernels.sequence.training import collect, descend

        embeddings = self.embeddings
        touched = [
            collect(
                embeddings.by_step,
                self.items,
                block.at,
                block.depth,
                masks,
                block.queries,
                block.own_gradients,
                block.gradients,
                block.negatives,
                block.negative_gradients,
                *item_range,
                self.totals,
            )
            for block in blocks
        ]
        descend(embeddings.vectors, embeddings.squares, self.totals, np.concatenate(touched), float(rate))

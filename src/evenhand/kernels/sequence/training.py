"""One step of a sampled softmax over unit vectors. The matrix products between these loops are left to BLAS.

An example is a place `at` in the items of all histories. Its query is made of the `depth` items before that place.
"""

import numpy as np
from numba import njit

from evenhand.arrays import Floats, Ints
from evenhand.kernels.compiling import kernel

ZERO = np.float32(0)
ONE = np.float32(1)
TINY = np.float32(1e-12)


@njit(inline="always")
def _mask_of(masks: Floats, place: int, step: int) -> Floats:
    """Dropout takes its masks from a table, since drawing each afresh would cost more than all the rest."""
    return masks[(place * 31 + step) % len(masks)]


@njit(inline="always")
def _exp(value: np.float32) -> np.float32:
    """(1 + x/256)^256. It is close enough for a gradient, and runs in vector registers."""
    power = ONE + value * np.float32(1 / 256)
    for _ in range(8):
        power *= power
    return power


@kernel(fastmath=True)
def encode(
    vectors: Floats, by_step: Floats, items: Ints, at: Ints, depth: Ints, masks: Floats
) -> tuple[Floats, Floats]:
    """Each query as a unit vector, and what it was multiplied by to become one."""
    width = vectors.shape[1]
    queries = np.zeros((len(at), width), np.float32)
    scales = np.empty(len(at), np.float32)
    for row in range(len(at)):
        query = queries[row]
        for step in range(depth[row]):
            vector = vectors[items[at[row] - 1 - step]]
            weights = by_step[step]
            mask = _mask_of(masks, at[row], step)
            for column in range(width):
                query[column] += vector[column] * weights[column] * mask[column]
        square = TINY
        for column in range(width):
            square += query[column] * query[column]
        scale = ONE / np.sqrt(square)
        scales[row] = scale
        for column in range(width):
            query[column] *= scale
    return queries, scales


@kernel(fastmath=True)
def softmax_gradients(
    logits: Floats, negatives: Ints, own_logits: Floats, targets: Ints, offsets: Floats, weights: Floats
) -> Floats:
    """Turn the negatives' logits into the loss's gradient by each, and return that by each target's logit.

    `offsets` are added to each item's logit. A negative that is the target itself does not count.
    """
    shifts = offsets[negatives]
    own_gradients = np.empty(len(logits), np.float32)
    for row in range(len(logits)):
        line = logits[row]
        target = targets[row]
        total = ZERO
        for column in range(len(line)):
            odds = _exp(line[column] + shifts[column])
            odds = odds if negatives[column] != target else ZERO
            line[column] = odds
            total += odds
        own = _exp(own_logits[row] + offsets[target])
        scale = weights[row] / (total + own)
        for column in range(len(line)):
            line[column] *= scale
        own_gradients[row] = -total * scale
    return own_gradients


@kernel(fastmath=True)
def back_through_queries(
    vectors: Floats,
    items: Ints,
    at: Ints,
    depth: Ints,
    masks: Floats,
    queries: Floats,
    scales: Floats,
    own_gradients: Floats,
    gradients: Floats,
    step_gradients: Floats,
) -> None:
    """`gradients` come in as the negatives' pull on each unit query, and leave as all pull on the sum behind it."""
    width = vectors.shape[1]
    for row in range(len(at)):
        gradient = gradients[row]
        query = queries[row]
        target = vectors[items[at[row]]]
        along = ZERO
        for column in range(width):
            gradient[column] += own_gradients[row] * target[column]
            along += gradient[column] * query[column]
        for column in range(width):
            gradient[column] = (gradient[column] - along * query[column]) * scales[row]
        for step in range(depth[row]):
            vector = vectors[items[at[row] - 1 - step]]
            mask = _mask_of(masks, at[row], step)
            total = step_gradients[step]
            for column in range(width):
                total[column] += gradient[column] * mask[column] * vector[column]


@kernel(fastmath=True)
def collect(
    by_step: Floats,
    items: Ints,
    at: Ints,
    depth: Ints,
    masks: Floats,
    queries: Floats,
    own_gradients: Floats,
    gradients: Floats,
    negatives: Ints,
    negative_gradients: Floats,
    first: int,
    stop: int,
    totals: Floats,
) -> Ints:
    """Add up the gradients of the items from `first` to `stop` in `totals`. Return those items, with repeats."""
    width = totals.shape[1]
    touched = np.empty(len(at) + depth.sum() + len(negatives), np.int32)
    count = 0
    for row in range(len(at)):
        item = items[at[row]]
        if first <= item < stop:
            touched[count] = item
            count += 1
            total = totals[item]
            query = queries[row]
            for column in range(width):
                total[column] += own_gradients[row] * query[column]
        gradient = gradients[row]
        for step in range(depth[row]):
            item = items[at[row] - 1 - step]
            if first <= item < stop:
                touched[count] = item
                count += 1
                total = totals[item]
                weights = by_step[step]
                mask = _mask_of(masks, at[row], step)
                for column in range(width):
                    total[column] += gradient[column] * mask[column] * weights[column]
    for row in range(len(negatives)):
        item = negatives[row]
        if first <= item < stop:
            touched[count] = item
            count += 1
            total = totals[item]
            gradient = negative_gradients[row]
            for column in range(width):
                total[column] += gradient[column]
    return touched[:count]


@kernel(fastmath=True)
def descend(vectors: Floats, squares: Floats, totals: Floats, touched: Ints, rate: float) -> None:
    """One step of Adagrad along the sphere, with one rate for each item. It empties `totals`."""
    width = vectors.shape[1]
    is_done = np.zeros(len(vectors), np.bool_)
    for item in touched:
        if is_done[item]:
            continue
        is_done[item] = True
        vector = vectors[item]
        gradient = totals[item]
        along = ZERO
        for column in range(width):
            along += vector[column] * gradient[column]
        square = ZERO
        for column in range(width):
            gradient[column] -= along * vector[column]
            square += gradient[column] * gradient[column]
        squares[item] += square
        size = np.float32(rate) / np.sqrt(squares[item])
        square = TINY
        for column in range(width):
            vector[column] -= size * gradient[column]
            square += vector[column] * vector[column]
            gradient[column] = ZERO
        scale = ONE / np.sqrt(square)
        for column in range(width):
            vector[column] *= scale

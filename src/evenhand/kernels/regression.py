"""Least squares on large sparse matrices, for many targets at once."""

from collections.abc import Callable
from typing import Any

import numpy as np

from evenhand.arrays import Floats

# scikit-learn's Ridge and randomized_svd give the same answers, but importing them adds 0.9 s and 110 MB to a fit.
# Ridge solves one target at a time, so 64 take 4 to 8 times as long as here. The SVD takes 1.6 to 1.8 times.


def conjugate_gradients(
    times: Callable[[Floats], Floats], residual: Floats, diagonal: Floats, steps: int
) -> Floats:
    """Solve one system for each column, side by side."""
    solution = np.zeros_like(residual)
    direction = residual / diagonal
    progress = (residual * direction).sum(axis=0)
    for _ in range(steps):
        image = times(direction)
        length = progress / ((direction * image).sum(axis=0) + 1e-30)
        solution += length * direction
        residual = residual - length * image
        previous = progress
        progress = (residual**2 / diagonal).sum(axis=0)
        direction = residual / diagonal + progress / (previous + 1e-30) * direction
    return solution


def ridge_regression(features: Any, targets: Floats, ridge: float, steps: int) -> Floats:
    """A column of slopes for each target, with its intercept last."""
    count = len(targets)
    centre = features.mean(axis=0)
    level = targets.mean(axis=0)

    def times(slopes: Floats) -> Floats:
        return features.T @ (features @ slopes) - count * np.outer(centre, centre @ slopes) + ridge * slopes

    diagonal = np.maximum((features * features).sum(axis=0) - count * centre**2, 0) + ridge
    slopes = conjugate_gradients(times, features.T @ (targets - level), diagonal[:, None], steps)
    return np.vstack([slopes, level - centre @ slopes]).astype(np.float32)


def principal_axes(matrix: Any, count: int, seed: int) -> Floats:
    """Orthonormal columns that nearly span the leading right singular vectors, by subspace iteration."""
    shape = (matrix.shape[1], min(count, *matrix.shape))
    axes = np.random.default_rng(seed).standard_normal(shape, np.float32)
    for _ in range(4):
        axes = matrix.T @ (matrix @ axes)
        strength, rotation = np.linalg.eigh(axes.T.astype(np.float64) @ axes)
        kept = strength > 1e-10 * strength[-1]
        axes = axes @ (rotation[:, kept] / np.sqrt(strength[kept])).astype(np.float32)
    return axes

"""DENC's balancing term: bring the representations of exposed pairs and of all pairs together.

The two samples are the source's two exposure assignments, in which an unrated pair counts as
exposed never and always. A pair's representation is its user's and its item's factors, side by side.
"""

import numpy as np

from evenhand.arrays import Floats
from evenhand.kernels.solver.grid import SIDES
from evenhand.kernels.solver.solver import Solver

BATCHES = 6
PAIRS = 256
BLUR = 0.05  # of the mean cost
SINKHORN_STEPS = 30


def transport(cost: Floats) -> Floats:
    """The entropic optimal plan between two even samples (Cuturi 2013), with rows that sum to 1."""
    kernel = np.exp(-np.minimum((cost - cost.min(axis=1, keepdims=True)) / (BLUR * cost.mean() + 1e-12), 60))
    columns = np.ones(cost.shape[1])
    for _ in range(SINKHORN_STEPS):
        columns = 1 / ((1 / (kernel @ columns)) @ kernel)
    return kernel * columns / (kernel @ columns)[:, None]


class Balancing:
    """After each sweep, moves the sampled rows' priors towards their transported targets."""

    def __init__(self, weight: float, seed: int) -> None:
        self.weight, self.rng, self.distance = weight, np.random.default_rng(seed), 0.0

    def __call__(self, solver: Solver) -> None:
        rows, factors, shape = solver.log.subsample, solver.factors, solver.log.shape
        moves = [np.zeros((size, factors + 1), np.float32) for size in shape]
        uses, self.distance = [np.zeros(size, np.float32) for size in shape], 0.0
        for _ in range(BATCHES):
            exposed = self.rng.integers(len(rows), size=PAIRS)
            samples = (
                (rows.user[exposed], rows.item[exposed]),
                [self.rng.integers(size, size=PAIRS) for size in shape],
            )
            here, there = (
                np.hstack([solver.halves[side].table[codes[side], :factors] for side in SIDES]).astype(float)
                for codes in samples
            )
            cost = np.maximum((here**2).sum(axis=1)[:, None] + (there**2).sum(axis=1) - 2 * here @ there.T, 0)
            plan = transport(cost)
            self.distance += float((plan * cost).sum() / PAIRS / BATCHES)
            for codes, gap in zip(samples, (plan @ there - here, plan.T @ here - there), strict=True):
                for side in SIDES:
                    np.add.at(
                        moves[side][:, :factors], codes[side], gap[:, side * factors : (side + 1) * factors]
                    )
                    np.add.at(uses[side], codes[side], 1)
        for half, move, used in zip(solver.halves, moves, uses, strict=True):
            # Averaged over the sweeps, since one sample's targets are mostly noise.
            half.nudge = 0.8 * half.nudge + 0.2 * self.weight * move / np.maximum(used, 1)[:, None]

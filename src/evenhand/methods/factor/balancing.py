"""DENC's balancing term: bring the representations of exposed pairs and of all pairs together.

The two samples are the source's two exposure assignments, in which an unrated pair counts as
exposed never and always. A pair's representation is its user's and its item's factors, side by side.
"""

import numpy as np

from evenhand.arrays import Floats
from evenhand.data.rows import Rows
from evenhand.kernels.solver.grid import SIDES

# Transport costs the square of a batch, so several small ones are drawn after each sweep.
BATCHES = 6
PAIRS = 256
BLUR = 0.05  # of the mean cost
SINKHORN_STEPS = 30  # the plan's columns then sum to 1 within a few percent


def transport(cost: Floats) -> Floats:
    """The entropic optimal plan between two even samples (Cuturi 2013), with rows that sum to 1."""
    kernel = np.exp(-np.minimum((cost - cost.min(axis=1, keepdims=True)) / (BLUR * cost.mean() + 1e-12), 60))
    columns = np.ones(cost.shape[1])
    for _ in range(SINKHORN_STEPS):
        columns = 1 / ((1 / (kernel @ columns)) @ kernel)
    return kernel * columns / (kernel @ columns)[:, None]


class Balancing:
    """A penalty for the solver: it moves the drawn rows' priors towards their transported targets."""

    def __init__(self, exposed: Rows, weight: float, seed: int) -> None:
        self.exposed, self.weight, self.rng = exposed, weight, np.random.default_rng(seed)
        self.distance = 0.0
        self.moves: list[Floats | float] = [0.0, 0.0]

    def __call__(self, users: Floats, items: Floats) -> tuple[Floats, Floats]:
        tables, factors = (users, items), users.shape[1]
        moves = [np.zeros(table.shape, np.float32) for table in tables]
        uses, self.distance = [np.zeros(len(table), np.float32) for table in tables], 0.0
        for _ in range(BATCHES):
            drawn = self.rng.integers(len(self.exposed), size=PAIRS)
            samples = (
                (self.exposed.user[drawn], self.exposed.item[drawn]),
                [self.rng.integers(len(table), size=PAIRS) for table in tables],
            )
            here, there = (np.hstack([users[user], items[item]]).astype(float) for user, item in samples)
            cost = np.maximum((here**2).sum(axis=1)[:, None] + (there**2).sum(axis=1) - 2 * here @ there.T, 0)
            plan = transport(cost)
            self.distance += float((plan * cost).sum() / PAIRS / BATCHES)
            for codes, gap in zip(samples, (plan @ there - here, plan.T @ here - there), strict=True):
                for side in SIDES:
                    np.add.at(moves[side], codes[side], gap[:, side * factors : (side + 1) * factors])
                    np.add.at(uses[side], codes[side], 1)
        # Averaged over the sweeps, since one draw's targets are mostly noise.
        for_users, for_items = (
            0.8 * old + 0.2 * self.weight * move / np.maximum(used, 1)[:, None]
            for old, move, used in zip(self.moves, moves, uses, strict=True)
        )
        self.moves = [for_users, for_items]
        return for_users, for_items

"""Solve a few users' rows with the items held still, exactly as a sweep would."""

import numpy as np

from evenhand.arrays import Floats
from evenhand.data.rows import Rows
from evenhand.executor import Threads
from evenhand.kernels.solver.grid import USERS, Block
from evenhand.kernels.solver.risk import Risk
from evenhand.kernels.solver.sweep import HalfStep, WeightedBlock, blank_table, free_columns, sweep

NEWTON_STEPS = 12  # a likelihood's parabola is taken afresh this often


def solve_users(
    rows: Rows, risk: Risk, items: Floats, priors: Floats, ridge: Floats, growth: Floats, precision: Floats
) -> Floats:
    """A row of the users' table for each row of `priors`, whose numbers are the users' codes in `rows`.

    `ridge` and `growth` are the users' shrinkage, and `precision` scales each one's ridge.
    """
    factors = priors.shape[1] - 1
    free, table = free_columns(factors, USERS), blank_table(len(priors), factors, USERS)
    wide_ridge, wide_growth, pull = np.ones(table.shape[1]), np.zeros(table.shape[1]), np.zeros(table.shape)
    wide_ridge[free], wide_growth[free], table[:, free] = ridge, growth, priors
    pull[:, free] = ridge * precision[:, None] * table[:, free]
    step = HalfStep(
        USERS,
        table,
        items,
        free,
        wide_ridge,
        pull,
        wide_growth,
        precision,
        steps=2 * len(free),
        tolerance=1e-9,
    ).with_all_pairs(risk.all_pairs)
    block = WeightedBlock.of(Block.of(rows, USERS, slice(0, len(priors))), risk)
    for _ in range(NEWTON_STEPS if risk.loss.is_likelihood else 1):
        sweep(Threads(1), [block], step, risk)
    return table

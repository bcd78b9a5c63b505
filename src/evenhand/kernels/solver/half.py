"""The users' or the items' part of a solution."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evenhand.arrays import Floats, Mask
from evenhand.kernels.solver.grid import Side
from evenhand.kernels.solver.priors import Prior
from evenhand.kernels.solver.shrinkage import Shrinkage
from evenhand.kernels.solver.sweep import HalfStep

MOST_SUMMARY_ROWS = 10_000  # enough for a mean to within 1%


@dataclass
class Half:
    table: Floats
    free: Any
    prior: Prior
    shrinkage: Shrinkage
    mass: Floats
    nudge: Floats | float = 0.0  # moves each row's prior
    # Rows that lack the features which the others have stray further from their prior.
    featureless: Mask | None = None
    featureless_precision: float = 1.0

    @property
    def prior_precision(self) -> Floats:
        """What scales each row's ridge, as a column."""
        scale = (
            np.ones((1, 1))
            if self.featureless is None
            else np.where(self.featureless, self.featureless_precision, 1)[:, None]
        )
        return scale.astype(np.float32)

    def half_step(self, side: Side, others: Floats, ridge: Floats) -> HalfStep:
        pull = self.wide(ridge * self.prior_precision * (self.prior.means() + self.nudge))
        prior_precision = None if self.featureless is None else self.prior_precision[:, 0]
        growth = self.wide(self.shrinkage.growth)
        return HalfStep(
            side, self.table, others, self.free, self.wide(ridge, 1), pull, growth, prior_precision
        )

    def copy(self) -> Half:
        return replace(self, table=self.table.copy(), prior=self.prior.copy())

    def deviations(self, rows: Any = slice(None)) -> Floats:
        means = self.prior.means() + self.nudge
        return self.table[rows][:, self.free] - (means[rows] if len(means) > 1 else means)

    def wide(self, values: Floats, fill: float = 0.0) -> Floats:
        """Values for the free columns, spread to the table's width."""
        out = np.full((*values.shape[:-1], self.table.shape[1]), fill, self.table.dtype)
        out[..., : len(self.free) - 1], out[..., self.free[-1]] = values[..., :-1], values[..., -1]
        return out

    def summary_rows(self) -> Any:
        """Rows with data, thinned evenly: enough for means over rows."""
        active = np.flatnonzero(self.mass > 0)
        return active[:: 1 + len(active) // MOST_SUMMARY_ROWS]

    def mean_square(self) -> Floats:
        """Of each column as a neighbour on the other side meets it. There, the bias meets a 1."""
        rows = self.summary_rows()
        factors = self.table[rows, : len(self.free) - 1]
        return np.append(self.mass[rows] @ factors**2 / (self.mass[rows].sum() + 1e-20), np.float32(1))

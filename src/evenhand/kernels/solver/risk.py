"""The one risk that every factor method minimises.

    Σ_observed w_ui·loss(f_ui, y_ui)  +  Σ_all pairs a_u·a_i·(f_ui − m_ui)²  +  Σ_rows λ‖row − prior‖²

A row's terms are functions of its own columns and of small tables, so any worker can compute them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from evenhand.arrays import Floats
from evenhand.data.log import Rows
from evenhand.kernels.solver.losses import Loss


@dataclass(frozen=True)
class AllPairs:
    """Weights a_u·a_i and labels m_ui = labels[0][u] · labels[1][i] for every pair, observed or not."""

    weights: tuple[Floats, Floats]
    labels: tuple[Floats, Floats]

    @classmethod
    def constant(
        cls, user_weights: Floats, item_weights: Floats, label: float, dtype: Any = np.float32
    ) -> AllPairs:
        labels = np.ones((len(user_weights), 1), dtype), np.full((len(item_weights), 1), label, dtype)
        return cls((user_weights.astype(dtype), item_weights.astype(dtype)), labels)


@dataclass(frozen=True)
class Risk:
    loss: Loss
    weight: Callable[[Rows], Floats] | None = None
    all_pairs: AllPairs | None = None
    # What an observed pair adds to the two coefficients, where its all-pairs term is not the general one.
    correction: Callable[[Rows], tuple[Floats, Floats]] | None = None

    def weights(self, rows: Rows) -> Floats:
        return self.weight(rows) if self.weight else np.ones(len(rows), np.float32)

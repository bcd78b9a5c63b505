"""The one risk that every factor method minimises.

    Σ_observed w_ui·loss(f_ui, y_ui)  +  Σ_all pairs a_u·a_i·(f_ui − m_ui)²  +  Σ_rows λ‖row − prior‖²

A row's terms are functions of its own columns and of small tables, so any worker can compute them.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from evenhand.arrays import Floats
from evenhand.data.rows import Rows
from evenhand.kernels.solver.losses import Loss, SquaredLoss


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
    offset: Callable[[Rows], Floats] | None = None  # a known part of each row's score
    # From the users' and the items' factors after a sweep, how far to move each row's prior.
    penalty: Callable[[Floats, Floats], tuple[Floats, Floats]] | None = None
    caution: float = 1.0  # scales the learned ridge
    details: Mapping[str, Any] = field(default_factory=dict)  # for `Model.details`

    @property
    def is_of_positives(self) -> bool:
        """Whether every row counts as a 1, and is set against all other pairs."""
        return isinstance(self.loss, SquaredLoss) and self.loss.label is not None

    def for_blocks(self) -> Risk:
        """Only the parts that a block needs, so that no large table travels with it."""
        return replace(self, all_pairs=None, penalty=None)

    def weights(self, rows: Rows) -> Floats:
        return self.weight(rows) if self.weight else np.ones(len(rows), np.float32)

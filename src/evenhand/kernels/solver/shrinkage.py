"""How hard rows are pulled towards their priors, learned from the data (variational Bayes).

Each column gets its own ridge, noise over the column's true variance, so columns that hold only
noise fade away and the number of factors needs no tuning. A row is also shrunk in proportion to its
mass by the uncertainty of the rows that it is multiplied with.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from evenhand.arrays import Floats

FASTEST_CHANGE = 2.0  # per sweep, so that a column is not dropped before it has found its direction
RIDGE_RANGE = (1e-3, 1e5)  # keeps a row's system well conditioned in float32


@dataclass
class Shrinkage:
    """For one side, over its free columns."""

    ridge: Floats
    growth: Floats
    penalty: Floats  # on the slopes of the features

    @classmethod
    def fixed(cls, factors: int, ridge: float, bias_ridge: float, feature_ratio: float) -> Shrinkage:
        ridges = np.array([*[ridge] * factors, bias_ridge], np.float32)
        return cls(ridges, np.zeros_like(ridges), ridges * feature_ratio)

    def evidence(self, mass: Floats, others_square: Floats) -> Floats:
        """The curvature that each row's data gives each column."""
        return mass[:, None] * (others_square + self.growth)

    def learn_ridge(self, evidence: Floats, deviations: Floats, noise: float) -> float:
        """MacKay's update. Returns the mean number of parameters that the data determines in a row."""
        determined = (evidence / (evidence + self.ridge)).mean(axis=0)
        self.ridge = _towards(self.ridge, noise * determined / ((deviations**2).mean(axis=0) + 1e-20))
        return float(determined.sum())

    def prior_precision(self, evidence: Floats, deviations: Floats, noise: float, old: float) -> float:
        """The same update, for one factor on the whole ridge of some rows."""
        determined = (evidence / (evidence + old * self.ridge)).sum()
        new = (noise * determined + old) / ((self.ridge * deviations**2).sum() + 1)
        return float(np.clip(new, old / FASTEST_CHANGE, min(1, old * FASTEST_CHANGE)))

    def learn_penalty(self, evidence: Floats, slopes: Floats, noise: float) -> None:
        determined = (evidence / (evidence + self.penalty)).sum(axis=0)
        self.penalty = _towards(self.penalty, noise * determined / ((slopes**2).sum(axis=0) + 1e-20))

    def uncertainty(self, evidence: Floats, mass: Floats, noise: float) -> Floats:
        """The variance of a typical neighbour on this side: the other side's growth. Biases add none."""
        variance = noise * (mass @ (1 / (evidence + self.ridge))) / (mass.sum() + 1e-20)
        return np.append(variance[:-1], 0).astype(np.float32)


def _towards(old: Floats, new: Floats) -> Floats:
    return np.clip(np.clip(new, old / FASTEST_CHANGE, old * FASTEST_CHANGE), *RIDGE_RANGE).astype(np.float32)

"""Estimators of a mean over all pairs, from the pairs that were observed.

Each takes the observed rows' values δ, their chances p and their units, and gives a `Tally`.
`sizes` is the number of pairs that each unit stands for: for ratings, the number of items.

>>> value, chance, unit = np.array([1.0, 0.0, 0.0]), np.array([1.0, 0.25, 0.5]), np.array([0, 0, 1])
>>> sizes = np.array([4, 4])
>>> naive(value, unit, 2).value, ips(value, chance, unit, sizes).value, snips(value, chance, unit, 2).value
(0.3333333333333333, 0.125, 0.14285714285714285)
"""

import numpy as np

from evenhand.arrays import Floats, Ints, sums_by
from evenhand.evaluation.intervals import Tally


def naive(value: Floats, unit: Ints, units: int) -> Tally:
    """Σ δ / n. On a random sample this is the direct estimator, and unbiased."""
    return Tally.of(unit, units, value, np.ones(len(value)))


def ips(value: Floats, chance: Floats, unit: Ints, sizes: Floats) -> Tally:
    """Σ (δ / p) / number of pairs. Unbiased if p is right (Horvitz and Thompson 1952)."""
    return Tally(sums_by(unit, value / chance, len(sizes)), sizes.astype(float))


def clipped(value: Floats, chance: Floats, unit: Ints, sizes: Floats, floor: float) -> Tally:
    """Σ (δ / max(p, floor)) / number of pairs. Steadier than IPS, and biased towards 0."""
    return ips(value, np.maximum(chance, floor), unit, sizes)


def snips(value: Floats, chance: Floats, unit: Ints, units: int) -> Tally:
    """Σ (δ / p) / Σ (1 / p). It needs p only up to a constant (Swaminathan and Joachims 2015)."""
    return Tally.of(unit, units, value / chance, 1 / chance)


def doubly_robust(
    value: Floats, chance: Floats, unit: Ints, sizes: Floats, imputed: Floats, imputed_totals: Floats
) -> Tally:
    """(Σ_all δ̂ + Σ (δ − δ̂) / p) / number of pairs. Unbiased if either p or δ̂ is right (Dudík et al. 2011).

    `imputed` is δ̂ for the observed rows, and `imputed_totals` each unit's sum of δ̂ over all its pairs.
    """
    correction = ips(value - imputed, chance, unit, sizes)
    return Tally(correction.top + imputed_totals, correction.bottom)

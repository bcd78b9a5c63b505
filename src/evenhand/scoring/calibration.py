"""Fit raw scores to outcomes on a fair sample: their shares in an average, and the link."""

import numpy as np

from evenhand.arrays import Floats
from evenhand.kernels.solver.losses import logit, sigmoid
from evenhand.scoring.link import Link

EVENNESS = 2.0  # pulls the shares of an average towards each other, by about this many rows' worth
STIFFNESS = 20.0  # the same for the link, towards a plain sigmoid
LINK_POINTS = 65  # a quarter of a deviation apart, between which a sigmoid is nearly straight


def shares(raw: Floats, outcome: Floats, scale: tuple[float, float]) -> Floats:
    """Weights from 0 up for the columns of `raw`, such that a sigmoid of their sum fits the outcome."""
    spread = raw.std(axis=0) + 1e-9
    slopes, _ = rising_fit(
        (raw - raw.mean(axis=0)) / spread, on_unit_scale(outcome, scale), EVENNESS * np.eye(raw.shape[1])
    )
    return slopes / spread


def calibrated(raw: Floats, outcome: Floats, scale: tuple[float, float]) -> Link:
    """A sigmoid of a rising broken line, with more bends the more rows there are."""
    low, high = scale
    centre, spread = raw.mean(), raw.std() or 1.0
    pieces = int(np.clip(len(raw) ** 0.5 / 8, 1, 8))
    bends = np.unique(np.quantile((raw - centre) / spread, np.linspace(0, 1, pieces + 1)[1:-1]))
    starts, stops = np.append(-np.inf, bends), np.append(bends, np.inf)

    def ramps(values: Floats) -> Floats:
        return np.clip(((values - centre) / spread)[:, None], starts, stops) - np.clip(0, starts, stops)

    differences = np.diff(np.eye(len(starts)), axis=0)
    penalty = STIFFNESS / len(starts) * differences.T @ differences + 0.1 * np.eye(len(starts)) / len(starts)
    slopes, level = rising_fit(ramps(raw), on_unit_scale(outcome, scale), penalty)
    knots = centre + spread * np.linspace(-8, 8, LINK_POINTS)
    fitted = low + (high - low) * sigmoid(level + ramps(knots) @ slopes)
    # A sample without one click says that the rate is low, not that it is 0.
    mean = (outcome.sum() + 0.5) / (len(outcome) + 1)
    return Link.through(knots, fitted, low, high, mean)


def on_unit_scale(outcome: Floats, scale: tuple[float, float]) -> Floats:
    return (outcome.astype(np.float64) - scale[0]) / ((scale[1] - scale[0]) or 1)


def rising_fit(design: Floats, target: Floats, penalty: Floats) -> tuple[Floats, float]:
    """Logistic regression on fractions, with slopes from 0 up, by Newton steps of non-negative least squares."""
    from scipy.optimize import nnls

    slopes, level = np.zeros(design.shape[1]), float(logit((target.sum() + 0.5) / (len(target) + 1)))
    noise = max(float(target.var() / (target.mean() * (1 - target.mean()) + 1e-9)), 1e-3)
    for _ in range(12):
        score = level + design @ slopes
        mean = sigmoid(score)
        weight = np.maximum(mean * (1 - mean), 1e-4)
        working = score + (target - mean) / weight
        middle, height = weight @ design / weight.sum(), weight @ working / weight.sum()
        centred = design - middle
        root = np.linalg.cholesky(
            (centred.T * weight) @ centred + noise * penalty + 1e-8 * np.eye(len(slopes))
        )
        previous = slopes
        slopes = nnls(root.T, np.linalg.solve(root, centred.T @ (weight * working)), maxiter=1000)[0]
        level = float(height - middle @ slopes)
        if np.abs(slopes - previous).max() < 1e-4:
            break
    return slopes, level

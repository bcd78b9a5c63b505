"""Alternating least squares for the risk."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evenhand.arrays import Floats, Mask
from evenhand.data.log import Log
from evenhand.errors import InputError
from evenhand.executor import single_threaded_blas, threads
from evenhand.kernels.solver.grid import ITEMS, SIDES, USERS, Side, grid_of
from evenhand.kernels.solver.losses import OrdinalLoss
from evenhand.kernels.solver.priors import Prior
from evenhand.kernels.solver.risk import Risk
from evenhand.kernels.solver.shrinkage import Shrinkage
from evenhand.kernels.solver.sweep import HalfStep, WeightedBlock, blank_table, free_columns, products, sweep
from evenhand.progress import track

MOST_SUMMARY_ROWS = 10_000
ROTATED_ROWS = 4096
FEATURE_RATIO = 2.0  # a feature's slopes start with this many times a row's ridge
MOST_BIAS_RIDGE = 3.0
# Unequal weights add noise, but taking all of it at face value drops columns that still help.
SPREAD_DISCOUNT = 0.6
EASING_SWEEPS = 7  # at first all looks like noise, and shrinking at once would keep it so


def noise_edge(log: Log) -> float:
    """About the largest singular value that pure noise would have on this log's pairs."""
    return sum((len(log) / np.count_nonzero(counts)) ** 0.5 for counts in (log.user_counts, log.item_counts))


@dataclass
class Half:
    """The users' or the items' part of a solution."""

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


class Solver:
    """Minimises a risk over a log. With no `regularization`, it learns the ridge as it goes."""

    def __init__(
        self,
        log: Log,
        risk: Risk,
        *,
        factors: int,
        features: tuple[Any, Any] = (None, None),
        regularization: float | None = None,
        caution: float = 1.0,
        seed: int = 0,
    ) -> None:
        self.log, self.factors, self.caution = log, factors, caution
        self.learns = regularization is None
        self.executor = grid_of(log).cluster or threads()
        self.noise, self.determined, self.sweeps = 1.0, 0.0, 0
        self.set_risk(risk)
        counts = log.user_counts, log.item_counts
        # Too firm a start would wipe out weak factors before they are found.
        curvature = float(
            risk.loss.parabola(log.subsample, np.zeros(len(log.subsample), np.float32))[0].mean()
        )
        ridge = regularization or noise_edge(log) / 4 * (self.spread * curvature) ** 0.5
        self.halves = [
            Half(
                blank_table(len(counts[side]), factors, side),
                free_columns(factors, side),
                Prior.flat(features[side], factors + 1),
                Shrinkage.fixed(factors, ridge, min(ridge, MOST_BIAS_RIDGE), FEATURE_RATIO),
                counts[side].astype(np.float32),
            )
            for side in SIDES
        ]
        start = np.random.default_rng(seed).standard_normal((len(log.items), factors), np.float32)
        self.halves[ITEMS].table[:, :factors] = 0.3 * start * (log.item_counts > 0)[:, None]

    def set_risk(self, risk: Risk) -> None:
        """Go on from the present rows, under another risk."""
        self.risk = risk
        portable = replace(risk, all_pairs=None)
        self.blocks = [
            self.executor.keep(WeightedBlock.of, side, portable) for side in grid_of(self.log).sides
        ]
        weight = risk.weights(self.log.subsample).astype(np.float64)
        self.spread = float(weight @ weight / weight.sum())

    def start_from(self, items: Floats) -> Solver:
        """Begin with another fit's item factors, as far as it has them."""
        live = items[:, items.any(axis=0)][:, : self.factors]
        self.halves[ITEMS].table[:, : live.shape[1]] = live / max(live.std(axis=0).max(initial=0), 1e-9) * 0.5
        return self

    def run(self, iterations: int, between: Callable[[Solver], None] | None = None) -> Solver:
        """`between` may change the risk after each sweep."""
        with single_threaded_blas():
            for _ in track(range(iterations), "Fitting"):
                self.sweeps += 1
                self._solve(USERS)
                unexplained = self._solve(ITEMS)
                self._rotate()
                if self.learns and self.sweeps > 1:
                    self._learn(unexplained)
                if between:
                    between(self)
                if isinstance(self.risk.loss, OrdinalLoss):
                    self._refit_levels(self.risk.loss)
            self._sweep(USERS)  # so that a user's row is what folding them in would give
        if not all(np.isfinite(half.table.sum()) for half in self.halves):
            raise InputError("The fit diverged. Raise regularization, or clip the weights harder.")
        return self

    def _sweep(self, side: Side) -> float:
        curved = self.risk if self.risk.loss.is_likelihood else None
        own = self.halves[side]
        step = own.half_step(side, self.halves[1 - side].table, own.shrinkage.ridge)
        swept = sweep(self.executor, self.blocks[side], step.with_all_pairs(self.risk.all_pairs), curved)
        own.mass = swept.mass
        return swept.unexplained

    def _solve(self, side: Side) -> float:
        unexplained = self._sweep(side)
        self.refit_prior(side)
        return unexplained

    def refit_prior(self, side: Side) -> None:
        own, other = self.halves[side], self.halves[1 - side]
        ridge = own.shrinkage.ridge
        if own.prior.features is None:
            bias, follows = own.table[:, own.free[-1]], ridge[-1] / (ridge[-1] + own.mass)
            shift = ridge[-1] * (bias - own.prior.intercept[-1]).sum() / (follows @ own.mass + 1e-9)
            own.prior.intercept[-1] += shift
            bias += follows * shift
        else:
            # Doubled, because correlated columns curve more than their diagonal shows.
            evidence = 2 * own.shrinkage.evidence(own.mass, other.mean_square())
            moves = own.prior.refit(
                own.table[:, own.free] - own.nudge,
                ridge * own.prior_precision,
                evidence,
                own.shrinkage.penalty,
            )
            own.table += own.wide(moves)

    def _refit_levels(self, loss: OrdinalLoss) -> None:
        rows = self.log.subsample
        scores = products(self.halves[USERS].table, self.halves[ITEMS].table, rows.user, rows.item)
        self.risk = replace(self.risk, loss=loss.refitted(rows.outcome, scores, self.risk.weights(rows)))

    def _rotate(self) -> None:
        """Turn both sides to their principal axes, at equal scale. No score changes.

        The columns become uncorrelated, which the kernel's preconditioner and the learned ridge assume.
        """
        if not self.factors:
            return
        roots = []
        for half in self.halves:
            rows = half.summary_rows()
            part = half.table[rows, : self.factors].astype(np.float64)
            moment = part.T @ part * (np.count_nonzero(half.mass) / max(len(rows), 1))
            roots.append(np.linalg.cholesky(moment + np.eye(self.factors) * (1e-7 * moment.max() + 1e-12)))
        left, strength, right = np.linalg.svd(roots[USERS].T @ roots[ITEMS])
        turns = roots[ITEMS] @ right.T, roots[USERS] @ left
        alive = strength > max(1e-5, 4e-7 * strength[0])  # faded columns would become slow subnormal numbers
        for half, turn in zip(self.halves, turns, strict=True):
            turn = (turn * alive / np.sqrt(strength)).astype(half.table.dtype)
            tables = [
                half.table[start : start + ROTATED_ROWS] for start in range(0, len(half.table), ROTATED_ROWS)
            ]
            threads().map(_turn, tables, turn)
            for table in (half.prior.slopes, half.prior.intercept[None]):
                _turn(table, turn)

    def _learn(self, unexplained: float) -> None:
        total = float(self.halves[ITEMS].mass.sum(dtype=np.float64))
        if self.risk.loss.is_likelihood:
            noise = self.spread
        else:
            # Residuals understate the noise by the share of the rows that the parameters have used up.
            used = self.determined * self.spread / total
            noise = unexplained / total / max(1 - used, 0.2)
        eased = min(1.0, self.sweeps / EASING_SWEEPS)
        self.noise = noise = max(noise, 1e-4) * self.caution * eased / self.spread**SPREAD_DISCOUNT
        self.determined = 0.0
        squares = [half.mean_square() for half in self.halves]
        for side, own in enumerate(self.halves):
            rows, shrinkage = own.summary_rows(), own.shrinkage
            evidence = shrinkage.evidence(own.mass[rows], squares[1 - side])
            deviations = own.deviations(rows)
            if own.featureless is not None:
                featureless = own.featureless[rows]
                own.featureless_precision = shrinkage.prior_precision(
                    evidence[featureless], deviations[featureless], noise, own.featureless_precision
                )
                evidence, deviations = (
                    evidence / own.prior_precision[rows],
                    deviations * own.prior_precision[rows] ** 0.5,
                )
            self.determined += shrinkage.learn_ridge(evidence, deviations, noise) * np.count_nonzero(own.mass)
            self.halves[1 - side].shrinkage.growth = shrinkage.uncertainty(evidence, own.mass[rows], noise)
            if (features := own.prior.features) is not None:
                weight = evidence * shrinkage.ridge / (evidence + shrinkage.ridge)
                told = (features[rows] * features[rows]).T @ weight * (np.count_nonzero(own.mass) / len(rows))
                shrinkage.learn_penalty(told, own.prior.slopes, noise)


def _turn(table: Floats, turn: Floats) -> None:
    table[:, : len(turn)] = table[:, : len(turn)] @ turn

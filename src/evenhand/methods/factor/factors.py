"""One fitted factorisation, with what it takes to place a newcomer in it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from pydantic import BaseModel

from evenhand.arrays import Floats, Ints
from evenhand.data.features import Encoder
from evenhand.data.levels import level_edges, level_of
from evenhand.data.rows import Rows
from evenhand.kernels.solver.fold_in import solve_users
from evenhand.kernels.solver.grid import ITEMS, SIDE_NAMES, USERS, Side
from evenhand.kernels.solver.losses import Loss
from evenhand.kernels.solver.risk import AllPairs, Risk
from evenhand.kernels.solver.solver import Solver
from evenhand.kernels.solver.sweep import free_columns, products


class Recipe(BaseModel, frozen=True):
    factors: int
    loss: Loss
    encoders: tuple[Encoder, Encoder]
    outcomes: tuple[float, ...]  # a newcomer's row gets the mean weight of rows with its outcome
    weights: tuple[float, ...]
    noise: float  # the variance of an unweighted residual
    prior_noise: float  # over the ridge, it is a row's prior variance
    featureless_precision: float  # scales the ridge of a user with no friends


@dataclass(frozen=True)
class Factors:
    """Arrays, by name:

    user, item: the solver's tables, with a last row for an id of which nothing is known.
    user_slopes, item_slopes: the prior's regression, with the intercept last.
    social: the part of each user's row that the graph predicts, if it was used.
    ridge, growth: the users' shrinkage.
    imputed_weight, imputed_label: a typical user's all-pairs term, item by item, if there is one.
    """

    recipe: Recipe
    arrays: dict[str, Floats]

    @classmethod
    def of(cls, solver: Solver, encoders: tuple[Encoder, Encoder], embedding: Floats | None) -> Factors:
        """`embedding` holds the users' last features, if the graph was used."""
        solution, risk, arrays = solver.solution(), solver.risk, {}
        for side, name in enumerate(SIDE_NAMES):
            slopes = solution.slopes[side][: encoders[side].size]
            arrays[name], arrays[f"{name}_slopes"] = (
                solution.tables[side],
                np.vstack([slopes, solution.intercepts[side]]),
            )
        if embedding is not None:
            social = embedding @ solution.slopes[USERS][encoders[USERS].size :]
            arrays["social"] = np.pad(social, ((0, 1), (0, 0)))
        arrays |= {"ridge": solution.user_shrinkage.ridge, "growth": solution.user_shrinkage.growth}
        # A correction that cancels the observed term, as in DR, makes the all-pairs term personal.
        if (term := risk.all_pairs) is not None and risk.correction is None:
            active = solver.log.user_counts > 0
            arrays["imputed_weight"] = term.weights[ITEMS] * term.weights[USERS][active].mean()
            arrays["imputed_label"] = term.labels[ITEMS] @ term.labels[USERS][active].mean(axis=0)
        rows = solver.log.subsample.thinned(50_000 / len(solver.log.subsample)) or solver.log.subsample
        level = level_of(rows.outcome, level_edges(rows.outcome))
        counts = np.bincount(level)
        scores = products(arrays["user"], arrays["item"], rows.user, rows.item)
        misfit = (
            1.0 if risk.loss.is_likelihood else np.mean((risk.loss.parabola(rows, scores)[1] - scores) ** 2)
        )
        recipe = Recipe(
            factors=solver.factors,
            loss=risk.loss,
            encoders=encoders,
            outcomes=tuple(np.bincount(level, rows.outcome) / counts),
            weights=tuple(np.bincount(level, risk.weights(rows)) / counts),
            noise=max(float(misfit), 0.05),
            prior_noise=solution.noise,
            featureless_precision=solution.featureless_precision,
        )
        return cls(recipe, arrays)

    def table(self, side: Side) -> Floats:
        return self.arrays[SIDE_NAMES[side]]

    def reindexed(self, side: Side, old: Ints, features: pl.DataFrame | None) -> Factors:
        table = self.table(side)[np.append(old, -1)]
        if features is not None and self.recipe.encoders[side].size:
            new = np.flatnonzero(old < 0)
            table[np.ix_(new, free_columns(self.recipe.factors, side))] = self._prior(
                side, features[new], len(new)
            )
        social = (
            {"social": self.arrays["social"][np.append(old, -1)]}
            if side == USERS and "social" in self.arrays
            else {}
        )
        return replace(self, arrays=self.arrays | {SIDE_NAMES[side]: table} | social)

    def social_share(self, user: Ints, item: Ints) -> Floats | float:
        if "social" not in self.arrays:
            return 0.0
        items = np.ascontiguousarray(self.table(ITEMS)[:, free_columns(self.recipe.factors, USERS)])
        return self.recipe.loss.unit * products(self.arrays["social"], items, user, item)

    def _prior_precision(self, users: Ints) -> Floats:
        linked = (
            self.arrays["social"][users].any(axis=1) if "social" in self.arrays else np.ones(len(users), bool)
        )
        return np.where(linked, 1, self.recipe.featureless_precision)

    def _prior(self, side: Side, features: pl.DataFrame | None, height: int) -> Floats:
        slopes, encoder = self.arrays[f"{SIDE_NAMES[side]}_slopes"], self.recipe.encoders[side]
        return slopes[-1] + (encoder.encode(features, height) @ slopes[:-1] if encoder.size else 0)

    def folded_in(self, rows: Rows, features: pl.DataFrame | None) -> Factors:
        """Each user's own solve, exactly as in training. `features` has a row for every user code."""
        recipe, arrays = self.recipe, self.arrays
        users, local = np.unique(rows.user, return_inverse=True)
        priors = np.zeros((len(users), recipe.factors + 1), np.float32)
        priors += self._prior(USERS, None if features is None else features[users], len(users))
        if "social" in arrays:
            priors += arrays["social"][users]
        all_pairs = None
        if "imputed_weight" in arrays:
            ones = np.ones(len(users), np.float32)
            all_pairs = AllPairs(
                (ones, arrays["imputed_weight"]), (ones[:, None], arrays["imputed_label"][:, None])
            )
        risk = Risk(
            recipe.loss, lambda rows: np.interp(rows.outcome, recipe.outcomes, recipe.weights), all_pairs
        )
        updated = self.table(USERS).copy()
        updated[users] = solve_users(
            replace(rows, user=local.astype(np.int32)),
            risk,
            self.table(ITEMS)[:-1],
            priors,
            arrays["ridge"],
            arrays["growth"],
            self._prior_precision(users),
        )
        return replace(self, arrays=arrays | {"user": updated})

    def deviation(self, user: int, rated: Ints, items: Ints) -> Floats:
        """Of the raw score, from the user's observed rows alone: weights and imputed pairs would fake certainty."""
        recipe, free = self.recipe, free_columns(self.recipe.factors, USERS)
        met, asked = (self.table(ITEMS)[codes][:, free].astype(np.float64) for codes in (rated, items))
        scores = self.table(ITEMS)[rated] @ self.table(USERS)[user]
        typical = Rows(
            rated, rated, np.full(len(rated), recipe.outcomes[len(recipe.outcomes) // 2], np.float32)
        )
        curvature = np.minimum(recipe.loss.parabola(typical, scores)[0], 1) / recipe.noise
        precision = (met.T * curvature) @ met + np.diag(
            self.arrays["ridge"] * self._prior_precision(np.array([user])) / recipe.prior_noise
        )
        return recipe.loss.unit * np.sqrt(np.einsum("ij,ij->i", asked @ np.linalg.inv(precision), asked))

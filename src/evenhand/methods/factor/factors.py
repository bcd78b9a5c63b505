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
from evenhand.kernels.solver.fold_in import moves, solve_users
from evenhand.kernels.solver.grid import ITEMS, SIDE_NAMES, USERS, Side
from evenhand.kernels.solver.losses import Loss
from evenhand.kernels.solver.risk import AllPairs, Risk
from evenhand.kernels.solver.solver import Solver
from evenhand.kernels.solver.sweep import Moments, free_columns, products
from evenhand.scoring.sharing import item_property, with_same_items

TYPICAL_ROWS = 5000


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
    ridge, growth: the users' shrinkage. item_ridge: the items'.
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
        arrays["item_ridge"] = solution.item_ridge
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

    def _with_table(self, side: Side, table: Floats, **more: Floats) -> Factors:
        arrays = self.arrays | {SIDE_NAMES[side]: table} | more
        if side == USERS:
            return with_same_items(self, arrays=arrays)
        return replace(self, arrays=arrays)

    def reindexed(self, side: Side, old: Ints, features: pl.DataFrame | None) -> Factors:
        table = self.table(side)[np.append(old, -1)]
        if features is not None and self.recipe.encoders[side].size:
            new = np.flatnonzero(old < 0)
            table[np.ix_(new, free_columns(self.recipe.factors, side))] = self._prior(
                side, features[new], len(new)
            )
        more = {}
        if side == USERS and "social" in self.arrays:
            more["social"] = self.arrays["social"][np.append(old, -1)]
        if side == ITEMS and "imputed_weight" in self.arrays:
            for name in ("imputed_weight", "imputed_label"):  # a new item is a typical one
                more[name] = np.pad(self.arrays[name], (0, 1), "median")[old]
        return self._with_table(side, table, **more)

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
        updated = self.table(USERS).copy()
        updated[users] = solve_users(
            replace(rows, user=local.astype(np.int32)),
            self._risk(len(users)),
            self.table(ITEMS)[:-1],
            priors,
            arrays["ridge"],
            arrays["growth"],
            self._prior_precision(users),
            self._imputed_moments,
        )
        return self._with_table(USERS, updated)

    def _risk(self, users: int = 0) -> Risk:
        """With the all-pairs term of so many users, if there is one."""
        recipe, arrays, all_pairs = self.recipe, self.arrays, None
        if users and "imputed_weight" in arrays:
            ones = np.ones(users, np.float32)
            all_pairs = AllPairs(
                (ones, arrays["imputed_weight"]), (ones[:, None], arrays["imputed_label"][:, None])
            )
        return Risk(
            recipe.loss, lambda rows: np.interp(rows.outcome, recipe.outcomes, recipe.weights), all_pairs
        )

    @item_property
    def _imputed_moments(self) -> Moments | None:
        term = self._risk(1).all_pairs
        return None if term is None else Moments.of(self.table(ITEMS)[:-1], term, ITEMS)

    def learned(self, side: Side, rows: Rows, counts: Ints) -> Factors:
        """One side moved towards these rows, as far as each id's `counts` of older rows let it."""
        risk, free, others = (
            self._risk(),
            free_columns(self.recipe.factors, side),
            self.arrays[SIDE_NAMES[1 - side]],
        )
        own, met = (rows.user, rows.item) if side == USERS else (rows.item, rows.user)
        scores = products(self.table(USERS), self.table(ITEMS), rows.user, rows.item)
        rows = replace(rows, offset=scores if rows.offset is None else scores + rows.offset)
        # An id's old rows are taken to curve the loss as much as its new ones do.
        curvature = risk.weights(rows) * risk.loss.parabola(rows, np.asarray(rows.offset))[0]
        gram = self._mean_item_square if side == USERS else _mean_square(others[met[:TYPICAL_ROWS]])
        ridge = self.arrays["ridge" if side == USERS else "item_ridge"]
        if (moments := self._imputed_moments) is not None:
            everyone = (
                _mean_square(others[:: 1 + len(others) // TYPICAL_ROWS]) * len(others)
                if side == ITEMS
                else None
            )
            imputed = moments.gram if everyone is None else everyone * moments.weight / len(counts)
            ridge = ridge + imputed.diagonal()[free]
        present = np.flatnonzero(np.bincount(own))
        local = np.searchsorted(present, own).astype(np.int32)
        masses = counts[present] * np.bincount(local, curvature) / np.bincount(local)
        table, rows = (
            self.table(side).copy(),
            replace(rows, user=local) if side == USERS else replace(rows, item=local),
        )
        table[present] += moves(side, rows, risk, others, free, ridge, gram, masses)
        return self._with_table(side, table)

    @item_property
    def _mean_item_square(self) -> Floats:
        """Of the items that people meet. The well known have both the most rows and the longest vectors."""
        items = self.table(ITEMS)[:: 1 + len(self.table(ITEMS)) // TYPICAL_ROWS]
        return _mean_square(items, (items[:, : self.recipe.factors] ** 2).sum(axis=1) + 1e-9)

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


def _mean_square(rows: Floats, weights: Floats | None = None) -> Floats:
    weights = np.ones(len(rows), np.float32) if weights is None else weights
    return (rows.T * weights) @ rows / weights.sum()

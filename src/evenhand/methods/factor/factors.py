"""One fitted factorisation, with what it takes to place a newcomer in it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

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
from evenhand.scoring.histories import Visits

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
    stranger_ridge: in place of `ridge` for a user with no features, in a model of clicks whose users had some.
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
        if solver.log.schema.has_impressions and encoders[USERS].size and not risk.is_of_positives:
            # The ridge allows only for what features leave open. A stranger may be anywhere among the users.
            users = np.flatnonzero(solver.log.user_counts)
            people = arrays["user"][users[:: 1 + len(users) // TYPICAL_ROWS]]
            variance = people[:, free_columns(solver.factors, USERS)].var(axis=0)
            arrays["stranger_ridge"] = 1 / (1 / arrays["ridge"] + variance / np.float32(solution.noise))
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
        return replace(self, arrays=self.arrays | {SIDE_NAMES[side]: table} | more)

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
        users, local = np.unique(rows.user, return_inverse=True)
        table = self.table(USERS).copy()
        rows = replace(rows, user=local.astype(np.int32))
        table[users] = self._solved(users, rows, None if features is None else features[users])
        return self._with_table(USERS, table)

    def visited(self, visits: Visits) -> Floats:
        """A row of the users' table for each visit: fitted afresh to its rows, or moved towards them."""
        table = self.table(USERS)[np.where(visits.replaces, -1, visits.users)]
        news = visits.news
        is_fresh = visits.is_fresh[news.user]
        if is_fresh.any():
            rows = news if is_fresh.all() else news.take(is_fresh)
            fresh, local = np.unique(rows.user, return_inverse=True)
            features = None if visits.features is None else visits.features[fresh]
            table[fresh] = self._solved(
                visits.users[fresh], replace(rows, user=local.astype(np.int32)), features
            )
        if not is_fresh.all():
            moved, steps = self._moves(USERS, table, news.take(~is_fresh), visits.counts)
            table[moved] += steps
        return table

    def _solved(self, users: Ints, rows: Rows, features: pl.DataFrame | None) -> Floats:
        """A row for each of these user codes. `rows` and `features` go by their places among those."""
        arrays = self.arrays
        priors = np.zeros((len(users), self.recipe.factors + 1), np.float32)
        priors += self._prior(USERS, features, len(users))
        if "social" in arrays:
            priors += arrays["social"][users]

        def solved_with(ridge: Floats) -> Floats:
            risk = self._risk(len(users))
            items = self.table(ITEMS)[:-1]
            precision = self._prior_precision(users)
            return solve_users(
                rows, risk, items, priors, ridge, arrays["growth"], precision, self._imputed_moments
            )

        if "stranger_ridge" not in arrays:
            return solved_with(arrays["ridge"])
        if features is None:
            return solved_with(arrays["stranger_ridge"])
        is_stranger = features.select(pl.all_horizontal(pl.all().is_null())).to_series().to_numpy()
        table = solved_with(arrays["ridge"])
        if is_stranger.any():
            table[is_stranger] = solved_with(arrays["stranger_ridge"])[is_stranger]
        return table

    @cached_property
    def reach_of_a_pick(self) -> float:
        """About how far one row of a stranger moves one item's raw score against another's."""
        factors = self.recipe.factors
        items = self.table(ITEMS)[:: 1 + len(self.table(ITEMS)) // TYPICAL_ROWS, :factors]
        ridge = self.arrays.get("stranger_ridge", self.arrays["ridge"])[:factors]
        return self.recipe.loss.unit * float(np.linalg.norm(items.var(axis=0) / ridge))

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

    @cached_property
    def _imputed_moments(self) -> Moments | None:
        term = self._risk(1).all_pairs
        return None if term is None else Moments.of(self.table(ITEMS)[:-1], term, ITEMS)

    def learned(self, side: Side, rows: Rows, counts: Ints) -> Factors:
        """One side moved towards these rows, as far as each id's `counts` of older rows let it."""
        table = self.table(side).copy()
        moved, steps = self._moves(side, table, rows, counts)
        table[moved] += steps
        return self._with_table(side, table)

    def _moves(self, side: Side, table: Floats, rows: Rows, counts: Ints) -> tuple[Ints, Floats]:
        """Which rows of this table of one side move, and by how much."""
        risk = self._risk()
        free = free_columns(self.recipe.factors, side)
        others = self.arrays[SIDE_NAMES[1 - side]]
        own, met = (rows.user, rows.item) if side == USERS else (rows.item, rows.user)
        scores = products(table, others, own, met)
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
        rows = replace(rows, user=local) if side == USERS else replace(rows, item=local)
        return present, moves(side, rows, risk, others, free, ridge, gram, masses)

    @cached_property
    def _mean_item_square(self) -> Floats:
        """Of the items that people meet. The well known have both the most rows and the longest vectors."""
        items = self.table(ITEMS)[:: 1 + len(self.table(ITEMS)) // TYPICAL_ROWS]
        return _mean_square(items, (items[:, : self.recipe.factors] ** 2).sum(axis=1) + 1e-9)

    def deviation(self, user: int, row: Floats, rated: Ints, items: Ints) -> Floats:
        """Of the raw score, from the user's observed rows alone: weights and imputed pairs would fake certainty.

        `row` is the user's own, as in the users' table.
        """
        recipe, free = self.recipe, free_columns(self.recipe.factors, USERS)
        met, asked = (self.table(ITEMS)[codes][:, free].astype(np.float64) for codes in (rated, items))
        scores = self.table(ITEMS)[rated] @ row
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

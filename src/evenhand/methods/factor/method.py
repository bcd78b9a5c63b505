"""What all factor methods share. A method itself only states its risk."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from evenhand.arrays import Floats
from evenhand.data.features import Encoder, encoded_profiles
from evenhand.data.log import Log, Rows
from evenhand.errors import InputError
from evenhand.kernels.graph.node2vec import Node2Vec, social_features
from evenhand.kernels.solver.losses import LogLoss, Loss, OrdinalLoss, SquaredLoss, logit, seen_at
from evenhand.kernels.solver.risk import AllPairs, Risk
from evenhand.kernels.solver.solver import Solver, noise_edge
from evenhand.methods.factor.factors import Factors
from evenhand.methods.factor.scorer import FactorScorer
from evenhand.model.link import Link
from evenhand.model.method import Method
from evenhand.model.scorer import Scorer
from evenhand.propensity.conformity import without_conformity
from evenhand.propensity.position import seen_by_slot

Weight = Callable[[Rows], Floats]

SMALL_LOG = 50_000  # below this, a learned ridge may drop weak factors that a fixed one makes use of
CONFIDENCE = 4.0
POSITIVE_BIAS_FIRMNESS = 1000  # popularity multiplies a user's rate, which factors can say and a bias cannot
WARM_ITERATIONS = 9


class FactorMethod(Method):
    imputed_caution: ClassVar[float] = 1.0

    factors: int = Field(
        default=30, ge=0, le=512, description="The most factors. Those that do not help fade away."
    )
    iterations: int = Field(default=15, ge=1, le=10_000, description="Sweeps over the users and the items.")
    regularization: float | None = Field(
        default=None, gt=0, description="A fixed ridge. Left out, it is learned."
    )
    caution: float = Field(default=1.0, gt=0, description="Scales the learned ridge.")
    loss: Literal["auto", "squared", "log", "ordinal"] = Field(
        default="auto", description="By default, log loss for clicks."
    )
    features: bool = Field(default=True, description="Use the user and item tables.")
    social: bool = Field(default=True, description="Use the graph's embedding as features of the users.")
    conformity: bool = Field(
        default=False, description="Take out what raters copied from the item's mean so far."
    )
    position: bool = Field(default=True, description="Correct clicks for the slot in which they were shown.")

    @abstractmethod
    def risk(self, log: Log) -> Risk: ...

    def describe(self, log: Log) -> dict[str, Any]:
        """Figures for `model.details`."""
        return {}

    def train(self, log: Log, near: Scorer | None = None) -> FactorScorer:
        log, details = self.unherded(log)
        log = self.prepared(log)
        return self.scorer(self.solved(log, self.risk(log), near), self.describe(log) | details)

    def needs_all_rows(self) -> bool:
        return self.conformity

    def unherded(self, log: Log) -> tuple[Log, dict[str, Any]]:
        if not self.conformity:
            return log, {}
        corrected, share = without_conformity(log)
        return corrected, {"conformity": share}

    def prepared(self, log: Log) -> Log:
        """The rows to train on."""
        return log

    def solved(self, log: Log, risk: Risk, near: Scorer | None = None, between: Any = None) -> Solver:
        solver = self.solver(log, risk)
        if (
            isinstance(near, FactorScorer)
            and len(log) >= SMALL_LOG
            and "iterations" not in self.model_fields_set
        ):
            return solver.start_from(near.item_vectors()).run(WARM_ITERATIONS, between)
        return solver.run(self.iterations, between)

    def solver(self, log: Log, risk: Risk) -> Solver:
        users, items = (matrix for _, matrix in self.encoded(log))
        if self.uses_graph(log):
            users = _beside(users, self.embedded(log))
        ridge = self.regularization
        if ridge is None and self.sees_positives(log):
            # Unobserved pairs are not noisy labels, so no ridge can be learned from their residuals.
            ridge = self.caution * noise_edge(log) / 3
        solver = Solver(
            log,
            risk,
            factors=self.factors,
            features=(users, items),
            regularization=ridge,
            caution=self.caution * (self.imputed_caution if risk.all_pairs else 1),
            seed=self.seed,
        )
        for half in solver.halves if self.sees_positives(log) else ():
            half.shrinkage.ridge[-1] *= POSITIVE_BIAS_FIRMNESS
        if self.uses_graph(log) and (friendless := np.abs(self.embedded(log)).sum(axis=1) == 0).any():
            solver.halves[0].featureless = friendless
        return solver

    def scorer(self, solver: Solver, details: dict[str, Any]) -> FactorScorer:
        users, items = (encoder for encoder, _ in self.encoded(solver.log))
        part = Factors.of(solver, (users, items))
        scale = (0.0, 1.0) if self.sees_positives(solver.log) else solver.log.scale
        link = Link.of(solver.risk.loss, *scale)
        in_use = int(solver.halves[1].table[:, : self.factors].any(axis=0).sum())
        if seen := getattr(solver.risk.loss, "seen", None):
            details = details | {"seen": list(seen)}
        return FactorScorer((part,), (1.0,), link, details | {"factors_in_use": in_use})

    def encoded(self, log: Log) -> list[tuple[Encoder, Any]]:
        if self.features and (log.user_profiles or log.item_profiles):
            return encoded_profiles(log)
        return [(Encoder(), None)] * 2

    def uses_graph(self, log: Log) -> bool:
        return self.social and bool(log.social)

    def walker(self) -> Node2Vec:
        return Node2Vec(dimensions=32, walks=10, length=30, seed=self.seed)

    def embedded(self, log: Log) -> Floats:
        assert log.social is not None
        return social_features(log.social, len(log.users), self.walker())

    def sees_positives(self, log: Log) -> bool:
        return log.feedback == "positives"

    def observed_loss(self, log: Log, weight: Weight | None = None) -> Loss:
        """The loss, centred on the weighted mean outcome."""
        if self.loss == "log" and log.feedback == "ratings":
            raise InputError(
                "Log loss is for clicks. Use loss=squared, or turn ratings into clicks with --threshold."
            )
        outcome = log.subsample.outcome.astype(np.float64)
        weights = weight(log.subsample) if weight else np.ones(len(outcome))
        if self.loss == "ordinal" and log.feedback == "ratings" and outcome.min() < outcome.max():
            return OrdinalLoss.of(outcome, weights)
        seen = seen_by_slot(log) if self.position else ()
        outcome = outcome / seen_at(seen, log.subsample)
        mean = float(np.average(outcome, weights=weights))
        if log.feedback == "impressions" and self.loss != "squared":
            return LogLoss(centre=float(logit(min(mean, 0.99))), seen=seen)
        return SquaredLoss(
            centre=mean,
            unit=float(np.average((outcome - mean) ** 2, weights=weights)) ** 0.5 or 1.0,
            seen=seen,
        )

    def weighted_risk(self, log: Log, weight: Weight | None = None) -> Risk:
        """The observed rows under these weights. Positives are also set against all other pairs."""
        if log.feedback == "positives":
            return positives_risk(log, weight)
        return Risk(self.observed_loss(log, weight), weight)

    def variants(self, log: Log) -> list[dict[str, Any]]:
        if self.regularization is not None or "caution" in self.model_fields_set:
            return []
        if self.sees_positives(log):
            return [{"caution": caution} for caution in (0.4, 2.5, 5.0)]
        fixed = (3.0, 5.0, 8.0) if len(log) < SMALL_LOG else ()
        return [{"caution": 0.7}, {"caution": 1.4}, *({"regularization": ridge} for ridge in fixed)]


def _beside(features: Any, embedding: Floats) -> Any:
    if features is None or not features.shape[1]:
        return embedding
    from scipy import sparse

    return sparse.hstack([features, sparse.csr_array(embedding)], format="csr")


def positives_risk(log: Log, weight: Weight | None = None, confidence: float = CONFIDENCE) -> Risk:
    """Σ_positives w·(f − 1)² + Σ_all pairs f² / confidence (Hu, Koren and Volinsky 2008).

    A count of n raises a positive's weight to log2(1 + n).
    """
    users, items = log.user_counts > 0, log.item_counts > 0
    feedback = log.feedback

    def strength(rows: Rows) -> Floats:
        counted = np.log2(1 + rows.outcome) if feedback == "positives" else np.ones(len(rows), np.float32)
        held = counted * rows.outcome if feedback == "impressions" else counted
        return held * weight(rows) if weight else held

    return Risk(SquaredLoss(label=1.0), strength, AllPairs.constant(users / confidence, items, 0.0))

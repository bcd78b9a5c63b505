"""From a factor method's settings and risk to a scorer. This is the only place where the solver is set up."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from evenhand.arrays import Floats
from evenhand.data.features import Encoder
from evenhand.kernels.solver.grid import ITEMS
from evenhand.kernels.solver.risk import Risk
from evenhand.kernels.solver.solver import Solver, noise_edge
from evenhand.methods.factor.factors import Factors
from evenhand.methods.factor.scorer import FactorScorer
from evenhand.model.prepared import PreparedLog
from evenhand.scoring.link import Link

POSITIVE_BIAS_PRECISION = 1000  # popularity multiplies a user's rate, which factors can say and a bias cannot
LEAST_WARM_ROWS = 50_000  # a smaller fit is quick anyway, and a shared start would make its trials too alike
WARM_SHARE = 0.6  # of the sweeps, after which a warm start is about as far on as a cold one


class FactorSettings(Protocol):
    factors: int
    iterations: int
    regularization: float | None
    caution: float
    features: bool
    seed: int


@dataclass(frozen=True)
class Factorisation:
    """A solver that has run, with what its priors were regressed on."""

    solver: Solver
    encoders: tuple[Encoder, Encoder]
    embedding: Floats | None

    @classmethod
    def of(
        cls, settings: FactorSettings, data: PreparedLog, risk: Risk, embedding: Floats | None
    ) -> Factorisation:
        log = data.log
        has_features = settings.features and (log.user_profiles or log.item_profiles)
        (user_encoder, users), (item_encoder, items) = (
            log.encoded_profiles() if has_features else [(Encoder(), None)] * 2
        )
        friendless = None if embedding is None else np.abs(embedding).sum(axis=1) == 0
        ridge = settings.regularization
        if ridge is None and risk.is_of_positives:
            # Unobserved pairs are not noisy labels, so no ridge can be learned from their residuals.
            ridge = settings.caution * noise_edge(log) / 3
        solver = Solver(
            log,
            risk,
            factors=settings.factors,
            features=(_beside(users, embedding), items),
            regularization=ridge,
            caution=settings.caution,
            seed=settings.seed,
            grid=data.grid,
            bias_precision=POSITIVE_BIAS_PRECISION if risk.is_of_positives else 1,
            featureless_users=friendless if friendless is not None and friendless.any() else None,
        )
        if data.start is not None and len(log) >= LEAST_WARM_ROWS:
            solver.start_from(data.start).run(int(np.ceil(WARM_SHARE * settings.iterations)))
        else:
            solver.run(settings.iterations)
        return cls(solver, (user_encoder, item_encoder), embedding)

    def scorer(self, **details: Any) -> FactorScorer:
        solver, risk = self.solver, self.solver.risk
        link = Link.of(risk.loss, *((0.0, 1.0) if risk.is_of_positives else solver.log.scale))
        details = {**risk.details, **details}
        if examination := getattr(risk.loss, "examination", None):
            details["seen"] = list(examination)
        details["factors_in_use"] = int(solver.tables[ITEMS][:, : solver.factors].any(axis=0).sum())
        return FactorScorer((Factors.of(solver, self.encoders, self.embedding),), (1.0,), link, details)


def _beside(features: Any, embedding: Floats | None) -> Any:
    if embedding is None:
        return features
    if features is None or not features.shape[1]:
        return embedding
    from scipy import sparse

    return sparse.hstack([features, sparse.csr_array(embedding)], format="csr")

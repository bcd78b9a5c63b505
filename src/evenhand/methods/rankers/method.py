"""What the rankers share. A ranker itself only says how to fit the features."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import Field

from evenhand.arrays import Floats
from evenhand.data.log import BaseLog
from evenhand.data.schema import Feedback
from evenhand.errors import InputError
from evenhand.kernels.solver.losses import LogLoss, SquaredLoss, examination_at
from evenhand.kernels.solver.risk import Risk
from evenhand.methods.factor.fitting import Factorisation
from evenhand.methods.factor.naive import Naive
from evenhand.model.method import Method
from evenhand.model.prepared import PreparedLog
from evenhand.propensity.choice import PropensityChoice, best_source
from evenhand.scoring.scorer import Scorer

if TYPE_CHECKING:
    from evenhand.kernels.ranking.loss import ListLoss
    from evenhand.methods.rankers.features import FeatureModel
    from evenhand.methods.rankers.training import Training

# How much holds a list's level at the usual one: a click, or this many ratings. Pointwise, it cannot move.
LIST_PRIORS = {"impressions": 1.0, "ratings": 4.0, "pointwise": 1e6}
ROUGH_CURVE = np.log(1.5)  # the width of a typical slot's interval
BIAS_SWEEPS = 4  # with no users there are only the items' biases to fit


class Ranker(Method):
    reads: ClassVar[tuple[Feedback, ...]] = ("ratings", "impressions")

    caution: float = Field(default=1.0, gt=0, description="Scales the ridge on the features' slopes.")
    listwise: bool = Field(
        default=True, description="Give each list a level of its own, so that order counts most."
    )
    position: bool = Field(default=True, description="Correct clicks for the slot in which they were shown.")
    propensity: PropensityChoice = Field(
        default="auto", description="By default, the best that the log supports."
    )
    power: float | None = Field(
        default=None,
        ge=0,
        le=1,
        description="Weights are 1 / propensity to this power. By default 1, or 0 if the propensities are guessed.",
    )
    factors: int = Field(default=30, ge=0, le=512, description="For the tastes that the features leave over.")
    features: bool = Field(default=True, description="Use the user and item tables too.")

    @abstractmethod
    def fit_features(
        self, training: Training, loss: ListLoss, *, learns_curve: bool
    ) -> tuple[FeatureModel, Floats, Floats]:
        """The model, its score for each row, and the log of the position curve if it was to learn that."""

    def fit_scorer(self, data: PreparedLog) -> Scorer:
        from evenhand.kernels.ranking.loss import ListLoss
        from evenhand.methods.rankers.scorer import RankerScorer, as_offset
        from evenhand.methods.rankers.training import Training

        log, is_clicks = data.log.local(), data.log.schema.has_impressions
        training = Training.of(log, self.seed, uses_tables=self.features)
        rows, (weigh, details) = training.rows, self._weights(data)
        weight = weigh(rows) if weigh else np.ones(len(rows), np.float32)
        learns_curve = self.position and _needs_own_curve(data)
        seen = data.examination_by_slot if self.position and not learns_curve else ()
        centre = 0.0 if is_clicks else float(np.average(rows.outcome, weights=weight))
        unit = 1.0 if is_clicks else float(rows.outcome.std()) or 1.0
        has_lists = self.listwise and (rows.list is not None or not log.anonymous)
        loss = ListLoss(
            training.starts,
            (rows.outcome - np.float32(centre)) / np.float32(unit),
            weight,
            np.ones(len(rows), np.float32) * examination_at(seen, rows),
            LIST_PRIORS[log.feedback if has_lists else "pointwise"],
            is_clicks,
        )
        features, scores, curve = self.fit_features(training, loss, learns_curve=learns_curve)
        seen = tuple(np.exp(curve).tolist()) if learns_curve else seen
        risk = Risk(LogLoss(examination=seen) if is_clicks else SquaredLoss(centre=centre, unit=unit), weigh)
        left_over = replace(
            rows, context=None, offset=as_offset(scores, is_clicks=is_clicks).astype(np.float32)
        )
        ids = self._ids(data.part(replace(log, rows=left_over)), risk)
        details |= {**ids.details, "trees": len(features.forest)}
        return RankerScorer(features, ids, details)

    def _ids(self, data: PreparedLog, risk: Risk) -> Any:
        settings = Naive(factors=self.factors, features=self.features, seed=self.seed)
        if data.log.anonymous:
            settings = Naive(factors=0, iterations=BIAS_SWEEPS, features=False)
        return Factorisation.of(settings, data, risk, None).scorer()

    def _weights(self, data: PreparedLog) -> tuple[Any, dict[str, Any]]:
        """A function of the rows or None, and what to tell of it."""
        if not self._power(data.log) or self.propensity == "position":  # the loss itself allows for position
            return None, {}
        propensities = data.propensities(self.propensity)
        return propensities.inverse(self._power(data.log)), {"propensities": propensities.summary()}

    def _power(self, log: BaseLog) -> float:
        is_guess = self.propensity == "auto" and best_source(log) not in ("logged", "naive_bayes")
        return float(not is_guess) if self.power is None else self.power

    def uses_row_features(self) -> bool:
        return True

    def uses_sample(self, log: BaseLog) -> bool:
        return (best_source(log) if self.propensity == "auto" else self.propensity) == "naive_bayes"

    def variants(self, log: BaseLog) -> list[dict[str, Any]]:
        return [{"power": 0.0}] if self._power(log) else []

    @classmethod
    def suits(cls, data: PreparedLog) -> bool:
        """Where there are users, factor models already use their table and the items'."""
        log = data.log
        has_use = log.schema.features or (log.item_profiles and (log.anonymous or data.has_new_items))
        return log.feedback in cls.reads and bool(has_use)

    def check(self, data: PreparedLog) -> None:
        super().check(data)
        log = data.log
        if not log.schema.features and not (self.features and (log.user_profiles or log.item_profiles)):
            raise InputError(
                f"{self.name} ranks by features, and this log has none. Name some of its columns with "
                "--column feature=NAME, or pass a table with --items or --users."
            )


def _needs_own_curve(data: PreparedLog) -> bool:
    """The log's curve goes by items that move between slots. Where few do, the features show it better."""
    curve = data.curve
    if curve is None or not curve.identified:
        return curve is not None and len(curve.slots) > 1
    width = np.nanmedian(np.log(curve.high / curve.low))
    return bool(data.log.anonymous and curve.assumption and width > ROUGH_CURVE)

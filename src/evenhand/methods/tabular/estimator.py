from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field

from evenhand.arrays import Floats, Ints
from evenhand.data.log import BaseLog, Log
from evenhand.data.rows import Rows
from evenhand.errors import InputError
from evenhand.methods.tabular.design import Design
from evenhand.methods.tabular.scorer import EstimatorScorer
from evenhand.model.method import Method
from evenhand.model.prepared import PreparedLog
from evenhand.propensity.choice import PropensityChoice, best_source
from evenhand.propensity.logistic import contrast
from evenhand.scoring.link import Link
from evenhand.scoring.scorer import Scorer


class Estimator(Method):
    """Any regressor or classifier in scikit-learn's style, as in `Estimator(Ridge())`, trained with our weights.

    Its columns are each user's and item's row count and mean outcome, their features, and the log's named
    features. Clicks are corrected for position. Positives are set against pairs drawn at random.
    """

    estimator: Any = Field(
        description="It is copied, never fitted itself. Its `fit` must take `sample_weight`."
    )
    propensity: PropensityChoice = Field(
        default="auto", description="By default, the best that the log supports."
    )
    power: float = Field(default=1.0, ge=0, le=1, description="Weights are 1 / propensity to this power.")

    def __init__(self, estimator: Any, **settings: Any) -> None:
        if isinstance(estimator, type) or not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
            raise InputError("Pass an estimator object that has fit and predict, as in Estimator(Ridge()).")
        if hasattr(estimator, "decision_function") and not hasattr(estimator, "predict_proba"):
            raise InputError(
                f"{type(estimator).__name__} gives no probabilities. Use a classifier that does, or a regressor."
            )
        settings["estimator"] = estimator
        super().__init__(**settings)

    def fit_scorer(self, data: PreparedLog) -> Scorer:
        from sklearn.base import clone

        log, estimator = data.log.local(), clone(self.estimator, safe=False)
        rows, weight = log.rows, data.propensities(self.propensity).inverse(self.power)(log.rows)
        if log.schema.has_only_positives:
            rows, weight = _with_negatives(log, weight)
        examination = data.examination(rows)
        target: Floats | Ints = rows.outcome / examination
        design, matrix = Design.fit(log, rows, rows.outcome / examination, weight, self.seed)
        if hasattr(estimator, "predict_proba"):
            # A classifier's classes are the distinct outcomes, and its score is their expected value.
            values, target = np.unique(rows.outcome, return_inverse=True)
            weight = weight * _chance_examined(rows, examination) / examination
        else:
            values = np.empty(0)
        if "random_state" in getattr(estimator, "get_params", dict)() and estimator.random_state is None:
            estimator.set_params(random_state=self.seed)
        _fit(estimator, matrix, target, weight)
        link = Link.bounded(*log.scale, float(np.average(rows.outcome / examination, weights=weight)))
        return EstimatorScorer(estimator, design, values, link)

    def uses_row_features(self) -> bool:
        return True

    def uses_sample(self, log: BaseLog) -> bool:
        return (best_source(log) if self.propensity == "auto" else self.propensity) == "naive_bayes"

    def variants(self, log: BaseLog) -> list[dict[str, Any]]:
        return [{"power": 0.5}]


def _with_negatives(log: Log, weight: Floats) -> tuple[Rows, Floats]:
    positives = replace(log.rows, outcome=np.ones(len(log), np.float32))
    drawn = contrast(log, most_observed=len(log))[0]
    negatives = drawn.take(drawn.outcome == 0)
    return Rows.joined([positives, negatives]), np.append(weight, np.ones(len(negatives)))


def _chance_examined(rows: Rows, examination: Floats) -> Floats:
    """A row with no click tells against its item only if it was looked at, which Bayes' rule gives a chance."""
    mean = rows.outcome.sum() / examination.sum()
    # Ten rows' worth of the overall rate steadies each item's own.
    rates = (np.bincount(rows.item, rows.outcome) + 10 * mean) / (np.bincount(rows.item, examination) + 10)
    liked = np.clip(rates, 0, 0.99)[rows.item]
    return np.where(rows.outcome > 0, 1.0, examination * (1 - liked) / (1 - examination * liked))


def _fit(estimator: Any, matrix: Floats, target: Floats | Ints, weight: Floats) -> None:
    # A pipeline hands the weights to the step that is named.
    step = f"{estimator.steps[-1][0]}__" if hasattr(estimator, "steps") else ""
    try:
        estimator.fit(matrix, target, **{f"{step}sample_weight": weight / weight.mean()})
    except TypeError as error:
        if "sample_weight" not in str(error):
            raise
        raise InputError(
            f"{type(estimator).__name__} takes no sample_weight, so it cannot be debiased. Use one that does."
        ) from error

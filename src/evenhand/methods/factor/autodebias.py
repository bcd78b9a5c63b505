from dataclasses import replace
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from evenhand.data.log import BaseLog
from evenhand.data.splits import split_draws
from evenhand.executor import single_threaded_blas
from evenhand.kernels.solver.losses import sigmoid
from evenhand.kernels.solver.risk import AllPairs, Risk
from evenhand.kernels.solver.solver import noise_edge
from evenhand.methods.factor.fitting import Factorisation
from evenhand.methods.factor.metalearning import label_bounds, learn_risk
from evenhand.methods.factor.metarisk import SampleLoss
from evenhand.methods.factor.method import FIXED_RIDGE_ROWS, FactorMethod
from evenhand.methods.factor.risks import (
    IMPUTED_CAUTION,
)
from evenhand.methods.factor.scorer import FactorScorer
from evenhand.model.prepared import PreparedLog
from evenhand.model.registry import register
from evenhand.scoring.link import Link

HELD_OUT_SHARE = 0.25  # of the random sample, to say when to stop
STARTS = (0.02, 0.25, 1.5)  # a one-sweep gradient is short-sighted, so it starts from the best of these


@register
class AutoDebias(FactorMethod):
    """Learn the risk's own weights and imputed labels from a random sample (Chen et al. 2021).

    Each step is one solver sweep, then a gradient step on the risk's parts from the sample's loss,
    through that sweep. A quarter of the sample is held out, to say when to stop. A small log is also
    fitted with a fixed ridge, and the two are averaged. What was learned is in `model.details["learned"]`.
    """

    priority: ClassVar[int] = 80
    needs_sample: ClassVar[bool] = True

    calibrate: bool = Field(default=True, description="Map the scores to the outcomes of the random sample.")
    loss: Literal["auto", "squared", "log"] = Field(
        default="auto", description="By default, log loss for clicks."
    )
    steps: int = Field(default=30, ge=0, le=10_000, description="The most steps of learning the risk.")
    learning_rate: float = Field(default=0.1, gt=0, description="For the terms that all rows share.")
    id_rate: float = Field(
        default=0.003, ge=0, description="For each user's and item's own terms, which overfit."
    )
    imputation: float | None = Field(
        default=None, gt=0, description="At first, the weight of all pairs over that of the rows."
    )

    def risk(self, data: PreparedLog) -> Risk:
        """Where learning starts: plain rows, and all pairs imputed lightly with a low label."""
        log, risk = data.log, self.weighted_risk(data)
        if risk.all_pairs is not None:
            return risk
        each = (self.imputation or STARTS[1]) * len(log) / np.prod(log.shape, dtype=float)
        if risk.loss.is_likelihood:
            rate = float(sigmoid(np.array(risk.loss.centre)))
            each, label = each * rate * (1 - rate), 0.0  # in the units of the rows' own curvature
        else:
            low, high = label_bounds(log, risk)
            label = low + 0.1 * (high - low)
        all_pairs = AllPairs.constant(np.full(len(log.users), each), np.ones(len(log.items)), label)
        return replace(risk, all_pairs=all_pairs, caution=IMPUTED_CAUTION)

    def factorise(self, data: PreparedLog) -> FactorScorer:
        log, runs = data.log, [self._learned(data)]
        if len(log) < FIXED_RIDGE_ROWS and self.regularization is None and not log.schema.has_only_positives:
            runs.append(self.changed(regularization=noise_edge(log) / 2)._learned(data))
        logits, (low, high) = np.linspace(-8, 8, 65), log.scale
        link = Link.through(
            logits, low + (high - low) * sigmoid(logits), low, high, log.subsample.outcome.mean()
        )
        return FactorScorer.joined(runs, [1 / len(runs)] * len(runs), link, runs[0].details)

    def runs_on_shards(self) -> bool:
        return False

    def variants(self, log: BaseLog) -> list[dict[str, Any]]:
        return []

    def _learned(self, data: PreparedLog) -> FactorScorer:
        log, sample = data.log, data.log.random
        assert sample is not None

        def head_of(fit: Factorisation) -> SampleLoss:
            return SampleLoss.fit(fit.solver.tables, sample, log.scale)

        is_fixed = self.imputation or log.schema.has_only_positives
        starts = [self] if is_fixed else [self.changed(imputation=start) for start in STARTS]
        fits = (self.solve(data, start.risk(data)) for start in starts)
        fit = min(fits, key=lambda one: head_of(one).value(one.solver.tables, sample))
        held, learned = split_draws(log, sample, self.seed + 1) < HELD_OUT_SHARE, {}
        if min(held.sum(), (~held).sum()) >= 2:
            rates = self.learning_rate, self.id_rate
            with single_threaded_blas():
                learned = learn_risk(fit.solver, sample.take(~held), sample.take(held), self.steps, *rates)
        # Learning leaves the scale free. As logits, the raw scores of different runs can be compared.
        head, loss = head_of(fit), fit.solver.risk.loss
        share = head.slope / loss.unit
        return replace(fit.scorer(learned=learned), shares=(share,), offset=head.level - share * loss.centre)

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from evenhand.arrays import Floats
from evenhand.data.log import Log, Rows
from evenhand.data.splits import split_draws
from evenhand.executor import single_threaded_blas
from evenhand.kernels.solver.adjoint import TrialSweep
from evenhand.kernels.solver.grid import SIDES
from evenhand.kernels.solver.losses import LogLoss, sigmoid
from evenhand.kernels.solver.risk import AllPairs, Risk
from evenhand.kernels.solver.solver import Solver, noise_edge
from evenhand.kernels.solver.sweep import products
from evenhand.methods.factor.calibrated import recalibrated
from evenhand.methods.factor.imputed import IMPUTED_CAUTION
from evenhand.methods.factor.metarisk import PER_ID, Adam, MetaRisk, Parameters, SampleLoss
from evenhand.methods.factor.method import SMALL_LOG, FactorMethod
from evenhand.methods.factor.scorer import FactorScorer
from evenhand.model.link import Link
from evenhand.model.scorer import Scorer
from evenhand.progress import track

HELD_OUT_SHARE = 0.25
PATIENCE = 12
STARTS = (0.02, 0.25, 1.5)  # a one-sweep gradient is short-sighted, so it starts from the best of these
LOGIT_BOUNDS = (0.002, 0.998)


class AutoDebias(FactorMethod):
    """Learn the risk's own weights and imputed labels from a random sample (Chen et al. 2021).

    Each step is one solver sweep, then a gradient step on the risk's parts from the sample's loss,
    through that sweep. A quarter of the sample is held out, to say when to stop. A small log is also
    fitted with a fixed ridge, and the two are averaged. What was learned is in `model.details["learned"]`.
    """

    name: ClassVar[str] = "autodebias"
    imputed_caution: ClassVar[float] = IMPUTED_CAUTION
    needs_sample: ClassVar[bool] = True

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

    def risk(self, log: Log) -> Risk:
        """Where learning starts: plain rows, and all pairs imputed lightly with a low label."""
        risk = self.weighted_risk(log)
        if risk.all_pairs is not None:
            return risk
        low, high = _bounds(log, risk)
        curvature = (
            sigmoid(np.array(risk.loss.centre)) * sigmoid(-np.array(risk.loss.centre))
            if risk.loss.is_likelihood
            else 1
        )
        each = (self.imputation or STARTS[1]) * curvature * len(log) / np.prod(log.shape, dtype=float)
        label = 0.0 if risk.loss.is_likelihood else low + 0.1 * (high - low)
        return replace(
            risk, all_pairs=AllPairs.constant(np.full(len(log.users), each), np.ones(len(log.items)), label)
        )

    def train(self, log: Log, near: Scorer | None = None) -> FactorScorer:
        log, details = self.unherded(log)
        runs = [self._run(log, near)]
        if len(log) < SMALL_LOG and self.regularization is None and log.feedback != "positives":
            runs.append(self.changed(regularization=noise_edge(log) / 2)._run(log, near))
        joined = FactorScorer.joined(
            runs, [1 / len(runs)] * len(runs), Link.sigmoid(), runs[0].details | details
        )
        return recalibrated(joined, log)

    def needs_all_rows(self) -> bool:
        return True

    def _run(self, log: Log, near: Scorer | None) -> FactorScorer:
        assert log.random is not None
        sample = log.random

        def fitted(solver: Solver) -> tuple[float, SampleLoss]:
            tables = [half.table for half in solver.halves]
            head = SampleLoss.fit(tables, sample, log.scale)
            return head.value(tables, sample), head

        starts = (
            [self]
            if self.imputation or log.feedback == "positives"
            else [self.changed(imputation=s) for s in STARTS]
        )
        solver = min(
            (self.solved(log, start.risk(log), near) for start in starts), key=lambda one: fitted(one)[0]
        )
        held = split_draws(log, sample, self.seed + 1) < HELD_OUT_SHARE
        with single_threaded_blas():
            enough = min(held.sum(), (~held).sum()) >= 2
            learned = self._learn(solver, sample.take(~held), sample.take(held)) if enough else {}
        # Learning leaves the scale free. As logits, the raw scores of different runs can be compared.
        head, loss = fitted(solver)[1], solver.risk.loss
        share = head.slope / loss.unit
        return replace(
            self.scorer(solver, {"learned": learned}),
            shares=(share,),
            offset=head.level - share * loss.centre,
        )

    def variants(self, log: Log) -> list[dict[str, Any]]:
        return []

    def _learn(self, solver: Solver, teaching: Rows, held: Rows) -> dict[str, Any]:
        log, start = solver.log, solver.risk
        assert start.all_pairs is not None
        meta = MetaRisk.of(log, _bounds(log, start), [half.shrinkage.ridge for half in solver.halves])
        at = meta.start(float(start.all_pairs.weights[0].max()), float(start.all_pairs.labels[1][0, 0]))
        trial, optimiser = TrialSweep(log.rows, solver.halves, steps=5, tolerance=1e-4), Adam()
        rates = {name: self.id_rate if name in PER_ID else self.learning_rate for name in at}
        given, best = start.weights(log.rows), (np.inf, 0, at, solver.halves)
        for step in track(range(self.steps + 1), "Learning the risk"):
            tables = [half.table for half in solver.halves]
            scores = (
                products(tables[0], tables[1], log.rows.user, log.rows.item)
                if start.loss.is_likelihood
                else given
            )
            quadratic, linear = (given * part for part in start.loss.parabola(log.rows, scores))
            terms = meta.terms(at, (quadratic, linear))
            trial.forward(terms)
            head = SampleLoss.fit(tables, teaching, log.scale)
            if (loss := head.value(tables, held)) < best[0]:
                best = (
                    loss,
                    step,
                    at,
                    [
                        replace(half, table=half.table.copy(), prior=half.prior.copy())
                        for half in solver.halves
                    ],
                )
            if step - best[1] >= PATIENCE or step == self.steps:
                break
            gradient = meta.gradient(
                at, (quadratic, linear), terms, trial.backward(*head.gradient(tables, teaching))
            )
            at = optimiser.step(at, gradient, rates)
            for side in SIDES:
                solver.halves[side].shrinkage.ridge = terms.ridges[side].astype(np.float32)
                solver.refit_prior(side)
        _, step, at, solver.halves = best
        return {"steps": step} | _adopt(solver, meta, at, given)


def _bounds(log: Log, risk: Risk) -> tuple[float, float]:
    low, high = risk.loss.raw(np.array(LOGIT_BOUNDS if isinstance(risk.loss, LogLoss) else log.scale))
    return float(low), float(high)


def _adopt(solver: Solver, meta: MetaRisk, at: Parameters, given: Floats) -> dict[str, Any]:
    """Give the solver the learned risk, for folding in users, and describe it."""
    log, loss, label = solver.log, solver.risk.loss, meta.codes["label"]
    terms, weights = meta.terms(at, (given, given)), meta.weights(at)
    by_label = np.bincount(label, weights * given) / np.bincount(label)
    for half, ridge in zip(solver.halves, terms.ridges, strict=True):
        half.shrinkage.ridge = ridge.astype(np.float32)
    solver.risk = Risk(
        loss,
        lambda rows: np.interp(rows.outcome, meta.label_values, by_label),
        AllPairs.constant(terms.everywhere[0], terms.everywhere[1], terms.label),
    )
    imputed = loss.centre + loss.unit * meta.imputed(at)
    imputed = sigmoid(imputed) if isinstance(loss, LogLoss) else imputed
    names = [f"{value:g}" for value in meta.label_values]
    slots = [] if log.slots is None else log.slots.tolist()
    return {
        "weight_by_label": dict(zip(names, np.exp(at["weight_label"]).tolist(), strict=True)),
        "weight_by_position": dict(
            zip(map(str, slots), np.exp(at["weight_position"]).tolist(), strict=False)
        ),
        "weight_by_count": {side: float(at[f"weight_{side}_slope"][0]) for side in ("user", "item")},
        "weight_range": np.quantile(weights, [0.01, 0.5, 0.99]).tolist(),
        "all_pairs_weight": float(terms.everywhere[0].sum() * terms.everywhere[1].sum() / weights.sum()),
        "observed_pair_factor": float(np.exp(at["pairs_observed"][0])),
        "imputed_label": dict(zip([*names, "unobserved"], imputed.tolist(), strict=True)),
        "ridge_factor": dict(zip(("factors", "biases"), np.exp(at["ridge"]).tolist(), strict=True)),
    }

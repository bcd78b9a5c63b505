"""AutoDebias's loop: one sweep, then a gradient step on the risk from the random sample's loss."""

from typing import Any

import numpy as np

from evenhand.arrays import Floats
from evenhand.data.log import BaseLog
from evenhand.data.rows import Rows
from evenhand.kernels.solver.adjoint import TrialSweep
from evenhand.kernels.solver.losses import LogLoss, sigmoid
from evenhand.kernels.solver.risk import AllPairs, Risk
from evenhand.kernels.solver.solver import Solver
from evenhand.methods.factor.metarisk import PER_ID, Adam, MetaRisk, Parameters, SampleLoss
from evenhand.progress import track

PATIENCE = 12  # fruitless steps; the loss on a few hundred held-out rows is too noisy for fewer
CHANCE_BOUNDS = (0.002, 0.998)  # keep an imputed logit finite


def label_bounds(log: BaseLog, risk: Risk) -> tuple[float, float]:
    """Of an imputed label, in the model's raw units."""
    low, high = risk.loss.raw(np.array(CHANCE_BOUNDS if isinstance(risk.loss, LogLoss) else log.scale))
    return float(low), float(high)


def learn_risk(
    solver: Solver, teaching: Rows, held: Rows, steps: int, shared_rate: float, id_rate: float
) -> dict[str, Any]:
    """Leave the solver at the step that did best on `held`, under the risk of that step, and describe it."""
    log, start = solver.log.local(), solver.risk
    assert start.all_pairs is not None
    meta = MetaRisk.of(log, label_bounds(log, start), solver.ridges)
    at = meta.start(float(start.all_pairs.weights[0].max()), float(start.all_pairs.labels[1][0, 0]))
    trial, optimiser, given = TrialSweep.of(solver), Adam(), start.weights(log.rows)
    rates = {name: id_rate if name in PER_ID else shared_rate for name in at}
    best_loss, best_step, best_at, best_rows = np.inf, 0, at, solver.snapshot()
    for step in track(range(steps + 1), "Learning the risk"):
        # A squared loss has the same parabola whatever the scores.
        scores = solver.scores(log.rows) if start.loss.is_likelihood else given
        quadratic, linear = (given * part for part in start.loss.parabola(log.rows, scores))
        terms = meta.terms(at, (quadratic, linear))
        trial.forward(terms)
        head = SampleLoss.fit(solver.tables, teaching, log.scale)
        if (loss := head.value(solver.tables, held)) < best_loss:
            best_loss, best_step, best_at, best_rows = loss, step, at, solver.snapshot()
        if step - best_step >= PATIENCE or step == steps:
            break
        by_terms = trial.backward(*head.gradient(solver.tables, teaching))
        at = optimiser.step(at, meta.gradient(at, (quadratic, linear), terms, by_terms), rates)
        solver.set_ridges(terms.ridges)
        solver.refit_priors()
    solver.restore(best_rows)
    return {"steps": best_step} | _adopt(solver, meta, best_at, given)


def _adopt(solver: Solver, meta: MetaRisk, at: Parameters, given: Floats) -> dict[str, Any]:
    """Give the solver the learned risk, for folding in users, and describe it."""
    log, loss, label = solver.log, solver.risk.loss, meta.codes["label"]
    terms, weights = meta.terms(at, (given, given)), meta.weights(at)
    by_label = np.bincount(label, weights * given) / np.bincount(label)
    solver.set_ridges(terms.ridges)
    solver.risk = Risk(
        loss,
        lambda rows: np.interp(rows.outcome, meta.label_values, by_label),
        AllPairs.constant(terms.everywhere[0], terms.everywhere[1], terms.label),
    )
    imputed = loss.centre + loss.unit * meta.imputed(at)
    imputed = sigmoid(imputed) if isinstance(loss, LogLoss) else imputed
    names = [f"{value:g}" for value in meta.label_values]
    return {
        "weight_by_label": dict(zip(names, np.exp(at["weight_label"]).tolist(), strict=True)),
        "weight_by_position": dict(
            zip(map(str, log.schema.slots), np.exp(at["weight_position"]).tolist(), strict=False)
        ),
        "weight_by_count": {side: float(at[f"weight_{side}_slope"][0]) for side in ("user", "item")},
        "weight_range": np.quantile(weights, [0.01, 0.5, 0.99]).tolist(),
        "all_pairs_weight": float(terms.everywhere[0].sum() * terms.everywhere[1].sum() / weights.sum()),
        "observed_pair_factor": float(np.exp(at["pairs_observed"][0])),
        "imputed_label": dict(zip([*names, "unobserved"], imputed.tolist(), strict=True)),
        "ridge_factor": dict(zip(("factors", "biases"), np.exp(at["ridge"]).tolist(), strict=True)),
    }

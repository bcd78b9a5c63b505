import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand import worlds
from evenhand.data.rows import Rows
from evenhand.kernels.solver.adjoint import TrialSweep
from evenhand.kernels.solver.sweep import products
from evenhand.methods.factor.metarisk import MetaRisk, SampleLoss


@pytest.mark.parametrize("kind", ["ratings", "position"])
def test_the_meta_gradient_matches_finite_differences(kind):
    size = {"per_user": 6} if kind == "ratings" else {"lists": 60, "slots": 3}
    log, rng = worlds.make(kind, users=25, items=20, **size).log(), np.random.default_rng(0)
    method, data = eh.AutoDebias(factors=3, iterations=3), eh.PreparedLog(log)
    solver = method.solve(data, method.risk(data)).solver
    start = [half.table.astype(np.float64) for half in solver.halves]
    scores = products(*start, log.rows.user, log.rows.item)
    parabola = [part.astype(np.float64) for part in solver.risk.loss.parabola(log.rows, scores)]
    meta = MetaRisk.of(log, (-2.0, 2.0), [half.shrinkage.ridge for half in solver.halves])
    at = {name: value + rng.normal(0, 0.2, len(value)) for name, value in meta.start(0.02, -1.0).items()}
    sample = Rows(rng.integers(25, size=80), rng.integers(20, size=80), rng.random(80))
    trial, loss = TrialSweep(log.rows, solver.halves, steps=50, tolerance=0.0), SampleLoss(1.3, -0.2, (0, 1))

    def swept(parameters):
        for half, table in zip(solver.halves, start, strict=True):
            half.table = table.copy()
        trial.forward(meta.terms(parameters, parabola))
        return [half.table for half in solver.halves]

    by_terms = trial.backward(*loss.gradient(tables, sample)) if (tables := swept(at)) else None
    for name, slope in meta.gradient(at, parabola, trial.terms, by_terms).items():
        nudge = 1e-5 * rng.normal(size=len(slope))
        up, down = (loss.value(swept(at | {name: at[name] + sign * nudge}), sample) for sign in (1, -1))
        assert slope @ nudge == pytest.approx((up - down) / 2, rel=1e-4, abs=1e-14), name


def test_it_says_what_it_needs(rating_world):
    with pytest.raises(eh.InputError, match=r"needs a random sample.*--random"):
        eh.AutoDebias().fit(rating_world.tables["log"])


def test_it_beats_the_naive_fit_and_shows_what_it_learned(rating_world):
    models = [method.fit(rating_world.log()) for method in (eh.AutoDebias(), eh.Naive())]
    errors = [rating_world.grade(model.score(rating_world.test)["score"])["mse"] for model in models]
    assert errors[0] < 0.8 * errors[1]
    learned = models[0].details["learned"]
    assert list(learned["weight_by_label"]) == list("12345")
    assert all(1 <= label <= 5 for label in learned["imputed_label"].values())


def test_it_beats_the_naive_fit_on_ranked_lists(real_data):
    folder = real_data / "list-feedback"
    sample = pl.read_csv(folder / "random.txt", has_header=False, new_columns=["user", "item", "rating"])
    sample = sample.sample(fraction=1, shuffle=True, seed=0)
    options = {"columns": {"position": 3, "outcome": 4}, "threshold": 4}
    train, test = (
        eh.read(folder / "user.txt", random=part, **options) for part in (sample[:3750], sample[3750:])
    )
    result = eh.evaluate(
        eh.AutoDebias().fit(train),
        test,
        against=eh.Naive().fit(train),
        metrics=["auc", "log_loss"],
        estimators="direct",
    )
    auc, log_loss = result.differences
    assert auc.low > 0
    assert log_loss.high < 0


def test_a_pair_that_recurs_keeps_a_positive_weight():
    rng = np.random.default_rng(0)
    rows = {"item": rng.integers(5, size=2000), "click": (rng.random(2000) < 0.01).astype(int)}
    log = eh.read(rows, columns={"user": None})
    meta = MetaRisk.of(log, (-2.0, 2.0), [np.ones(2), np.ones(2)])
    at = meta.start(pair_weight=10.0, label=0.0) | {"pairs_observed": np.log([0.5])}
    terms = meta.terms(at, (np.full(2000, 0.01), np.zeros(2000)))
    weights = 10.0 + np.bincount(log.rows.item, terms.quadratic)
    assert weights == pytest.approx(0.5 * 10.0 + 0.01 * log.item_counts)

"""Intervals where clicks are rare and weights are heavy."""

import numpy as np
import pytest
from scipy.stats import chi2

import evenhand as eh
from benchmarks.intervals import evenly, exploring_log, model_cell, policy_cell
from evenhand.evaluation.intervals import Tally, Unseen


@pytest.mark.parametrize("clicks", [0, 1, 3, 10, 100])
def test_a_count_of_rare_clicks_gets_the_exact_poisson_interval(clicks):
    rows = 1_000_000
    interval = Tally(1.0 * (np.arange(rows) < clicks), np.ones(rows), unseen=Unseen(0, 1, 1)).interval()
    exact = np.nan_to_num(chi2.ppf([0.025, 0.975], [2 * clicks, 2 * clicks + 2]) / 2)
    np.testing.assert_allclose([interval.low * rows, interval.high * rows], exact, rtol=1e-3, atol=1e-4)


def test_every_estimator_covers_a_policy_with_about_one_click():
    cell = policy_cell(0.02, 0.1, "one item", logs=60)
    assert min(cell[name] for name in ("ips", "snips", "direct", "dr")) >= 0.92
    assert cell["false"] <= 0.05


def test_ample_clicks_keep_about_the_normal_width():
    log = exploring_log(np.random.default_rng(0), 0.2, 0.5)
    terms = (log.rows.item == 7) * log.rows.outcome / log.rows.propensity
    estimate = eh.evaluate(log=log, policy=evenly([7])).get("value", "ips")
    assert estimate.high - estimate.low == pytest.approx(2 * 1.96 * terms.std() / len(log) ** 0.5, rel=0.12)


def test_picks_that_some_users_never_got_open_the_interval():
    user = np.arange(4000)
    log = {"user": user, "item": user % 2, "click": 1 * (user % 4 == 0), "propensity": np.ones(4000)}
    for estimate in eh.evaluate(log=log, policy=evenly([0]), estimators=["ips", "snips", "dr"]).estimates:
        # The odd users might click item 0 never or always.
        assert estimate.low <= 0.25 and estimate.high >= 0.75


def test_a_better_policy_is_told_from_a_worse_one():
    log = exploring_log(np.random.default_rng(0), 0.2, 0.5)
    rates = np.bincount(log.rows.item, log.rows.outcome)[:5] / log.item_counts[:5]
    result = eh.evaluate(log=log, policy=evenly([rates.argmax()]), against=evenly([rates.argmin()]))
    assert [one.low > 0 for one in result.differences] == [True] * 4


def test_few_clicks_show_no_false_winner():
    assert max(model_cell(0.005, 300, logs=100).values()) <= 0.05


def test_a_calibrated_model_is_not_clearly_miscalibrated():
    rng, lows = np.random.default_rng(0), []
    for _ in range(40):
        pairs, chance = {"user": np.arange(2000), "item": np.arange(2000) % 9}, rng.uniform(0.1, 0.5, 2000)
        log = pairs | {"click": 1 * (rng.random(2000) < chance)}
        results = [
            eh.evaluate(pairs | {"score": score}, log, metrics="calibration", estimators="naive").estimates[0]
            for score in (chance, chance + 0.1)
        ]
        lows.append([one.low for one in results])
    right, wrong = np.transpose(lows)
    assert np.mean(right > 0) <= 0.05
    assert wrong.min() > 0

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from benchmarks.estimators import coverage_of
from evenhand.evaluation import estimators, metrics
from evenhand.experiments.semisynthetic import as_stars, experiment

# Schnabel et al. 2016, Table 1: true MAE; IPS and its deviation; SNIPS and its deviation; naive.
TABLE_1 = {
    "REC_ONES": (0.102, 0.102, 0.007, 0.102, 0.007, 0.011),
    "REC_FOURS": (0.026, 0.026, 0.000, 0.026, 0.000, 0.173),
    "ROTATE": (2.579, 2.581, 0.031, 2.579, 0.012, 1.168),
    "SKEWED": (1.306, 1.304, 0.012, 1.304, 0.009, 0.912),
    "COARSENED": (1.320, 1.314, 0.015, 1.318, 0.005, 0.387),
}


def test_the_experiment_reproduces_the_published_table():
    table = experiment(as_stars(np.random.default_rng(0).random((944, 1683))))
    for name, (truth, ips, ips_spread, snips, snips_spread, naive) in TABLE_1.items():
        rows = {row["estimator"]: row for row in table.filter(predictor=name).to_dicts()}
        assert rows["ips"]["truth"] == pytest.approx(truth, abs=0.003)
        for estimator, mean, spread in (("ips", ips, ips_spread), ("snips", snips, snips_spread)):
            # Three standard errors of the gap between two means of 50 draws, and the table's rounding.
            assert rows[estimator]["mean"] == pytest.approx(mean, abs=3 * spread * (2 / 50) ** 0.5 + 0.001)
            assert rows[estimator]["deviation"] == pytest.approx(spread, rel=0.4, abs=0.001)
        assert rows["naive"]["mean"] == pytest.approx(naive, abs=0.004)


def test_intervals_cover_the_truth_95_times_in_100():
    results = coverage_of(2000)
    assert results["naive"]["covered"] < 0.05
    for name in ("ips", "snips", "dr", "dr, wrong imputation", "dr, wrong propensities"):
        assert 0.93 <= results[name]["covered"] <= 0.97
        assert abs(results[name]["bias"]) < 3 * results[name]["error of the bias"]
    assert abs(results["dr, both wrong"]["bias"]) > 10 * results["dr, both wrong"]["error of the bias"]


def test_snips_of_a_constant_has_no_width():
    interval = estimators.snips(np.full(9, 0.7), np.linspace(0.01, 0.9, 9), np.arange(9) // 2, 5).interval()
    assert interval.low == interval.high == pytest.approx(0.7)


@given(st.integers(0, 999))
def test_auc_and_ndcg_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    user, relevant, weight = np.arange(3).repeat(8), np.tile([True, False], 12), rng.uniform(0.2, 3, 24)
    tied, distinct = rng.integers(4, size=24).astype(float), rng.random(24)
    placed = metrics.placements(relevant, tied, weight, user)
    ndcg = metrics.ndcg(user, relevant, metrics.ranks(user, distinct), 3, 3)
    for one in range(3):
        own = user == one
        auc = reference.roc_auc_score(relevant[own], tied[own], sample_weight=weight[own])
        for side in (own & relevant, own & ~relevant):
            assert np.average(placed[side], weights=weight[side]) == pytest.approx(auc)
        assert ndcg[one] == pytest.approx(reference.ndcg_score([relevant[own]], [distinct[own]], k=3))

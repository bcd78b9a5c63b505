import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand.propensity import propensities


def table(outcomes, name="rating"):
    return {"user": np.arange(len(outcomes)), "item": np.arange(len(outcomes)) % 50, name: outcomes}


def test_naive_bayes_takes_the_true_shares_from_the_random_sample():
    log = eh.read(table([1] * 80 + [0] * 20, "click"), random=table([1] * 20 + [0] * 80, "click"))
    chance = propensities(log).clipped(log.rows)
    assert chance[0] / chance[-1] == pytest.approx(16)
    assert (1 / chance).sum() == pytest.approx(100 * 50)


def test_a_star_that_the_sample_lacks_has_a_finite_weight():
    log = eh.read(table([1, 3, 5] * 30), random=table([1, 3] * 30))
    weights = propensities(log).inverse()(log.rows)
    assert np.isfinite(weights).all()
    assert 0 < weights[2] < weights[0]


def test_logistic_recovers_chances_that_depend_on_crossed_features():
    rng = np.random.default_rng(0)
    group, kind = rng.integers(2, size=500), rng.integers(2, size=300)
    truth = np.where(group[:, None] == kind, 0.12, 0.03) * rng.lognormal(0, 0.5, 300).clip(0, 4)
    user, item = np.nonzero(rng.random(truth.shape) < truth)
    log = eh.read(
        {"user": user, "item": item, "rating": 3 + user % 2},
        users={"user": range(500), "group": group},
        items={"item": range(300), "kind": kind},
    )
    chance = propensities(log, "logistic").chance(log.rows)
    assert np.corrcoef(np.log(chance), np.log(truth[user, item]))[0, 1] > 0.9
    assert np.median(chance / truth[user, item]) == pytest.approx(1, abs=0.12)


def test_popularity_is_the_share_of_users():
    log = eh.read({"user": [1, 2, 3, 4, 1], "item": ["a", "a", "a", "a", "b"], "rating": [2, 3, 4, 5, 2]})
    assert propensities(log, "popularity").chance(log.rows).tolist() == [1, 1, 1, 1, 0.25]


def test_one_absurd_propensity_is_clipped_and_shown(rating_world):
    rows = rating_world.tables["log"]
    fits = [
        eh.IPS().fit(rows.with_columns(propensity=pl.when(pl.col("time") == 0).then(first).otherwise(0.1)))
        for first in (0.1, 1e-9)
    ]
    errors = [rating_world.grade(model.score(rating_world.test)["score"])["mse"] for model in fits]
    assert errors[1] == pytest.approx(errors[0], rel=0.1)
    shown = fits[1].details["propensities"]
    assert shown["clipped_share"] == pytest.approx(1 / len(rows))
    assert shown["effective_sample_size"] > 0.7 * len(rows)

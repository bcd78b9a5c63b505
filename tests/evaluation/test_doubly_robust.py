"""The doubly robust estimate on the test part of a split, against errors that are known for all pairs."""

import numpy as np
import polars as pl
import pytest

import evenhand as eh

USERS, ITEMS = 1200, 80


@pytest.fixture(scope="module")
def world():
    """All ratings, a dense log of them that favours the high ones, and a random sample."""
    rng = np.random.default_rng(0)
    taste = rng.normal(size=(USERS, 2)) @ rng.normal(size=(2, ITEMS)) / 2 + rng.normal(0, 0.5, ITEMS)
    truth = np.clip(np.round(2.5 + taste + rng.normal(0, 0.6, taste.shape)), 1, 5)
    chance = 0.3 * 1.5**truth / np.mean(1.5**truth)
    user, item = np.nonzero(rng.random(truth.shape) < chance)
    time = rng.random(len(user)) + rng.random(USERS)[user]  # some users come early, and some late
    rows = {"user": user, "item": item, "rating": truth[user, item], "propensity": chance[user, item]}
    user, item = np.divmod(rng.choice(truth.size, 5000, replace=False), ITEMS)
    return (
        truth,
        pl.DataFrame(rows | {"time": time}),
        {"user": user, "item": item, "rating": truth[user, item]},
    )


def true_error(model, train, test, truth):
    """The mean squared error on all pairs that the model was not trained on.

    Each user counts by the share of their rows that is tested. After a split by time, some have none.
    """
    trained = train.to_frame().select(pl.col("user", "item").cast(int))
    is_new = np.ones(truth.shape, bool)
    is_new[trained["user"], trained["item"]] = False
    user, item = np.nonzero(is_new)
    score = model.score_codes(model.users.encode(pl.Series(user)), model.items.encode(pl.Series(item)))
    share = test.user_counts / (train.user_counts + test.user_counts)
    return np.average((score - truth[user, item]) ** 2, weights=share[test.users.encode(pl.Series(user))])


@pytest.mark.parametrize("by", ["random", "user", "time", "latest"])
@pytest.mark.parametrize("propensity", ["logged", "naive_bayes"])
def test_it_finds_the_true_error_after_any_split(world, propensity, by):
    truth, rows, sample = world
    log = eh.read(rows, random=sample)
    train, test = eh.split(log, by)
    model = eh.Naive(regularization=1.0).fit(train)  # it overfits, so training pairs are unlike the others
    for judge in (test, log):
        estimate = eh.evaluate(model, judge, metrics="mse", propensity=propensity).get("mse", "dr")
        assert estimate.value == pytest.approx(true_error(model, train, test, truth), rel=0.05)


def test_it_holds_on_a_part_of_a_log_with_the_whole_logs_propensities(world):
    truth, rows, _ = world
    user, item = np.indices(truth.shape).reshape(2, -1)
    scores = pl.DataFrame({"user": user, "item": item, "score": 4.0})
    estimate = eh.evaluate(scores, rows.sample(fraction=0.1, seed=0), metrics="mse").get("mse")
    assert estimate.estimator == "dr"
    assert estimate.low < np.mean((truth - 4) ** 2) < estimate.high


def test_each_estimate_names_the_rows_that_it_measured(world):
    _, rows, sample = world
    train, test = eh.split(eh.read(rows.drop("propensity"), random=sample), "user")
    result = eh.evaluate(eh.Ordinal().fit(train), test, metrics="mae")
    assert [one.estimator for one in result.estimates if one.source == "random sample"] == ["direct"]
    best = result.get("mae")  # the model has learned from the sample
    assert (best.estimator, best.evidence, best.to_dict()["source"]) == ("dr", "random sample", "log")


@pytest.mark.parametrize("first", ["random", "user"])
def test_a_training_part_can_be_split_again(world, first):
    train, _ = eh.split(eh.read(world[1]), first)
    for share in (0.2, 0.9):
        assert len(eh.split(train, test=share)[1]) / len(train) == pytest.approx(share, abs=0.01)


def test_a_fit_of_a_training_part_has_rows_to_hold_out(world):
    train, _ = eh.split(eh.read(world[1].select("user", "item")))
    assert eh.fit(train, "popular").candidates[0].estimate is not None

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import evenhand as eh


@pytest.fixture(scope="module")
def skewed(rating_world):
    """A log with its true propensities, and a flattering score for every pair."""
    rng, truth = np.random.default_rng(1), rating_world.truth
    chance = 0.08 * 1.7 ** (truth - 1)
    seen = rng.random(truth.shape) < chance
    user, item = np.indices(truth.shape)
    score = 2.2 + 0.5 * truth + rng.normal(0, 0.4, truth.shape)
    rows = pl.DataFrame(
        {"user": user[seen], "item": item[seen], "rating": truth[seen], "propensity": chance[seen]}
    )
    return (
        rows,
        pl.DataFrame({"user": user.ravel(), "item": item.ravel(), "score": score.ravel()}),
        score,
        truth,
    )


@pytest.mark.parametrize("complete", [True, False])
def test_weighted_estimators_find_the_true_error_and_the_naive_one_does_not(skewed, complete):
    rows, table, score, truth = skewed
    result = eh.evaluate(table if complete else table.join(rows, ["user", "item"]), rows, metrics="mae")
    real = np.abs(score - truth).mean()
    for name in ("ips", "snips", "clipped", "dr"):
        estimate = result.get("mae", name)
        assert estimate.low < real < estimate.high
        assert estimate.effective_sample_size < len(rows)
    assert result.get("mae", "naive").high < real - 0.2
    assert (result.get("mae").estimator, result.get("mae").evidence) == ("dr", "logged propensities")


def test_weighted_metrics_of_order(skewed):
    rows, table, score, truth = skewed
    result = eh.evaluate(table, rows, metrics=["precision@5", "dcg@5", "auc", "ndcg@5"])
    hits = np.take_along_axis(truth, np.argsort(-score, axis=1)[:, :5], axis=1) >= 4
    real = {"precision@5": hits.mean(), "dcg@5": (hits / np.log2(np.arange(2, 7))).sum(axis=1).mean()}
    for metric, value in real.items():
        for name in ("ips", "snips", "dr"):
            assert result.get(metric, name).value == pytest.approx(value, rel=0.06)
    assert result.get("auc", "snips").value == pytest.approx(
        roc_auc_score(truth.ravel() >= 4, score.ravel()), abs=0.005
    )
    assert [one.estimator for one in result.estimates if one.metric == "ndcg@5"] == ["naive"]


def test_a_paired_interval_is_narrower_than_either(skewed):
    rows, table, *_ = skewed
    rival = table.with_columns(pl.col("score") + 0.02)
    result = eh.evaluate(table, rows, against=rival, metrics="mse", estimators="snips")
    (gap,), (own,) = result.differences, result.estimates
    assert gap.high < 0
    assert gap.high - gap.low < (own.high - own.low) / 10


def test_cohorts_include_the_unlabelled(skewed):
    rows, table, *_ = skewed
    log = eh.read(rows, users={"user": range(300), "region": ["north", "south"] * 150})
    result = eh.evaluate(table, log, metrics=["mae", "auc"], estimators="naive", by="region")
    slices = {(one.metric, one.cohort): one.value for one in result.slices}
    rest = rows.join(table, ["user", "item"]).filter(pl.col("user") >= 300)
    assert slices["mae", "unknown"] == pytest.approx((rest["score"] - rest["rating"]).abs().mean())
    assert slices["auc", "unknown"] == pytest.approx(roc_auc_score(rest["rating"] >= 4, rest["score"]))
    assert len(slices) == 6


def test_a_repeated_truth_counts_once():
    scores = {"user": [1] * 3, "item": ["a", "b", "c"], "score": [3, 2, 1]}
    for log in (
        {"user": [1, 1], "item": ["a", "a"]},
        {"user": [1] * 4, "item": list("aabc"), "click": [1, 1, 0, 0]},
    ):
        result = eh.evaluate(scores, log, metrics=["precision@3", "recall@3", "uctr@3"], estimators="naive")
        assert [one.value for one in result.estimates] == [pytest.approx(1 / 3), 1, 1]


def test_impressions_may_be_scored_row_by_row(click_world):
    rows = click_world.tables["log"]
    score = np.random.default_rng(0).uniform(0.1, 0.5, len(rows))
    result = eh.evaluate(rows.select("user", "item", score=score), rows)
    assert result.get("log_loss", "naive").value == pytest.approx(log_loss(rows["click"], score))
    with pytest.raises(eh.InputError, match="different values"):
        eh.evaluate(rows.select("user", "item", score=score).reverse(), rows)


def test_training_rows_are_never_passed_off_as_held_out(rating_world):
    log = rating_world.log()
    train, test = eh.split(log, "user")
    naive, ips = eh.Naive().fit(train), eh.IPS().fit(train)
    whole = eh.evaluate(naive, log, metrics="mse")
    assert whole.get("mse", "naive").value == pytest.approx(
        eh.evaluate(naive, test, metrics="mse").get("mse", "naive").value
    )
    assert (whole.get("mse", "naive").rows, whole.get("mse", "direct").held_out) == (len(test), True)
    again = eh.evaluate(ips, train)
    assert {one.held_out for one in again.estimates} == {False}
    assert "flatter" in again.notes[0]


def test_naive_bayes_intervals_allow_for_a_small_sample(rating_world):
    tables, widths = rating_world.tables, []
    scores = tables["log"].select("user", "item", score=4.0)
    for size in (40, 1000):
        estimate = eh.evaluate(
            scores, eh.read(tables["log"], random=tables["random"].sample(size, seed=0))
        ).get("mae", "snips")
        widths.append(estimate.high - estimate.low)
    assert widths[0] > 2.5 * widths[1]


@pytest.mark.parametrize("by", ["random", "user", "time", "latest"])
def test_splits_part_the_rows(rating_world, by):
    log = rating_world.log()
    train, test = eh.split(log, by, 0.25)
    assert sorted([*train.rows.time, *test.rows.time]) == sorted(log.rows.time)
    assert len(test) / len(log) == pytest.approx(0.25, abs=0.02)
    assert (train.rows.time.max() < test.rows.time.min()) == (by == "time")
    if by in ("user", "latest"):
        assert np.abs(test.user_counts - log.user_counts / 4).max() <= 0.5


def test_weights_keep_the_logs_own_columns(run, write, tmp_path):
    log = write("user,item,rating,p,weight\n007,a,1,0.5,70\n,b,2,0.5,80\n007,b,5,0.25,90\n")
    assert run("weights", log, "--column", "propensity=p", "--out", tmp_path / "out.csv").code == 0
    table = pl.read_csv(tmp_path / "out.csv", schema_overrides={"user": pl.String})
    assert table.select("user", "weight_given", "propensity").rows() == [("007", 70, 0.5), ("007", 90, 0.25)]
    np.testing.assert_allclose(table["weight"], [2 / 3, 4 / 3], rtol=1e-6)


def test_simulate_and_evaluate_from_the_command_line(run, tmp_path):
    assert (
        run("simulate", "selection", "--out", tmp_path, "--set", "users=200", "--set", "items=100").code == 0
    )
    log = tmp_path / "log.csv"
    eh.Naive().fit(log).save(tmp_path / "model")
    arguments = "evaluate", log, "--random", tmp_path / "random.csv", "--model", tmp_path / "model"
    assert {one["estimator"] for one in run(*arguments, "--json").json["estimates"]} >= {
        "direct",
        "ips",
        "dr",
    }
    assert "TRAINING ROWS" in run(*arguments).out
    assert (
        len(run("simulate", log, "--alpha", 0.5, "--alpha", 1, "--draws", 3, "--json").json["estimates"])
        == 30
    )

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand import worlds
from evenhand.selection.validation import planning


def error(world, model):
    return world.grade(model.score(world.test)["score"])["mse"]


def test_debiasing_beats_the_naive_fit(rating_world):
    study = eh.fit(rating_world.log())
    naive, *_ = study.candidates
    assert (study.evidence, naive.method) == ("random sample", "naive")
    assert {"calibrated", "pooled", "autodebias"} < {one.method for one in study.candidates}
    assert "beat the naive fit" in study.verdict
    truth = error(rating_world, study.model)
    assert truth < 0.9 * error(rating_world, eh.Naive().fit(rating_world.log()))


def test_the_reported_error_is_that_on_fresh_random_pairs(rating_world):
    user, item = np.divmod(np.random.default_rng(1).choice(400 * 120, 1500, replace=False), 120)
    fresh = pl.DataFrame({"user": user, "item": item})
    rows, sample = (
        rating_world.tables[name].join(fresh, ["user", "item"], "anti") for name in ("log", "random")
    )
    study = eh.fit(eh.read(rows, random=sample))
    truth = np.mean((study.model.score(fresh)["score"].to_numpy() - rating_world.truth[user, item]) ** 2)
    chosen = next(one for one in study.candidates if one.method == study.chosen)
    assert chosen.estimate.value == pytest.approx(truth, rel=0.2)


def test_harmful_weights_are_reported_as_harmful(rating_world):
    rows = rating_world.tables["log"].with_columns(propensity=0.5 / pl.col("rating") ** 3)
    study = eh.fit(eh.read(rows, random=rating_world.tables["random"]), "ips", power=1)
    assert study.chosen == "ips"
    assert "did worse than the naive fit" in study.verdict


def test_given_settings_are_used_as_given(rating_world):
    study = eh.fit(rating_world.log(), eh.IPS(factors=4), regularization=7)
    fits = [fit["settings"] for one in study.candidates[:2] for fit in one.fits]
    assert {(fit["factors"], fit["regularization"]) for fit in fits} == {(4, 7)}


def test_a_guess_is_not_shown_as_unbiased(rating_world):
    study = eh.fit(rating_world.tables["log"], "ips")
    assert study.evidence == "estimated propensities"
    assert "may still be biased" in study.verdict


def test_a_fair_log_comes_to_no_harm():
    world = worlds.make("clean-ratings", users=400, items=120, per_user=30, random_rows=80)
    assert error(world, eh.fit(world.log()).model) <= 1.02 * error(world, eh.Naive().fit(world.log()))


def test_choosing_among_many_does_not_flatter_pure_noise():
    excess = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        user, item = np.divmod(rng.permutation(3000)[:900], 30)
        rows = pl.DataFrame({"user": user, "item": item, "rating": rng.integers(1, 6, 900)})
        study = eh.fit(eh.read(rows[100:], random=rows[:100]), factors=2, iterations=3)
        reported = study.candidates[0].estimate.value - study.gain.value
        excess.append(
            reported - ((rows["rating"][:100] - 3) ** 2).mean()
        )  # nothing can beat the true mean, 3
    assert np.mean(excess) > 0


def test_a_budget_and_a_metric(rating_world):
    study = eh.fit(rating_world.log(), metric="ndcg@5", budget=0)
    assert (study.metric, [one.method for one in study.candidates]) == (
        "ndcg@5",
        ["naive", "calibrated", "popular"],
    )
    assert "untried" in study.notes[0]


def test_an_average_is_saved_and_folded_into_like_any_model(rating_world, tmp_path):
    model = eh.fit(rating_world.log(without=("users",)), "imputed").model
    assert len(model.details["fits"]) > 1
    model.save(tmp_path / "model")
    twin = rating_world.tables["log"].filter(user=5).with_columns(user=pl.lit(-1))
    scores = (
        eh.load(tmp_path / "model")
        .fold_in(twin)
        .score({"user": [5] * 120 + [-1] * 120, "item": [*range(120)] * 2})
    )
    assert np.corrcoef(scores["score"].to_numpy().reshape(2, -1))[0, 1] > 0.98


def test_positives_are_judged_by_their_lists(rating_world):
    study = eh.fit(rating_world.tables["log"].select("user", "item"))
    assert study.metric == "recall@10"
    assert study.candidates[0].estimate.low > 10 / 120


def test_a_large_log_is_tuned_on_some_users_and_fitted_on_all(rating_world, monkeypatch):
    monkeypatch.setattr(planning, "MOST_TUNING_ROWS", 4000)
    study = eh.fit(rating_world.log(), "ips")
    assert study.held_out["rows"] < len(study.log.random)
    assert not study.model.recommend(k=1)["fallback"].any()


@pytest.mark.parametrize(("features", "mae", "mse"), [(False, 0.860, 1.093), (True, 0.81, 1.03)])
def test_ips_matches_the_published_figures_on_coat(real_data, features, mae, mse):
    coat = real_data / "coat"
    tables = {name: coat / f"{name}.csv" for name in ("users", "items") if features}
    model = eh.fit(eh.read(coat / "ratings-with-propensity.csv", **tables), "ips").model
    test = pl.read_csv(coat / "random.csv")
    errors = (model.score(test)["score"] - test["rating"]).to_numpy()
    assert np.abs(errors).mean() <= mae
    assert (errors**2).mean() <= mse

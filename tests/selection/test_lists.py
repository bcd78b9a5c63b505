"""What `fit` does for lists: choice, time, samples of positives, and an honest word on popularity."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import evenhand as eh

USERS, ITEMS = 300, 120


@pytest.fixture(scope="module")
def shelves():
    """Each user rates only one of four shelves. Stars follow an item's quality alone, whoever rates it."""
    rng = np.random.default_rng(0)
    user, item = np.nonzero(
        (np.arange(USERS)[:, None] % 4 == np.arange(ITEMS) % 4) & (rng.random((USERS, ITEMS)) < 0.5)
    )
    rating = np.clip(np.round(rng.uniform(1.5, 4.8, ITEMS)[item] + rng.normal(0, 0.6, len(item))), 1, 5)
    return pl.DataFrame({"user": user, "item": item, "rating": rating})


@pytest.fixture(scope="module")
def study(shelves):
    return eh.fit(shelves)


def on_own_shelf(lists):
    return (lists["user"] % 4 == lists["item"] % 4).mean()


def test_lists_hold_what_people_would_choose_and_like(shelves, study):
    lists, means = study.model.recommend(k=3), shelves.group_by("item").agg(pl.mean("rating"))
    assert on_own_shelf(lists) > 0.9
    assert lists.join(means, "item")["rating"].mean() > 3.8
    assert lists["score"].to_numpy() == pytest.approx(
        study.model.score(lists.select("user", "item"))["score"]
    )
    assert "Its lists beat the most popular items" in study.verdict


@pytest.mark.parametrize("options", [{"choice": 0}, {"method": "naive"}])
def test_with_no_choice_lists_go_by_the_rating(shelves, options):
    lists = eh.fit(shelves, **options).model.recommend(k=3)
    assert on_own_shelf(lists) < 0.4
    assert lists.select((pl.col("score").diff().over("user") <= 0).all()).item()


def test_a_random_sample_shows_that_choice_says_nothing_of_liking(shelves):
    rng, means = np.random.default_rng(1), shelves.group_by("item").agg(pl.mean("rating"))
    sample = drawn(rng, 0.15).join(means, "item", maintain_order="left")
    sample = sample.with_columns((pl.col("rating") + rng.normal(0, 0.6, len(sample))).round().clip(1, 5))
    assert eh.fit(eh.read(shelves, random=sample), ["naive"], choice=0.5).model.details["choice"] == 0.5
    assert eh.fit(eh.read(shelves, random=sample), factors=4).model.details["choice"] < 0.2


def test_similar_items_and_group_plans_follow_choice(study):
    assert (study.model.similar(5, k=5)["similar"] % 4 == 1).all()
    plan = eh.group.plan(study.model, k=3, members=[1, 5])
    assert [item % 4 for item in plan.items] == [1, 1, 1]
    rating = study.model.score({"user": [1], "item": plan.items[:1]})["score"][0]
    assert plan.slots[0]["scores"]["1"] == pytest.approx(rating, rel=1e-5)


@pytest.mark.parametrize("reranking", [{}, {"popularity": 0.6}])
def test_a_file_of_lists_is_judged_as_its_model_is(shelves, reranking):
    train, test = eh.split(eh.read(shelves), "user")
    model, options = (
        eh.fit(train, **reranking).model,
        {"metrics": "ndcg@5", "estimators": "naive", "candidates": "all"},
    )
    own, from_file = (
        eh.evaluate(one, test, **options).get("ndcg@5").value for one in (model, model.recommend(k=5))
    )
    assert from_file == pytest.approx(own)


def test_the_model_survives_saving_and_its_export_says_what_it_lacks(study, tmp_path):
    study.model.save(tmp_path / "model")
    assert_frame_equal(eh.load(tmp_path / "model").recommend(k=5), study.model.recommend(k=5))
    with pytest.warns(eh.DataWarning, match="choice=0"):
        eh.export(study.model, tmp_path / "factors.parquet")


@pytest.mark.parametrize("choice", [-1, 2, "much", True])
def test_choice_is_a_number_from_0_to_1(shelves, choice):
    with pytest.raises(eh.InputError, match="from 0 to 1"):
        eh.fit(shelves, choice=choice)


def test_one_stray_rating_is_named_and_spoils_no_list(shelves):
    stray = pl.DataFrame({"user": [0], "item": [1], "rating": [10.0]})
    with pytest.warns(eh.DataWarning, match="from 1 to 5, but a few stretch the scale"):
        study = eh.fit(pl.concat([shelves, stray]))
    assert on_own_shelf(study.model.recommend(k=3)) > 0.9
    assert "nan" not in str(study.to_dict()["lists"])


def test_counts_may_be_small_fractions(shelves):
    study = eh.fit(shelves.select("user", "item", plays=pl.col("rating") / 1000))
    assert on_own_shelf(study.model.recommend(k=3)) > 0.9
    assert study.lists.over_popular.low > 0


def test_with_one_row_for_each_user_the_popular_items_win():
    items = np.minimum(np.random.default_rng(0).zipf(1.5, 3000), 100)
    assert eh.fit({"user": range(3000), "item": items}).chosen == "popular"


@pytest.mark.parametrize(
    "method",
    [
        eh.Neighbours(half_life=2),
        eh.Neighbours(rows="sample"),
        eh.Popular(recent=0.1),
        eh.Popular(on_sample=True),
    ],
)
def test_a_setting_that_cannot_apply_is_refused(shelves, method):
    with pytest.raises(eh.InputError, match="needs"):
        method.fit(shelves)


def drawn(rng, chances):
    user, item = np.nonzero(rng.random((USERS, ITEMS)) < chances)
    return pl.DataFrame({"user": user, "item": item})


def test_the_verdict_says_when_popularity_is_all_there_is():
    verdict = eh.fit(drawn(np.random.default_rng(0), 0.8 / np.arange(1, ITEMS + 1) ** 0.6)).verdict
    assert "most popular items make" in verdict or verdict.startswith("Chose popular")


def test_with_times_the_latest_picks_decide():
    """Everybody walks along a ring of items, so the next pick follows from the last."""
    user, step = np.indices((USERS, 15)).reshape(2, -1)
    model = eh.fit({"user": user, "item": (user + step) % ITEMS, "time": step + 1}).model
    lists = model.recommend(k=2)
    assert ((lists["item"] - lists["user"]) % ITEMS).is_between(15, 18).mean() > 0.9


def test_a_sample_of_positives_overrules_what_the_feed_pushed():
    rng, is_good = np.random.default_rng(0), np.arange(ITEMS) < 20
    pushed, sample, fresh = (
        drawn(rng, np.where(is_good, *both)) for both in ((0.03, 0.15), (0.3, 0.03), (0.3, 0.03))
    )
    study = eh.fit(eh.read(pushed, random=sample))
    assert study.evidence == "random sample"
    assert (study.model.recommend(k=5)["item"] < 20).mean() > 0.9
    judged = eh.evaluate(study.model, eh.read(pushed, random=fresh), against=eh.Popular().fit(pushed))
    gains = [one for one in judged.differences if one.estimator == "direct" and one.metric == "recall@10"]
    assert gains[0].low > 0.1

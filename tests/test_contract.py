"""What every method promises, on every kind of log that it reads."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import evenhand as eh
from evenhand.model.registry import METHODS, method_class

CASES = [(name, feedback) for name in METHODS for feedback in method_class(name).reads]


def quick(name):
    kind = method_class(name)
    small = {"factors": 6, "iterations": 6, "epochs": 2, "embedding": 4, "hidden": (8,), "walks": 2}
    return kind(**{key: value for key, value in small.items() if key in kind.model_fields})


@pytest.fixture(scope="module")
def logs(rating_world, click_world):
    sides = {name: table for name, table in rating_world.tables.items() if name not in ("log", "random")}
    liked = (pl.col("rating") >= 3).cast(pl.Int8)
    asked = click_world.test.head(1500).select("user", "item", click=pl.col("truth") > 0.3)
    tables = click_world.tables
    return {
        "ratings": rating_world.log(),
        "impressions": eh.read(tables["log"], random=asked, users=tables["users"], items=tables["items"]),
        "positives": eh.read(
            rating_world.tables["log"].filter(liked == 1).select("user", "item"),
            random=rating_world.tables["random"].with_columns(rating=liked),
            **sides,
        ),
    }


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def case(request, logs):
    name, feedback = request.param
    return quick(name), logs[feedback], quick(name).fit(logs[feedback])


def test_scores_come_in_the_order_asked_and_on_the_scale(case):
    method, log, model = case
    pairs = log.to_frame().select("user", "item").head(300)
    scores = model.score(pairs)
    assert_frame_equal(scores.select("user", "item"), pairs)
    assert_frame_equal(model.score(pairs.reverse()), scores.reverse())
    low, high = (0, 1) if method.name == "wmf" else log.scale
    assert scores["score"].is_between(low, high).all()
    assert scores["score"].std() > 0


def test_lists_equal_brute_force_over_unseen_items(case):
    _, log, model = case
    rows = pl.concat(
        [log.to_frame(part).select("user", "item", "outcome") for part in (log.rows, log.random)]
    )
    seen = rows.filter(pl.col("outcome") > 0) if log.feedback == "impressions" else rows
    for user in (0, 7, 21):
        unseen = sorted(set(log.items.ids) - set(seen.filter(user=user)["item"]))
        best = model.score({"user": [user] * len(unseen), "item": unseen}).sort("score", descending=True)
        listed = model.recommend([user], k=10_000)
        assert sorted(listed["item"]) == unseen
        assert listed["rank"].to_list() == list(range(1, len(unseen) + 1))
        assert listed["score"].is_sorted(descending=True)
        np.testing.assert_allclose(model.recommend([user], k=5)["score"], best["score"].head(5), rtol=1e-4)


def test_saving_changes_nothing_and_newcomers_are_labelled(case, tmp_path):
    _, _, model = case
    model.save(tmp_path / "model")
    loaded = eh.load(tmp_path / "model")
    assert_frame_equal(loaded.recommend(k=3), model.recommend(k=3))
    scores = loaded.score({"user": ["0", "2", "stranger", "0"], "item": ["1", "1", "1", "unheard of"]})
    assert scores["fallback"].to_list() == [False, False, True, True]
    assert scores["score"].is_finite().all()
    np.testing.assert_allclose(
        scores["score"][:2], model.score({"user": [0, 2], "item": [1, 1]})["score"], rtol=1e-6
    )
    assert loaded.recommend("stranger", k=3)["fallback"].to_list() == [True] * 3


def test_the_same_seed_gives_the_same_lists_on_one_thread(case, monkeypatch):
    method, log, model = case
    monkeypatch.setenv("EVENHAND_THREADS", "1")
    assert_frame_equal(method.fit(log).recommend(k=5), model.recommend(k=5))


def test_the_callers_kind_of_frame_comes_back(case):
    assert isinstance(case[2].score(pd.DataFrame({"user": [0], "item": [1]})), pd.DataFrame)


def test_similar_items_leave_out_the_item_itself(case):
    similar = case[2].similar([3], k=4)
    assert len(similar) == 4
    assert 3 not in similar["similar"]


@pytest.mark.parametrize("name", METHODS)
def test_a_misspelt_setting_lists_the_real_ones(name):
    with pytest.raises(eh.InputError, match=r"'sede'.*seed"):
        method_class(name)(sede=1)


DEGENERATE = {
    "identity": {"user": range(10), "item": range(10)},
    "one user": {"user": [1] * 6, "item": range(6), "rating": [1, 2, 3, 4, 5, 3]},
    "one row": {"user": [1], "item": [1], "rating": [4]},
    "all equal": {"user": np.arange(60) // 6, "item": np.arange(60) % 11, "rating": [4] * 60},
    "no clicks": {"user": np.arange(60) // 6, "item": np.arange(60) % 11, "click": [0] * 60},
    "full": {"user": np.arange(36) // 6, "item": np.arange(36) % 6, "rating": np.arange(36) % 5 + 1},
}


@pytest.mark.parametrize("name", [*METHODS, "auto"])
@pytest.mark.parametrize("shape", DEGENERATE)
def test_degenerate_logs_give_finite_scores_or_a_clear_error(name, shape):
    log = eh.read(DEGENERATE[shape])
    try:
        model = eh.fit(log).model if name == "auto" else method_class(name)().fit(log)
    except eh.InputError as error:
        assert name not in ("auto", "naive", "ips")
        assert name in str(error).lower()
    else:
        assert model.score(log.to_frame())["score"].is_finite().all()

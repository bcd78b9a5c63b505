import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import evenhand as eh
from evenhand.scoring.link import Link


@pytest.fixture(scope="module")
def model(rating_world):
    return eh.Naive().fit(rating_world.log(without=("random", "users", "social")))


@given(st.lists(st.floats(-30, 30, width=32).map(lambda x: round(x, 3)), min_size=2, unique=True))
def test_links_keep_the_order_and_the_scale(raw):
    flat = Link.through(np.arange(4.0), np.array([1, 1, 5, 5]), 1, 5)
    for link in (Link.bounded(1, 5), flat, Link.sigmoid()):
        scores = link(np.sort(raw) / (1 if link.raw else 2))
        assert (np.diff(scores) > 0).all()
        assert link.low <= scores[0] < scores[-1] <= link.high


def test_candidate_and_exclusion_lists(model):
    full = model.recommend([0], k=6)["item"].to_list()
    assert model.recommend([0], k=3, exclude=full[:2])["item"].to_list() == full[2:5]
    assert model.recommend([0], candidates=full[::-2] * 2)["item"].to_list() == full[1::2]
    assert model.recommend([0], candidates=[]).is_empty()
    personal = {"user": ["0", "1"], "item": [full[0], full[1]]}
    assert model.recommend([0], k=2, exclude=personal)["item"].to_list() == full[1:3]
    listed = model.recommend(
        candidates={"user": [0, 0, 0], "item": [full[3], 9999, full[0]]}, exclude=[full[3]]
    )
    assert listed.select("item", "fallback").rows() == [(full[0], False), (9999, True)]


def test_seen_items_come_back_only_on_request(model):
    assert len(model.recommend([0], k=999)) < len(model.recommend([0], k=999, include_seen=True)) == 120


def test_lists_follow_the_kind_of_the_log(rating_world):
    assert isinstance(
        eh.Naive(factors=2).fit(rating_world.tables["log"].to_pandas()).recommend(1), pd.DataFrame
    )


@pytest.mark.parametrize("method", [eh.Naive(iterations=40), eh.WMF(iterations=40), eh.IPS(iterations=40)])
def test_folding_in_a_twin_gives_the_same_scores(rating_world, method):
    model = method.fit(rating_world.log(without=("users", "items", "social")))
    twin = rating_world.tables["log"].filter(user=5).with_columns(user=pl.lit("twin"))
    own = model.score({"user": [5] * 120, "item": range(120)})["score"]
    for alone in (False, True):
        scores = model.fold_in(twin, alone=alone).score({"user": ["twin"] * 120, "item": range(120)})
        np.testing.assert_allclose(scores["score"], own, atol=0.03)
    assert not set(model.fold_in(twin).recommend("twin", k=999)["item"]) & set(twin["item"])


def test_uncertainty_falls_with_ratings(model, rating_world):
    rated = rating_world.tables["log"].filter(user=5)
    guests = pl.concat(
        [rated.head(2).with_columns(user=pl.lit("few")), rated.with_columns(user=pl.lit("many"))]
    )
    asked = pl.DataFrame({"user": ["none", "few", "many"]}).join(
        pl.DataFrame({"item": range(120)}), how="cross"
    )
    spread = model.fold_in(guests).uncertainty(asked).group_by("user").agg(pl.mean("deviation"))
    assert spread.sort("deviation")["user"].to_list() == ["many", "few", "none"]


def test_newcomers_are_scored_by_their_features():
    user, item = np.nonzero(np.random.default_rng(0).random((80, 40)) < 0.4)
    log = eh.read(
        {"user": user, "item": item, "rating": np.where(user % 2 == item % 2, 5, 1)},
        users={"user": range(80), "likes": ["jazz", "rock"] * 40},
        items={"item": range(40), "genre": ["jazz", "rock"] * 20},
    )
    scores = (
        eh.Naive()
        .fit(log)
        .score(
            {"user": ["new", "new", 0, 1], "item": [0, 1, "disc", "disc"]},
            users={"user": ["new"], "likes": ["rock"]},
            items={"item": ["disc"], "genre": ["jazz"]},
        )
    )
    np.testing.assert_allclose(scores["score"], [1, 5, 5, 1], atol=0.5)
    assert scores["fallback"].all()

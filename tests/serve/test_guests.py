"""A guest's ratings keep their meaning under any later model, and are never offered back."""

import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient

import evenhand as eh
from evenhand.serve.app import create_app
from evenhand.serve.scales import CLICKS, Scale

STARS = {1: 5, 2: 4, 3: 3, 4: 1}
ITEMS = 30


@pytest.fixture(scope="module")
def models():
    log = eh.worlds.make("ratings", users=80, items=ITEMS, per_user=12, random_rows=100).tables["log"]
    log = log.select("user", "item", "rating")
    clicks = log.with_columns(rating=(pl.col("rating") >= 4).cast(int))
    return {
        "stars": eh.Naive().fit(log),
        "tens": eh.Naive().fit(log.with_columns(rating=(pl.col("rating") - 1) * 2.25 + 1)),
        "clicks": eh.Naive().fit(clicks),
        "positives": eh.WMF().fit(log.select("user", "item")),
        "reranked": eh.Naive().fit(log).reranked(popularity=0.8),
        "clicks log": clicks,
    }


@pytest.fixture
def serving(tmp_path):
    def client(model, **options):
        model.save(tmp_path / "model")
        app = create_app(tmp_path / "model", tmp_path / "log.db", tmp_path / "ledger.db", **options)
        return TestClient(app, "http://127.0.0.1:8000")

    return client


def rate(client, ratings):
    body = {"user": "guest", "ratings": [{"item": item, "rating": one} for item, one in ratings.items()]}
    assert client.post("/fold-in", json=body).status_code == 200


def offered(client):
    """The guest's scores by item, alone and in a group of one."""
    alone = client.post("/recommend", json={"user": "guest", "k": 100}).json()["items"]
    group = client.post("/group", json={"members": ["guest"], "k": 100}).json()["items"]
    return (
        {int(slot["item"]): slot["score"] for slot in alone},
        {int(slot["item"]): slot["scores"]["guest"] for slot in group},
    )


def expected(model, ratings, without):
    if ratings:
        model = model.fold_in(
            {"user": ["guest"] * len(ratings), "item": [*ratings], "outcome": [*ratings.values()]}
        )
    items = [int(item) for item in model.items.ids if int(item) not in without]
    scores = model.score({"user": ["guest"] * len(items), "item": items})["score"]
    return pytest.approx(dict(zip(items, scores, strict=True)), abs=2e-3)


@pytest.mark.parametrize(
    ("first", "given", "later", "meant"),
    [
        ("stars", STARS, "clicks", {1: 1, 2: 1, 3: 0, 4: 0}),
        ("stars", STARS, "positives", {1: 1, 2: 1}),
        ("stars", {3: 1, 4: 2}, "positives", {}),
        ("stars", STARS, "tens", {1: 10.0, 2: 7.75, 3: 5.5, 4: 1.0}),
        ("tens", {1: 10, 2: 7}, "clicks", {1: 1, 2: 0}),
        ("clicks", {1: 1, 2: 0}, "stars", {1: 5, 2: 1}),
        ("positives", {1: 1, 2: 3, 3: 0}, "stars", {1: 5, 2: 5, 3: 1}),
    ],
)
def test_ratings_keep_their_meaning(serving, models, first, given, later, meant):
    with serving(models[first]) as client:
        rate(client, given)
    with serving(models[later]) as client:
        alone, in_group = offered(client)
    assert alone == expected(models[later], meant, without=given)
    assert in_group == expected(models[later], meant, without=given)


def test_a_no_written_two_ways_is_one_no(serving, models):
    with serving(models["clicks"]) as client:
        rate(client, {1: 1, 2: -1})
        rate(client, {3: 0})
        alone, in_group = offered(client)
    assert alone == expected(models["clicks"], {1: 1, 2: 0, 3: 0}, without={1, 2, 3})
    assert in_group == pytest.approx(alone, abs=2e-3)


def test_the_manuals_loop(serving, models, run, tmp_path):
    with serving(models["stars"], explore=0.3, seed=0) as client:
        rate(client, STARS)
        for user in range(80):
            answer = client.post("/recommend", json={"user": user}).json()
            for slot in answer["items"][:: 2 + user % 3]:
                client.post("/feedback", json={"list": answer["list"], "item": slot["item"]})
    assert run("collect", tmp_path / "log.db", "--out", tmp_path).code == 0
    later = eh.Naive().fit(eh.read(tmp_path / "log.csv", random=tmp_path / "random.csv"))
    assert later.users.encode(["guest"])[0] >= 0
    with serving(later) as client:
        alone, in_group = offered(client)
    assert alone == expected(later, {1: 1, 2: 1, 3: 0, 4: 0}, without=STARS)
    assert in_group == pytest.approx(alone, abs=2e-3)


def test_a_model_that_knows_a_guest_well_keeps_its_own_view(serving, models):
    with serving(models["stars"]) as client:
        rate(client, STARS)
    own = pl.DataFrame({"user": "guest", "item": range(10, 16), "rating": 1})
    log = pl.concat([models["clicks log"], own], how="vertical_relaxed")
    later = eh.Naive().fit(log)
    with serving(later) as client:
        for scores in offered(client):
            assert scores == expected(later, {}, without={*STARS, *range(10, 16)})


def test_a_network_leaves_out_what_was_rated(serving, models):
    with serving(models["stars"]) as client:
        rate(client, STARS)
    later = eh.DeepFM(epochs=1).fit(models["clicks log"])
    with serving(later) as client:
        for scores in offered(client):
            assert scores == expected(later, {}, without=STARS)


def test_reranking_goes_by_everyones_popularity(serving, models):
    folded = models["reranked"].fold_in({"user": ["guest"], "item": [1], "rating": [5]})
    with serving(models["reranked"]) as client:
        rate(client, {1: 5})
        answer = client.post("/recommend", json={"user": "guest", "k": 3}).json()
    assert [slot["item"] for slot in answer["items"]] == folded.recommend("guest", 3)["item"].to_list()


@pytest.mark.parametrize("ends", [(0.5, 5), (0, 5), (1, 4), (2, 5), (1, 7), (-10, 10)])
def test_liked_stays_liked_on_any_scale(ends):
    stars, other = Scale("ratings", 1, 5), Scale("ratings", *ends)
    ratings = stars.translated(np.arange(1.0, 6), other)
    assert (ratings[0], ratings[-1]) == ends
    assert other.translated(ratings, CLICKS).tolist() == [0, 0, 0, 1, 1]

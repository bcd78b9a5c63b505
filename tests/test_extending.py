"""A user's own method is tuned, compared, averaged, saved, served and planned with like ours."""

import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient
from polars.testing import assert_frame_equal

import evenhand as eh
from evenhand.serve.app import create_app
from tests.own_method import Taste, TasteScorer


@pytest.fixture(scope="module")
def log(rating_world):
    return rating_world.log(without=("social", "users", "items"))


@pytest.fixture(scope="module")
def averaged(log):
    return eh.fit(log, [eh.Naive(factors=2), Taste()])


def test_it_keeps_the_contract():
    eh.check_method(Taste())


def test_it_competes_and_is_averaged_with_ours(averaged, log, rating_world):
    assert [one.method for one in averaged.candidates] == ["naive", "taste", "average", "popular"]
    assert averaged.chosen == "average"
    assert {fit["method"] for fit in averaged.model.details["fits"]} == {"naive", "taste"}
    models = averaged.model, eh.Calibrated(factors=2).fit(log), Taste(calibrate=True).fit(log)
    together, *alone = (rating_world.grade(one.score(rating_world.test)["score"])["mse"] for one in models)
    assert together < min(alone)


def test_with_no_sample_it_is_averaged_on_the_outcomes_scale(rating_world):
    study = eh.fit(rating_world.tables["log"], [eh.Naive(factors=1), Taste()])
    fits = next(one.fits for one in study.candidates if one.method == "average")
    assert {fit["method"] for fit in fits} == {"naive", "taste"}


def test_a_fixed_average_is_the_mean_of_its_members(log, rating_world):
    members = eh.Ordinal(factors=2, calibrate=False), Taste()
    scores = [
        one.fit(log).score(rating_world.test)["score"]
        for one in (*members, eh.Average(members, shares=(3, 1)))
    ]
    np.testing.assert_allclose(scores[2], 0.75 * scores[0] + 0.25 * scores[1], rtol=1e-6)
    eh.check_method(type("Mean", (eh.Average,), {"reads": ("ratings",), "__module__": __name__})(members))


def test_it_saves_loads_serves_and_plans(averaged, tmp_path):
    averaged.model.save(tmp_path / "model")
    model = eh.load(tmp_path / "model")
    assert_frame_equal(model.recommend(k=3), averaged.model.recommend(k=3))
    app = create_app(tmp_path / "model", tmp_path / "store.db", tmp_path / "ledger.db")
    with TestClient(app, base_url="http://127.0.0.1") as client:
        served = client.post("/recommend", json={"user": 5, "k": 3}).json()["items"]
        guest = client.post("/fold-in", json={"user": "guest", "ratings": [{"item": 1, "rating": 5}]}).json()
    assert [slot["item"] for slot in served] == model.recommend(5, k=3)["item"].to_list()
    assert not guest["items"][0]["fallback"]
    assert len(eh.group.plan(model, k=4, members=[1, 2, "stranger"]).items) == 4


def test_newcomers_never_reach_a_plain_scorer(log):
    model = Taste().fit(log)
    wider = model.with_newcomers(items={"item": ["new"]}, users={"user": ["guest"]})
    assert "new" in wider.recommend(3, k=1000)["item"]
    twin = log.to_frame().filter(user=3).select("item", user=pl.lit("twin"), rating="outcome")
    for folded in (model.fold_in(twin), wider.fold_in(twin, alone=True)):
        scores = folded.score({"user": ["twin"], "item": [9]})["score"]
        assert scores[0] == model.score({"user": [3], "item": [9]})["score"][0]


def test_loading_imports_nothing_and_says_what_it_needs(log, tmp_path):
    Taste().fit(log).save(tmp_path / "model")
    start, rest = [sys.executable, "-m", "evenhand"], ["recommend", tmp_path / "model", "--for", "5"]
    refused = subprocess.run([*start, *rest], capture_output=True, text=True)
    assert (refused.returncode, "'TasteScorer'" in refused.stderr, "--plugin" in refused.stderr) == (
        2,
        True,
        True,
    )
    plugin = Path(__file__).with_name("own_method.py")
    listed = subprocess.run([*start, *rest, "--plugin", plugin], capture_output=True, text=True)
    assert (listed.returncode, len(listed.stdout.splitlines())) == (0, 11)


def test_a_subclass_of_ours_is_not_replaced(log):
    class Upside(eh.Naive):
        def risk(self, data):
            return replace(super().risk(data), weight=lambda rows: np.where(rows.outcome > 3, 5, 0.2))

    study = eh.fit(log, Upside(factors=2))
    assert (study.chosen, [one.method for one in study.candidates]) == (
        "upside",
        ["naive", "upside", "popular"],
    )
    assert study.gain.high < 0


def test_the_same_method_may_be_listed_twice(log):
    study = eh.fit(log, ["naive", eh.IPS(power=1), eh.IPS(power=0.3)], factors=2, regularization=5)
    assert [one.method for one in study.candidates] == ["naive", "ips", "ips 2", "average", "popular"]


def test_a_list_without_the_naive_fit_shows_it_and_never_chooses_it(log):
    study = eh.fit(log.with_random(None), [Taste(shrinkage=1e6), Taste(shrinkage=1e7)])
    assert (study.candidates[0].method, "did worse than the naive fit" in study.verdict) == ("naive", True)


def test_a_method_sees_the_sample_only_if_it_says_so(log):
    class Peeking(Taste):
        def fit_scorer(self, data):
            assert data.log.random is None
            return super().fit_scorer(data)

    assert eh.fit(log, Peeking()).evidence == "random sample"


@pytest.mark.parametrize(
    ("score", "message"),
    [
        (lambda items: 0.0 * items + 9, "on the outcome's scale"),
        (lambda items: 1 + 4 * items / (items.max() + 1), "does not depend on what else"),
        (lambda items: items * np.nan, "one finite score for each"),
    ],
)
def test_the_check_names_a_broken_promise(score, message):
    @dataclass
    class BrokenScorer(eh.Scorer):
        def score(self, query, items):
            return score(items)

    class Broken(Taste):
        def fit_scorer(self, data):
            return BrokenScorer()

    with pytest.raises((AssertionError, eh.InputError), match=message):
        eh.check_method(Broken())


def test_a_missing_capability_is_named(log, tmp_path):
    model, pair = Taste().fit(log), {"user": [1], "item": [1]}
    asks = {
        "no item vectors": lambda: model.similar(1),
        "does not state its uncertainty": lambda: model.uncertainty(pair),
        "no dot product": lambda: eh.export(model, tmp_path / "f.parquet"),
        "cannot be written as ONNX": lambda: eh.export(model, tmp_path / "m.onnx"),
        "cannot be saved": lambda: replace(
            model, scorer=replace(model.scorer, inner=TasteScorer(1, 1, {1}))
        ).save(tmp_path / "m"),
    }
    for message, ask in asks.items():
        with pytest.raises(eh.InputError, match=message):
            ask()
    assert list(tmp_path.iterdir()) == []


def test_each_row_is_scored_in_its_own_context():
    @dataclass
    class DeviceScorer(eh.Scorer):
        def score(self, query, items):
            return np.full(len(items), 0.9 if query.context["device"].item() == "phone" else 0.1)

    class Device(eh.Method):
        def fit_scorer(self, data):
            return DeviceScorer()

    rows = {"user": [1, 1, 1], "item": [1, 2, 1], "device": ["phone", "desk", "desk"], "click": [1, 0, 0]}
    model = Device().fit(eh.read(rows, columns={"feature": "device"}))
    assert model.score(rows)["score"].to_list() == [0.9, 0.1, 0.1]


@pytest.mark.parametrize("field", [{1: 2.0}, np.array(["a"]), np.array(1.0), [np.ones(2)]])
def test_a_field_that_would_change_is_not_saved(field):
    with pytest.raises(eh.InputError, match="'means' would not come back"):
        TasteScorer(field, np.ones(1), []).state()


def test_our_names_cannot_be_taken():
    with pytest.raises(eh.InputError, match="another name"):
        eh.register(type("IPS", (Taste,), {"__module__": __name__}))

"""A model reads later tables as it read its log."""

import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient

import evenhand as eh
from evenhand.serve.app import create_app

NAMES = {"user": "kunde", "item": "ware", "rating": "note"}
COLUMNS = {"user": "kunde", "item": "ware", "outcome": "note", "time": None}


@pytest.fixture(scope="module")
def rows(rating_world):
    return rating_world.tables["log"].rename(NAMES).with_columns(time=pl.lit("not a time"))


@pytest.fixture(scope="module")
def saved(rows, tmp_path_factory):
    path = tmp_path_factory.mktemp("schema") / "model"
    eh.Naive(factors=4).fit(eh.read(rows, columns=COLUMNS, threshold=4)).save(path)
    return path


def scores_of(model, user):
    return model.score({"user": [user] * 120, "item": range(120)})["score"].to_numpy()


def test_fold_in_knows_the_columns_and_the_threshold(rows, saved):
    model, twin = eh.load(saved), rows.filter(kunde=5).with_columns(kunde=pl.lit(-1))
    clicks = twin.select(user="kunde", item="ware", click=pl.col("note") >= 4)
    for given in (twin, clicks, twin.with_columns(1 * (pl.col("note") >= 4))):
        np.testing.assert_allclose(scores_of(model.fold_in(given), -1), scores_of(model, 5), atol=0.02)


def test_one_star_is_no_click(saved):
    guest = eh.load(saved).fold_in({"kunde": [-1, -1], "ware": [1, 2], "note": [1, 1]})
    assert scores_of(guest, -1).mean() < scores_of(guest, -2).mean()


def test_rows_with_no_rating_are_not_taken_for_one_star(rating_world):
    with pytest.raises(eh.InputError, match="must hold ratings"):
        eh.Naive(factors=2).fit(rating_world.log()).fold_in({"user": [-1], "item": [1]})


def test_fold_in_knows_the_positions(click_world):
    rows = click_world.tables["log"].with_columns(position=10 * pl.col("position"))
    model = eh.Position(factors=4).fit(rows)
    twin, pairs = rows.filter(user=5).with_columns(user=pl.lit(-1)), {"item": range(40)}
    folded = model.fold_in(twin).score(pairs | {"user": [-1] * 40})["score"]
    np.testing.assert_allclose(folded, model.score(pairs | {"user": [5] * 40})["score"], atol=0.02)
    low_slots = twin.filter(pl.col("position") > 20)  # the table's own top slot is not the log's
    scores = [
        model.fold_in(given).score(pairs | {"user": [-1] * 40})["score"].mean()
        for given in (low_slots, low_slots.drop("position"))
    ]
    assert scores[0] > scores[1]


def test_evaluate_reads_through_the_models_schema(rows, saved, run, tmp_path):
    fresh = rows.with_columns(pl.col("kunde") + 1000)
    fresh.write_csv(tmp_path / "fresh.csv")
    expected = eh.evaluate(eh.load(saved), eh.read(fresh, columns=COLUMNS, threshold=4)).get("log_loss").value
    assert eh.evaluate(eh.load(saved), fresh).get("log_loss").value == expected
    shown = run("evaluate", tmp_path / "fresh.csv", "--model", saved, "--estimator", "dr", "--json").json
    assert shown["estimates"][0]["value"] == pytest.approx(expected)


def test_a_guests_stars_go_through_the_threshold(saved, tmp_path):
    app = create_app(saved, tmp_path / "store.db", tmp_path / "ledger.db")
    with TestClient(app, base_url="http://127.0.0.1") as client:

        def listed(user, *ratings):
            body = {"user": user, "ratings": [{"item": n, "rating": one} for n, one in enumerate(ratings)]}
            return client.post("/fold-in", json=body).json()["items"]

        assert listed("stars", 5, 1, 4, 3) == listed("clicks", 1, 0, 1, 0)

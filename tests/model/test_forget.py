"""After `forget`, the id is in no file of the model, and its rows have no say."""

import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand import worlds
from evenhand.model.forgetting import forget_in_folder
from evenhand.model.updating import learning

WHO = "zq-secret-person"
WHAT = "zq-recalled-item"


def named(table):
    """With text for ids, and names that no file holds by chance for user 3 and item 5."""
    renamed = {"user": {"3": WHO}, "friend": {"3": WHO}, "item": {"5": WHAT}}
    return table.with_columns(
        pl.col(role).cast(pl.String).replace(names)
        for role, names in renamed.items()
        if role in table.columns
    )


@pytest.fixture(scope="module")
def tables():
    rated = worlds.make("ratings", users=60, items=30, per_user=12, random_rows=200).tables
    shown = worlds.make("position", users=40, items=20, lists=600, slots=3).tables
    rated = {role: named(rated[role]) for role in ("log", "random", "users", "items", "social")}
    sessions = named(shown["log"]).with_columns(list=pl.format("{}/{}", "user", "list"))
    events = pl.Series(["view", "view", "purchase", "dislike"])[np.arange(2 * len(rated["log"])) % 4]
    twice = pl.concat([rated["log"], rated["log"].reverse()]).select("user", "item", event=events)
    return {
        "ratings": rated,
        "positives": {"log": twice.with_columns(time=pl.int_range(pl.len()))},
        "impressions": {"log": sessions, "users": named(shown["users"])},
    }


def read(tables):
    return eh.read(tables["log"], **{role: table for role, table in tables.items() if role != "log"})


def without(tables, ids):
    def kept(table):
        roles = {"user", "friend", "item"} & set(table.columns)
        return table.filter(~pl.any_horizontal(pl.col(role).is_in(ids) for role in roles))

    return {role: kept(table) for role, table in tables.items()}


def files_with(text, folder):
    def content(file):
        return pl.read_parquet(file).write_json().encode() if file.suffix == ".parquet" else file.read_bytes()

    return [file.name for file in Path(folder).iterdir() if text.encode() in content(file)]


METHODS = [
    ("ratings", eh.IPS(factors=3)),
    ("ratings", eh.DENC(factors=3)),
    ("positives", eh.Neighbours()),
    ("positives", eh.WMF(factors=3)),
    ("impressions", eh.Position(factors=3)),
    ("impressions", eh.Linear()),
]


@pytest.mark.parametrize(("kind", "method"), METHODS, ids=lambda one: getattr(one, "name", one))
@pytest.mark.parametrize("ids", [{"users": [WHO]}, {"items": [WHAT]}, {"users": WHO, "items": WHAT}], ids=str)
def test_a_small_model_is_as_if_it_never_had_those_rows(tables, kind, method, ids, tmp_path):
    gone = [name for name in (WHO, WHAT) if name in str(ids)]
    method.fit(read(tables[kind])).save(tmp_path)
    assert all(files_with(name, tmp_path) for name in gone)
    eh.load(tmp_path).forget(**ids).save(tmp_path)
    assert not any(files_with(name, tmp_path) for name in gone)
    never = method.fit(read(without(tables[kind], gone)))
    assert eh.load(tmp_path).recommend(k=5).equals(never.recommend(k=5))


@pytest.mark.parametrize(("kind", "method"), METHODS[:-1], ids=lambda one: getattr(one, "name", one))
def test_a_large_model_drops_the_ids_now_and_the_influence_at_the_next_refit(
    tables, kind, method, monkeypatch, tmp_path
):
    monkeypatch.setattr(learning, "QUICK_ROWS", 0)
    model = method.fit(read(tables[kind]))
    with pytest.warns(eh.DataWarning, match="until the next refit"):
        model.forget(users=[WHO], items=[WHAT]).save(tmp_path)
    rest = eh.load(tmp_path)
    assert files_with(WHO, tmp_path) == files_with(WHAT, tmp_path) == []
    assert WHAT not in rest.recommend(k=999, include_seen=True)["item"]
    assert rest.recommend(WHO, 5)["fallback"].all()
    pairs = without(tables[kind], [WHO, WHAT])["log"].select("user", "item")
    assert np.corrcoef(rest.score(pairs)["score"], model.score(pairs)["score"])[0, 1] > 0.97
    assert rest.update().drift.refitted


def test_what_came_by_update_or_fold_in_is_forgotten_too(tables, tmp_path):
    log = tables["ratings"]["log"]
    others = log.filter(pl.col("user") != WHO)
    model = eh.Naive(factors=3).fit(others).fold_in(log.filter(user=WHO)).update(tables["impressions"]["log"])
    model.forget(WHO).save(tmp_path)
    assert files_with(WHO, tmp_path) == []
    assert len(eh.load(tmp_path).training_log()) == len(others)
    assert len(eh.load(tmp_path).collected.rows) == len(without(tables["impressions"], [WHO])["log"])


def test_an_item_that_only_the_forgotten_user_had_goes_too(tables):
    log = tables["ratings"]["log"].drop("time")
    own = pl.DataFrame({"user": WHO, "item": "their diary", "rating": 9.0})
    model = eh.Naive(factors=3).fit(pl.concat([log, own], how="vertical_relaxed")).forget(users=[WHO])
    assert ("their diary" in model.items.ids, model.schema.scale) == (False, (1, 5))


def test_the_folder_loses_its_report_and_what_killed_saves_left(tables, run, tmp_path):
    tables["ratings"]["log"].write_csv(tmp_path / "log.csv")
    model = tmp_path / "model"
    assert run("fit", tmp_path / "log.csv", "--method", "naive", "--out", model).code == 0
    (model / f"users-{'0' * 16}.parquet").write_bytes(next(model.glob("users-*")).read_bytes())
    (model / "mine.txt").write_text("a note")
    forgotten = forget_in_folder(model, [WHO, "nobody"], [])
    assert (forgotten.users, forgotten.rows, forgotten.refitted) == (
        (WHO,),
        len(tables["ratings"]["log"].filter(user=WHO)),
        True,
    )
    assert files_with(WHO, model) == []
    assert ["report was deleted" in forgotten.notes[0], "mine.txt" in forgotten.notes[1]] == [True, True]


def test_unknown_ids_change_nothing_and_the_last_user_stays(tables):
    model = eh.Popular().fit(tables["ratings"]["log"])
    assert model.forget(users=["nobody"]) is model
    with pytest.raises(eh.InputError, match="Delete it instead"):
        model.forget(users=model.users.ids)


@pytest.mark.parametrize("version", ["v1", "v2", "v3"])
def test_stored_models_forget(version):
    for folder in sorted(Path(__file__).parents[1].joinpath("stored", version).glob("*/model.json")):
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            model = eh.load(folder.parent)
            rest = model.forget(users=[1], items=[2])
        assert (1 in rest.users.ids, 2 in rest.recommend(k=99, include_seen=True)["item"]) == (False, False)
        assert any("stays in it" in str(one.message) for one in said) == (model.record is None)

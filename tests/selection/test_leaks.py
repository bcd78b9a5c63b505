"""On pure noise, no arrangement of the log and the sample gives a held-out figure better than chance."""

import numpy as np
import polars as pl
import pytest

import evenhand as eh

QUICK = {"factors": 8, "iterations": 6}


def noise(kind, rows=4000, users=200, items=100):
    rng = np.random.default_rng(0)
    user, item = np.divmod(rng.choice(users * items, rows, replace=kind == "click"), items)
    outcome = rng.integers(1, 6, rows) if kind == "rating" else rng.integers(2, size=rows)
    times = 1.7e9 + 7.0 * np.arange(rows)
    return pl.DataFrame(
        {"user": user, "item": item, kind: outcome, "time": times, "list": np.arange(rows) // 4}
    )


def arranged(rows, how):
    sample = rows.gather_every(4)
    plain = rows.drop("list"), sample.drop("list")
    if how == "a random column":
        return eh.read(rows.with_columns(random=pl.int_range(pl.len()) % 4 == 0))
    if how == "no users":
        log, sample = (part.with_columns(item=pl.col("item") * 20 + pl.col("user") % 20) for part in plain)
        return eh.read(log.drop("user"), random=sample.drop("user"), columns={"user": None})
    log, sample = {
        "copied": plain,
        "other lists": (rows, sample.with_columns(pl.col("list") + 10_000)),
        "another clock": (plain[0], plain[1].with_columns(pl.col("time") * 1000)),
        "exported twice": (pl.concat([plain[0], plain[1].with_columns(pl.col("time") + 1)]), plain[1]),
        "half copied": (plain[0][2000:], plain[1]),
        "all copied": (plain[0], plain[0]),
    }[how]
    return eh.read(log, random=sample)


ARRANGEMENTS = ["copied", "other lists", "another clock", "exported twice", "half copied", "all copied"]


@pytest.mark.parametrize("how", [*ARRANGEMENTS, "a random column", "no users"])
@pytest.mark.parametrize(("kind", "chance"), [("rating", 2.0), ("click", np.log(2))])
def test_copies_of_the_sample_flatter_neither_fit_nor_evaluate(kind, chance, how):
    log = arranged(noise(kind), how)
    study = eh.fit(log, regularization=0.5, **QUICK)
    assert min(one.estimate.high for one in study.candidates) > chance * 0.99
    for model in (study.model, eh.Naive(regularization=0.5).fit(log)):
        estimates = eh.evaluate(model, log, metrics="auc").estimates
        assert [one for one in estimates if one.held_out and one.low > 0.5] == []


def test_copies_change_nothing(rating_world):
    sample = rating_world.tables["random"]
    rows = rating_world.tables["log"].drop("time").join(sample, ["user", "item"], "anti")
    marked = pl.concat(
        [rows.with_columns(is_random=False), sample.with_columns(is_random=True)], how="vertical_relaxed"
    )
    logs = eh.read(rows, random=sample), eh.read(marked.drop("is_random"), random=sample), eh.read(marked)
    studies = [eh.fit(log, "calibrated", **QUICK) for log in logs]
    for study in studies[1:]:
        assert study.candidates[1].estimate == studies[0].candidates[1].estimate
        assert study.model.recommend(k=3).equals(studies[0].model.recommend(k=3))


def test_a_column_of_random_numbers_marks_nothing():
    log = eh.read(noise("rating").with_columns(random=pl.col("item") / 100))
    assert (log.random, log.schema.unused) == (None, ("random",))


CLOCKS = {
    "dropped": lambda rows: rows.drop("time"),
    "shifted": lambda rows: rows.with_columns(pl.col("time") + 3600),
    "a year on": lambda rows: rows.with_columns(pl.col("time") + 3.15e7),
    "milliseconds": lambda rows: rows.with_columns(pl.col("time") * 1000),
    "minutes": lambda rows: rows.with_columns(pl.col("time") // 60),
}


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("shape", [(200, 100), (30, 30), (1, 300)], ids=str)
def test_training_rows_by_another_clock_are_not_held_out(shape, clock, tmp_path):
    rows, columns = noise("click", 4000, *shape), {"user": None} if shape[0] == 1 else None
    eh.Naive(regularization=0.5).fit(eh.read(rows[:3000], columns=columns)).save(tmp_path / "model")
    model, mixed = eh.load(tmp_path / "model"), pl.concat([rows[2900:], rows[3000:], rows[3000:]])
    for part in (rows[:3000], rows[:3000].gather_every(5), rows, mixed):
        log = eh.read(CLOCKS[clock](part), columns=columns)
        (estimate,) = eh.evaluate(model, log, metrics="auc", estimators="naive").estimates
        assert not estimate.held_out or estimate.low < 0.5
        assert len(part) > 3000 or not estimate.held_out


@pytest.mark.parametrize("columns", [None, {"user": None}])
def test_later_showings_of_known_pairs_are_held_out(click_world, columns):
    rows = click_world.tables["log"].with_columns(time=pl.col("list"))
    train, test = eh.split(eh.read(rows, columns=columns), "time")
    (estimate,) = eh.evaluate(eh.Naive().fit(train), test, metrics="auc", estimators="naive").estimates
    assert (estimate.held_out, estimate.rows) == (True, len(test))


def test_dropping_the_users_does_not_make_training_rows_held_out():
    rows = noise("click")
    for train, test in ((rows, rows.drop("user")), (rows.drop("user"), rows)):
        assert eh.evaluate(eh.Naive().fit(train), test, metrics="auc").get("auc").held_out is None


def test_folded_in_rows_are_not_held_out():
    rows = noise("click")
    guests = rows[:200].with_columns(pl.col("user") + 1000)
    model = eh.Naive().fit(rows)
    for folded in (model.fold_in(guests), model.fold_in(guests, alone=True)):
        assert eh.evaluate(folded, guests, metrics="auc").get("auc").held_out is False

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand import worlds


@pytest.fixture(scope="module")
def world():
    return worlds.make("position", users=500, items=80, slots=5)


def test_the_curve_is_recovered_however_the_log_is_written(world):
    curve, truth = eh.position_curve(world.log()), 1 / np.arange(1, 6)
    np.testing.assert_allclose(curve.seen, truth, atol=0.025)
    assert (curve.high - curve.low)[1:].max() < 0.06
    rows = (
        world.tables["log"]
        .sample(fraction=1, shuffle=True, seed=0)
        .with_columns(position=2 * pl.col("position") - 2)
    )
    again = eh.position_curve(eh.read(rows, users=world.tables["users"], items=world.tables["items"]))
    np.testing.assert_allclose(again.seen, curve.seen, atol=0.002)


def test_a_personalised_ranker_is_no_position_effect():
    log = worlds.make("clean-clicks", users=500, items=80, slots=5, ranker=1.5).log()
    raw = np.bincount(log.rows.position, log.rows.outcome)
    assert raw[-1] / raw[0] < 0.3
    assert eh.position_curve(log).seen.min() > 0.88


def test_items_that_never_move_show_no_curve(world):
    log = eh.read(world.tables["log"].with_columns(position=pl.col("item") % 5))
    assert not eh.position_curve(log).identified
    assert np.isnan(eh.position_curve(log).seen[1:]).all()
    with pytest.raises(eh.InputError, match="Shuffle"):
        eh.Position().fit(log)


def test_corrected_fits_and_estimates_find_the_top_slots_chance(world):
    train, test = eh.split(world.log())
    models = [method.fit(train) for method in (eh.Position(), eh.DR(), eh.Naive())]
    errors = [world.grade(model.score(world.test)["score"])["mse"] for model in models]
    assert max(errors[:2]) < errors[2] / 2
    result = eh.evaluate(
        models[0], test, against=models[2], metrics="log_loss", estimators=["naive", "position"]
    )
    raw, corrected = result.differences
    assert corrected.high < 0 < raw.low
    assert result.get("log_loss").estimator == "position"


def test_auto_is_not_misled_by_raw_clicks(click_world):
    study = eh.fit(click_world.log(), epochs=2)
    assert "pal" in [one.method for one in study.candidates]
    errors = [
        click_world.grade(m.score(click_world.test)["score"])["mse"]
        for m in (study.model, eh.Naive().fit(study.log))
    ]
    assert errors[0] < errors[1] / 2


@pytest.mark.parametrize("method", [eh.IPS(), eh.DR()], ids=lambda one: one.name)
def test_a_sample_from_the_top_slot_does_not_correct_for_position_twice(world, method):
    drawn = world.test.sample(4000, seed=0)
    sample = drawn.select("user", "item", click=pl.col("truth") > np.random.default_rng(0).random(4000))
    scores = method.fit(eh.read(world.tables["log"], random=sample)).score(world.test)["score"]
    assert scores.mean() == pytest.approx(world.test["truth"].mean(), rel=0.15)


def test_rows_that_lack_the_top_slot_are_judged_in_their_own_slots(world):
    rows = world.tables["log"].with_columns(time=pl.col("list"))
    model = eh.Position().fit(rows.filter(pl.col("list") < 10_000))
    later = rows.filter(pl.col("list") >= 10_000, pl.col("position") >= 3)
    assert eh.evaluate(model, later, metrics="bias").get("bias").value == pytest.approx(0, abs=0.01)

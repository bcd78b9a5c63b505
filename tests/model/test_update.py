"""New rows go into a model, and nothing is forgotten or counted twice."""

import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand import worlds
from evenhand.model.updating import learning
from tests.searches import FEATURES, search_log


@pytest.fixture(scope="module")
def logs(rating_world, click_world):
    rated, shown = rating_world.tables["log"], click_world.tables["log"]
    return {
        "ratings": rated,
        "untimed ratings": rated.drop("time"),
        "positives": rated.drop("rating"),
        "counts": rated.select("user", "item", plays=pl.col("rating") ** 3),
        "events": rated.select(
            "user",
            "item",
            "time",
            event=pl.Series(["view", "purchase", "dislike"])[np.arange(len(rated)) % 3],
        ),
        "impressions": shown,
        "timed impressions": shown.select("user", "item", "click", time=pl.int_range(pl.len())),
    }


KINDS = ["ratings", "untimed ratings", "positives", "counts", "events", "impressions", "timed impressions"]


@pytest.fixture(params=["refitted", "moved"])
def way(request, monkeypatch):
    if request.param == "moved":
        monkeypatch.setattr(learning, "QUICK_ROWS", 0)
    return request.param


def rows_of(model):
    log = model.training_log()
    ids = log.users.decode(log.rows.user), log.items.decode(log.rows.item)
    return sorted(zip(*ids, log.rows.outcome.tolist(), strict=True))


@pytest.mark.parametrize("kind", KINDS)
def test_it_ends_where_a_fit_of_all_rows_does(logs, kind, way, tmp_path):
    log = logs[kind]
    old, new = log[:-400], log[-400:]
    eh.fit(old, tune=False).model.save(tmp_path / "model")
    before, whole = eh.load(tmp_path / "model"), eh.fit(log, tune=False).model
    after = before.update(new)
    assert (after.drift.rows, after.drift.refitted) == (pytest.approx(400, abs=140), way == "refitted")
    assert rows_of(after) == rows_of(whole)
    assert np.corrcoef(*(one.score(log)["score"] for one in (after, whole)))[0, 1] > 0.93
    everything = [set(one.recommend(k=999).select("user", "item").rows()) for one in (after, whole)]
    assert everything[0] == everything[1]

    after.save(tmp_path / "model")
    again = eh.load(tmp_path / "model").update(new.sample(fraction=1, shuffle=True, seed=0))
    assert again.drift.rows == 0
    assert again.score(log).equals(after.score(log))


@pytest.mark.parametrize("kind", ["ratings", "positives", "impressions", "timed impressions"])
def test_an_export_that_overlaps_the_last_counts_once(logs, kind):
    log = logs[kind]
    model = eh.fit(log[:-400], tune=False).model.update(log[-800:-200]).update(log[-600:])
    assert (model.drift.rows, model.drift.repeats) == (200, 400)
    assert rows_of(model) == rows_of(eh.fit(log, tune=False).model)


def test_real_repeats_count(logs):
    user, item, *_ = logs["ratings"].row(0)
    pair = {"user": [user], "item": [item]}
    rated = eh.Naive().fit(logs["ratings"]).update(pair | {"rating": [2.5], "time": [10**6]})
    assert [row for row in rows_of(rated) if row[:2] == (user, item)] == [(user, item, 2.5)]
    played = eh.WMF().fit(logs["positives"]).update(pair | {"time": [10**6]})
    assert (user, item, 2.0) in rows_of(played)


def test_another_event_at_the_same_time_is_no_repeat(logs):
    views, orders = (logs["positives"].with_columns(event=pl.lit(event)) for event in ("view", "purchase"))
    both = pl.concat([views, orders[:300]])
    model = eh.Popular().fit(views).update(orders[:300])
    assert rows_of(model) == rows_of(eh.Popular().fit(both))
    for one in (model, eh.Popular().fit(both)):
        assert one.update(pl.concat([views[:100], orders[200:400]])).drift.repeats == 200
    refunded = model.update(orders[:100].with_columns(pl.col("time") + 10**6, event=pl.lit("dislike")))
    assert refunded.drift.rows == 100


def test_tables_alone_and_a_quiet_day(logs, run, write, tmp_path):
    eh.Naive().fit(eh.read(logs["ratings"], items={"item": range(120), "stock": [1] * 120})).save(
        model := tmp_path / "m"
    )
    assert "no new rows" in run("update", model, write("user,item,rating\n")).out
    assert (
        run("update", model, "--items", write("item,stock,colour\n3,0,red\n999,0,blue\n", "items.csv")).code
        == 0
    )
    for updated in (eh.load(model), eh.load(model).update(logs["ratings"][:9].with_columns(user=999))):
        assert set(updated.recommend("new", where={"stock": 0})["item"].cast(int)) == {3, 999}
        assert updated.recommend("new", where={"colour": "red"})["item"].cast(int).to_list() == [3]


def test_times_in_another_unit_are_refused(logs):
    dated = logs["ratings"].with_columns(pl.col("time") + 1.7e9)
    with pytest.raises(eh.InputError, match="same unit"):
        eh.Naive().fit(dated).update(dated[:5].with_columns(pl.col("time") * 1000))


def test_a_few_clicks_go_on_informing_a_newcomers_list(logs):
    model = eh.Neighbours().fit(logs["positives"])
    clicks = {"user": [999] * 4, "item": [3, 4, 5, 6], "position": [1, 2, 3, 4], "click": [1, 1, 1, 0]}
    before, after = model.recommend(history=[3, 4, 5])["item"], model.update(clicks).recommend(999)["item"]
    assert len(set(before) & set(after)) >= 8


def test_a_click_that_comes_late_replaces_its_impression(logs):
    log = logs["impressions"]
    model = eh.Position().fit(log.with_columns(click=pl.col("click") * (pl.int_range(pl.len()) >= 40)))
    assert rows_of(model.update(log[:40])) == rows_of(eh.Position().fit(log))


def test_new_users_and_items_are_learned(logs, way):
    log = logs["ratings"]
    twin = log.filter(item=int(log["item"].mode()[0]))
    new = pl.concat(
        [twin.with_columns(item=999), log.filter(user=0).with_columns(user=999)], how="vertical_relaxed"
    )
    model = eh.Naive().fit(log).update(new)
    assert model.drift.new_items == pytest.approx(len(twin) / len(new))
    theirs, own = (model.score({"user": [user] * 120, "item": range(120)}) for user in (999, 0))
    assert not theirs["fallback"].all()
    assert np.corrcoef(theirs["score"], own["score"])[0, 1] > 0.95
    assert model.score(twin.with_columns(item=999))["score"].mean() == pytest.approx(
        twin["rating"].mean(), abs=0.3
    )


@pytest.mark.parametrize("ratings", [[0, 0], [0, 4]])
def test_unrated_rows_are_only_kept_out_of_lists(logs, ratings):
    model = eh.Naive().fit(eh.read(logs["ratings"], unrated=0))
    after = model.update({"user": [999] * 2, "item": [1, 2], "rating": ratings})
    assert len(after.training_log()) == len(logs["ratings"]) + np.count_nonzero(ratings)
    assert not {1, 2} & set(after.recommend(999, 120)["item"])


def test_a_user_who_was_folded_in_is_not_forgotten(logs):
    guest = {"user": [999] * 2, "item": [1, 2], "rating": [5, 1]}
    model = eh.Naive().fit(logs["ratings"][:-10]).fold_in(guest).update(logs["ratings"][-10:])
    assert {(999, 1, 5.0), (999, 2, 1.0)} < set(rows_of(model))


def test_a_ranker_goes_on_ranking_by_features():
    first, second, test = (search_log(300, seed).drop("truth") for seed in range(3))
    model = eh.Linear().fit(eh.read(first, columns=FEATURES))
    after = model.update(second.with_columns(pl.col("list") + 1000))
    assert after.drift.rows == len(second)
    assert np.corrcoef(after.score(test)["score"], search_log(300, 2)["truth"])[0, 1] > 0.5


def test_drift_says_when_a_full_fit_is_due(logs):
    log = logs["ratings"]
    model = eh.Naive().fit(log[:-1000]).update(log[-1000:-500])
    calm = model.update(log[-500:]).drift
    assert not calm.full_fit_due
    assert calm.level == pytest.approx(log[-500:]["rating"].mean())
    assert calm.error == pytest.approx(
        ((model.score(log[-500:])["score"] - log[-500:]["rating"]) ** 2).mean(), rel=1e-3
    )
    changes = {
        "level": {"rating": 1},
        "error": {"rating": 6 - pl.col("rating")},
        "new items": {"item": pl.col("item") + 999},
    }
    for reason, change in changes.items():
        assert reason in " ".join(model.update(log[-500:].with_columns(**change)).drift.reasons)
    assert "grown by" in str(eh.Naive().fit(log[:2000]).update(log[2000:]).drift)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"user": [1, 2], "item": [1, 2], "rating": [80, 95]}, "model's scale"),
        ({"user": [1], "item": [1]}, "same outcome"),
    ],
)
def test_rows_of_another_kind_are_refused(logs, rows, message):
    with pytest.raises(eh.InputError, match=message):
        eh.Naive().fit(logs["ratings"]).update(rows)


def test_clicks_on_its_lists_improve_a_model_of_ratings():
    world, rng = (
        worlds.make("ratings", users=200, items=100, per_user=10, selection=0.8),
        np.random.default_rng(0),
    )
    model = eh.Naive().fit(world.tables["log"])
    shown = model.recommend(k=40, explore=0.3, seed=0).drop("score", "fallback").rename({"rank": "position"})
    chance = (world.truth[shown["user"], shown["item"]] / 5) ** 2 / shown["position"].to_numpy() ** 0.2
    after = model.update(shown.with_columns(click=rng.random(len(shown)) < chance))
    asked = {"user": np.arange(200).repeat(100), "item": np.tile(np.arange(100), 200)}
    lists = [one.recommend(k=10, include_seen=True) for one in (model, after)]
    old, new = (world.truth[one["user"], one["item"]].mean() for one in lists)
    assert new > old + 0.1
    assert after.score(asked).equals(model.score(asked))  # scores are still stars
    assert after.recommend(k=100).join(world.tables["log"], ["user", "item"], "semi").is_empty()


def test_the_command_and_a_full_fit(logs, run, tmp_path):
    log, model = logs["ratings"], tmp_path / "model"
    eh.Naive().fit(log[:2000]).save(model)
    log[2000:].write_csv(tmp_path / "new.csv")
    assert run("update", model, tmp_path / "new.csv", "--json").json["full_fit_due"]
    assert "already had all" in run("update", model, tmp_path / "new.csv", "--full").out
    assert (len(eh.load(model).training_log()), eh.load(model).drift) == (len(log), None)


KILLED = """
import os, sys
from evenhand import cli

def count(event, arguments, left=[int(sys.argv[1])]):
    is_change = event in ("os.rename", "os.remove", "os.mkdir") or (event == "open" and "w" in str(arguments[1]))
    if is_change and sys.argv[2] in str(arguments[0]):
        left[0] -= 1
        if left[0] < 0:
            os.kill(os.getpid(), 9)

sys.addaudithook(count)
cli.run(["update", sys.argv[2] + "/model", sys.argv[2] + "/new.csv"])
"""


def test_a_kill_at_any_step_leaves_a_whole_model(logs, tmp_path):
    log, sizes = logs["positives"], []
    eh.Popular().fit(log[:-50]).save(tmp_path / "model")
    log[-50:].write_csv(tmp_path / "new.csv")
    for step in range(20):
        done = subprocess.run(
            [sys.executable, "-c", KILLED, str(step), tmp_path], env=os.environ, capture_output=True
        )
        sizes.append(len(eh.load(tmp_path / "model").training_log()))
        if done.returncode != -9:
            break
    assert (done.returncode, sizes[0], sizes[-1], set(sizes)) == (
        0,
        len(log) - 50,
        len(log),
        {len(log) - 50, len(log)},
    )

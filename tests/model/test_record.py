"""A log given in batches is the log given whole."""

import subprocess
import sys
from itertools import pairwise, product

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand.model.updating import learning
from tests.searches import FEATURES, search_log

ROWS = 600
DAY = 86_400
START = 1.7e9
IMPRESSIONS = [
    " ".join(
        ["impressions", *(role for role, is_on in zip(("user", "list", "time"), on, strict=True) if is_on)]
    )
    for on in product((True, False), repeat=3)
]
KINDS = [
    *(f"{kind}{time}" for kind in ("ratings", "positives", "counts", "events") for time in ("", " time")),
    *IMPRESSIONS,
]


def random_log(kind, rng):
    """Few ids and coarse times, so that many rows meet by chance."""
    outcome, *roles = kind.split()
    lists = np.arange(ROWS) // 5
    time = START + np.sort(rng.integers(rng.choice([3, 50, 10**6]), size=ROWS)) * 60.0
    columns = {"item": rng.integers(rng.choice([8, 200]), size=ROWS)}
    if outcome == "impressions":
        columns |= {"position": np.arange(ROWS) % 5, "click": rng.integers(2, size=ROWS)}
        time = time[lists * 5]
        columns |= {"user": rng.integers(30, size=ROWS)[lists]} if "user" in roles else {}
        columns |= {"list": lists} if "list" in roles else {}
    else:
        columns["user"] = rng.integers(30, size=ROWS)
        columns |= {
            "ratings": {"rating": rng.integers(1, 6, ROWS)},
            "positives": {},
            "counts": {"plays": rng.integers(1, 30, ROWS)},
            "events": {
                "event": rng.choice(["view", "cart", "purchase", "dislike"], ROWS, p=[0.7, 0.1, 0.1, 0.1])
            },
        }[outcome]
    return pl.DataFrame(columns | ({"time": time} if "time" in roles else {}))


def rows_of(log):
    frame = log.to_frame()
    return frame.sort(pl.all())


def assert_same(model, whole):
    log = model.training_log()
    assert rows_of(log).equals(rows_of(whole))
    assert (log.scale, log.schema.slots) == (whole.scale, whole.schema.slots)
    assert log.schema.typical_count == whole.schema.typical_count
    assert len(log.passed_over or ()) == len(whole.passed_over or ())


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", KINDS)
def test_batches_give_the_rows_and_scale_of_the_whole(kind, seed):
    rng = np.random.default_rng([seed, len(kind)])
    log = random_log(kind, rng)
    cuts = [0, *np.sort(rng.choice(np.arange(40, ROWS), 4, replace=False)).tolist(), ROWS]
    first, *batches = (log[start:stop] for start, stop in pairwise(cuts))
    model = eh.Popular().fit(first)
    for batch in batches:
        model = model.update(batch)
        if rng.random() < 0.5:  # a retry
            model = model.update(batch)
            assert model.drift.rows == 0
    assert_same(model, eh.read(log))


@pytest.mark.parametrize("kind", [kind for kind in KINDS if "time" in kind and "ratings" not in kind])
def test_rows_that_arrive_in_any_order_all_count(kind):
    rng = np.random.default_rng(len(kind))
    log = random_log(kind, rng)
    batch = rng.integers(3, size=ROWS)
    model = (
        eh.Popular().fit(log.filter(batch == 0)).update(log.filter(batch == 1)).update(log.filter(batch == 2))
    )
    assert_same(model, eh.read(log))


@pytest.fixture(scope="module")
def ratings():
    return random_log("ratings", np.random.default_rng(3))


@pytest.mark.parametrize(
    ("column", "value"), [("rating", 99), ("rating", -99), ("rating", "five"), ("rating", 1e30)]
)
def test_a_bad_value_is_refused_by_both(ratings, column, value):
    text = ratings.cast(pl.String)
    bad = text[:20].with_columns(pl.Series(column, [str(value), *text[column][1:20]]))
    with pytest.raises(eh.InputError):
        eh.read(pl.concat([text, bad]))
    with pytest.raises(eh.InputError):
        eh.Popular().fit(text).update(bad)


@pytest.mark.parametrize(("value", "count"), [(99, 1), (0, 80)])
def test_a_value_that_may_mean_unrated_is_asked_about(ratings, run, tmp_path, value, count):
    model = tmp_path / "model"
    eh.Naive().fit(ratings).save(model)
    batch = ratings[:200].with_columns(user=pl.col("user") + 100)
    batch.with_columns(rating=pl.Series([value] * count + [3, 4, 1, 5, 2] * 40)[:200]).write_csv(
        tmp_path / "new.csv"
    )
    asked = run("update", model, tmp_path / "new.csv")
    assert (asked.code, f"--unrated={value}" in asked.err) == (2, True)
    assert eh.load(model).update(tmp_path / "new.csv", unrated="none").schema.scale != (1, 5)
    assert run("update", model, tmp_path / "new.csv", f"--unrated={value}").code == 0
    assert eh.load(model).schema.scale == (1, 5)


def test_a_rating_replaces_the_last_one(ratings):
    model = eh.Popular().fit(ratings)
    for stars in (5, 1, 5):
        model = model.update({"user": [999], "item": [1], "rating": [stars]})
    assert model.training_log().to_frame().filter(user=999)["outcome"].to_list() == [5]


@pytest.mark.parametrize("results", ["any of 40", "one of 20 queries", "always the same"])
def test_search_ids_that_restart_every_day(results):
    rng = np.random.default_rng(0)

    def day():
        first = {
            "any of 40": 0,
            "one of 20 queries": rng.integers(20, size=(100, 1)) * 10,
            "always the same": 0,
        }
        items = first[results] + np.tile(np.arange(10), (100, 1))
        if results == "any of 40":
            items = np.argsort(rng.random((100, 40)), axis=1)[:, :10]
        columns = {"search_id": np.arange(100).repeat(10), "item": items.ravel()}
        return pl.DataFrame(
            columns | {"position": np.tile(np.arange(10), 100), "click": rng.random(1000) < 0.1}
        )

    days = [day() for _ in range(7)]
    model = eh.Popular().fit(days[0])
    for rows in [*days[1:], days[0], days[4]]:
        model = model.update(rows)
    assert_same(model, eh.read(pl.concat(days)))


@pytest.mark.parametrize("roles", [["list"], [], ["user"], ["user", "list"]])
def test_a_morning_and_an_afternoon_with_a_date_for_a_time(roles):
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({"list": np.arange(6000) // 5, "user": rng.integers(50, size=1200).repeat(5)})
    rows = rows.select(
        *roles,
        position=pl.int_range(pl.len()) % 5,
        item=rng.integers(60, size=6000),
        click=rng.random(6000) < 0.2,
        date=pl.lit("2024-03-01"),
    )
    model = eh.Popular().fit(rows[:3000]).update(rows[3000:])
    assert len(model.training_log()) == 6000
    assert model.update(rows).drift.rows == 0


def test_a_late_click_may_carry_its_own_time():
    log = random_log("impressions user list time", np.random.default_rng(1)).unique(["list", "item"])
    late = log.filter(click=0)[:7].with_columns(pl.col("time") + 30, click=1)
    after = eh.Popular().fit(log).update(late).training_log()
    assert (len(after), after.rows.outcome.sum()) == (len(log), log["click"].sum() + 7)


@pytest.mark.parametrize("has_times", [True, False])
@pytest.mark.parametrize("others", [0, 50])
def test_a_click_counts_for_a_showing_of_an_earlier_batch(has_times, others):
    shown = pl.DataFrame({"user": np.arange(200) // 10, "item": np.arange(200) % 13, "event": "impression"})
    clicks = shown.with_columns(event=pl.lit("click"))
    events = pl.concat(
        [shown, clicks[:20], clicks[100:130], shown[:others].with_columns(pl.col("user") + 100)]
    )
    events = events.with_columns(time=START + pl.int_range(pl.len())) if has_times else events
    model = eh.Popular().fit(events[:220]).update(events[220:])
    assert_same(model, eh.read(events))
    assert model.training_log().rows.outcome.sum() == 50
    assert model.update(events[220:]).drift.rows == 0


def test_spreadsheet_days_after_seconds_are_asked_about(ratings):
    model = eh.Popular().fit(ratings.with_columns(time=START))
    with pytest.raises(eh.InputError, match="as dates"):
        model.update(ratings[:5].with_columns(time=45_400.5))
    assert model.update(ratings[:1].with_columns(rating=1.5, time=pl.lit("2024-04-18"))).drift.rows == 1


@pytest.mark.parametrize("is_summed", [False, True])
def test_an_export_that_grows_is_asked_about(run, tmp_path, is_summed):
    rng = np.random.default_rng(0)
    plays = pl.DataFrame({"user": rng.integers(40, size=2544), "item": rng.integers(30, size=2544)})
    exports = [plays[:size] for size in (2000, 2300, 2544)]
    if is_summed:
        exports = [one.group_by("user", "item").len("plays") for one in exports]
    eh.Popular().fit(exports[0]).save(model := tmp_path / "model")
    for export in exports[1:]:
        export.write_parquet(path := tmp_path / "export.parquet")
        asked = run("update", model, path)
        assert (asked.code, "--overlap replace" in asked.err) == (2, True)
        before = eh.load(model).training_log().rows.outcome.sum()
        assert eh.load(model).update(path, overlap="add").training_log().rows.outcome.sum() > 1.9 * before
        assert run("update", model, path, "--overlap", "replace").code == 0
    assert eh.load(model).training_log().rows.outcome.sum() == 2544


def test_a_column_in_other_letters_is_the_same_column(ratings):
    model = eh.Popular().fit(eh.read(ratings, items={"item": range(200), "stock": [1] * 200}))
    for rows in (None, ratings[:3]):
        after = model.update(rows, items={"item": [1, 2], "Stock": [0, 0]})
        assert after.item_profiles.frame.columns == ["stock"]
        assert not {1, 2} & set(after.recommend("new", 200, where={"stock": ">0"})["item"])


def test_a_batch_without_a_rankers_feature_is_asked_about():
    model = eh.Linear().fit(eh.read(search_log(100).drop("truth"), columns=FEATURES))
    batch = search_log(50, seed=1).drop("truth", "price")
    with pytest.raises(eh.InputError, match="ranks by price"):
        model.update(batch)
    assert model.update(batch.with_columns(price=None)).drift.rows == len(batch)


@pytest.mark.parametrize("options", [[], ["--full"]])
def test_a_random_sample_is_used_with_no_other_rows(rating_world, run, tmp_path, options):
    rating_world.write(tmp_path)
    eh.IPS(factors=2).fit(tmp_path / "log.csv").save(model := tmp_path / "model")
    assert run("update", model, "--random", tmp_path / "absent.csv", *options).code == 2
    before = eh.load(model).score(rating_world.test)["score"].mean()
    assert run("update", model, "--random", tmp_path / "random.csv", *options).code == 0
    after = eh.load(model)
    assert len(after.training_log().random) == len(rating_world.tables["random"])
    assert after.score(rating_world.test)["score"].mean() < before - 0.3
    assert after.update(random=tmp_path / "random.csv").drift.random_rows == 0


def test_settings_that_ignore_a_new_sample_are_due_for_a_full_fit(rating_world):
    model = eh.Naive(factors=2).fit(rating_world.tables["log"]).update(random=rating_world.tables["random"])
    assert "no use of the random sample" in str(model.drift)


def collected(rng, lists, users, first=0):
    """As `collect` writes them. Item 3 gets most clicks. A user of None is a visitor with no id."""
    names = [f"L{first + n:027x}" for n in range(lists)]
    whose = [users[n % len(users)] or f"visitor {name}" for n, name in enumerate(names)]
    item = np.argsort(rng.random((lists, 8)), axis=1)[:, :4].ravel()
    return pl.DataFrame(
        {
            "list": np.repeat(names, 4),
            "user": np.repeat(whose, 4),
            "item": item,
            "position": np.tile([1, 2, 3, 4], lists),
            "click": 1 * (rng.random(4 * lists) < np.where(item == 3, 0.7, 0.05)),
            "propensity": 0.125,
            "time": START + first + np.arange(lists).repeat(4),
        }
    )


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("users", [[None], ["1", None, None]])
@pytest.mark.parametrize("kind", ["ratings", "impressions user list time"])
def test_visitors_with_no_id_teach_about_items_and_are_no_users(kind, users, is_large, monkeypatch, tmp_path):
    rng = np.random.default_rng(0)
    if is_large:
        monkeypatch.setattr(learning, "QUICK_ROWS", 0)
        monkeypatch.setattr(learning, "MOST_STALE", 99)
    log = random_log(kind, rng).with_columns(pl.col("item") % 8, pl.col("^position$") + 1)
    model = eh.Naive(factors=2).fit(log)
    batch = collected(rng, 400, users)
    batch = batch.drop("user") if users == [None] else batch
    model.update(batch).save(tmp_path / "model")
    after = eh.load(tmp_path / "model")
    for one in (after, eh.refit(after, "naive").model):
        assert one.users.ids.equals(model.users.ids)
        assert one.recommend("stranger", 1)["item"].to_list() == [3]
    assert (after.drift.rows, after.drift.new_users, after.update(batch).drift.rows) == (1600, 0, 0)
    assert eh.evaluate(after, batch, metrics="auc").get("auc").held_out is False


@pytest.mark.parametrize("kind", ["ratings", "positives"])
def test_clicks_that_an_update_was_given_are_training_rows(kind, run, tmp_path):
    rng = np.random.default_rng(0)
    users = [str(user) for user in range(100, 140)]
    learned, later = (collected(rng, 200, users, first) for first in (0, 1000))
    eh.Naive(factors=2).fit(random_log(kind, rng)).update(learned).save(tmp_path / "model")
    for rows, is_held_out in ((learned, False), (later, True)):
        rows.write_csv(tmp_path / "clicks.csv")
        result = run("evaluate", tmp_path / "clicks.csv", "--model", tmp_path / "model", "--json").json
        assert {one["held_out"] for one in result["estimates"]} == {is_held_out}


def test_ratings_are_not_folded_into_a_model_of_positives(ratings):
    model = eh.Neighbours().fit(ratings.drop("rating"))
    stars = {"user": [999] * 2, "item": [1, 2], "rating": [1, 1]}
    for rows in (stars, eh.read(stars, feedback="ratings")):
        with pytest.raises(eh.InputError, match="were liked"):
            model.fold_in(rows)
    with pytest.raises(eh.InputError, match="were liked"):
        model.update(stars)


SLOW_UPDATE = """
import sys, time
from evenhand import cli
from evenhand.model.model import Model

update = Model.update
Model.update = lambda *given, **options: time.sleep(1) or update(*given, **options)
cli.run(["update", *sys.argv[1:]])
"""


def test_updates_that_race_all_count(ratings, tmp_path):
    eh.Popular().fit(ratings).save(model := tmp_path / "model")
    files = len(list(model.iterdir()))
    racers = []
    for user in (1001, 1002, 1003):
        ratings.unique("item")[:5].with_columns(user=user).write_csv(batch := tmp_path / f"{user}.csv")
        racers.append(subprocess.Popen([sys.executable, "-c", SLOW_UPDATE, model, batch]))
    assert [racer.wait() for racer in racers] == [0, 0, 0]
    assert len(eh.load(model).training_log()) == len(eh.read(ratings)) + 15
    assert len(list(model.iterdir())) == files


def day_of_searches(seed, *, has_users):
    rng = np.random.default_rng(seed)
    columns = {"search_id": np.arange(200).repeat(5), "position": np.tile(np.arange(1, 6), 200)}
    columns |= {"user": rng.integers(50, size=200).repeat(5)} if has_users else {}
    items = np.argsort(rng.random((200, 60)), axis=1)[:, :5]
    return pl.DataFrame(columns | {"item": items.ravel(), "click": 1 * (rng.random(1000) < 0.2)})


@pytest.mark.parametrize("overlap", [None, "replace"])
@pytest.mark.parametrize("has_users", [True, False])
@pytest.mark.parametrize(
    "cuts", [[(0, 500), (0, 1000)], [(0, 1000), (0, 2000)], [(0, 700), (300, 1000)], [(0, 505), (500, 1000)]]
)
def test_exports_that_overlap_count_once_although_ids_restart(cuts, has_users, overlap):
    first, *later = (day_of_searches(seed, has_users=has_users) for seed in range(3))
    later = pl.concat(later)
    model = eh.Popular().fit(first)
    for start, stop in cuts:
        model = model.update(later[start:stop], overlap=overlap)
    assert_same(model, eh.read(pl.concat([first, later[:stop]])))
    assert model.drift.total_rows == 1000 + stop


@pytest.mark.parametrize("rows", [220, 150])
def test_a_retry_takes_no_late_click_back(rows):
    shown = pl.DataFrame({"user": np.arange(200) // 10, "item": np.arange(200) % 13, "event": "impression"})
    clicks = shown.with_columns(event=pl.lit("click"))
    events = pl.concat([shown, clicks[:20], clicks[100:110]]).with_columns(
        time=START + pl.int_range(pl.len())
    )
    model = eh.Popular().fit(events[:220]).update(events[220:]).update(events[220 - rows : 220])
    assert_same(model, eh.read(events))


def test_a_retry_of_the_first_batch_takes_no_late_click_back():
    first = day_of_searches(0, has_users=True)
    late = first.filter(click=0)[:7].with_columns(click=1)
    after = eh.Popular().fit(first).update(late).update(first).training_log()
    assert (len(after), after.rows.outcome.sum()) == (1000, first["click"].sum() + 7)


def test_a_retry_after_forgetting_counts_once():
    log = random_log("positives", np.random.default_rng(2))
    model = eh.Popular().fit(log[:500]).update(log[500:]).forget(users=[log["user"][-1]])
    assert model.update(log[500:].filter(pl.col("user") != log["user"][-1])).drift.rows == 0


@pytest.mark.parametrize("shifts", [(0, 1), (1, 0)])
def test_slots_are_the_same_whether_they_start_at_0_or_1(shifts):
    days = [day_of_searches(seed, has_users=True) for seed in range(2)]
    first, second = (
        day.with_columns(pl.col("position") - shift) for day, shift in zip(days, shifts, strict=True)
    )
    rows = eh.Popular().fit(first).update(second).training_log().rows
    assert np.bincount(rows.position).tolist() == [400] * 5


def test_thumbs_in_the_column_of_stars_are_asked_about(ratings):
    thumbs = ratings[:100].with_columns(rating=pl.int_range(100) % 2)
    with pytest.raises(eh.InputError, match="name that column click"):
        eh.Popular().fit(ratings).update(thumbs)
    assert eh.Popular().fit(ratings).update(thumbs.rename({"rating": "click"})).drift.rows == 100


def test_an_id_in_other_letters_gets_a_warning():
    model = eh.Popular().fit({"user": ["ann", "bob", "bob"], "item": [1, 1, 2]})
    with pytest.warns(eh.DataWarning, match="only in case"):
        model.update({"user": ["Ann"], "item": [2]})

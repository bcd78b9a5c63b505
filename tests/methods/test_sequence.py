"""The next item: against finite differences, brute force, and logs whose order is known."""

import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient

import evenhand as eh
from evenhand.data.sessions import users_are_sessions
from evenhand.kernels.sequence import training
from evenhand.methods.sequence.counts import Counts
from evenhand.model.prepared import PreparedLog
from evenhand.model.updating import learning
from evenhand.scoring.histories import Histories
from evenhand.selection.validation.planning import validation_for
from evenhand.serve.app import create_app

ITEMS = 60


def walks(seed=0, sessions=600, length=5, repeats=0.0, follows=0.8):
    """Mostly, an item is followed by the next one. With the chance `repeats`, the one before comes again."""
    rng = np.random.default_rng(seed)
    items = rng.integers(ITEMS, size=(sessions, length))
    for step in range(1, length):
        draw = rng.random(sessions)
        items[:, step] = np.where(draw < follows, (items[:, step - 1] + 1) % ITEMS, items[:, step])
        items[:, step] = np.where(rng.random(sessions) < repeats, items[:, step - 1], items[:, step])
    columns = {"session_id": np.arange(sessions).repeat(length), "item": items.ravel()}
    return pl.DataFrame(columns | {"time": np.arange(items.size)})


@pytest.fixture(scope="module")
def model():
    return eh.Sequence(factors=16).fit(walks())


def first_of(model, history, **options):
    return model.recommend(history=history, k=1, **options)["item"][0]


def test_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(9, 4)).astype(np.float32)
    by_step = rng.uniform(0.3, 1, (3, 4)).astype(np.float32)
    items = np.array([0, 1, 2, 3, 1, 4], np.int32)
    at = np.array([1, 3, 5])
    depth = np.array([1, 3, 3], np.int32)
    negatives = np.array([3, 5, 6, 6, 8], np.int32)
    offsets = rng.normal(size=9).astype(np.float32) / 4
    weights = np.array([1, 2, 0.5], np.float32)
    masks = np.ones((1, 4), np.float32)

    def loss(vectors, by_step):
        total = 0.0
        for place, steps, weight in zip(at, depth, weights, strict=True):
            query = sum(vectors[items[place - 1 - step]] * by_step[step] for step in range(steps))
            logits = vectors @ (query / np.linalg.norm(query)) + offsets
            rivals = [items[place], *(item for item in negatives if item != items[place])]
            total += weight * (np.log(np.exp(logits[rivals]).sum()) - logits[items[place]])
        return total

    queries, scales = training.encode(vectors, by_step, items, at, depth, masks)
    logits = queries @ vectors[negatives].T
    own_logits = (queries * vectors[items[at]]).sum(axis=1)
    own = training.softmax_gradients(logits, negatives, own_logits, items[at], offsets, weights)
    pulls = logits @ vectors[negatives]
    of_steps = np.zeros_like(by_step)
    training.back_through_queries(vectors, items, at, depth, masks, queries, scales, own, pulls, of_steps)
    of_items = np.zeros_like(vectors)
    training.collect(
        by_step, items, at, depth, masks, queries, own, pulls, negatives, logits.T @ queries, 0, 9, of_items
    )

    for number, found in enumerate((of_items, of_steps)):
        for index in np.ndindex(found.shape):
            moved = [vectors.astype(float), by_step.astype(float)]
            start = loss(*moved)
            moved[number][index] += 1e-6
            assert found[index] == pytest.approx((loss(*moved) - start) / 1e-6, abs=0.02)


def test_transitions_match_a_count_by_hand():
    history = Histories(np.array([0, 3]), np.array([0, 1, 2]), np.ones(3, np.float32), np.arange(3.0))
    transitions = Counts.of(history, 3).transitions
    table = np.zeros((3, 3))
    table[transitions.index.owners, transitions.items] = transitions.values
    np.testing.assert_allclose(table * 3**0.8, [[0, 1, 0.75], [0.1, 0, 1], [0.075, 0.1, 0]], rtol=1e-5)


def test_a_history_and_its_reverse_lead_to_different_items(model, run, tmp_path):
    assert (first_of(model, [10, 30]), first_of(model, [30, 10])) == (31, 11)
    model.save(tmp_path / "model")
    assert (
        "visitor,1,11," in run("recommend", tmp_path / "model", "--history", 30, "--history", 10, "-k", 1).out
    )
    app = create_app(tmp_path / "model", tmp_path / "store.db", tmp_path / "ledger.db")
    with TestClient(app, base_url="http://localhost") as client:
        assert "31" in client.post("/recommend", json={"history": [10, 30], "k": 1}).text


@pytest.mark.parametrize("options", [{}, {"include_seen": True}, {"candidates": list(range(0, 300, 2))}])
def test_lists_are_the_best_by_score(options):
    log = walks(repeats=0.2).with_columns(pl.col("item") + ITEMS * (pl.col("session_id") % 5))
    model = eh.Sequence(factors=8, epochs=2).fit(log)
    for user in range(8):
        items = options.get("candidates", list(range(300)))
        if "include_seen" not in options:
            items = sorted(set(items) - set(log.filter(session_id=user)["item"]))
        scores = model.score({"user": [user] * len(items), "item": items}).sort("score", descending=True)
        listed = model.recommend([user], 10, **options)
        np.testing.assert_allclose(listed["score"], scores["score"][:10], rtol=1e-4)
    pairs = model.score({"user": [0] * 300, "item": model.items.ids})
    np.testing.assert_allclose(model.score_table(np.array([0]))[0], pairs["score"], rtol=1e-4)


def test_repeats_are_as_likely_as_the_log_shows(model):
    assert first_of(model, [3, 10], include_seen=True) == 11
    study = eh.fit(walks(repeats=0.7), "sequence", factors=16)
    assert first_of(study.model, [3, 10], include_seen=True) == 10
    assert first_of(study.model, [3, 10]) == 11
    assert any("--include-seen" in note for note in study.notes)


def test_picks_count_for_one_over_their_propensity():
    """After item 0, item 1 is clicked twice as often as item 2, but is eight times as likely to be shown."""
    second = np.where(np.arange(900) % 3, 1, 2)
    log = pl.DataFrame(
        {"user": np.arange(900).repeat(2), "item": np.column_stack([0 * second, second]).ravel()}
    )
    weighted = log.with_columns(propensity=pl.when(item=2).then(0.1).otherwise(0.8))
    assert [first_of(eh.Sequence(factors=4).fit(rows), [0]) for rows in (log, weighted)] == [1, 2]


def test_an_item_that_nobody_picked_goes_by_its_features():
    rng = np.random.default_rng(0)
    user = np.arange(400).repeat(4)
    log = {"user": user, "item": rng.integers(20, size=1600) + 20 * (user % 2), "time": np.arange(1600)}
    items = {"item": range(42), "genre": ["a"] * 20 + ["b"] * 20 + ["a", "b"]}
    model = eh.Sequence(factors=8).fit(eh.read(log, items=items))
    assert [first_of(model, [item], candidates=[40, 41]) for item in (3, 23)] == [40, 41]


@pytest.mark.parametrize("is_large", [False, True])
def test_an_update_teaches_a_new_item_and_moves_a_users_list(model, is_large, monkeypatch):
    if is_large:
        monkeypatch.setattr(learning, "QUICK_ROWS", 0)
    rows = {
        "session_id": np.arange(1000, 1060).repeat(2),
        "item": [99, 7] * 60,
        "time": np.arange(120) + 10**4,
    }
    after = model.update(rows).update({"session_id": [1000], "item": [40], "time": [10**5]})
    assert after.drift.refitted != is_large
    assert first_of(after, [99]) == 7
    assert after.recommend([1000], 1)["item"][0] == 41


def test_a_forgotten_item_is_in_no_list(model, monkeypatch):
    monkeypatch.setattr(learning, "QUICK_ROWS", 0)
    after = model.forget(items=[11])
    assert 11 not in after.recommend(history=[10], k=100)["item"]
    assert first_of(after, [20]) == 21


def test_auto_holds_out_the_latest_sessions_whole():
    log = eh.read(walks())
    (fold,) = validation_for(PreparedLog(log), None, 0, None).folds
    assert fold.train.log.rows.time.max() < fold.brought.time.min()
    assert not set(fold.train.log.rows.user) & set(fold.brought.user)
    returning = eh.read(walks().with_columns(pl.col("session_id") % 200))
    assert [users_are_sessions(one.rows) for one in (log, returning)] == [True, False]


@pytest.mark.parametrize("settings", [{}, {"popularity": 0.01}])
def test_auto_follows_the_order_and_reports_the_long_tail(settings):
    study = eh.fit(walks(), **settings)
    assert [first_of(study.model, history) for history in ([10, 30], [30, 10])] == [31, 11]
    assert study.claim("lists", "popular").verdict == "better"
    assert any("long tail" in note for note in study.notes)


def test_for_ratings_it_can_be_the_model_of_choice():
    rated = walks().with_columns(rating=4 + pl.col("time") % 2 - 3 * (pl.col("time") % 7 == 0))
    study = eh.fit(rated)
    assert "sequence" in study.lists.figures
    assert first_of(study.model, [30, 10]) == 11


def test_an_order_that_means_nothing_does_no_harm():
    rng = np.random.default_rng(0)
    picks = (
        np.argsort(rng.random((500, 25)) ** (1 / np.arange(1, 26)), axis=1)[:, :9]
        + 25 * (np.arange(500) % 4)[:, None]
    )
    picks = rng.permuted(picks, axis=1)
    log = pl.DataFrame(
        {"user": np.arange(500).repeat(8), "item": picks[:, :8].ravel(), "time": rng.random(4000)}
    )
    truth = pl.DataFrame({"user": np.arange(500), "item": picks[:, 8]})
    timed, untimed = (
        len(eh.fit(rows).model.recommend(k=5).join(truth, ["user", "item"]))
        for rows in (log, log.drop("time"))
    )
    assert timed >= 0.95 * untimed


def test_one_trending_item_does_not_lift_those_that_nobody_picked():
    items = {"item": range(ITEMS + 2), "genre": ["a", "b"] * (ITEMS // 2 + 1)}
    trend = {
        "session_id": np.arange(1000, 1080).repeat(2),
        "item": [10, 99] * 80,
        "time": np.arange(160) + 10**4,
    }
    model = eh.Sequence(factors=16).fit(eh.read(walks(), items=items)).update(trend)
    assert not model.recommend(k=2)["item"].is_in([ITEMS, ITEMS + 1]).any()
    assert [first_of(model, [item]) for item in (10, 40)] == [99, 41]


def test_a_view_and_its_purchase_are_no_repeat():
    views = walks(follows=1).with_columns(event=pl.lit("view"))
    bought = views.with_columns(event=pl.lit("purchase"))
    assert [eh.read(pl.concat([views, more])).repeated_share for more in (bought, views)] == [0, 0.5]


def test_sessions_with_no_times_are_told_how_to_use_their_order():
    assert any("--method sequence" in note for note in eh.fit(walks(sessions=100).drop("time")).notes)

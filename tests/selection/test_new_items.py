"""Validation holds out what the model will not have seen."""

import numpy as np
import pytest

import evenhand as eh
from evenhand.selection.validation.planning import validation_for
from tests.searches import FEATURES, search_log


def folds_of(log):
    validation = validation_for(eh.PreparedLog(log), None, 0, None)
    return [(fold.train.rows, validation.held.take(fold.test)) for fold in validation.folds]


def test_a_search_log_is_judged_on_whole_lists_of_unseen_items():
    for train, test in folds_of(eh.read(search_log(1000), columns=FEATURES)):
        assert not set(train.item) & set(test.item)
        assert not set(train.list) & set(test.list)


def test_items_are_unseen_also_where_they_link_all_lists():
    rows = search_log(500).with_columns(item=np.random.default_rng(0).integers(60, size=4000))
    assert all(
        not set(train.item) & set(test.item) for train, test in folds_of(eh.read(rows, columns=FEATURES))
    )


@pytest.mark.parametrize("users", [None, 40])
def test_lists_are_held_out_whole(users):
    log = eh.read(search_log(500, users=users), columns=FEATURES if users else None)
    assert all(not set(train.list) & set(test.list) for train, test in folds_of(log))


def test_split_keeps_the_lists_of_a_search_log_whole():
    train, test = eh.split(eh.read(search_log(100)))
    assert len(set(test.rows.list)) == 20
    assert not set(train.rows.list) & set(test.rows.list)


def test_a_model_that_only_remembers_ids_does_not_win():
    """Each result has an appeal of its own, which forty showings reveal better than its features do."""
    rng, rows = np.random.default_rng(0), search_log(4000, queries=100)
    chance = rows["truth"] * rng.uniform(0, 2, 800)[rows["item"].to_numpy()] / rows["position"]
    log = eh.read(rows.with_columns(click=rng.random(len(rows)) < chance.to_numpy()), columns=FEATURES)
    assert eh.fit(log, ["position", "linear"]).model.scorer.uses_context


def news(lifetime):
    rng = np.random.default_rng(0)
    time = np.sort(rng.random(12_000)) * 300
    item, user = (
        (time + rng.integers(lifetime, size=len(time))).astype(int) % 310,
        rng.integers(80, size=len(time)),
    )
    topic = rng.integers(3, size=310)
    click = rng.random(len(time)) < 0.1 + 0.4 * (topic[item] == user % 3)
    items = {"item": range(310), "section": [f"s{n}" for n in topic]}
    return eh.read({"user": user, "item": item, "click": click, "time": time}, items=items)


def test_where_new_items_keep_coming_the_latest_rows_of_all_are_held_out():
    ((train, test),) = folds_of(log := news(lifetime=10))
    assert train.time.max() < test.time.min()
    assert any("New items keep coming" in note for note in eh.fit(log, "naive").notes)
    assert not eh.PreparedLog(news(lifetime=310)).has_new_items

"""Lists for many visitors, from rows that the model does not learn."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import evenhand as eh
from tests.methods.test_sequence import walks

VISITS = pl.DataFrame(
    {"user": ["a", "b", "a", "b", "a"], "item": [30, 10, 10, 30, 20], "time": [3, 1, 2, 2, 1]}
)


@pytest.fixture(scope="module", params=["sequence", "neighbours", "wmf", "ratings", "clicks"])
def model(request):
    log = walks().rename({"session_id": "user"})
    if request.param == "ratings":
        return eh.Naive(factors=4).fit(log.with_columns(rating=1 + (pl.col("item") + pl.col("user")) % 5))
    if request.param == "clicks":
        return eh.Naive(factors=4).fit(log.with_columns(click=(pl.col("item") + pl.col("user")) % 2))
    return eh.fit(log, request.param, tune=False).model


def test_each_visitor_gets_the_list_of_their_own_history(model):
    lists = model.recommend(histories=VISITS, k=5)
    assert lists["user"].unique(maintain_order=True).to_list() == ["a", "b"]
    for user, history in (("a", [20, 10, 30]), ("b", [10, 30])):
        alone = model.recommend(history=history, k=5)
        assert_frame_equal(lists.filter(user=user).drop("user"), alone.drop("user"), rel_tol=1e-3)


def test_they_replace_a_known_users_rows(model):
    lists = model.recommend([0, 1], 100, histories={"user": [0, 0], "item": [10, 30]})
    stranger = model.recommend(histories={"user": ["x", "x"], "item": [10, 30]}, k=100)
    assert lists.filter(user=0)["item"].to_list() == stranger["item"].to_list()
    assert len(stranger) == 58
    assert lists.filter(user=1)["item"].to_list() == model.recommend([1], 100)["item"].to_list()


def test_the_command_line_gives_the_same(model, run, tmp_path):
    model.save(tmp_path / "model")
    VISITS.rename({"user": "session_id"}).write_csv(tmp_path / "visits.csv")
    run(
        "recommend",
        tmp_path / "model",
        "--histories",
        tmp_path / "visits.csv",
        "--out",
        tmp_path / "lists.csv",
    )
    assert pl.read_csv(tmp_path / "lists.csv")["item"].equals(model.recommend(histories=VISITS)["item"])


def test_their_ratings_count():
    user, item = np.divmod(np.arange(2000), 20)
    model = eh.Naive(factors=2).fit({"user": user, "item": item, "rating": 1 + 4 * ((user + item) % 2)})
    lists = model.recommend(
        histories={"user": ["a", "a", "b", "b"], "item": [0, 1] * 2, "rating": [5, 1, 1, 5]}, k=1
    )
    assert (lists["item"] % 2).to_list() == [0, 1]


def test_unknown_items_are_passed_over(model):
    with pytest.warns(eh.DataWarning, match="does not know"):
        lists = model.recommend(histories={"user": ["a", "b"], "item": [999, 10]}, k=1)
    assert lists["fallback"].to_list() == [True, False]


def test_a_history_beside_them_is_refused(model):
    with pytest.raises(eh.InputError, match="not both"):
        model.recommend(histories=VISITS, history=[1])


def test_a_known_user_with_no_usable_row_is_a_stranger(model):
    with pytest.warns(eh.DataWarning, match="does not know"):
        lists = model.recommend(histories={"user": [0, 10**6], "item": [999, 999]}, k=5)
    assert lists["fallback"].all()
    assert lists["item"][:5].equals(lists["item"][5:])


def test_rows_with_no_time_are_ordered_as_in_the_log():
    log = walks().with_columns(time=pl.when(pl.col("time") % 7 > 0).then("time"))
    model = eh.Sequence(factors=8).fit(log)
    assert_frame_equal(model.recommend(histories=log, k=3), model.recommend(k=3))

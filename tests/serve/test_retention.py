"""A click keeps its item out of the user's lists until a model does, and then leaves the store."""

from time import monotonic, sleep

import pytest

from evenhand.model.loading import load_to_answer
from evenhand.serve.activity import Activities
from evenhand.serve.app import create_app
from evenhand.serve.collecting import collect
from evenhand.serve.retention import learned_clicks
from tests.serve.test_operation import ask, click_first
from tests.serve.test_service import items, local
from tests.serve.test_store_versions import sql

DAY = 24 * 3600


@pytest.fixture
def store(tmp_path):
    return tmp_path / "log.db"


@pytest.fixture
def client(model, store, tmp_path):
    model.save(tmp_path / "model")
    with local(create_app(tmp_path / "model", store, tmp_path / "ledger.db", explore=0.1)) as client:
        yield client


def clickers(store):
    return [user for (user,) in sql(store, "SELECT user FROM clicks ORDER BY number")]


def test_a_click_leaves_once_the_served_model_has_learned_it(client, store, run, tmp_path):
    answers = {user: ask(client, user) for user in (1, 2, "new", None)}
    for answer in answers.values():
        click_first(client, answer)
    client.post("/feedback", json={"user": 3, "item": 5})
    collect(store, tmp_path / "monday", prune=True)
    click_first(client, ask(client, 4))
    collect(store, tmp_path / "tuesday", prune=True)
    assert clickers(store) == ["1", "2", "new", "3", "4"]
    assert learned_clicks(store, load_to_answer(tmp_path / "model")) == []

    assert run("update", tmp_path / "model", tmp_path / "monday/log.csv").code == 0
    deadline = monotonic() + 30
    while "1" in clickers(store) and monotonic() < deadline:
        sleep(0.05)
    assert clickers(store) == ["3", "4"]
    with local(create_app(tmp_path / "model", store, tmp_path / "ledger.db")) as restarted:
        for user in (1, 2, "new"):
            offered = map(str, items(ask(restarted, user, k=100)))
            assert str(items(answers[user])[0]) not in offered


def test_a_click_that_no_model_learns_leaves_after_30_days(client, store, tmp_path):
    for user, days in ((1, 31), (2, 29)):
        click_first(client, ask(client, user))
        sql(store, "UPDATE clicks SET time = time - ? WHERE user = ?", [days * DAY, user])
    client.post("/feedback", json={"user": 3, "item": 5})
    sql(store, "UPDATE clicks SET time = time - ? WHERE user = '3'", [99 * DAY])
    collect(store, tmp_path / "monday", prune=True)
    assert clickers(store) == ["2", "3"]


def test_a_click_that_was_taken_back_does_not_return(client, store, tmp_path):
    answer = ask(client, 1)
    client.post("/feedback", json={"user": 1, "item": items(answer)[0]})
    for click in (True, False):
        client.post(
            "/feedback", json={"list": answer.json()["list"], "item": items(answer)[0], "click": click}
        )
    sql(store, "UPDATE clicks SET time = time - ?", [31 * DAY])
    collect(store, tmp_path / "monday", prune=True)
    assert Activities(store).by_user == {}

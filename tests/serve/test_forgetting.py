"""After forgetting, an id is in no byte of the model or the store, and in no service's memory."""

import asyncio
import gc
import os
import shutil
import sqlite3
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import polars as pl
import pytest

import evenhand as eh
from evenhand.io import database
from evenhand.serve import erasing
from evenhand.serve.activity import Activities
from evenhand.serve.app import create_app
from evenhand.serve.collecting import collect
from evenhand.serve.models import ModelHolder
from evenhand.serve.scales import CLICKS
from evenhand.serve.store import FORMAT, Store
from tests.serve.test_operation import ask, click_first
from tests.serve.test_service import items, local
from tests.serve.test_store_versions import rate, sql

USER = "person-007"
OTHER = "person-008"
ITEM = "film-003"
TABLES = ("shown", "clicks", "guests", "features")


@pytest.fixture(scope="module")
def named_model(rating_world):
    log = rating_world.tables["log"].with_columns(
        user="person-" + pl.col("user").cast(pl.String).str.zfill(3),
        item="film-" + pl.col("item").cast(pl.String).str.zfill(3),
    )
    return eh.Naive().fit(eh.read(log))


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "evenhand-log.db"


@pytest.fixture
def folder(named_model, tmp_path):
    named_model.save(tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def app(folder, store, tmp_path):
    return lambda **options: create_app(folder, store, tmp_path / "evenhand-ledger.db", **options)


def holders(folder, name):
    """The files that hold this text, in their bytes or in their decoded tables."""
    found = []
    for file in filter(Path.is_file, folder.rglob("*")):
        # Another process reads, because closing a file here would drop SQLite's locks on it.
        content = subprocess.run(["cat", file], capture_output=True, check=False).stdout
        if file.suffix == ".parquet":
            content += repr(pl.read_parquet(content).rows()).encode()
        if name.encode() in content:
            found.append(file.name)
    return found


def fill(path, lists=600):
    """Every table gets rows of twenty users, on many pages."""

    async def write(store):
        slots = [
            (f"L{number:05}", f"film-{item:03}", f"person-{number % 20:03}", item + 1, 0.5, 0, 1e9)
            for number in range(lists)
            for item in range(5)
        ]
        await store.show(slots, [(name, item, f'{{"town": "of {user}"}}') for name, item, user, *_ in slots])
        await asyncio.gather(*(store.click(name, item, True) for name, item, *_ in slots[::3]))
        await store.pick(USER, "film-050", True)
        await store.rate([(OTHER, ITEM, 1), (OTHER, "film-060", 1), (USER, "film-060", 1)], CLICKS)

    with closing(Store(path)) as store:
        asyncio.run(write(store))


def all_rows(path):
    return [row for table in TABLES for row in sql(path, f"SELECT * FROM {table}")]


@pytest.mark.parametrize(("option", "name"), [("--user", USER), ("--item", ITEM)])
def test_the_store_loses_those_rows_and_no_others(store, run, tmp_path, option, name):
    fill(store)
    before = all_rows(store)
    others = [row for row in before if name not in repr(row)]
    done = run("forget", option, name, "--json").json
    assert all_rows(store) == others
    assert done["store"]["rows"] == len(before) - len(others) > 0
    assert done["store"]["users"] + done["store"]["items"] == [name]
    assert holders(tmp_path, name) == []
    assert store.stat().st_mode & 0o777 == 0o600


def test_what_was_deleted_long_ago_goes_too(store, run, tmp_path):
    fill(store)
    with closing(sqlite3.connect(store, isolation_level=None)) as older:
        older.execute("PRAGMA secure_delete = OFF")  # SQLite's own default
        for table in TABLES:
            older.execute(f"DELETE FROM {table}")
        assert holders(tmp_path, USER)
        assert run("forget", "--user", USER, "--json").json["store"]["rows"] == 0
        assert holders(tmp_path, USER) == []


@pytest.mark.parametrize("version", [1, 2, 3])
def test_stores_of_every_version(store, run, tmp_path, version):
    shutil.copy(Path(__file__).parents[1] / f"stored/v{version}/service.db", store)
    for table in ("shown", "guests", "clicks")[: 3 if version == 3 else 2]:
        sql(store, f"UPDATE {table} SET user = ? WHERE user = 'ann'", [USER])
    with closing(Activities(store)) as running:
        guest = dict(running.by_user["guest"].ratings)
        assert running.by_user[USER].clicks
        assert run("forget", "--user", USER, "--json").json["store"]["users"] == [USER]
        running.catch_up()
        assert USER not in running.by_user
        assert running.by_user["guest"].ratings == guest
        assert holders(tmp_path, USER) == []


def test_a_reader_is_an_error_and_holds_up_no_writer(store, run, tmp_path, monkeypatch):
    monkeypatch.setattr(database, "BUSY_SECONDS", 1)
    fill(store)
    with closing(sqlite3.connect(store, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM shown").fetchall()
        outcome = run("forget", "--user", USER)
        assert outcome.code == 2
        assert "another program is in the middle of reading" in outcome.err
        assert "Found nowhere" not in outcome.out
        monkeypatch.setattr(database, "BUSY_SECONDS", 60)
        with ThreadPoolExecutor(1) as thread:
            again = thread.submit(erasing.erase, store, [USER], [])
            for number in range(20):
                rate(store, [("guest", str(number), 1)], CLICKS)
            assert not again.done()
            reader.execute("COMMIT")
            again.result()
        assert holders(tmp_path, USER) == []


def test_a_process_misses_nothing_that_comes_between_two_of_its_reads(store):
    """The newcomer's rating gets the row number that the forgotten one had."""
    fill(store)
    with closing(Activities(store)) as running:
        erasing.erase(store, [USER], [ITEM])
        rate(store, [("newcomer", "film-001", 1), (USER, "film-002", 1)], CLICKS)
        running.catch_up()
        assert list(running.by_user["newcomer"].ratings) == ["film-001"]
        assert list(running.by_user[USER].ratings) == ["film-002"]
        assert running.by_user[USER].clicks == ()
        assert not any(ITEM in (*one.clicks, *one.ratings) for one in running.by_user.values())


def test_the_other_slots_of_an_items_lists_are_collected_as_before(store, folder, run, tmp_path):
    fill(store)
    collect(store, tmp_path / "before")
    assert run("forget", folder, "--item", ITEM).code == 0
    collect(store, tmp_path / "after")
    before = pl.read_csv(tmp_path / "before/log.csv")
    assert pl.read_csv(tmp_path / "after/log.csv").equals(before.filter(pl.col("item") != ITEM))
    assert run("update", folder, tmp_path / "after/log.csv", "--json").json["rows"] == 600 * 4
    assert holders(folder, ITEM) == []


def test_the_command_says_what_it_did_and_what_it_cannot(store, folder, run, tmp_path):
    assert "Name it with --store" in run("forget", folder, "--user", OTHER).out
    assert not store.exists()
    fill(store)
    out = run("forget", folder, "--user", USER, "--user", "nobody").out
    assert f"Removed the user '{USER}' from the model {folder}" in out
    assert f"Removed the user '{USER}' from the store evenhand-log.db" in out
    assert "Found nowhere: the user 'nobody'." in out
    assert all(place in out for place in ("original logs", "exports", "Backups", "Reports", "ledger"))
    assert holders(tmp_path, USER) == []
    assert run("forget", folder, "--user", USER, "--json").json["not_found"]["users"] == [USER]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["model"], "Say what to forget"),
        (["--user", USER], "Name a model, or a store"),
        (["model", "--user", ""], "cannot be empty"),
        (["model", "--user", "\udcff"], "not valid Unicode"),
        (["model", "--user", USER, "--store", "missing.db"], "There is no store"),
        (["model", "--user", USER, "--store", "model/model.json"], "is not a service log"),
        (["missing", "--user", USER], "There is no model"),
    ],
)
def test_bad_input_changes_nothing(store, folder, run, tmp_path, arguments, cause):
    outcome = run("forget", *arguments)
    assert outcome.code == 2
    assert cause in outcome.err
    assert holders(folder, USER)
    assert list(tmp_path.iterdir()) == [folder]


def test_the_command_needs_no_fastapi(store):
    fill(store, lists=20)
    code = "import sys; sys.modules['fastapi'] = sys.modules['starlette'] = None; import evenhand.cli as c; c.main()"
    done = subprocess.run([sys.executable, "-c", code, "forget", "--user", USER], capture_output=True)
    assert b"Removed the user" in done.stdout, done.stderr


@pytest.mark.parametrize("way", ["command", "route"])
def test_with_two_services_running(folder, store, serve, run, tmp_path, way):
    clients = [serve("model", "--explore", 1e-9).client for _ in range(2)]
    for client in clients:
        for user in (USER, OTHER):
            assert click_first(client, ask(client, user)).is_success
    clicked = {item for (item,) in sql(store, "SELECT item FROM clicks WHERE user = ?", [OTHER])}
    clients[0].post("/fold-in", json={"user": "guest-ann", "ratings": [{"item": ITEM, "rating": 5}]})
    assert not ask(clients[1], "guest-ann").json()["items"][0]["fallback"]
    assert "evenhand-log.db-wal" in holders(tmp_path, USER)
    for user in (USER, "guest-ann"):
        if way == "command":
            assert run("forget", folder, "--user", user).code == 0
        else:
            assert clients[0].delete(f"/users/{user}").status_code == 200
        assert holders(tmp_path, user) == []
    for client in clients:
        assert ask(client, "guest-ann").json()["items"][0]["fallback"]
        assert not clicked & set(items(ask(client, OTHER)))
        assert any(client.get("/users", params={"q": USER}).json() == {"users": []} for _ in range(20_000))
        assert items(ask(client, USER)) == items(ask(client, "stranger"))
        assert client.get("/health").json()["status"] == "ok"


def test_the_route_answers_once_the_new_model_is_served(app, tmp_path):
    with local(app(explore=1e-9)) as client:
        click_first(client, ask(client, USER))
        first = client.delete(f"/users/{USER}").json()
        assert client.get("/users", params={"q": USER}).json() == {"users": []}
        assert first["model"]["users"] == [USER]
        assert first["store"] == {"users": [USER], "items": [], "rows": 11}
        again = client.delete(f"/users/{USER}")
        assert again.status_code == 200
        assert again.json()["model"]["users"] == again.json()["store"]["users"] == []
        metrics = client.get("/metrics").text
        assert 'route="/users/' in metrics
        assert USER not in metrics
        assert holders(tmp_path, USER) == []


def test_other_requests_are_answered_meanwhile(app, monkeypatch):
    started = threading.Event()
    answered = threading.Event()
    forget_in_folder = erasing.forget_in_folder

    def slowly(*arguments):
        started.set()
        assert answered.wait(30)
        return forget_in_folder(*arguments)

    monkeypatch.setattr(erasing, "forget_in_folder", slowly)
    with local(app(explore=0.1)) as client, ThreadPoolExecutor(1) as thread:
        forgetting = thread.submit(client.delete, f"/users/{USER}")
        assert started.wait(30)
        assert len(items(ask(client, USER))) == 10
        answered.set()
        assert forgetting.result().json()["store"]["rows"] == 10


def test_any_id_and_no_model(store, serve):
    client = serve().client
    assert client.delete("/users/ann").json()["store"] is None
    assert not store.exists()
    names = ["ann\n", "ann/", "/ann", "a/b c", "ann?x#y", "%61nn", "安娜", "ann\0b", "ann"]
    for name in names:
        assert client.post("/feedback", json={"user": name, "item": 1}).is_success
    for number, name in enumerate(names):
        done = client.delete(f"/users/{quote(name, safe='')}").json()
        assert done["model"] is None
        assert done["store"]["users"] == [name]
        assert [user for (user,) in sql(store, "SELECT user FROM clicks")] == names[number + 1 :]


def test_the_route_is_guarded(app, folder):
    token = {"authorization": "Bearer secret"}
    with local(app(token="secret")) as client:
        assert client.delete(f"/users/{USER}").status_code == 401
        for header in ({"origin": "https://other.example"}, {"sec-fetch-site": "cross-site"}):
            assert client.delete(f"/users/{USER}", headers=token | header).status_code == 403
        assert holders(folder, USER)
        assert client.delete(f"/users/{USER}", headers=token).status_code == 200


def test_a_read_only_model_is_named_and_the_store_still_forgets(app, folder, store, run, monkeypatch):
    def is_allowed(path, mode, **options):  # a folder's mode would not stop root
        return access(path, mode, **options) and (Path(path), mode) != (folder, os.W_OK)

    fill(store)
    access = os.access
    monkeypatch.setattr(os, "access", is_allowed)
    with local(app()) as client:
        answer = client.delete(f"/users/{USER}")
        assert client.delete("/users/unknown-to-the-model").status_code == 200
    assert answer.status_code == 503
    assert f"is read-only, so it still holds '{USER}'" in answer.json()["detail"]
    assert "not in the store" in answer.json()["detail"]
    assert FORMAT.query(store, "SELECT 1 FROM shown WHERE user = ?", [USER]) == []
    outcome = run("forget", folder, "--user", OTHER)
    assert outcome.code == 2
    assert "from the store" in outcome.out
    assert "read-only" in outcome.err


def test_a_member_of_a_group_is_named_as_not_reached(app, run):
    def is_named(done, user):
        return any(f"still has '{user}' as a member" in place for place in done["not_reached"])

    with local(app()) as client:
        planned = client.post("/group", json={"name": "club", "members": [USER, OTHER]}).json()
        client.post("/choice", json={"name": "club", "item": planned["items"][0]["item"]}).raise_for_status()
        client.post("/group", json={"name": "club", "members": [OTHER, "person-009"]}).raise_for_status()
        for user in (USER, "person-009"):
            assert is_named(client.delete(f"/users/{user}").json(), user)
        assert not is_named(client.delete("/users/person-010").json(), "person-010")
    assert is_named(run("forget", "model", "--user", USER, "--json").json, USER)


def test_a_write_waits_longer_for_a_larger_store(store, monkeypatch):
    fill(store)
    monkeypatch.setattr("evenhand.serve.store.BUSY_MILLISECONDS", 1)
    monkeypatch.setattr("evenhand.serve.store.REWRITTEN_BYTES_A_SECOND", store.stat().st_size // 30)
    rewriter = sqlite3.connect(store, isolation_level=None, check_same_thread=False)
    with closing(rewriter), closing(Store(store)) as service:
        asyncio.run(service.pick("guest", "first", True))
        rewriter.execute("BEGIN IMMEDIATE")
        threading.Timer(0.3, rewriter.commit).start()
        asyncio.run(service.pick("guest", "second", True))
    assert sql(store, "SELECT item FROM clicks WHERE user = 'guest'") == [("first",), ("second",)]


def test_a_replaced_model_is_freed_without_a_garbage_collection(folder, store):
    """The service freezes the collector, so a cycle would keep a forgotten id in memory."""
    holder = ModelHolder(folder, Activities(store), {})
    holder.served().request("{}")
    first = weakref.ref(holder.served().model)
    eh.load(folder).forget(users=[USER]).save(folder)
    gc.disable()
    try:
        assert holder.refresh()
        assert first() is None
    finally:
        gc.enable()

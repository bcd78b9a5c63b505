"""A new file of users' rows is no more readable than its sources."""

import asyncio
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

import evenhand as eh
from evenhand.io import writing
from evenhand.model.storage import folder
from evenhand.serve.store import Store

LOG = pl.DataFrame({"user": [1, 1, 2, 2, 3], "item": [1, 2, 1, 3, 2], "rating": [5, 1, 4, 2, 3]})
MORE = pl.DataFrame({"user": [4, 4], "item": [1, 3], "rating": [2, 5]})
USERS = pl.DataFrame({"user": [1, 2, 3, 9], "age": [20, 30, 40, 50]})
SHEET = pl.DataFrame({"film": ["Up", "Alien"], "Ann": [5, 1], "Bob": [1, 5]})
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root may give a file to any group")


@pytest.fixture(autouse=True)
def usual_umask(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = os.umask(0o022)
    yield
    os.umask(before)


def put(frame, name, mode):
    frame.write_csv(name)
    Path(name).chmod(mode)
    return name


def modes(pattern):
    return {path.stat().st_mode & 0o777 for path in Path().glob(pattern)}


@pytest.mark.parametrize(
    ("source", "made"), [(0o600, 0o600), (0o400, 0o600), (0o660, 0o640), (0o644, 0o644), (0o777, 0o644)]
)
def test_every_command(run, source, made):
    log = put(LOG, "log.csv", source)
    for command in (
        f"fit {log} --method naive --out model",
        f"audit {log} --out out/audit.html",
        f"weights {log} --out out/weights.parquet",
        f"sample {log} --out out/ask.csv",
        f"update model {put(MORE, 'more.csv', 0o644)} --out later",
        "recommend model --out out/lists.csv",
        "score model more.csv --out out/scores.xlsx",
        "export model --out out/factors.parquet",
        "export model --out out/model.onnx",
        "group --model model --members 1,2 --seen keep --out out/plan.csv",
        "group --model model --members 1,2 --seen keep --out out/plan.html",
    ):
        assert run(*command.split()).code == 0, command
    assert modes("model/*") == modes("later/*") == modes("out/*") == {made}


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o644])
def test_python(mode):
    log = eh.read(put(LOG, "log.csv", mode))
    Path("log.csv").unlink()  # what counts is the mode when it was read
    study = eh.fit(eh.split(log, "user", 0.5)[0], "naive")
    study.model.save("model")
    loaded = eh.load("model")
    eh.refit(loaded, "naive").model.save("refitted")
    eh.Naive().fit(loaded.training_log()).save("other")
    eh.export(loaded, "out/model.onnx")
    eh.export(loaded, "out/factors.parquet")
    eh.report(study, "out/study.html")
    eh.report(eh.audit(log), "out/audit.html")
    eh.report(eh.evaluate(eh.Naive().fit(MORE), log), "out/evaluation.html")
    eh.report(eh.group.plan(loaded, members=[1, 2], seen="keep"), "out/plan.html")
    eh.report(eh.group.plan(put(SHEET, "sheet.csv", mode)), "out/sheet.html")
    assert modes("*/*") == {mode}


@pytest.mark.parametrize(
    "made",
    [
        lambda model: eh.Naive().fit("more.csv"),
        lambda model: eh.Naive().fit(eh.read(LOG, users="users.csv")),
        lambda model: eh.Naive().fit(eh.read([put(LOG, "log.csv", 0o644), "more.csv"])),
        lambda model: model.update("more.csv"),
        lambda model: model.update(eh.read("more.csv")),
        lambda model: model.update(users="users.csv"),
        lambda model: model.fold_in("more.csv"),
        lambda model: model.with_newcomers(users="users.csv"),
    ],
)
def test_one_private_source_is_enough_and_is_not_held_against_other_models(made):
    put(MORE, "more.csv", 0o600)
    put(USERS, "users.csv", 0o600)
    model = eh.Naive().fit(LOG)
    made(model).save("private")
    model.save("public")
    assert (modes("private/*"), modes("public/*")) == ({0o600}, {0o644})


def test_a_private_folder_of_parquet_files():
    Path("log").mkdir(0o700)
    LOG.write_parquet("log/part.parquet")
    eh.Naive().fit("log").save("model")
    assert modes("model/*") == {0o600}


@pytest.mark.parametrize("mode", [0o600, 0o644])
def test_a_sqlite_file(run, mode):
    Path("shop.db").touch(mode)
    with closing(sqlite3.connect("shop.db")) as database, database:
        database.execute("CREATE TABLE log (user, item, rating)")
        database.executemany("INSERT INTO log VALUES (?, ?, ?)", LOG.rows())
        eh.Naive().fit(eh.read("SELECT * FROM log", connection=database)).save("model")
    run("weights", "SELECT * FROM log", "--connection", "shop.db", "--out", "weights.csv")
    run("weights", put(LOG, "log.csv", 0o644), "--connection", "shop.db", "--out", "unrelated.csv")
    assert (modes("model/*"), modes("weights.csv"), modes("unrelated.csv")) == ({mode}, {mode}, {0o644})


def test_the_umask_still_holds():
    log = put(LOG, "log.csv", 0o640)
    os.umask(0o077)
    eh.Naive().fit(log).save("model")
    assert modes("model/*") == {0o600}


@needs_root
def test_a_group_that_may_read_is_the_sources_own():
    os.chown(put(LOG, "log.csv", 0o640), 1234, 5678)
    eh.Naive().fit("log.csv").save("model")
    assert {(file.stat().st_uid, file.stat().st_gid) for file in Path("model").iterdir()} == {(0, 5678)}
    eh.Naive().fit(eh.read("log.csv", users=put(USERS, "users.csv", 0o640))).save("two groups")
    assert (modes("model/*"), modes("two groups/*")) == ({0o640}, {0o600})


def test_what_is_replaced_is_no_more_readable_than_its_new_sources(run):
    for mode in (0o644, 0o600):
        log = put(LOG, "log.csv", mode)
        assert run("fit", log, "--method", "naive", "--out", "model").code == 0
        assert run("weights", log, "--out", "weights.csv").code == 0
        assert modes("model/*") == modes("weights.csv") == {mode}


def test_private_rows_do_not_go_into_a_model_that_all_may_read(run):
    eh.Naive().fit(put(LOG, "log.csv", 0o644)).save("model")
    assert run("update", "model", put(MORE, "more.csv", 0o600)).code == 0
    assert modes("model/*") == {0o600}


def test_they_are_private_while_they_are_written(monkeypatch):
    model = eh.Naive().fit(put(LOG, "log.csv", 0o600))
    seen = set()
    for module in (folder, writing):
        monkeypatch.setattr(module, "flush", lambda file: seen.add(file.stat().st_mode & 0o777))
    model.save("model")
    eh.export(model, "model.onnx")
    assert seen == {0o600}


def test_a_store_and_what_is_collected_from_it(run):
    store = Store(Path("log.db"))
    asyncio.run(store.show([("list", "kite", "ida", 1, 0.5, 1, 0.0)]))
    assert {file.name for file in Path().iterdir()} == {"log.db", "log.db-wal", "log.db-shm"}
    assert modes("*") == {0o600}
    store.close()
    Path("log.db").chmod(0o644)
    assert run("collect", "log.db", "--out", "out").code == 0
    assert (modes("out/*"), modes("log.db")) == ({0o600}, {0o644})


def test_a_ledger_and_its_held_plan(run):
    Path("link.db").symlink_to("ledger.db")
    run("group", "--scores", put(SHEET, "sheet.csv", 0o644), "--ledger", "link.db", "--name", "us")
    assert run("ledger", "link.db", "--name", "us", "--chose", "Up").code == 0
    assert modes("ledger.db") == modes("*.plan") == {0o600}

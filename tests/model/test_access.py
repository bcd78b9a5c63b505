"""What replaces a file is never more readable than that file was."""

import os
from pathlib import Path

import polars as pl
import pytest

import evenhand as eh
from evenhand.io import writing
from evenhand.model.storage import folder

LOG = {"user": [1, 1, 2, 2, 3], "item": [1, 2, 1, 3, 2], "rating": [5, 1, 4, 2, 3]}
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root may give files away")


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def saved(tmp_path):
    eh.Naive().fit(LOG).save(tmp_path / "model")
    return tmp_path / "model"


def modes(paths):
    return {path.stat().st_mode & 0o777 for path in paths}


def test_a_first_model_follows_the_umask(saved):
    assert modes(saved.iterdir()) == {0o644}


@pytest.mark.parametrize(("mode", "report"), [(0o600, None), (0o640, "mine.html"), (0o664, None)])
def test_fitting_again_keeps_the_mode(run, saved, rating_world, tmp_path, mode, report):
    rating_world.tables["log"].head(1500).write_csv(tmp_path / "log.csv")
    for file in saved.iterdir():
        file.chmod(mode)
    options = ["--report", saved / report] if report else []
    assert run("fit", tmp_path / "log.csv", "--method", "naive", "--out", saved, *options).code == 0
    assert (saved / (report or "evenhand-report.html")).exists()
    assert modes(saved.iterdir()) == {mode}


def test_the_most_private_old_file_counts(saved):
    next(saved.glob("users-*")).chmod(0o600)
    eh.WMF().fit(LOG).save(saved)
    assert modes(saved.iterdir()) == {0o600}


def test_what_a_killed_save_left_does_not_count(saved):
    (saved / f"scorer-{'0' * 16}.safetensors").touch(0o600)
    eh.WMF().fit(LOG).save(saved)
    assert modes([saved / "model.json", *saved.glob("*.parquet")]) == {0o644}


def test_files_are_private_while_they_are_written(saved, monkeypatch):
    for file in saved.iterdir():
        file.chmod(0o600)
    seen, touch = set(), Path.touch

    def look(*_):
        seen.update(modes(saved.iterdir()))

    monkeypatch.setattr(Path, "touch", lambda *given, **named: look(touch(*given, **named)))
    monkeypatch.setattr(os, "fsync", look)
    eh.WMF().fit(LOG).save(saved)
    assert seen == {0o600}


def test_a_private_empty_folder_is_private_during_the_save(tmp_path, monkeypatch):
    (tmp_path / "model").mkdir(0o700)
    seen = set()
    monkeypatch.setattr(folder, "flush", lambda file: seen.update(modes([file.parent])))
    eh.Naive().fit(LOG).save(tmp_path / "model")
    assert seen | modes([tmp_path / "model"]) == {0o700}


@needs_root
def test_the_owner_and_the_group_are_kept(saved):
    for file in saved.iterdir():
        os.chown(file, 1234, 5678)
        file.chmod(0o640)
    eh.WMF().fit(LOG).save(saved)
    assert {(file.stat().st_uid, file.stat().st_gid) for file in saved.iterdir()} == {(1234, 5678)}
    assert modes(saved.iterdir()) == {0o640}


@needs_root
def test_another_group_does_not_inherit_the_old_groups_rights(saved, monkeypatch):
    def refuse(*_):
        raise PermissionError

    for file in saved.iterdir():
        os.chown(file, -1, 5678)
        file.chmod(0o640)
    monkeypatch.setattr(os, "chown", refuse)
    eh.WMF().fit(LOG).save(saved)
    assert modes(saved.iterdir()) == {0o600}


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.parquet", "a.xlsx", "a.json"])
def test_a_table_keeps_its_mode(tmp_path, name):
    (path := tmp_path / name).touch()
    path.chmod(0o660)
    writing.write_table(pl.DataFrame(LOG), path)
    assert modes([path]) == {0o660}


def test_a_checkpoint_keeps_its_mode(click_world, tmp_path):
    log, path = click_world.tables["log"].head(400), tmp_path / "checkpoint"
    eh.DeepFM(epochs=1, patience=0, checkpoint=path).fit(log)
    path.chmod(0o640)
    before = path.read_bytes()
    eh.DeepFM(epochs=2, patience=0, checkpoint=path).fit(log)
    assert path.read_bytes() != before
    assert modes([path]) == {0o640}


def test_an_exports_vocabulary_is_as_private_as_its_graph(saved, tmp_path):
    (tmp_path / "model.onnx").touch(0o600)
    assert modes(eh.export(eh.load(saved), tmp_path / "model.onnx")) == {0o600}


def test_a_held_plan_is_as_private_as_its_ledger(tmp_path):
    (tmp_path / "ledger.db").touch(0o600)
    ledger = eh.group.Ledger(tmp_path / "ledger.db", "us")
    ledger.hold(eh.group.plan({"film": ["Up", "Alien"], "Ann": [5, 1], "Bob": [1, 5]}))
    assert modes(tmp_path.glob("*.plan")) == {0o600}

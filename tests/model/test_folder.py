import json
import subprocess
import sys

import pytest

import evenhand as eh
from evenhand.model.storage import folder

LOG = {"user": [1, 1, 2, 2, 3], "item": [1, 2, 1, 3, 2], "rating": [5, 1, 4, 2, 3]}


@pytest.fixture
def saved(tmp_path):
    eh.Naive().fit(LOG).save(tmp_path / "model")
    return tmp_path / "model"


def test_saving_again_replaces_the_model_and_keeps_other_files(saved):
    (saved / "notes.txt").write_text("mine")
    count = len(list(saved.iterdir()))
    eh.WMF().fit(LOG).save(saved)
    assert eh.load(saved).about.method == "wmf"
    assert len(list(saved.iterdir())) == count
    assert (saved / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["thesis.txt", "model.json"])
def test_other_folders_are_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(eh.InputError, match="not an Evenhand model"):
        eh.Naive().fit(LOG).save(tmp_path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(name, "{}")]


@pytest.mark.parametrize("flushes", [2, 5])
def test_a_kill_in_mid_save_leaves_the_old_model(saved, flushes):
    script = f"""
import os, evenhand as eh
calls = []
os.fsync = lambda _: os._exit(9) if calls.append(1) or len(calls) == {flushes} else None
eh.load({str(saved)!r}).returning("pandas").save({str(saved)!r})
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert eh.load(saved).about.kind == "polars"


def test_a_full_disk_leaves_nothing_behind(saved, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    before = sorted(saved.parent.rglob("*"))
    monkeypatch.setattr(folder, "flush", full)
    for path in (saved, saved.with_name("new")):
        with pytest.raises(OSError, match="No space"):
            eh.WMF().fit(LOG).save(path)
    assert sorted(saved.parent.rglob("*")) == before


def test_any_truncated_file_is_reported(saved):
    for file in saved.iterdir():
        whole = file.read_bytes()
        file.write_bytes(whole[:-9])
        with pytest.raises(eh.InputError, match="damaged"):
            eh.load(saved)
        file.write_bytes(whole)


def test_a_newer_format_asks_for_an_upgrade(saved):
    manifest = saved / "model.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": folder.VERSION + 1}))
    with pytest.raises(eh.InputError, match="Upgrade"):
        eh.load(saved)

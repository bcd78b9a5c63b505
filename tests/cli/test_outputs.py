"""No output destroys an input or a model."""

import os
import shutil
from pathlib import Path

import polars as pl
import pytest

import evenhand as eh
from evenhand.io.writing import write_table


@pytest.fixture(scope="module")
def study(rating_world):
    return eh.fit(rating_world.tables["log"].head(1500), "naive")


@pytest.fixture(scope="module")
def originals(study, rating_world, tmp_path_factory):
    folder, log = tmp_path_factory.mktemp("originals"), rating_world.tables["log"].head(1500)
    for name in ("model", "other"):
        study.model.save(folder / name)
        eh.report(study, folder / name / "evenhand-report.html")
    for name in ("log.csv", "runs/estimators.csv", "parts/a.parquet", "outside.parquet"):
        write_table(log, folder / name)
    shutil.copy(folder / "log.csv", folder / "log.html")
    shutil.copy(Path(__file__).parents[1] / "stored/v1/service.db", folder / "runs/random.csv")
    return folder


@pytest.fixture(autouse=True)
def here(originals, tmp_path, monkeypatch):
    shutil.copytree(originals, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    links = {
        "link.csv": "log.csv",
        "shortcut": "parts",
        "parts/b.parquet": "../outside.parquet",
        "graph.vocabulary.json": "other/model.json",
        "dangling.csv": "new.csv",
    }
    for name, target in links.items():
        Path(name).symlink_to(target)
    os.link("log.csv", "twin.csv")


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def data_file(model):
    return next(Path(model).glob("users-*.parquet"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("weights log.csv --out link.csv", "input file"),
        ("weights link.csv --out log.csv", "input file"),
        ("weights log.csv --out twin.csv", "input file"),
        ("weights ~/log.csv --out log.csv", "input file"),
        ("rules log.csv --out log.csv", "input file"),
        ("audit log.html --out log.html", "input file"),
        ("fit log.html --out new --report log.html", "input file"),
        ("fit log.csv --users {own} --out model", "input file"),
        ("fit log.csv --out new.html --report new.html", "both name"),
        ("recommend model --exclude log.csv --out log.csv", "input file"),
        ("group --model model --members 1,2 --ledger new.csv --name us --out new.csv", "input file"),
        ("group --model model --members 1,2 --ledger new.csv --name us --out dangling.csv", "input file"),
        ("simulate runs/estimators.csv --out runs", "input file"),
        ("collect runs/random.csv --out runs", "input file"),
        ("weights parts --out outside.parquet", "input file"),
        ("weights parts --out parts/a.parquet", "input folder"),
        ("weights parts --out shortcut/deep/new.parquet", "input folder"),
        ("fit shortcut --out parts/model", "input folder"),
        ("simulate parts --out parts", "input folder"),
        ("recommend model --out model/model.json", "belongs to the model"),
        ("score model log.csv --out {other}", "belongs to the model"),
        ("weights log.csv --out other/model.json", "belongs to the model"),
        ("export model --out {own}", "belongs to the model"),
        ("export model --out graph.onnx", "belongs to the model"),
        ("audit log.csv --out other/evenhand-report.html", "belongs to the model"),
        ("fit log.csv --out model --report other/evenhand-report.html", "belongs to the model"),
    ],
)
def test_it_is_refused_before_any_work(run, line, message):
    before = contents()
    outcome = run(*line.format(own=data_file("model"), other=data_file("other")).split())
    assert (outcome.code, outcome.out) == (2, "")
    assert outcome.err.startswith("Error:")
    assert message in outcome.err
    assert contents() == before


@pytest.mark.parametrize(
    "line",
    [
        "recommend model --out model/lists.csv",
        "recommend model --out model.json",
        "export model --out model/factors.parquet",
        "fit log.csv --method naive --out model",
        "fit log.csv --method naive --out model --report model/evenhand-report.html",
        "simulate log.csv --draws 2 --out .",
    ],
)
def test_other_outputs_work_again_and_again(run, line):
    assert [run(*line.split()).code for _ in range(2)] == [0, 0]
    assert len(eh.load("model").recommend(1)) == 10


def test_python_refuses_a_models_own_files(study):
    before = contents()
    for write in (
        lambda: eh.export(study.model, data_file("other")),
        lambda: eh.export(study.model, "graph.onnx"),
        lambda: eh.report(study, "other/model.json"),
        lambda: eh.report(study, "other/evenhand-report.html"),
        lambda: write_table(pl.DataFrame({"a": [1]}), "other/model.json"),
    ):
        with pytest.raises(eh.InputError, match="belongs to the model"):
            write()
    assert contents() == before

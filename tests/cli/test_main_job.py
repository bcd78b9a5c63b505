import subprocess
import sys

import polars as pl
import pytest

import evenhand as eh


@pytest.fixture(scope="module")
def files(rating_world, tmp_path_factory):
    folder = tmp_path_factory.mktemp("world")
    rating_world.write(folder)
    (folder / ".simulated").unlink()
    eh.Naive().fit(folder / "log.csv").save(folder / "model")
    return folder


def test_fit_score_and_recommend(run, files, tmp_path):
    model = tmp_path / "model"
    fitted = run(
        "fit",
        files / "log.csv",
        "--random",
        files / "random.csv",
        "--out",
        model,
        "--method",
        "ips",
        "--json",
    )
    assert [one["method"] for one in fitted.json["candidates"]] == ["naive", "ips", "popular"]
    assert fitted.json["log"]["feedback"] == "ratings"
    assert "outcome = rating" in fitted.err
    assert run("score", model, files / "truth.csv", "--out", tmp_path / "scores.parquet").code == 0
    assert pl.read_parquet(tmp_path / "scores.parquet").equals(eh.load(model).score(files / "truth.csv"))
    listed = run("recommend", model, "--for", "3", "--for", "nobody", "-k", 2)
    assert pl.read_csv(listed.out.encode())["fallback"].to_list() == [False, False, True, True]
    assert "fallback" in listed.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit {0}/nothing.csv --out {1}/m", "no file"),
        ("fit {0}/log.csv --out {0}", "not an Evenhand model"),
        ("fit {0}/log.csv --out {1}/m --set factor=3", "Did you mean 'factors'"),
        ("fit {0}/log.csv --out {1}/m --set factors=-1", "factors=-1"),
        ("fit {0}/log.csv --out {1}/m --method isp", "ips"),
        ("fit {0}/log.csv --out {1}/m --column user", "KEY=VALUE"),
        ("recommend {0}", "no model"),
        ("recommend {0}/model --out {1}/lists.doc", ".parquet"),
        ("score {0}/model {0}/log.csv --out {0}/log.csv", "input file"),
        ("demo --out {0}", "would overwrite"),
    ],
)
def test_faults_exit_with_2_and_one_message(run, files, tmp_path, arguments, message):
    outcome = run(*(word.format(files, tmp_path) for word in arguments.split()))
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err
    assert not list(tmp_path.iterdir())


def test_ids_stay_text_on_a_terminal_and_in_a_workbook(run, tmp_path, monkeypatch):
    ids = ["[red]x", "=1+1", "{=2}", "\x1b[2J"]
    eh.Naive().fit({"user": ["a"] * 4, "item": ids, "rating": [1, 2, 3, 4]}).save(tmp_path / "m")
    run("recommend", tmp_path / "m", "--for", "b", "--out", tmp_path / "lists.xlsx")
    assert set(ids[:3]) < set(pl.read_excel(tmp_path / "lists.xlsx")["item"])
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    shown = run("recommend", tmp_path / "m", "--for", "b").out
    assert "[red]x" in shown
    assert ids[3] not in shown


def test_the_demo_beats_the_naive_fit_on_the_truth(run, tmp_path):
    result = run("demo", "--out", tmp_path, "--json").json
    assert result["truth"][result["chosen"]]["mse"] < result["truth"]["naive"]["mse"]
    assert len(eh.load(tmp_path / "model").recommend("0")) == 10


def test_help_loads_nothing_heavy():
    script = "import sys, evenhand.cli; print({'numpy', 'polars', 'numba', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"

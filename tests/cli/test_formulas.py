"""Text for people cannot run in a spreadsheet, and what programs read stays exact."""

import csv
import io

import polars as pl
import pytest

import evenhand as eh
from evenhand.io.writing import write_table


def rows_of(text, separator=","):
    return list(csv.DictReader(io.StringIO(text, newline=""), delimiter=separator))


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_formulas_get_an_apostrophe_and_numbers_do_not(tmp_path, dtype):
    formulas = ["=1+1", "+A1", "-1+2", "@SUM(A1)", " =1", "\tx", "\rx", "＝1", "-5\n=1"]
    others = ["-5", "+1.5e-3", "-1,234.5", "-.5", "-5%", "a=b", "'=1", None]
    cells = pl.Series(formulas + others, dtype=dtype)
    frame = pl.DataFrame({"item": cells, "=a": cells, "'=a": -1})
    write_table([frame[:3], frame[3:]], tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == ["item", "'=a", "'=a"]
    assert rows == [[one, f"'{one}", "-1"] for one in formulas] + [
        [one or "", one or "", "-1"] for one in others
    ]


@pytest.mark.parametrize("name", [None, "lists.csv", "lists.tsv", "lists.parquet"])
def test_titles(run, tmp_path, name):
    log = {"user": ["a", "a"], "item": ["=x", "-y"], "rating": [5, 1]}
    items = {"item": ["=x", "-y"], "title": ["=1+1", "-5"]}
    eh.Naive().fit(eh.read(log, items=items)).save(tmp_path / "model")
    outcome = run(
        "recommend", tmp_path / "model", "--for", "@me", *(["--out", tmp_path / name] if name else [])
    )
    if name == "lists.parquet":
        assert set(pl.read_parquet(tmp_path / name)["title"]) == {"=1+1", "-5"}
        return
    rows = rows_of(
        (tmp_path / name).read_text() if name else outcome.out, "\t" if name == "lists.tsv" else ","
    )
    assert {(row["user"], row["item"], row["title"]) for row in rows} == {
        ("@me", "=x", "'=1+1"),
        ("@me", "-y", "-5"),
    }


def test_a_plan(run, write, tmp_path):
    scores = write("user,item,score\n=Ann,=Up,5\n=Ann,Heat,1\n@Bob,Heat,5\n@Bob,Jaws,1\n")
    assert run("group", "--scores", scores, "--out", tmp_path / "plan.csv").code == 0
    row = next(row for row in rows_of((tmp_path / "plan.csv").read_text()) if row["item"] == "=Up")
    assert (row["title"], row["serves"][:5], row["imputed"]) == ("'=Up", "'=Ann", "'@Bob")


def test_weights_keeps_roles_and_features_exact(run, write):
    log = write(
        "who,title,rating,device,=note,id,weight,change\n"
        "=a,+x,-2,@tv,=1+1,=2,=3,-5\n=a,y,2,pc,fine,b,c,1\nb,y,1,pc,fine,b,c,1\n"
    )
    outcome = run("weights", log, "--column", "user=who", "--column", "feature=device")
    assert list(rows_of(outcome.out)[0].items())[:8] == [
        ("who", "=a"),
        ("title", "+x"),
        ("rating", "-2"),
        ("device", "@tv"),
        ("'=note", "'=1+1"),
        ("id", "'=2"),
        ("weight_given", "'=3"),
        ("change", "-5"),
    ]

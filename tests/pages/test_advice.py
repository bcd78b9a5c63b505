"""The command that each report advises works, and never leaves the user with a worse model."""

import html
import re
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand import worlds
from tests.searches import search_log


def logs(name):
    """A log's tables, and the options that it needs."""
    rated = worlds.make("ratings", users=200, items=60, per_user=15, random_rows=500, conformity=0.5).tables
    shown = worlds.make("position", users=40, items=30, lists=500, slots=3).tables["log"]
    log = rated["log"]
    return {
        "ratings with a sample": ({"log": log, "random": rated["random"], "users": rated["users"]}, []),
        "odd names": (
            {"log": log.rename({"user": "the who", "rating": "it's worth"})},
            ["--column", "user=the who", "--column", "outcome=it's worth"],
        ),
        "events": (
            {
                "log": log.select(
                    "user",
                    "item",
                    event=pl.when(pl.col("rating") > 3).then(pl.lit("zap")).otherwise(pl.lit("view")),
                )
            },
            ["--event", "zap=4"],
        ),
        "clicks": ({"log": shown.with_columns(time=pl.int_range(pl.len()))}, []),
        "searches": (
            {"log": search_log(300).drop("truth")},
            ["--column", "feature=price", "--column", "feature=kind"],
        ),
    }[name]


def commands_in(page):
    text = re.sub("</?span>", "", Path(page).read_text())
    return [shlex.split(html.unescape(one)) for one in re.findall(r'class="command">(.*?)<', text)]


def folder_of(model):
    return {file.name: file.read_bytes() for file in Path(model).iterdir()}


@pytest.mark.parametrize("name", ["ratings with a sample", "odd names", "events", "clicks", "searches"])
def test_following_the_advice(run, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tables, options), arguments = logs(name), ["my log.csv"]
    for role, table in tables.items():
        table.write_csv("my log.csv" if role == "log" else f"{role}.csv")
        arguments += [] if role == "log" else [f"--{role}", f"{role}.csv"]
    arguments += options
    audit = run("audit", *arguments, "--out", "audit.html")
    fit, *others = commands_in("audit.html")
    assert fit == ["evenhand", "fit", *arguments, "--out", "model"]
    assert f"Next: {shlex.join(fit)}" in audit.out
    fitted = run(*fit[1:])
    best, judged = (
        folder_of("model"),
        run("evaluate", *arguments, "--model", "model", "--json").json["summary"],
    )
    for words in {
        *map(tuple, [*others, *commands_in("model/evenhand-report.html"), shlex.split(judged["command"])])
    }:
        outcome = run(*words[1:])
        assert outcome.code == 0, (words, outcome.err)
        if words[1] == "sample" and name != "searches":
            asked = pl.read_csv(words[-1])
            asked.with_columns(
                pl.Series(
                    asked.columns[-1],
                    np.arange(len(asked)) % 2 * (1 + 3 * (name == "odd names")) + (name == "odd names"),
                )
            ).write_csv(words[-1])
            again = run(*shlex.split(outcome.out.partition("Then: evenhand")[2]), "--plain")
            assert again.code == 0, again.err
    assert folder_of("model") == best
    again = run("evaluate", "my log.csv", "--model", "model", "--json").json["summary"]["command"]
    assert set(options) <= set(shlex.split(again))
    for text in (audit.out, fitted.out):
        assert len(re.findall(r"\.(?: (?=[A-Z])|$)", text.partition("\n")[0])) == 3


@pytest.mark.parametrize(
    "log",
    [
        search_log(100).select("item", "list", "click"),
        {"user": [1, 1, 2], "item": [1, 2, 3], "rating": [1, 5, 3]},
    ],
)
def test_a_sample_comes_back_to_a_log_with_few_users_or_none(log, tmp_path):
    pairs = eh.sample(log, seed=0).pairs
    answers = pairs.with_columns(
        pl.Series(pairs.columns[-1], np.arange(len(pairs)) % 2 + ("user" in pairs.columns))
    )
    eh.report(eh.fit(eh.read(log, random=answers)), tmp_path / "report.html")
    assert "random sample of" in (tmp_path / "report.html").read_text()


def test_unknowns_give_their_real_cause():
    clicks = eh.audit(logs("clicks")[0]["log"])
    assert clicks.of_status("unknown")[0].bias == "selection"
    assert "40 users" in clicks["habit"].sentence
    assert not clicks["conformity"].applies
    tables = logs("ratings with a sample")[0]
    assert (
        "A larger random sample"
        in eh.fit(eh.read(tables["log"], random=tables["random"][:10]), "ips").verdict
    )


def test_a_report_keeps_no_password():
    from evenhand.io.arguments import provenance_of
    from evenhand.io.reader import Reader

    words = provenance_of(
        Reader(),
        "https://127.0.0.1/log.csv?token=secret",
        {},
        "postgresql://ann:secret@127.0.0.1/shop",
        eh.read({"user": [1], "item": [1]}).schema,
    ).words
    assert words == ("https://127.0.0.1/log.csv",)

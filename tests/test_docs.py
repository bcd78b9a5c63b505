"""The manual's examples run, its links lead somewhere, and its tables and reference pages are filled in."""

import re
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from docs.generate import PAGES
from evenhand.model import registry
from tests.searches import search_log

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, languages="sh|python"):
    return re.findall(rf"^```({languages})\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.fixture
def readers_files(rating_world, click_world, tmp_path, monkeypatch):
    tables, clicks = rating_world.tables, click_world.tables["log"].head(4000)
    user, item = np.indices(rating_world.truth.shape).reshape(2, -1)
    files = {name: tables[name] for name in ("random", "users", "items")} | {
        "ratings": tables["log"],
        "today": tables["log"].head(50).with_columns(pl.col("user") + 1000),
        "friends": tables["social"],
        "clicks": clicks,
        "scores": pl.DataFrame({"user": user, "item": item, "score": rating_world.truth.ravel() / 2 + 1}),
        "explored": clicks.with_columns(propensity=1 / 40),
        "searches": search_log(300).drop("truth"),
        "new-searches": search_log(300, seed=1).drop("truth"),
        "results": search_log(5, seed=2).drop("truth", "click", "position"),
        "titles": tables["items"].select("item", title=pl.format("Robots in Winter {}", "item")),
        "policy": pl.DataFrame({"item": [0, 1], "probability": 0.5}),
    }
    for name, table in files.items():
        table.write_csv(tmp_path / f"{name}.csv")
    (tmp_path / "films.csv").write_text(examples(ROOT / "docs/groups.md", "text")[0][1])
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "page",
    [page for page in MANUAL if examples(page) and page.stem != "tutorials"],
    ids=lambda page: page.name,
)
def test_examples_run(page, readers_files, run, monkeypatch):
    monkeypatch.setattr(registry, "_METHODS", registry.methods())  # an example may register a method
    names = {}
    for language, code in examples(page):
        if language == "python":
            exec(code, names)
        for line in code.splitlines() if language == "sh" else ():
            program, *arguments = shlex.split(line, comments=True)
            outcome = run(*arguments)
            assert (program, outcome.code) == ("evenhand", 0), f"{line}\n{outcome.err}"


@pytest.mark.parametrize("page", [*MANUAL, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_lead_somewhere_and_tables_are_filled(page):
    text = page.read_text(encoding="utf-8")
    assert [
        link for link in re.findall(r"\]\((?!https:)([\w./]+)", text) if not (page.parent / link).exists()
    ] == []
    assert "-->\n<!-- end" not in text


@pytest.mark.parametrize("name", PAGES)
def test_the_reference_is_current(name):
    assert (ROOT / "docs" / name).read_text(encoding="utf-8") == PAGES[name](), "run: make docs"

"""Options that several commands share."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from evenhand.cli.terminal import remark
from evenhand.errors import InputError, listing

if TYPE_CHECKING:
    from evenhand.data.log import Log
    from evenhand.data.schema import Schema

LogFile = Annotated[Path, Argument(metavar="LOG", help="The log: CSV, Parquet, JSON Lines or xlsx.")]
ModelFolder = Annotated[Path, Argument(metavar="MODEL", help="A folder that 'evenhand fit' wrote.")]
Random = Annotated[Path | None, Option(metavar="FILE", help="Outcomes of items assigned at random.")]
Users = Annotated[Path | None, Option(metavar="FILE", help="A table of user features.")]
Items = Annotated[Path | None, Option(metavar="FILE", help="A table of item features and titles.")]
Social = Annotated[Path | None, Option(metavar="FILE", help="Links: user, friend and perhaps weight.")]
Columns = Annotated[
    list[str] | None, Option("--column", metavar="ROLE=NAME", help="The column of a role. Repeatable.")
]
Feedback = Annotated[
    str | None, Option(metavar="KIND", help="ratings, impressions or positives, if not as detected.")
]
Threshold = Annotated[
    float | None, Option(metavar="X", help="Read outcomes from X up as clicks, others as none.")
]
Settings = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="A setting. Repeatable.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="The random seed.")]
Length = Annotated[int, Option("-k", min=1, metavar="N", help="The length of a list.")]
OutTable = Annotated[
    Path | None, Option("--out", metavar="FILE", help="Write here: .csv, .parquet, .jsonl or .xlsx.")
]
Popularity = Annotated[float | None, Option(metavar="0..1", help="Favour little-known items by this much.")]
Floors = Annotated[
    list[str] | None,
    Option(
        "--floor",
        metavar="[CATEGORY=]SHARE",
        help="A least share of slots; bare, a fraction of each catalogue share.",
    ),
]
FloorsBy = Annotated[
    str | None, Option(metavar="COLUMN", help="The item column for floors, such as a provider.")
]
Explore = Annotated[
    float, Option(min=0, max=1, metavar="SHARE", help="Fill this share of the slots at random.")
]
Cluster = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on this Ray cluster, or on a 'local' one.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]


def assignments(given: list[str] | None, option: str) -> list[tuple[str, str]]:
    for one in given or ():
        if "=" not in one:
            raise InputError(f"{option} takes KEY=VALUE, but {one!r} has no '='.")
    return [(key.strip(), value) for key, _, value in (one.partition("=") for one in given or ())]


def settings(given: list[str] | None, option: str = "--set") -> dict[str, Any]:
    def parsed(value: str) -> Any:
        try:
            return json.loads("null" if value.lower() == "none" else value)
        except ValueError:
            return value

    return {key: parsed(value) for key, value in assignments(given, option)}


def read_log(log: Path, columns: list[str] | None, known: Schema | None = None, **tables: Any) -> Log:
    """Read the log, and show how it was understood. `known` is the schema of a model that will meet it."""
    from evenhand.io.reader import Reader
    from evenhand.io.reading import read_with
    from evenhand.io.roles import Roles

    named = assignments(columns, "--column")
    roles: dict[str, Any] = dict(named) | {"feature": [name for role, name in named if role == "feature"]}
    result = read_with(Reader(replace(Roles.of(roles), known=known), **tables), log)
    summary = result.summary()
    people = "" if result.anonymous else f"{summary['users']:,} users and "
    sample = f", with a random sample of {summary['random_rows']:,}" if result.random else ""
    mapping = ", ".join(f"{role} = {name}" for role, name in result.columns.items())
    remark(
        f"Read {len(result):,} {result.feedback} of {people}{summary['items']:,} items{sample} ({mapping})."
    )
    if result.schema.unused:
        remark(f"Unused columns: {listing(result.schema.unused, 8)}. Use one with --column feature=NAME.")
    if result.social is not None:
        remark(result.notes[-1])
    return result


def check_report(path: Path | None) -> None:
    if path is not None and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report is a web page, so its name must end in .html, not {path.name}.")


def reranking(popularity: float | None, floors: list[str] | None, by: str | None) -> dict[str, Any]:
    """The re-rankers' options that were given."""
    dial = floors[0] if floors and len(floors) == 1 and "=" not in floors[0] else None
    given = {"popularity": popularity, "floors": dial or settings(floors, "--floor") or None, "floors_by": by}
    return {key: value for key, value in given.items() if value is not None}

"""Options that several commands share."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from evenhand.addresses import shown
from evenhand.errors import InputError

ModelFolder = Annotated[Path, Argument(metavar="MODEL", help="A folder that 'evenhand fit' wrote.")]
Users = Annotated[str | None, Option(metavar="FILE", help="A table of user features.")]
Items = Annotated[str | None, Option(metavar="FILE", help="A table of item features and titles.")]
Columns = Annotated[
    list[str] | None, Option("--column", metavar="ROLE=NAME", help="The column of a role. Repeatable.")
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


def conditions(given: list[str] | None) -> dict[str, list[str]]:
    wanted: dict[str, list[str]] = {}
    for one in given or ():
        if not (parts := re.fullmatch(r"(.+?)\s*(<=|>=|!=|<|>|=)\s*(.*)", one, re.S)):
            raise InputError(
                f"--where takes COLUMN=VALUE or a comparison such as 'price<20', and not {one!r}."
            )
        wanted.setdefault(parts[1].strip(), []).append(parts[2].removeprefix("=") + parts[3])
    return wanted


def settings(given: list[str] | None, option: str = "--set") -> dict[str, Any]:
    def parsed(value: str) -> Any:
        try:
            return json.loads("null" if value.lower() == "none" else value)
        except ValueError:
            return value

    return {key: parsed(value) for key, value in assignments(given, option)}


def check_report(path: Path | None) -> None:
    if path is not None and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report is a web page, so its name must end in .html, not {shown(path)}.")


def reranking(popularity: float | None, floors: list[str] | None, by: str | None) -> dict[str, Any]:
    """The re-rankers' options that were given."""
    dial = floors[0] if floors and len(floors) == 1 and "=" not in floors[0] else None
    given = {"popularity": popularity, "floors": dial or settings(floors, "--floor") or None, "floors_by": by}
    return {key: value for key, value in given.items() if value is not None}

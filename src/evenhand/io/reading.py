"""`read`: a log and its side tables, joined into one `Log`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

from evenhand.data.log import BaseLog, Log
from evenhand.data.schema import Feedback, Schema
from evenhand.errors import InputError
from evenhand.executor import cluster
from evenhand.io.access import noted_audience, noting_sources
from evenhand.io.arguments import provenance_of
from evenhand.io.frames import Source
from evenhand.io.pairs import id_list
from evenhand.io.reader import Reader
from evenhand.io.roles import Roles
from evenhand.io.sources import queried
from evenhand.io.text import reading_text_as


def read(
    log: Source,
    *,
    random: Source | None = None,
    users: Source | None = None,
    items: Source | None = None,
    social: Source | None = None,
    columns: Mapping[str, str | int | Sequence[str] | None] | None = None,
    feedback: Feedback | None = None,
    threshold: float | None = None,
    events: Mapping[str, float] | None = None,
    unrated: float | str | Sequence[float | str] | None = None,
    ignore: str | Sequence[str] = (),
    separator: str | None = None,
    encoding: str | None = None,
    connection: Any = None,
) -> Log:
    """Read and check a log. Each table is a path, a glob, a list of those, a data frame or a sparse matrix.

    Args:
        log: One row for each rating, impression or positive action.
        random: Outcomes of items that were assigned at random.
        users: A user id, then features.
        items: An item id, then features and perhaps a title.
        social: A user, a friend and perhaps a weight.
        columns: The column of each role whose name is unusual. None switches a role off.
        feedback: The kind of log, if the outcome's values would mislead.
        threshold: Turns outcomes into clicks: 1 from this value up, else 0.
        events: The weight of each event that is unusual, or that should weigh otherwise.
        unrated: The outcome or outcomes that mean "not rated". "none" says that no other does.
        ignore: Columns to leave out, of any table.
        separator: Of text files, if not as detected.
        encoding: Of text files that are not UTF-8, if not as detected.
        connection: An open database connection, a URI or a SQLite file. A table may then be a SELECT query.

    >>> read({"userId": [1, 1, 2], "movieId": [7, 8, 7], "stars": [4, 2, 5]})
    Log(3 ratings, 2 users, 2 items; user=userId, item=movieId, outcome=stars)
    """
    roles = Roles.of(columns, **choices(events, unrated, ignore))
    tables = {"random": random, "users": users, "items": items, "social": social}
    with reading_text_as(separator, encoding):
        reader = Reader(roles, feedback=feedback, threshold=threshold)
        return read_with(reader, log, tables, connection)


def choices(
    events: Mapping[str, Any] | None,
    unrated: float | str | Sequence[float | str] | None,
    ignore: str | Sequence[str],
) -> dict[str, Any]:
    """As the fields of `Roles`."""
    for name, weight in (events or {}).items():
        if not isinstance(weight, Real) or not abs(float(weight)) < 1e6:
            raise InputError(
                f"The weight of the event {name!r} must be a number such as 3 or -10, not {weight!r}."
            )
    return {
        "events": {str(name): float(weight) for name, weight in (events or {}).items()},
        "unrated": [] if unrated is None else [str(one) for one in id_list(unrated)],
        "ignored": [ignore] if isinstance(ignore, str) else [str(name) for name in ignore],
    }


@noting_sources()
def read_with(
    reader: Reader, log: Source, tables: Mapping[str, Any], connection: Any, rows: Any = None
) -> Log:
    """On a cluster the result is a `ShardedLog`, which `fit` and `audit` take in a `Log`'s place.

    `rows` stand in for `log`, if its query has been run already.
    """
    source = queried(log, connection) if rows is None else rows
    own = replace(reader, **{name: queried(table, connection) for name, table in tables.items()})
    found = cluster().read(source, own) if cluster() else own.read(source)
    provenance = provenance_of(reader, log, tables, connection, found.schema)
    return replace(found, provenance=replace(provenance, audience=noted_audience()))


def as_any_log(log: BaseLog | Source) -> BaseLog:
    return log if isinstance(log, BaseLog) else read(log)


def as_log(log: BaseLog | Source, known: Schema | None = None) -> Log:
    """With all of its rows on this machine. A table is read through `known`, the schema of a model's log."""
    return log.local() if isinstance(log, BaseLog) else Reader(Roles(known=known)).read(log)

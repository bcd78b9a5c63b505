"""`read`: a log and its side tables, joined into one `Log`."""

from collections.abc import Mapping, Sequence

from evenhand.data.log import BaseLog, Log
from evenhand.data.schema import Feedback, Schema
from evenhand.executor import cluster
from evenhand.io.frames import Source
from evenhand.io.reader import Reader
from evenhand.io.roles import Roles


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
) -> Log:
    """Read and check a log. Each table is a path, or a pandas, Polars or Arrow frame.

    Args:
        log: One row for each rating, impression or positive action.
        random: Outcomes of items that were assigned at random.
        users: A user id, then features.
        items: An item id, then features and perhaps a title.
        social: A user, a friend and perhaps a weight.
        columns: The column of each role whose name is unusual. None switches a role off.
        feedback: The kind of log, if the outcome's values would mislead.
        threshold: Turns outcomes into clicks: 1 from this value up, else 0.

    >>> read({"userId": [1, 1, 2], "movieId": [7, 8, 7], "stars": [4, 2, 5]})
    Log(3 ratings, 2 users, 2 items; user=userId, item=movieId, outcome=stars)
    """
    return read_with(Reader(Roles.of(columns), random, users, items, social, feedback, threshold), log)


def read_with(reader: Reader, log: Source) -> Log:
    """On a cluster the result is a `ShardedLog`, which `fit` and `audit` take in a `Log`'s place."""
    return cluster().read(log, reader) if cluster() else reader.read(log)


def as_any_log(log: BaseLog | Source) -> BaseLog:
    return log if isinstance(log, BaseLog) else read(log)


def as_log(log: BaseLog | Source, known: Schema | None = None) -> Log:
    """With all of its rows on this machine. A table is read through `known`, the schema of a model's log."""
    return log.local() if isinstance(log, BaseLog) else Reader(Roles(known=known)).read(log)

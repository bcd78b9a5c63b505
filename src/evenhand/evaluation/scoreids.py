"""Which columns of a table of scores say whose score each is, and for what: the user, the query and the item."""

import numpy as np
import polars as pl

from evenhand.data.cells import parse_numbers
from evenhand.data.csr import pair_keys
from evenhand.data.log import Log
from evenhand.errors import InputError, command
from evenhand.io.roles import Roles, is_usual, missing_role, plain, query_columns, usual_names
from evenhand.io.table import Table

_OF_EXPLORING = {"list", "propensity", "random", "fallback"}


class UnreadQueryError(InputError):
    """The scores go by a column that the log has too, but that was not read as the log's lists."""

    def __init__(self, column: str, where: str) -> None:
        self.column = column
        super().__init__(
            f"The scores in {where} go by query, but the log's column {column!r} was not read as one. "
            f"Pass {command('--column', f'list={column}')} (in Python, columns={{'list': {column!r}}})."
        )


def id_columns(table: Table, log: Log) -> dict[str, str]:
    """The column of the item, and of the user and the list where both the table and the log have those."""
    roles = ["item"] if log.anonymous else ["user", "item"]
    if table.headed:
        ids = Roles(log.columns).find(roles, table.names, table.where, strict=False)
        if "item" in ids and (query := _query_column(table, ids, log)):
            ids["list"] = query
    else:
        ids = dict(zip(roles, table.names, strict=False))
        if (
            log.anonymous
            and len(table.names) > 2
            and _holds_lists(table, table.names[0], table.names[1], log)
        ):
            ids = {"list": table.names[0], "item": table.names[1]}
    needed = ["item"] if "list" in ids else roles  # the log knows whose each list was
    if missing := [role for role in needed if role not in ids]:
        raise missing_role(missing[0], table.names, table.where, can_name=False)
    return ids


def unread_query(table: Table, log: Log) -> str | None:
    """The log's column of queries, if the table has one too and the log's lists are not those."""
    if "list" in log.schema.switched_off or not query_columns(table.names, None):
        return None
    others = [name for name in (*log.schema.unused, *log.schema.features) if name not in log.schema.ignored]
    return next(iter(query_columns(others, None)), None)


def _query_column(table: Table, ids: dict[str, str], log: Log) -> str | None:
    if "list" not in log.columns:
        return None
    free = [name for name in table.names if name not in ids.values()]
    if set(table.names) >= _OF_EXPLORING and not _holds_lists(table, "list", ids["item"], log):
        free.remove("list")  # `recommend --explore` made up those names
    named = query_columns(free, log.columns.get("list"))
    # The log may have another column of queries, beside its lists.
    named = [name for name in named if name not in log.schema.unused]
    named = [name for name in named if name == log.columns["list"] or name not in log.schema.features]
    if len(named) > 1:
        named = [name for name in named if _holds_lists(table, name, ids["item"], log)] or named
    if named:
        return named[0]

    # Under any other name, such as `topic`, it is known by its values.
    head = table.head(free)
    numeric = {name for name in free if not parse_numbers(head[name])[1].any()}
    for name in free:
        is_taken = is_usual(name) and plain(name) not in ("id", *usual_names("user"))
        is_logs_own = name in log.schema.unused or name in log.schema.features
        may_be_query = not is_taken and not is_logs_own and bool(numeric - {name})
        if may_be_query and _holds_lists(table, name, ids["item"], log):
            return name
    return None


def _holds_lists(table: Table, name: str, items: str, log: Log) -> bool:
    """Whether, for most of the table's first items that the log knows, this column gives a list that held them."""
    head = table.head([name, items])
    dtype = head[name].dtype
    if log.lists is None or log.rows.list is None or dtype.is_nested() or dtype == pl.Object:
        return False
    lists = log.lists.encode(head[name])
    item = log.items.encode(head[items])
    known = (lists >= 0) & (item >= 0)
    logged = pl.Series(pair_keys(log.rows.list, log.rows.item)).implode()
    matches = pl.Series(pair_keys(lists[known], item[known])).is_in(logged).sum()
    return bool(matches > np.count_nonzero(item >= 0) / 2)

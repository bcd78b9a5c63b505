"""The store's lists, written out as a log, and pruned once they are."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from time import time
from typing import Any

import polars as pl

from evenhand.data.audience import PRIVATE
from evenhand.errors import InputError
from evenhand.io.writing import write_table
from evenhand.serve.retention import delete_expired_clicks
from evenhand.serve.store import FORMAT

_COLUMNS = {
    "list": str,
    "user": str,
    "item": str,
    "position": int,
    "click": int,
    "propensity": float,
    "time": float,
}
_HEADERS = tuple(
    ",".join(name for name in _COLUMNS if name != left_out).encode() for left_out in ("", "user")
)
PRUNED_AT_ONCE = 2_000  # lists, so that the service's own writes never wait long


def collect(store: Path, folder: Path, settle: float = 0.0, prune: bool = False) -> dict[str, int]:
    """Write log.csv and random.csv, leaving out lists of the last `settle` seconds, whose clicks may yet come."""
    if not FORMAT.query(
        store, "SELECT 1"
    ):  # one that was pruned gives empty files, so that a daily job goes on
        raise InputError(f"{store} holds no lists. Collect some with: evenhand serve MODEL --explore 0.1")
    for name in ("log", "random"):
        _check_target(store, folder / f"{name}.csv")
    counts = {"log": 0, "random": 0}

    def counted(name: str, batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        for batch in batches:
            counts[name] += len(batch)
            yield batch

    with FORMAT.explained(store), closing(FORMAT.connect(store)) as database:
        if prune:
            with FORMAT.transaction(database, store):
                pass  # it brings an older store up to date
        database.row_factory = None
        with database:
            database.execute("BEGIN")  # both files from one moment
            settled = "SELECT DISTINCT list FROM shown WHERE time <= ?"
            database.execute(f"CREATE TEMP TABLE exported AS {settled}", [time() - settle])
            has_features = FORMAT.version_of(database, store) >= 3
            last_click = prune and database.execute("SELECT max(number) FROM clicks").fetchall()[0][0]
            for name in counts:
                batches = counted(name, _batches(database, name == "random", has_features))
                write_table(batches, folder / f"{name}.csv", audience=PRIVATE)
        return counts | ({"pruned": _prune(database, store, last_click or 0)} if prune else {})


def _check_target(store: Path, path: Path) -> None:
    """An earlier export is replaced only while the store still holds its lists, of which the oldest comes first."""
    if not path.exists():
        return
    with path.open("rb") as file:
        header, first = file.readline(2**16), file.readline(200).partition(b",")[0].decode(errors="replace")
    if not header.startswith(_HEADERS):
        raise InputError(
            f"That would overwrite {path}, which is not an earlier export. Choose another folder."
        )
    if first and not FORMAT.query(store, "SELECT 1 FROM shown WHERE list = ?", [first]):
        raise InputError(
            f"That would overwrite {path}, whose lists are no longer in the store. Choose another folder."
        )


def _batches(database: sqlite3.Connection, only_random: bool, has_features: bool) -> Iterator[pl.DataFrame]:
    has_users = database.execute("SELECT 1 FROM shown WHERE user != '' LIMIT 1").fetchall()
    keys = "SELECT DISTINCT key FROM features, json_each(features.json) ORDER BY key"
    names = [name for (name,) in database.execute(keys) if name not in _COLUMNS] if has_features else []
    features, source = ("json", "shown LEFT JOIN features USING (list, item)") if names else ("NULL", "shown")
    cursor = database.execute(
        f"SELECT {', '.join(_COLUMNS)}, {features} FROM {source} "
        "WHERE list IN exported AND random >= ? ORDER BY list, position",
        [only_random],
    )
    # Among users, each visitor with no id is somebody else.
    user = pl.when(pl.col("user") == "").then("visitor " + pl.col("list")).otherwise("user")
    while True:
        batch = pl.DataFrame(cursor.fetchmany(100_000), _COLUMNS | {"json": str}, orient="row")
        texts = batch.drop_in_place("json")
        values = [json.loads(text or "{}") for text in texts] if names else []
        batch = batch.with_columns(
            pl.Series(name, [_cell(row.get(name)) for row in values], pl.String) for name in names
        )
        yield batch.with_columns(user=user) if has_users else batch.drop("user")
        if len(batch) < 100_000:
            return


def _cell(value: Any) -> str | None:
    if isinstance(value, list) and all(isinstance(one, str) for one in value):
        return "|".join(value)
    return value if value is None or isinstance(value, str) else json.dumps(value)


def _prune(database: sqlite3.Connection, store: Path, last_click: int) -> int:
    """Delete the exported lists, but for those that were clicked meanwhile. Returns how many went."""
    pruned = 0
    for start in range(0, database.execute("SELECT count(*) FROM exported").fetchall()[0][0], PRUNED_AT_ONCE):
        lists = (
            "SELECT list FROM exported WHERE rowid BETWEEN ? AND ? "
            "EXCEPT SELECT list FROM clicks WHERE number > ?"
        )
        values = [start + 1, start + PRUNED_AT_ONCE, last_click]
        with FORMAT.transaction(database, store):
            pruned += len(database.execute(lists, values).fetchall())
            for table in ("shown", "features"):
                database.execute(f"DELETE FROM {table} WHERE list IN ({lists})", values)
    with FORMAT.transaction(database, store):
        delete_expired_clicks(database, last_click)
    return pruned

"""Forgetting users and items in a model's folder and in the service's store. It does not need FastAPI."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from evenhand.addresses import cause_of
from evenhand.errors import InputError, joined, listing
from evenhand.group.ledger import members_among
from evenhand.model.forgetting import Forgotten, forget_in_folder
from evenhand.model.loading import load
from evenhand.model.updating.forgetting import without_ids
from evenhand.serve.store import FORMAT

OUT_OF_REACH = (
    "The original logs. Giving them to fit or update again brings the rows back.",
    "Earlier exports, and the folders that collect wrote.",
    "Backups and other copies of the model or the store.",
    "Reports that were written outside the model's folder.",
    "The groups' ledger.",
)
_NAMED = "user IN temp.users OR item IN temp.items"


@dataclass(frozen=True)
class Erased:
    """The ids that the store held, and how many of its rows went."""

    users: list[str]
    items: list[str]
    rows: int


@dataclass
class Receipt:
    """What was done. `model` and `store` are None if there is none, or if it is among the `failures`."""

    model: Forgotten | None = None
    store: Erased | None = None
    failures: list[str] = field(default_factory=list)
    not_reached: list[str] = field(default_factory=lambda: list(OUT_OF_REACH))

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def check_ids(ids: Sequence[str]) -> None:
    for one in ids:
        if not one:  # in the store, it stands for every visitor who has no id
            raise InputError("An id cannot be empty. Give the id as the log spells it.")
        try:
            one.encode()
        except UnicodeEncodeError:
            raise InputError(f"The id {one!r} is not valid Unicode text. Give it in UTF-8.") from None


def _failure(what: str, error: InputError | OSError) -> str:
    cause = str(error)
    if isinstance(error, OSError):
        file = f": {error.filename}" if error.filename else ""
        cause = f"{error.strerror or cause_of(error)}{file}."
    return f"Forgetting in the {what} was not completed. {cause}"


def forget_in_model(receipt: Receipt, path: Path, users: Sequence[str], items: Sequence[str]) -> None:
    """A failure is noted and not raised, since it is no reason to leave the rows in the store."""
    path = path.expanduser()
    try:
        if path.is_dir() and not os.access(path, os.W_OK):
            receipt.model = _forget_in_read_only(path, users, items)
        else:
            receipt.model = forget_in_folder(path, users, items)
    except (InputError, OSError) as error:
        receipt.failures.append(_failure("model", error))


def _forget_in_read_only(path: Path, users: Sequence[str], items: Sequence[str]) -> Forgotten:
    """It succeeds if the model holds none of the ids, as with a guest."""
    _, forgotten = without_ids(load(path), users, items)
    if held := [*forgotten.users, *forgotten.items]:
        raise InputError(
            f"{path} is read-only, so it still holds {listing(map(repr, held))}. "
            "Make it writable, or run evenhand forget where it is."
        )
    return forgotten


def forget_in_store(receipt: Receipt, path: Path, users: Sequence[str], items: Sequence[str]) -> None:
    try:
        if path.exists():
            receipt.store = erase(path, users, items)
    except (InputError, OSError) as error:
        receipt.failures.append(_failure("store", error))


def look_in_ledger(receipt: Receipt, path: Path, users: Sequence[str]) -> None:
    """It is only read. Members choose their own names, so the same name may be somebody else's."""
    try:
        members = members_among(path, users)
    except (InputError, OSError):
        receipt.not_reached.append(f"The ledger {path} could not be read, so it may name them.")
        return
    if members:
        receipt.not_reached.append(f"The ledger {path} still has {joined(map(repr, members))} as a member.")


def erase(path: Path, users: Sequence[str], items: Sequence[str]) -> Erased:
    """Delete these users' and items' rows from a store, and leave none of their bytes in its files.

    The other slots of an item's lists keep their positions and propensities, which say what was shown.
    """
    check_ids([*users, *items])
    with FORMAT.explained(path), closing(FORMAT.connect(path)) as database:
        for table, ids in (("users", users), ("items", items)):
            database.execute(f"CREATE TEMP TABLE {table} (id TEXT PRIMARY KEY)")
            database.executemany(f"INSERT OR IGNORE INTO temp.{table} VALUES (?)", [(one,) for one in ids])
        with FORMAT.transaction(database, path):
            erased = _delete(database)
        # Even if no row was found: pruning or an interrupted attempt may have left the id in free space.
        FORMAT.scrub(database, path)
    return erased


def _delete(database: sqlite3.Connection) -> Erased:
    # No index leads to a user's slots, so they are looked for only once.
    database.execute(f"CREATE TEMP TABLE found AS SELECT list, user, item FROM shown WHERE {_NAMED}")
    rows = 0
    for table in ("shown", "features"):
        slots = "SELECT list, item FROM temp.found"
        rows += database.execute(f"DELETE FROM {table} WHERE (list, item) IN ({slots})").rowcount
    for table in ("clicks", "guests"):
        database.execute(f"INSERT INTO temp.found SELECT NULL, user, item FROM {table} WHERE {_NAMED}")
        rows += database.execute(f"DELETE FROM {table} WHERE {_NAMED}").rowcount
    if rows:
        # This raises the schema's version, at which every running service reads the store afresh.
        database.execute("CREATE TABLE forgetting (signal)")
        database.execute("DROP TABLE forgetting")
    users = database.execute("SELECT id FROM temp.users WHERE id IN (SELECT user FROM temp.found)").fetchall()
    items = database.execute("SELECT id FROM temp.items WHERE id IN (SELECT item FROM temp.found)").fetchall()
    return Erased([row["id"] for row in users], [row["id"] for row in items], rows)

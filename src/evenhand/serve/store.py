"""What the service keeps: the lists that it showed, the clicks on them, and guests' ratings."""

from __future__ import annotations

import asyncio
import json
import os
import sqlite3
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from time import time
from typing import Any, NamedTuple, TypeAlias

from evenhand.io.database import FileFormat, StorageError
from evenhand.serve.scales import Scale, inferred_scales

BUSY_MILLISECONDS = 5_000  # for another process's write; it also bounds the time that stopping takes
# Forgetting rewrites the file, so the wait grows with its size. A disk is expected to be faster than this.
REWRITTEN_BYTES_A_SECOND = 20_000_000
GuestRow = tuple[str, str, float, str, float, float]  # user, item, rating, and the rating's scale
ROWS_AT_ONCE = 140  # within the 999 values that any build of SQLite takes
Write: TypeAlias = "Callable[[sqlite3.Connection], Any] | Shown"

_SHOWN = """CREATE TABLE shown (
            list TEXT NOT NULL, item TEXT NOT NULL, user TEXT NOT NULL, position INTEGER NOT NULL,
            propensity REAL NOT NULL, random INTEGER NOT NULL, time REAL NOT NULL, click INTEGER NOT NULL DEFAULT 0,
            PRIMARY KEY (list, item)) WITHOUT ROWID"""
_GUESTS = """CREATE TABLE guests (
    user TEXT NOT NULL, item TEXT NOT NULL, rating REAL NOT NULL,
    feedback TEXT NOT NULL, low REAL NOT NULL, high REAL NOT NULL, PRIMARY KEY (user, item))"""
# Feedback in the order of its arrival, by which each process learns what the others were told.
_CLICKS = """CREATE TABLE clicks (
    number INTEGER PRIMARY KEY AUTOINCREMENT, list TEXT, user TEXT NOT NULL, item TEXT NOT NULL,
    click INTEGER NOT NULL, time REAL NOT NULL)"""
_FEATURES = """CREATE TABLE features (
    list TEXT NOT NULL, item TEXT NOT NULL, json TEXT NOT NULL, PRIMARY KEY (list, item)) WITHOUT ROWID"""
_RATE = "INSERT OR REPLACE INTO guests VALUES (?,?,?,?,?,?)"
_CLICK = "INSERT INTO clicks (list, user, item, click, time)"


def with_scales(rows: Sequence[sqlite3.Row]) -> list[GuestRow]:
    """Version 1 stored a rating without its scale."""
    scales = inferred_scales([(row["user"], row["rating"]) for row in rows])
    return [(row["user"], row["item"], row["rating"], *scales[row["user"]]) for row in rows]


def _add_scales(database: sqlite3.Connection) -> None:
    rows = with_scales(database.execute("SELECT * FROM guests ORDER BY rowid").fetchall())
    database.execute("DROP TABLE guests")
    database.execute(_GUESTS)
    database.executemany(_RATE, rows)


def _add_clicks_and_features(database: sqlite3.Connection) -> None:
    database.execute(_CLICKS)
    database.execute(_FEATURES)
    database.execute(f"{_CLICK} SELECT list, user, item, click, time FROM shown WHERE click ORDER BY time")


FORMAT = FileFormat(
    "service log",
    application=0x45485356,
    version=3,
    statements=(_SHOWN, _GUESTS, _CLICKS, _FEATURES),
    migrations={1: _add_scales, 2: _add_clicks_and_features},
)


class Shown(NamedTuple):
    rows: list[tuple[Any, ...]]
    features: list[tuple[str, str, str]]


def _insert(database: sqlite3.Connection, shown: list[Shown]) -> None:
    """Many rows to a statement, since after each one this thread must wait for its turn in the interpreter."""
    values = list(chain.from_iterable(chain.from_iterable(one.rows for one in shown)))
    for start in range(0, len(values), 7 * ROWS_AT_ONCE):
        some = values[start : start + 7 * ROWS_AT_ONCE]
        database.execute(
            f"INSERT INTO shown VALUES {','.join(['(?,?,?,?,?,?,?,0)'] * (len(some) // 7))}", some
        )
    if features := [row for one in shown for row in one.features]:
        database.executemany("INSERT INTO features VALUES (?,?,?)", features)


class Clicked(NamedTuple):
    is_news: bool  # and not a retry
    random: bool


class Store:
    """A write returns once it is on disk. Writes that arrive together share one transaction."""

    def __init__(self, path: Path) -> None:
        self.path, self._thread = path.absolute(), ThreadPoolExecutor(1)
        self._waiting: list[tuple[Write, asyncio.Future[Any]]] = []
        self._is_committing = False
        self._database: sqlite3.Connection | None = None
        self._inode: int | None = None
        self._size = 0
        self._has_failed = False
        self._busy_milliseconds = 0

    async def show(self, rows: list[tuple[Any, ...]], features: Sequence[tuple[str, str, str]] = ()) -> None:
        await self._write(Shown(rows, list(features)))

    async def click(self, list_id: str, item: str, clicked: bool) -> Clicked | None:
        """None if that item was not in that list. Setting a flag is the same however often it is retried."""

        def write(database: sqlite3.Connection) -> Clicked | None:
            slot = "WHERE list = ? AND item = ?"
            for row in database.execute(f"SELECT * FROM shown {slot}", [list_id, item]).fetchall():
                if row["click"] != clicked:
                    database.execute(f"UPDATE shown SET click = ? {slot}", [clicked, list_id, item])
                    database.execute(
                        f"{_CLICK} VALUES (?,?,?,?,?)", [list_id, row["user"], item, clicked, time()]
                    )
                return Clicked(row["click"] != clicked, bool(row["random"]))
            return None

        return await self._write(write) if self._inode or self.path.exists() else None

    async def pick(self, user: str, item: str, clicked: bool) -> None:
        """A click that belongs to no logged list."""
        row = [None, user, item, clicked, time()]
        await self._write(lambda database: database.execute(f"{_CLICK} VALUES (?,?,?,?,?)", row).rowcount)

    async def rate(self, rows: list[tuple[str, str, float]], scale: Scale) -> None:
        await self._write(
            lambda database: database.executemany(_RATE, [(*row, *scale) for row in rows]).rowcount
        )

    async def delete_clicks(self, numbers: list[int]) -> None:
        query = "DELETE FROM clicks WHERE number IN (SELECT value FROM json_each(?))"
        await self._write(lambda database: database.execute(query, [json.dumps(numbers)]).rowcount)

    def fault(self) -> str | None:
        """Why a write would not be kept, if it would not."""
        return self._file_fault() or ("the last write to the store failed" if self._has_failed else None)

    async def recover(self) -> None:
        """Try a write after one has failed. An unhealthy service gets no requests that would."""
        if not self._file_fault() and self._has_failed:
            with suppress(StorageError, OSError):
                await self._write(
                    lambda database: database.execute(f"PRAGMA user_version = {FORMAT.version}").rowcount
                )

    def close(self) -> None:
        self._waiting.clear()  # nobody is left to be told that they were kept
        self._thread.shutdown()
        if self._database:
            self._database.close()

    def _file_fault(self) -> str | None:
        # SQLite goes on writing to a deleted file, and reports success.
        inode = None
        with suppress(OSError):
            facts = self.path.stat()
            inode = facts.st_ino
            self._size = facts.st_size
        if self._inode not in (None, inode):
            return "the store has been deleted or replaced, so the service must be restarted"
        self._inode = inode
        nearest = (
            self.path if inode else next(folder for folder in self.path.parents if os.access(folder, os.F_OK))
        )
        is_writable = os.access(nearest, os.W_OK) and os.access(
            self.path.parent if inode else f"{nearest}/", os.W_OK
        )
        return None if is_writable else "the store cannot be written"

    def _write(self, write: Write) -> asyncio.Future[Any]:
        self._waiting.append((write, done := asyncio.get_running_loop().create_future()))
        if not self._is_committing:
            self._start_commit()
        return done

    def _start_commit(self) -> None:
        batch, self._waiting, self._is_committing = self._waiting, [], True
        commit = asyncio.wrap_future(self._thread.submit(self._commit, [write for write, _ in batch]))
        commit.add_done_callback(partial(self._committed, [done for _, done in batch]))

    def _committed(self, waiters: list[asyncio.Future[Any]], commit: asyncio.Future[list[Any]]) -> None:
        error, self._is_committing = commit.exception(), False
        self._has_failed = isinstance(error, StorageError | OSError)
        for number, done in enumerate(waiters):
            if not done.cancelled():
                done.set_exception(error) if error else done.set_result(commit.result()[number])
        if self._waiting:
            self._start_commit()

    def _set_busy_timeout(self, database: sqlite3.Connection) -> None:
        milliseconds = BUSY_MILLISECONDS + 1000 * (self._size // REWRITTEN_BYTES_A_SECOND)
        if milliseconds != self._busy_milliseconds:
            database.execute(f"PRAGMA busy_timeout = {milliseconds}")
            self._busy_milliseconds = milliseconds

    def _commit(self, writes: list[Write]) -> list[Any]:
        if self._database is None and not self._file_fault():
            with FORMAT.writing(self.path):
                self._database = FORMAT.connect(self.path)
            with FORMAT.explained(self.path):
                self._database.execute(
                    "PRAGMA journal_mode = WAL"
                )  # so that readers do not hold up the service
        if (fault := self._file_fault()) or self._database is None:
            raise StorageError(f"Nothing was recorded: {fault}.")
        self._set_busy_timeout(self._database)
        with FORMAT.transaction(self._database, self.path):
            _insert(self._database, [write for write in writes if isinstance(write, Shown)])
            # A cursor must not outlive this thread's turn: freeing it resets a statement that may be in use.
            return [None if isinstance(write, Shown) else write(self._database) for write in writes]

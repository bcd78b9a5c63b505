"""What the service keeps: the lists that it showed, the clicks on them, and guests' ratings."""

from __future__ import annotations

import asyncio
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from time import time
from typing import Any

import polars as pl

from evenhand.errors import InputError
from evenhand.io.database import FileFormat
from evenhand.io.writing import write_table
from evenhand.serve.scales import Scale, inferred_scales

GuestRow = tuple[str, str, float, str, float, float]  # user, item, rating, and the rating's scale
_GUESTS = """CREATE TABLE guests (
    user TEXT NOT NULL, item TEXT NOT NULL, rating REAL NOT NULL,
    feedback TEXT NOT NULL, low REAL NOT NULL, high REAL NOT NULL, PRIMARY KEY (user, item))"""
_RATE = "INSERT OR REPLACE INTO guests VALUES (?,?,?,?,?,?)"


def _with_scales(rows: Sequence[sqlite3.Row]) -> list[GuestRow]:
    """Version 1 stored a rating without its scale."""
    scales = inferred_scales([(row["user"], row["rating"]) for row in rows])
    return [(row["user"], row["item"], row["rating"], *scales[row["user"]]) for row in rows]


def _add_scales(database: sqlite3.Connection) -> None:
    rows = _with_scales(database.execute("SELECT * FROM guests ORDER BY rowid").fetchall())
    database.execute("DROP TABLE guests")
    database.execute(_GUESTS)
    database.executemany(_RATE, rows)


FORMAT = FileFormat(
    "service log",
    application=0x45485356,
    version=2,
    statements=(
        """CREATE TABLE shown (
            list TEXT NOT NULL, item TEXT NOT NULL, user TEXT NOT NULL, position INTEGER NOT NULL,
            propensity REAL NOT NULL, random INTEGER NOT NULL, time REAL NOT NULL, click INTEGER NOT NULL DEFAULT 0,
            PRIMARY KEY (list, item)) WITHOUT ROWID""",
        _GUESTS,
    ),
    migrations={1: _add_scales},
)
_EXPORTED = {
    "list": str,
    "user": str,
    "item": str,
    "position": int,
    "click": int,
    "propensity": float,
    "time": float,
}
MOST_GUEST_ROWS = 100_000
Write = Callable[[sqlite3.Connection], sqlite3.Cursor]


class Store:
    """A write returns once it is on disk. Writes that arrive together share one transaction."""

    def __init__(self, path: Path) -> None:
        self.path, self._thread = path, ThreadPoolExecutor(1)
        self._waiting: list[tuple[Write, asyncio.Future[Any]]] = []
        self._writer: asyncio.Task[None] | None = None
        self._database: sqlite3.Connection | None = None

    def guests(self) -> list[GuestRow]:
        """The latest ratings. Reading them also shows early that the file is usable."""
        latest = "SELECT * FROM guests ORDER BY rowid DESC"
        rows = FORMAT.query(self.path, f"{latest} LIMIT ?", [MOST_GUEST_ROWS])
        if rows and "feedback" not in dict(rows[0]):
            return _with_scales(FORMAT.query(self.path, latest))[:MOST_GUEST_ROWS]
        return [tuple(row) for row in rows]

    async def show(self, rows: list[tuple[Any, ...]]) -> None:
        await self._write(
            lambda database: database.executemany("INSERT INTO shown VALUES (?,?,?,?,?,?,?,0)", rows)
        )

    async def click(self, list_id: str, item: str, clicked: bool) -> bool:
        """Whether that item was in that list. Setting a flag is the same however often it is retried."""
        update = "UPDATE shown SET click = ? WHERE list = ? AND item = ?"
        return bool(await self._write(lambda database: database.execute(update, [clicked, list_id, item])))

    async def rate(self, rows: list[tuple[str, str, float]], scale: Scale) -> None:
        await self._write(lambda database: database.executemany(_RATE, [(*row, *scale) for row in rows]))

    def close(self) -> None:
        self._thread.shutdown()
        if self._database:
            self._database.close()

    async def _write(self, write: Write) -> Any:
        self._waiting.append((write, done := asyncio.get_running_loop().create_future()))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._drain())
        return await done

    async def _drain(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, []
            commit = asyncio.wrap_future(self._thread.submit(self._commit, [write for write, _ in batch]))
            await asyncio.wait([commit])
            for number, (_, done) in enumerate(batch):
                if not done.cancelled():
                    done.set_exception(error) if (error := commit.exception()) else done.set_result(
                        commit.result()[number]
                    )

    def _commit(self, writes: list[Write]) -> list[int]:
        if self._database is None:
            with FORMAT.writing(self.path):
                self._database = FORMAT.connect(self.path)
            self._database.execute(
                "PRAGMA journal_mode = WAL"
            )  # so that an export does not hold up the service
        with FORMAT.transaction(self._database, self.path):
            # A cursor must not outlive this thread's turn: freeing it resets a statement that may be in use.
            return [write(self._database).rowcount for write in writes]


def collect(store: Path, folder: Path, settle: float = 0.0) -> dict[str, int]:
    """Write log.csv and random.csv, leaving out lists of the last `settle` seconds, whose clicks may be yet to come."""
    if not FORMAT.query(store, "SELECT 1 FROM shown LIMIT 1"):
        raise InputError(f"{store} holds no lists. Collect some with: evenhand serve MODEL --explore 0.1")
    for name in ("log", "random"):
        if (path := folder / f"{name}.csv").exists():
            with path.open("rb") as file:
                if file.readline(200).strip() != ",".join(_EXPORTED).encode():
                    raise InputError(
                        f"That would overwrite {path}, which is not an earlier export. Choose another folder."
                    )
    counts, until = {"log": 0, "random": 0}, time() - settle

    def batches(name: str) -> Iterator[pl.DataFrame]:
        query = f"SELECT {', '.join(_EXPORTED)} FROM shown WHERE time <= ? AND random >= ? ORDER BY list, position"
        cursor = database.execute(query, [until, name == "random"])
        while (rows := cursor.fetchmany(100_000)) or not counts[name]:
            counts[name] += len(rows)
            yield pl.DataFrame(rows, _EXPORTED, orient="row")
            if not rows:
                return

    with closing(FORMAT.connect(store)) as database:
        database.row_factory = None
        database.execute("BEGIN")  # both files from one moment
        for name in counts:
            write_table(batches(name), folder / f"{name}.csv")
    return counts

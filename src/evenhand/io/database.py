"""SQLite files that carry their format and version, and keep every write that was acknowledged."""

import os
import sqlite3
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic, sleep
from typing import Any

from evenhand.errors import InputError

BUSY_SECONDS = 60
CHECKPOINT_MILLISECONDS = 50  # for one attempt, during which other writers wait
# Closing a file drops all of the process's locks on it, so no thread may connect while another creates it.
_CREATING = threading.Lock()


class StorageError(InputError):
    """The file is at fault, not what was to be written."""


@dataclass(frozen=True)
class FileFormat:
    name: str
    application: int
    version: int
    statements: tuple[str, ...]
    # The step from each older version to the next. They run with the first write, so reading changes no file.
    migrations: Mapping[int, Callable[[sqlite3.Connection], None]] = field(default_factory=dict)

    @contextmanager
    def writing(self, path: Path) -> Iterator[sqlite3.Connection]:
        """One transaction, which creates the file and its tables if need be."""
        path.parent.mkdir(parents=True, exist_ok=True)
        with self.explained(path), closing(self.connect(path)) as database, self.transaction(database, path):
            yield database

    def query(self, path: Path, query: str, values: Sequence[Any] = ()) -> list[sqlite3.Row]:
        """A file that does not exist yet has no rows, and is not created. An older one is read as it is."""
        if not path.exists():
            return []
        with self.explained(path), closing(self.connect(path)) as database:
            database.execute("BEGIN")
            return database.execute(query, values).fetchall() if self.version_of(database, path) else []

    def connect(self, path: Path) -> sqlite3.Connection:
        """A new file is its owner's alone. SQLite gives its journal, -wal and -shm files the same mode."""
        with self.explained(path):
            with _CREATING, suppress(OSError):  # it exists, or else SQLite will say what is wrong
                Path(os.path.realpath(path)).touch(0o600, exist_ok=False)
            database = sqlite3.connect(
                path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            database.row_factory = sqlite3.Row
            # With a rollback journal, FULL leaves the journal's removal unsynced, and power loss could undo a commit.
            database.execute("PRAGMA synchronous = EXTRA")
            return database

    @contextmanager
    def transaction(self, database: sqlite3.Connection, path: Path) -> Iterator[None]:
        with self.explained(path), database:
            database.execute("BEGIN IMMEDIATE")
            version = self.version_of(database, path)
            if version == 0:
                for statement in (*self.statements, f"PRAGMA application_id = {self.application}"):
                    database.execute(statement)
            else:
                for older in range(version, self.version):
                    self.migrations[older](database)
            if version != self.version:
                database.execute(f"PRAGMA user_version = {self.version}")
            yield

    def scrub(self, database: sqlite3.Connection, path: Path) -> None:
        """Leave nothing of any deleted row in the file or in its write-ahead log. Other writers wait meanwhile.

        `secure_delete` would not reach what was deleted without it, so the file is rewritten.
        """
        remains = f"The rows are deleted, but their bytes may still be in the {self.name} {path}"
        try:
            database.execute("VACUUM")
            is_emptied = _empty_log(database)
        except sqlite3.OperationalError as error:
            raise StorageError(
                f"{remains}, which could not be rewritten: {error}. "
                "That needs free space of twice its size. Then try again."
            ) from error
        if not is_emptied:
            raise StorageError(
                f"{remains} and its -wal file, because another program is in the middle of reading it. "
                "Try again when that has finished."
            )

    def version_of(self, database: sqlite3.Connection, path: Path) -> int:
        """0 for a file that is still empty."""
        application, version = database.execute(
            "SELECT * FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if application == 0 and not database.execute("SELECT 1 FROM sqlite_master").fetchone():
            return 0
        if application != self.application:
            raise InputError(f"{path} is not an Evenhand {self.name}. Name another file.")
        if version > self.version:
            raise InputError(f"{path} was written by a newer Evenhand. Upgrade to open it.")
        return int(version)

    @contextmanager
    def explained(self, path: Path) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise StorageError(
                f"Could not use the {self.name} {path}: {error}. Nothing was changed."
            ) from error
        except sqlite3.DatabaseError as error:
            raise StorageError(
                f"{path} is damaged, or is not a {self.name} ({error}). Restore it from a copy."
            ) from error
        except UnicodeEncodeError as error:
            raise InputError(f"A name is not valid Unicode text: {error.object!r}.") from error


def _empty_log(database: sqlite3.Connection) -> bool:
    """Copy the write-ahead log into the file and cut it to nothing. False if a reader never let go of it.

    A checkpoint blocks writers while it waits for readers, so it waits briefly and often.
    """
    deadline = monotonic() + BUSY_SECONDS
    database.execute(f"PRAGMA busy_timeout = {CHECKPOINT_MILLISECONDS}")
    while True:
        database.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()  # the bulk of the work blocks nobody
        [(is_busy, _, _)] = database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        if not is_busy or monotonic() > deadline:
            return not is_busy
        sleep(4 * CHECKPOINT_MILLISECONDS / 1000)

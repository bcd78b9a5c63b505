"""What users did since the model was fitted: guests' ratings and clicks, as any process stored them."""

from __future__ import annotations

import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock

from evenhand.serve.scales import Scale
from evenhand.serve.store import FORMAT, with_scales

MOST_ROWS = 100_000  # of each kind that are read at the start
MOST_CLICKS = 100  # of one user


@dataclass(frozen=True, eq=False)
class Activity:
    """One user's, oldest first. A change makes a new one, so what was worked out from it can be kept with it."""

    ratings: Mapping[str, tuple[float, Scale]] = field(default_factory=dict)
    clicks: tuple[str, ...] = ()


_NO_ACTIVITY = Activity()


class Activities:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.by_user: dict[str, Activity] = {}
        self._lock = Lock()
        self._database: sqlite3.Connection | None = None
        self._data_version = 0
        self._schema_version = 0
        self._version = 0
        self._last_rating = 0
        self._last_click = 0
        self.catch_up()  # which also shows early that the file is usable

    def catch_up(self) -> None:
        """Read what was stored since the last call. If that is nothing, it takes microseconds."""
        if self._database is None and not self.path.exists():
            return
        with self._lock, FORMAT.explained(self.path):
            self._database = database = self._database or FORMAT.connect(self.path)
            data_version = database.execute("PRAGMA data_version").fetchall()[0][0]
            if data_version == self._data_version:
                return
            with database:
                database.execute("BEGIN")
                self._read(database)
            self._data_version = data_version

    def close(self) -> None:
        with self._lock:
            if self._database:
                self._database.close()

    def _read(self, database: sqlite3.Connection) -> None:
        by_user = self.by_user
        schema_version = database.execute("PRAGMA schema_version").fetchall()[0][0]
        # Forgetting and migrating both raise it. Rows may have gone or been renumbered, so all are read again.
        if schema_version != self._schema_version or self._version != FORMAT.version:
            self._version = FORMAT.version_of(database, self.path)
            self._last_rating = 0
            self._last_click = 0
            by_user = {}
        if self._version:
            self._read_ratings(database, by_user)
            self._read_clicks(database, by_user)
        self.by_user = by_user  # in one step, since requests read it without the lock
        self._schema_version = schema_version

    def _read_ratings(self, database: sqlite3.Connection, by_user: dict[str, Activity]) -> None:
        query = "SELECT *, rowid FROM guests WHERE rowid > ? ORDER BY rowid DESC LIMIT ?"
        limit = MOST_ROWS if self._version > 1 else -1
        rows = database.execute(query, [self._last_rating, limit]).fetchall()[::-1]
        if not rows:
            return
        scaled = with_scales(rows) if self._version == 1 else (row[:-1] for row in rows)
        given: dict[str, dict[str, tuple[float, Scale]]] = {}
        for user, item, rating, *scale in scaled:
            given.setdefault(user, {})[item] = rating, Scale(*scale)
        for user, ratings in given.items():
            old = by_user.get(user, _NO_ACTIVITY)
            _keep(by_user, user, Activity({**old.ratings, **ratings}, old.clicks))
        self._last_rating = rows[-1]["rowid"]

    def _read_clicks(self, database: sqlite3.Connection, by_user: dict[str, Activity]) -> None:
        query = "SELECT number, user, item, click FROM clicks WHERE number > ? ORDER BY number DESC LIMIT ?"
        if self._version < 3:
            query = "SELECT ?, user, item, click FROM shown WHERE click ORDER BY time DESC LIMIT ?"
        rows = database.execute(query, [self._last_click, MOST_ROWS]).fetchall()[::-1]
        if not rows:
            return
        clicks: dict[str, list[str]] = {}
        for _, user, item, clicked in rows:
            if user not in clicks:
                clicks[user] = list(by_user.get(user, _NO_ACTIVITY).clicks)
            own = clicks[user] = clicks.pop(user)  # the latest to click comes last
            if item in own:
                own.remove(item)
            if clicked:
                own.append(item)
                del own[:-MOST_CLICKS]
        for user, own in clicks.items():
            _keep(by_user, user, Activity(by_user.get(user, _NO_ACTIVITY).ratings, tuple(own)))
        self._last_click = rows[-1][0]


def _keep(by_user: dict[str, Activity], user: str, activity: Activity) -> None:
    """When there are too many users, those who were active longest ago make room, guests last."""
    by_user.pop(user, None)
    by_user[user] = activity
    if len(by_user) > 2 * MOST_ROWS:
        leaving = [name for name, one in by_user.items() if not one.ratings]
        if len(leaving) <= MOST_ROWS // 2:
            leaving = list(by_user)
        for name in leaving[: MOST_ROWS // 2]:
            del by_user[name]

"""A group's outings in SQLite: who came, what was chosen, whom it served, and what they said.

Turns are derived from that history, so an outing is one transaction and nothing can get out of step.
An outing that was undone loses its attendance and keeps its row, so that its number and token are not used again.
"""

from __future__ import annotations

import glob
import hashlib
import sqlite3
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from evenhand.arrays import Ints
from evenhand.data.audience import PRIVATE
from evenhand.data.vocabulary import id_text
from evenhand.errors import DataWarning, InputError, unknown_name
from evenhand.group.offer import Offer
from evenhand.group.plans import Plan
from evenhand.group.turns import longest_waiting, outlook
from evenhand.io.access import audience_of, note_source
from evenhand.io.database import FileFormat
from evenhand.io.writing import replacing

WINDOW = 10  # outings that count towards a member's share
GUESSED = 2  # in `served`, beside 0 and 1: a favourite, going by a guess at their score
REACTIONS = ("liked", "not-for-me")
_GROUPS = "CREATE TABLE groups (name TEXT PRIMARY KEY, json TEXT NOT NULL)"  # those that the page keeps


def _add_groups(database: sqlite3.Connection) -> None:
    database.execute(_GROUPS)


FORMAT = FileFormat(
    "ledger",
    application=0x45484C47,
    version=2,
    statements=(
        """CREATE TABLE outings (
            id INTEGER PRIMARY KEY, name TEXT NOT NULL, item TEXT NOT NULL, title TEXT NOT NULL, token TEXT,
            at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ', 'now')))""",
        "CREATE UNIQUE INDEX outings_by_name ON outings (name, token)",
        """CREATE TABLE attendance (
            outing INTEGER NOT NULL REFERENCES outings, member TEXT NOT NULL, served INTEGER NOT NULL,
            reaction TEXT, considered INTEGER, favoured TEXT, PRIMARY KEY (outing, member))""",
        _GROUPS,
    ),
    migrations={1: _add_groups},
)


@dataclass(frozen=True)
class Ledger:
    """One group's part of a ledger file. Planning and reading never change the file."""

    path: str | PathLike[str]
    name: str
    database: sqlite3.Connection | None = field(default=None, repr=False, compare=False)  # in a transaction

    @contextmanager
    def transaction(self) -> Iterator[tuple[Ledger, sqlite3.Connection]]:
        """A ledger whose reads and writes are all one step, and its connection."""
        with nullcontext(self.database) if self.database else FORMAT.writing(Path(self.path)) as database:
            yield replace(self, database=database), database

    def record(self, plan: Plan | Offer, chose: Any, *, token: str | None = None) -> int:
        """Record what the group chose, and return the outing's number. A repeated `token` records nothing new."""
        offer = plan if isinstance(plan, Offer) else plan.offer
        item = offer.resolve(chose)
        with self.transaction() as (book, database):
            if (outing := book.recorded(token, item)) is not None:
                return outing
            row = [self.name, item, offer.titles.get(item, item), token]
            outing = database.execute(
                "INSERT INTO outings (name, item, title, token) VALUES (?, ?, ?, ?)", row
            ).lastrowid
            came = [
                (
                    outing,
                    member,
                    GUESSED if item in offer.guessed.get(member, ()) else liked is None or item in liked,
                )
                for member, liked in offer.favourites.items()
            ]
            database.executemany("INSERT INTO attendance (outing, member, served) VALUES (?, ?, ?)", came)
        return int(outing or 0)

    def recorded(self, token: str | None, item: str) -> int | None:
        """The outing that has this token. If it does not hold this choice, that is an error."""
        query = "SELECT *, id IN (SELECT outing FROM attendance) AS stands FROM outings WHERE name = ? AND token = ?"
        for row in self._query(query, token) if token is not None else ():
            if not row["stands"]:
                raise InputError(
                    f"That choice, {row['title']}, has been undone. Choose again from a new list."
                )
            if row["item"] != item:
                raise InputError(
                    f"{row['title']} was already recorded for this outing. Undo that to choose another."
                )
            return int(row["id"])
        return None

    def undo(self, outing: int | None = None) -> str:
        """Take back the last choice and its feedback, and return its title. With `outing`, only if that is the last."""
        with self.transaction() as (book, database):
            if not (rows := book._attendance()):
                raise InputError("The group has no choice to undo.")
            if outing not in (None, rows[-1]["id"]):
                raise InputError(f"Only the last choice can be undone, and that is {rows[-1]['title']}.")
            database.execute("DELETE FROM attendance WHERE outing = ?", [rows[-1]["id"]])
        return str(rows[-1]["title"])

    def feedback(
        self,
        member: Any,
        *,
        reaction: str | None = None,
        considered: bool | None = None,
        favoured: Any = None,
        outing: int | None = None,
    ) -> None:
        """On an outing, by default the member's last: "liked" or "not-for-me"; were you considered; whom did it
        favour.
        """
        if reaction not in (None, *REACTIONS):
            raise unknown_name("reaction", reaction, REACTIONS)
        rows = [row for row in self._attendance() if outing in (None, row["id"])]
        if outing is not None and not rows:
            raise InputError(f"The group has no outing {outing}. It may have been undone.")
        last = {row["member"]: row["id"] for row in rows}
        for person in (member, favoured):
            if person is not None and id_text(person) not in last:
                raise unknown_name(f"member {'of that' if outing else 'with an'} outing named", person, last)
        answers = [reaction, considered, None if favoured is None else id_text(favoured)]
        with self.transaction() as (_, database):
            database.execute(
                """UPDATE attendance SET reaction = coalesce(?, reaction), considered = coalesce(?, considered),
                favoured = coalesce(?, favoured) WHERE outing = ? AND member = ?""",
                [*answers, last[id_text(member)], id_text(member)],
            )

    def copy_outings(self, name: str) -> None:
        """Take over copies of another group's outings, with their feedback."""
        with self.transaction() as (_, database):
            for (old,) in database.execute(
                "SELECT id FROM outings WHERE name = ? ORDER BY id", [name]
            ).fetchall():
                copy = "INSERT INTO outings (name, item, title, at) SELECT ?, item, title, at FROM outings WHERE id = ?"
                database.execute(
                    """INSERT INTO attendance SELECT ?, member, served, reaction, considered, favoured
                    FROM attendance WHERE outing = ? ORDER BY rowid""",
                    [database.execute(copy, [self.name, old]).lastrowid, old],
                )

    def outings(self) -> list[dict[str, Any]]:
        """Each one's number, item, title and time, and for each who came whether it served them and their reaction."""
        found: dict[int, dict[str, Any]] = {}
        for row in self._attendance():
            outing = {
                "outing": row["id"],
                "item": row["item"],
                "title": row["title"],
                "at": row["at"],
                "members": [],
            }
            came = {
                "user": row["member"],
                "served": bool(row["served"]),
                "guessed": row["served"] == GUESSED,
                "reaction": row["reaction"],
            }
            found.setdefault(row["id"], outing)["members"].append(came)
        return list(found.values())

    def waited(self, members: Sequence[str]) -> Ints:
        """For each member, the outings that they came to since the last that served them."""
        note_source(audience_of([Path(self.path)]))
        waits = _waits(self._attendance())
        absent = {name.casefold(): name for name in waits.keys() - set(members)}
        for member in members:
            if member not in waits and (twin := absent.get(member.casefold())):
                message = (
                    f"The ledger knows {twin!r}, and takes {member!r} for a newcomer. To carry turns "
                    "over, spell it as before."
                )
                warnings.warn(message, DataWarning, stacklevel=4)
        return np.array([waits.get(member, 0) for member in members], np.int64)

    def status(self, coming: Sequence[str] | None = None) -> dict[str, Any]:
        """Each member's figures over the last ten outings, who has waited longest (`next`), and the `outlook`.

        The last two are about those who are `coming`, by default those who came last time.
        """
        rows = self._attendance()
        waits, outings = _waits(rows), {row["id"]: row for row in rows}
        window = list(outings)[-WINDOW:]
        recent = [row for row in rows if row["id"] >= window[0]] if rows else []
        heard = sum(row["reaction"] is not None for row in recent)
        members = []
        for member in dict.fromkeys(row["member"] for row in recent):
            own = [row for row in recent if row["member"] == member]
            reactions = [row["reaction"] for row in own if row["reaction"]]
            answers = [row["considered"] for row in own if row["considered"] is not None]
            figures = {
                "waited": waits[member],
                "outings": len(own),
                "served": sum(row["served"] > 0 for row in own) / len(own),
                "conversion": reactions.count("liked") / len(own),
                "not_for_me": reactions.count("not-for-me") / len(own),
                "feedback_share": len(reactions) / heard if heard else None,
                "felt_considered": sum(answers) / len(answers) if answers else None,
                "seen_as_favoured": sum(row["favoured"] == member for row in recent),
            }
            members.append({"user": member, **figures})
        coming = [row["member"] for row in rows if row["id"] == window[-1]] if coming is None else coming
        own_waits = {member: waits.get(member, 0) for member in coming}
        return {
            "name": self.name,
            "outings": len(outings),
            "next": longest_waiting(own_waits),
            "outlook": outlook(own_waits),
            "last_outing": window[-1] if window else None,
            "members": members,
            "recent": [{key: outings[number][key] for key in ("item", "title", "at")} for number in window],
        }

    def hold(self, plan: Plan) -> None:
        """Keep a plan beside the ledger, so that another process can record what was chosen from it."""
        ledger = Path(self.path)
        audience = plan.audience if ledger.exists() else PRIVATE  # as a new ledger will be
        with replacing(self._held, like=[ledger], audience=audience) as draft:
            draft.write_text(plan.offer.model_dump_json(), encoding="utf-8")

    def held(self) -> Offer | None:
        try:
            return Offer.model_validate_json(self._held.read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    @property
    def _held(self) -> Path:
        digest = hashlib.sha256(self.name.encode(errors="replace")).hexdigest()[:16]
        return Path(f"{self.path}.{digest}.plan")

    def _attendance(self) -> list[sqlite3.Row]:
        query = "SELECT * FROM outings JOIN attendance ON outing = id WHERE name = ? ORDER BY id, attendance.rowid"
        return self._query(query)

    def _query(self, query: str, *values: Any) -> list[sqlite3.Row]:
        if self.database:
            return self.database.execute(query, [self.name, *values]).fetchall()
        return FORMAT.query(Path(self.path), query, [self.name, *values])


def members_among(path: Path, names: Sequence[str]) -> list[str]:
    """Those of these names that any group has as a member: in an outing, on its page or in a held plan."""
    query = "SELECT member FROM attendance"
    if FORMAT.query(path, "SELECT 1 FROM sqlite_master WHERE name = 'groups'"):
        query += " UNION SELECT key FROM groups, json_each(groups.json, '$.members')"
    members = {row[0] for row in FORMAT.query(path, query)}
    for held in path.parent.glob(f"{glob.escape(path.name)}.*.plan"):
        with suppress(FileNotFoundError, ValidationError):
            members.update(Offer.model_validate_json(held.read_bytes()).favourites)
    return [name for name in names if name in members]


def _waits(rows: Sequence[sqlite3.Row]) -> dict[str, int]:
    waits: dict[str, int] = {}
    for row in rows:
        waits[row["member"]] = 0 if row["served"] else waits.get(row["member"], 0) + 1
    return waits

"""A group's outings in SQLite: who came, what was chosen, whom it served, and what they said.

Turns are derived from that history, so an outing is one transaction and nothing can get out of step.
"""

from __future__ import annotations

import hashlib
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from evenhand.arrays import Ints
from evenhand.data.vocabulary import id_text
from evenhand.errors import unknown_name
from evenhand.group.offer import Offer
from evenhand.group.plans import Plan
from evenhand.io.database import FileFormat
from evenhand.io.writing import replacing

WINDOW = 10  # outings that count towards a member's share
REACTIONS = ("liked", "not-for-me")
FORMAT = FileFormat(
    "ledger",
    application=0x45484C47,
    version=1,
    statements=(
        """CREATE TABLE outings (
            id INTEGER PRIMARY KEY, name TEXT NOT NULL, item TEXT NOT NULL, title TEXT NOT NULL, token TEXT,
            at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ', 'now')))""",
        "CREATE UNIQUE INDEX outings_by_name ON outings (name, token)",
        """CREATE TABLE attendance (
            outing INTEGER NOT NULL REFERENCES outings, member TEXT NOT NULL, served INTEGER NOT NULL,
            reaction TEXT, considered INTEGER, favoured TEXT, PRIMARY KEY (outing, member))""",
    ),
)


@dataclass(frozen=True)
class Ledger:
    """One group's part of a ledger file. Only `record` and `feedback` change the file."""

    path: str | PathLike[str]
    name: str

    def record(self, plan: Plan | Offer, chose: Any, *, token: str | None = None) -> int:
        """Record what the group chose, and return the outing's number. A repeated `token` records nothing new."""
        offer = plan if isinstance(plan, Offer) else plan.offer
        item = offer.resolve(chose)
        with FORMAT.writing(Path(self.path)) as database:
            for (outing,) in database.execute(
                "SELECT id FROM outings WHERE name = ? AND token = ?", [self.name, token]
            ):
                return int(outing)
            row = [self.name, item, offer.titles.get(item, item), token]
            outing = database.execute(
                "INSERT INTO outings (name, item, title, token) VALUES (?, ?, ?, ?)", row
            ).lastrowid
            came = [
                (outing, member, liked is None or item in liked) for member, liked in offer.favourites.items()
            ]
            database.executemany("INSERT INTO attendance (outing, member, served) VALUES (?, ?, ?)", came)
        return int(outing or 0)

    def feedback(
        self,
        member: Any,
        *,
        reaction: str | None = None,
        considered: bool | None = None,
        favoured: Any = None,
    ) -> None:
        """On the member's last outing: "liked" or "not-for-me"; were you considered; whom did it favour."""
        if reaction not in (None, *REACTIONS):
            raise unknown_name("reaction", reaction, REACTIONS)
        last = {row["member"]: row["id"] for row in self._attendance()}
        for person in (member, favoured):
            if person is not None and id_text(person) not in last:
                raise unknown_name(f"member of {self.name!r} with an outing named", person, last)
        answers = [reaction, considered, None if favoured is None else id_text(favoured)]
        with FORMAT.writing(Path(self.path)) as database:
            database.execute(
                """UPDATE attendance SET reaction = coalesce(?, reaction), considered = coalesce(?, considered),
                favoured = coalesce(?, favoured) WHERE outing = ? AND member = ?""",
                [*answers, last[id_text(member)], id_text(member)],
            )

    def waited(self, members: Sequence[str]) -> Ints:
        """For each member, the outings that they came to since the last that served them."""
        waits = _waits(self._attendance())
        return np.array([waits.get(member, 0) for member in members], np.int64)

    def status(self) -> dict[str, Any]:
        """Who is next, and each member's figures over the last ten outings."""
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
                "served": sum(row["served"] for row in own) / len(own),
                "conversion": reactions.count("liked") / len(own),
                "not_for_me": reactions.count("not-for-me") / len(own),
                "feedback_share": len(reactions) / heard if heard else None,
                "felt_considered": sum(answers) / len(answers) if answers else None,
                "seen_as_favoured": sum(row["favoured"] == member for row in recent),
            }
            members.append({"user": member, **figures})
        longest = max((member["waited"] for member in members), default=0)
        return {
            "name": self.name,
            "outings": len(outings),
            "next": [member["user"] for member in members if longest and member["waited"] == longest],
            "members": members,
            "recent": [{key: outings[number][key] for key in ("item", "title", "at")} for number in window],
        }

    def hold(self, plan: Plan) -> None:
        """Keep a plan beside the ledger, so that another process can record what was chosen from it."""
        with replacing(self._held, like=[Path(self.path)]) as draft:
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
        return FORMAT.query(Path(self.path), query, [self.name])


def _waits(rows: Sequence[sqlite3.Row]) -> dict[str, int]:
    waits: dict[str, int] = {}
    for row in rows:
        waits[row["member"]] = 0 if row["served"] else waits.get(row["member"], 0) + 1
    return waits

"""The one form that every input takes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints, Kind, Mask
from evenhand.data.csr import pair_keys
from evenhand.data.profiles import Profiles
from evenhand.data.social import Graph
from evenhand.data.vocabulary import Vocabulary

Feedback: TypeAlias = Literal["ratings", "impressions", "positives"]

ANYONE = "anyone"  # the one user of a log with no user column
SUBSAMPLE_ROWS = 500_000


def scrambled(keys: Ints) -> Ints:
    """SplitMix64: integers that look random, but depend on the keys alone."""
    bits = keys.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))


@dataclass(frozen=True, eq=False)
class Rows:
    """Interactions as parallel arrays of codes and numbers."""

    user: Ints
    item: Ints
    outcome: Floats  # a rating; 1 or 0 for a click; for positives, 1 or a count
    conversion: Floats | None = None
    position: Ints | None = None  # an index into Log.slots, so 0 is the top
    propensity: Floats | None = None
    time: Floats | None = None
    list: Ints | None = None
    random: Mask | None = None  # marks rows whose item was drawn at random
    shuffled: Mask | None = None  # marks rows of lists that were shown in a random order
    lean: Floats | None = None  # how far the old ranker favours the pair, while a position curve is fitted
    pooled: Mask | None = None  # marks rows of the random sample that joined the log
    origin: Ints | None = None  # each row's place in the table that was read, if some were left out
    context: pl.DataFrame | None = None  # the log's own feature columns

    def __len__(self) -> int:
        return len(self.user)

    def columns(self) -> dict[str, Any]:
        """The columns that are present, by name."""
        return {f.name: column for f in fields(self) if (column := getattr(self, f.name)) is not None}

    def take(self, which: Ints | Mask) -> Rows:
        index = np.flatnonzero(which) if which.dtype == bool else which
        return Rows(**{name: column[index] for name, column in self.columns().items()})

    def pair_keys(self) -> Ints:
        """One integer for each row, equal where user and item are equal."""
        return pair_keys(self.user, self.item)

    def slot_codes(self) -> Ints:
        """Each row's position. With none, every row is in the top slot."""
        return np.zeros(len(self), np.int16) if self.position is None else self.position

    def hashed_uniforms(self, seed: int = 0) -> Floats:
        """A number in [0, 1) for each row, as if drawn at random, that row order and sharding cannot change."""
        keys = scrambled(self.pair_keys().view(np.uint64) ^ scrambled(np.array([seed])))
        if self.time is not None:
            keys = scrambled(keys ^ self.time.view(np.uint64))
        return (keys >> np.uint64(11)) / 2.0**53

    def thinned(self, share: float) -> Rows:
        """About this share of the rows."""
        if share >= 1:
            return self
        kept = []
        for start in range(0, len(self), 2**15):  # pieces that stay in the cache
            part = slice(start, start + 2**15)
            piece = Rows(self.user[part], self.item[part], self.outcome[part], time=_part(self.time, part))
            kept.append(start + np.flatnonzero(piece.hashed_uniforms(seed=2**40) < share))
        return self.take(np.concatenate(kept))

    @classmethod
    def joined(cls, parts: Sequence[Rows]) -> Rows:
        """The parts end to end, with the columns that all of them have."""
        columns = [part.columns() for part in parts]
        shared = [name for name in columns[0] if all(name in part for part in columns)]
        join: Any = {"context": lambda frames: pl.concat(frames, how="diagonal_relaxed")}
        return cls(
            **{name: join.get(name, np.concatenate)([part[name] for part in columns]) for name in shared}
        )


def _part(column: Floats | None, part: slice) -> Floats | None:
    return None if column is None else column[part]


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """An interaction log with its side tables. Make one with `evenhand.read`."""

    is_sharded: ClassVar[bool] = False

    rows: Rows
    users: Vocabulary
    items: Vocabulary
    feedback: Feedback
    random: Rows | None = None
    user_profiles: Profiles | None = None
    item_profiles: Profiles | None = None
    social: Graph | None = None
    slots: Ints | None = None  # the positions as the user wrote them, top first
    lists: Vocabulary | None = None
    columns: Mapping[str, str] = field(default_factory=dict)  # the column read for each role
    unused: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    kind: Kind = "polars"
    row_labels: Any = None  # the index of the pandas frame that was read
    threshold: float | None = None  # from which an outcome was read as a click
    stated_scale: tuple[float, float] | None = None  # where corrected outcomes may stray beyond it

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        sample = f", {len(self.random):,} random rows" if self.random else ""
        roles = ", ".join(f"{role}={name}" for role, name in self.columns.items())
        users, items = self.shape
        return f"Log({len(self):,} {self.feedback}, {users:,} users, {items:,} items{sample}; {roles})"

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.users), len(self.items)

    @property
    def anonymous(self) -> bool:
        return "user" not in self.columns

    @cached_property
    def user_counts(self) -> Ints:
        return np.bincount(self.rows.user, minlength=len(self.users))

    @cached_property
    def item_counts(self) -> Ints:
        return np.bincount(self.rows.item, minlength=len(self.items))

    @cached_property
    def subsample(self) -> Rows:
        """Enough rows to fit a small table on: all of them, unless the log is large."""
        thinned = self.rows.thinned(SUBSAMPLE_ROWS / len(self))
        # Thinning keeps or drops a pair's repeats together, which fails if there are only a few pairs.
        return thinned if len(thinned) > SUBSAMPLE_ROWS / 2 or len(self) <= SUBSAMPLE_ROWS else self.rows

    @cached_property
    def scale(self) -> tuple[float, float]:
        """The least and greatest possible outcome."""
        if self.stated_scale or self.feedback != "ratings":
            return self.stated_scale or (0.0, 1.0)
        outcomes = [rows.outcome for rows in (self.rows, self.random) if rows]
        return float(min(part.min() for part in outcomes)), float(max(part.max() for part in outcomes))

    def take(self, which: Ints | Mask) -> Log:
        """Some of the rows, with the same ids and side tables."""
        rows = self.rows
        if self.row_labels is not None and rows.origin is None:
            rows = replace(rows, origin=np.arange(len(rows)))
        return replace(self, rows=rows.take(which))

    # These four are all that code may ask of the rows if it is to work on a cluster too.

    def each_part(self, work: Callable[[Rows], Any]) -> list[Any]:
        """`work` on the rows of each run of users. On one machine there is one run."""
        return [work(self.rows)]

    def where(self, keep: Callable[[Rows], Mask]) -> Log:
        return self.take(keep(self.rows))

    def gathered(self, keep: Callable[[Rows], Mask] | None = None) -> Log:
        """Some rows, or all, on this machine."""
        return self if keep is None else self.where(keep)

    def in_one_place(self, work: Callable[[Log], Any]) -> Any:
        """`work` on the whole log, by one machine."""
        return work(self)

    def of_users(self, kept: Mask) -> Log:
        """The log of only these users, who are coded afresh."""
        code = np.cumsum(kept, dtype=np.int32) - 1

        def theirs(rows: Rows) -> Rows:
            rows = rows.take(kept[rows.user])
            return replace(rows, user=code[rows.user])

        own = self.gathered(lambda rows: kept[rows.user])
        return replace(
            own,
            rows=theirs(own.rows),
            users=Vocabulary(self.users.ids.filter(kept)),
            random=(self.random and theirs(self.random)) or None,
            user_profiles=self.user_profiles and self.user_profiles.take(np.flatnonzero(kept)),
            social=self.social and self.social.within(kept),
        )

    def extended(self, users: pl.Series, items: pl.Series) -> Log:
        """With more ids, which have no rows."""
        people, things = self.users.extended(users), self.items.extended(items)
        return replace(
            self,
            users=people,
            items=things,
            user_profiles=self.user_profiles and self.user_profiles.take(self.users.encode(people.ids)),
            item_profiles=self.item_profiles and self.item_profiles.take(self.items.encode(things.ids)),
        )

    def conversions(self) -> Log:
        """The clicked rows, with the conversion as their outcome."""
        clicked = self.rows.take(self.rows.outcome > 0)
        assert clicked.conversion is not None
        return replace(
            self, rows=replace(clicked, outcome=clicked.conversion, position=None), random=None, slots=None
        )

    def with_random(self, random: Rows | None) -> Log:
        return replace(self, random=random or None)

    def summary(self) -> dict[str, Any]:
        return {
            "rows": len(self),
            "users": int(np.count_nonzero(self.user_counts)),
            "items": int(np.count_nonzero(self.item_counts)),
            "feedback": self.feedback,
            "random_rows": len(self.random or ()),
            "columns": dict(self.columns),
            "features": self.rows.context.columns if self.rows.context is not None else [],
            "unused": list(self.unused),
            "notes": list(self.notes),
        }

    def to_frame(self, rows: Rows | None = None) -> pl.DataFrame:
        """The rows with the user's own ids, in columns named after their roles."""
        rows = self.rows if rows is None else rows
        columns = rows.columns() | {
            "user": self.users.decode(rows.user),
            "item": self.items.decode(rows.item),
        }
        if rows.position is not None and self.slots is not None:
            columns["position"] = self.slots[rows.position]
        if rows.list is not None and self.lists is not None:
            columns["list"] = self.lists.decode(rows.list)
        columns.pop("origin", None)
        context = columns.pop("context", ())
        return pl.DataFrame(columns).with_columns(*context)

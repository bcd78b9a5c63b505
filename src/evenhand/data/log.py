"""The one form that every input takes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
import polars as pl

from evenhand.arrays import Ints, Kind, Mask, counts_of
from evenhand.data.feature_types import feature_types
from evenhand.data.features import Encoder
from evenhand.data.matching import row_hashes
from evenhand.data.profiles import Profiles
from evenhand.data.provenance import Provenance
from evenhand.data.rows import Rows
from evenhand.data.schema import Feedback, Schema
from evenhand.data.social import Graph
from evenhand.data.vocabulary import Vocabulary
from evenhand.data.words import is_text
from evenhand.errors import InputError

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Result = TypeVar("Result")

ANYONE = "anyone"  # the one user of a log with no user column
MANY_REPEATS = 0.1
SUBSAMPLE_ROWS = 500_000  # enough to fit a table of a few hundred cells to within a few percent


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BaseLog(ABC):
    """A log's schema, ids and side tables, wherever its rows are. Code that takes one also runs on a cluster."""

    schema: Schema
    users: Vocabulary
    items: Vocabulary
    random: Rows | None = None  # the random sample
    passed_over: Rows | None = None  # seen, but unrated (an outcome of −∞) or disliked (of 0 or less)
    user_profiles: Profiles | None = None
    item_profiles: Profiles | None = None
    social: Graph | None = None
    lists: Vocabulary | None = None
    notes: tuple[str, ...] = ()
    kind: Kind = "polars"
    provenance: Provenance = field(default_factory=Provenance)

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def user_counts(self) -> Ints: ...

    @property
    @abstractmethod
    def item_counts(self) -> Ints: ...

    @property
    @abstractmethod
    def subsample(self) -> Rows:
        """Enough rows to fit a small table on: all of them, unless the log is large."""

    @abstractmethod
    def each_part(self, work: Callable[[Rows], Result]) -> list[Result]:
        """`work` on the rows of each run of users. On one machine there is one run."""

    @abstractmethod
    def where(self, keep: Callable[[Rows], Mask]) -> Self:
        """Some of the rows, left where they are."""

    @abstractmethod
    def gathered(self, keep: Callable[[Rows], Mask] | None = None) -> Log:
        """Some rows, or all, on this machine."""

    def local(self) -> Log:
        """This very log, for code that needs all of its rows at hand."""
        raise InputError("This needs the log on one machine. Read it outside `on_cluster`.")

    def __repr__(self) -> str:
        sample = f", {len(self.random):,} random rows" if self.random else ""
        roles = ", ".join(f"{role}={name}" for role, name in self.columns.items())
        roles += "".join(f"; {event} weighs {weight:g}" for event, weight in self.schema.events.items())
        users, items = self.shape
        return f"Log({len(self):,} {self.feedback}, {users:,} users, {items:,} items{sample}; {roles})"

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.users), len(self.items)

    @property
    def feedback(self) -> Feedback:
        return self.schema.feedback

    @property
    def columns(self) -> Mapping[str, str]:
        return self.schema.columns

    @property
    def scale(self) -> tuple[float, float]:
        return self.schema.scale

    @property
    def anonymous(self) -> bool:
        return not self.schema.has_users

    @cached_property
    def repeated_share(self) -> float:
        """Of the positives, as they were read, that repeat an item of their user's."""
        return 0.0

    @property
    def has_many_repeats(self) -> bool:
        return self.repeated_share >= MANY_REPEATS

    @property
    def sample_has_only_positives(self) -> bool:
        """Such a sample is a fair test of recall, and says nothing of how likely a positive is."""
        return self.schema.has_only_positives and self.random is not None and bool(self.random.outcome.all())

    def encoded_profiles(self) -> list[tuple[Encoder, csr_array]]:
        """The encoder and the feature matrix of the users, and then of the items."""
        sides = zip((self.user_profiles, self.item_profiles), self.shape, strict=True)
        return [one.encoded if one else (Encoder(), Encoder().encode(None, height)) for one, height in sides]

    def feature_kinds(self) -> dict[str, list[str]]:
        """The names of the features in all tables, by how they are read."""
        profiles = [one for one in (self.user_profiles, self.item_profiles) if one]
        context = self.subsample.context if self.schema.features else None
        kinds: dict[str, list[str]] = {}
        for frame in (context, *(one.frame for one in profiles)):
            for name, kind in feature_types(frame).items():
                is_words = name in [one.title for one in profiles] or (
                    frame is not None and is_text(frame[name])
                )
                kinds.setdefault("words" if is_words else kind.removesuffix("s") + "s", []).append(name)
        return kinds

    def shared_fields(self) -> dict[str, Any]:
        """All but the rows, to make a log of another kind from."""
        return {one.name: getattr(self, one.name) for one in fields(BaseLog)}

    def with_random(self, random: Rows | None) -> Self:
        return replace(self, random=random or None)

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
            unmerged=None,
            users=Vocabulary(self.users.ids.filter(kept)),
            random=(self.random and theirs(self.random)) or None,
            passed_over=(self.passed_over and theirs(self.passed_over)) or None,
            user_profiles=self.user_profiles and self.user_profiles.take(np.flatnonzero(kept)),
            social=self.social and self.social.within(kept),
        )

    def summary(self) -> dict[str, Any]:
        return {
            "rows": len(self),
            "users": int(np.count_nonzero(self.user_counts)),
            "items": int(np.count_nonzero(self.item_counts)),
            "feedback": self.feedback,
            "random_rows": len(self.random or ()),
            "columns": dict(self.columns),
            "features": list(self.schema.features),
            "events": dict(self.schema.events),
            "unused": list(self.schema.unused),
            "notes": list(self.notes),
        }


AnyLog = TypeVar("AnyLog", bound=BaseLog)


@dataclass(frozen=True, eq=False)
class Unmerged:
    """A log's positives one by one, as they were before each pair's were added up."""

    rows: Rows
    merged_count: int  # the rows that they made. A log with fewer is a part of that one


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Log(BaseLog):
    """An interaction log with its side tables, on this machine. Make one with `evenhand.read`."""

    rows: Rows
    row_labels: Any = None  # the index of the pandas frame that was read
    unmerged: Unmerged | None = None  # of positives
    actions: pl.DataFrame | None = None  # user, item, weight and any time of events whose showing it lacks

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def user_counts(self) -> Ints:
        return counts_of(self.rows.user, len(self.users))

    @cached_property
    def item_counts(self) -> Ints:
        return counts_of(self.rows.item, len(self.items))

    @cached_property
    def subsample(self) -> Rows:
        thinned = self.rows.thinned(SUBSAMPLE_ROWS / len(self))
        # Thinning keeps or drops a pair's repeats together, which fails if there are only a few pairs.
        return thinned if len(thinned) > SUBSAMPLE_ROWS / 2 or len(self) <= SUBSAMPLE_ROWS else self.rows

    @cached_property
    def repeated_share(self) -> float:
        if self.unmerged is None or self.anonymous:
            return 0.0
        events = self.unmerged.rows.take(self.unmerged.rows.outcome > 0)
        distinct = self.unmerged.merged_count
        if self.schema.events:  # a view and then a purchase is one visit
            distinct = pl.Series(row_hashes(events, events.outcome)).n_unique()
        return max(0.0, 1 - distinct / max(len(events), 1))

    def each_part(self, work: Callable[[Rows], Result]) -> list[Result]:
        return [work(self.rows)]

    def where(self, keep: Callable[[Rows], Mask]) -> Self:
        return self.take(keep(self.rows))

    def gathered(self, keep: Callable[[Rows], Mask] | None = None) -> Log:
        return self if keep is None else self.where(keep)

    def local(self) -> Log:
        return self

    def take(self, which: Ints | Mask) -> Self:
        """Some of the rows, with the same ids and side tables."""
        rows = self.rows
        if self.row_labels is not None and rows.origin is None:
            rows = replace(rows, origin=np.arange(len(rows)))
        return replace(self, rows=rows.take(which))

    def merged_from(self, events: Rows) -> Log:
        """The log, knowing that its rows were made from these events."""
        if self.schema.pairs_recur or not self.schema.has_only_positives or events is self.rows:
            return self
        return replace(self, unmerged=Unmerged(events, len(self)))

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
        rows = replace(clicked, outcome=clicked.conversion, position=None)
        return replace(self, rows=rows, random=None, schema=self.schema.changed(slots=()))

    def to_frame(self, rows: Rows | None = None) -> pl.DataFrame:
        """The rows with the user's own ids, in columns named after their roles."""
        rows = self.rows if rows is None else rows
        columns = rows.columns() | {
            "user": self.users.decode(rows.user),
            "item": self.items.decode(rows.item),
        }
        if rows.position is not None:
            columns["position"] = np.array(self.schema.slots)[rows.position]
        if rows.list is not None and self.lists is not None:
            columns["list"] = self.lists.decode(rows.list)
        columns.pop("origin", None)
        context = columns.pop("context", ())
        return pl.DataFrame(columns).with_columns(*context)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ShardedLog(BaseLog):
    """A log whose rows stay with a cluster's workers. It has no `rows`, so nothing can take a part for all."""

    @abstractmethod
    def in_one_place(self, work: Callable[[Log], Result]) -> Result:
        """`work` on the whole log, by one worker."""

    @abstractmethod
    def in_runs(
        self, side: int, runs: Sequence[slice], finish: Callable[[Rows, Any, slice], Any]
    ) -> list[Any]:
        """For each run of users (side 0) or of items, a handle to `finish` of all its rows."""

    @abstractmethod
    def train_together(self, *job: Any) -> dict[str, Any]:
        """Train a click model on all workers."""

"""The steps from tables to a `Log`. On a cluster, `records` and `encoded` run on the workers, file by file."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, get_args

import numpy as np
import polars as pl

from evenhand.data.feature_types import feature_types
from evenhand.data.log import AnyLog, Log
from evenhand.data.overlap import with_marked_rows
from evenhand.data.provenance import Provenance
from evenhand.data.repeats import without_repeats
from evenhand.data.rows import Rows
from evenhand.data.schema import Feedback, Schema
from evenhand.data.vocabulary import Vocabulary
from evenhand.errors import DataWarning, InputError, listing, unknown_name
from evenhand.io.access import noted_audience, noting_sources
from evenhand.io.columns import find_columns, ignored_before
from evenhand.io.frames import Source
from evenhand.io.links import read_links
from evenhand.io.matrices import as_rows
from evenhand.io.outcomes import meaning, outcomes_of, stray_ratings, with_rows_set_aside
from evenhand.io.profiles import ProfileTable, read_profiles
from evenhand.io.records import UNRATED, Records, loss_notes, read_records, stray_actions_note
from evenhand.io.roles import LOG_ROLES, Roles, matches
from evenhand.io.table import Table, open_table
from evenhand.io.text import reading_text_as, text_format

MOST_TYPED_IDS = 50_000  # more ids than this were made by a machine
MOST_SLOTS = 10_000


@dataclass(frozen=True)
class Reader:
    roles: Roles = field(default_factory=Roles)
    random: Source | None = None
    users: Source | None = None
    items: Source | None = None
    social: Source | None = None
    feedback: Feedback | None = None
    threshold: float | None = None
    adds: bool = False  # whether the rows are for a model that has others. It merges their repeats itself
    is_history: bool = False  # of a few users, who may have nothing but unrated rows or removals

    text_format: tuple[str | None, str | None] = field(
        default_factory=text_format.get
    )  # for a cluster's workers

    def __post_init__(self) -> None:
        if self.feedback is not None and self.feedback not in get_args(Feedback):
            raise unknown_name("kind of feedback", self.feedback, get_args(Feedback))
        for role, option in (("cohort", "users"), ("title", "items"), ("category", "items")):
            if self.roles.named.get(role) and getattr(self, option) is None:
                raise InputError(
                    f"The {role} is a column of the table of {option}. Pass that with --{option}."
                )

    @property
    def _text_format(self) -> tuple[str | None, str | None]:
        (separator, encoding), known = self.text_format, self.roles.known
        return separator, encoding or (known.encoding if known else None)

    @noting_sources()
    def read(self, source: Source) -> Log:
        records = self.records(*self.opened(source))
        with reading_text_as(*self._text_format):
            shell = replace(self.shell([records.outline()]), row_labels=records.row_labels)
        rows = encoded(records, shell)
        del records  # its arrays are as large as the log's
        if self.adds:
            return finished(replace(shell, rows=rows), 0, sets_aside=False, may_be_empty=True)
        merged = without_repeats(rows, shell.schema)
        log = finished(replace(shell, rows=merged), len(rows) - len(merged), may_be_empty=self.is_history)
        return log.merged_from(rows)

    @noting_sources()
    def read_side_tables(self) -> Log:
        """The random sample, the links and the tables of users and items, as a log with no rows of its own."""
        assert self.roles.known is not None
        with reading_text_as(*self._text_format):
            shell = self._shell([Records.none_like(self.roles.known)], [])
        return finished(shell, 0, sets_aside=False, may_be_empty=True)

    def opened(self, source: Source, like: Records | None = None) -> tuple[Table, dict[str, str]]:
        """The table of the log, or of a random sample that goes with the log `like`, and the column of each role."""
        roles, what = self.roles, "the log" if like is None else "the random sample"
        if like is not None and "user" not in like.columns:
            roles = replace(roles, named={**roles.named, "user": ""})
        with reading_text_as(*self._text_format):
            table = open_table(
                source,
                what,
                expected=[*roles.named.values(), *(roles.known.columns.values() if roles.known else ())],
            )
        table = table.without([*roles.ignored, *ignored_before(table, roles)])
        table = as_rows(table.with_zeros(roles.feature_types), roles, self.feedback)
        return table, find_columns(
            table, roles, width_of_log=len(like.columns) + len(like.unused) if like else None
        )

    def records(self, table: Table, columns: dict[str, str]) -> Records:
        return read_records(table, columns, self.roles, self.feedback, self.threshold)

    def shell(self, outlines: Sequence[Records]) -> Log:
        """The log with all but its rows, from the outline of each of its files."""
        notes = loss_notes(outlines)
        actions = [one.actions for one in outlines if one.actions is not None]
        if not self.adds:  # an update looks for their showings among the model's own rows
            return self._shell(outlines, [*notes, *stray_actions_note(sum(map(len, actions)))])
        return replace(self._shell(outlines, notes), actions=pl.concat(actions) if actions else None)

    def _shell(self, outlines: Sequence[Records], notes: list[str]) -> Log:
        first = outlines[0]
        roles = self.roles
        samples = []
        if self.random is not None:
            samples = [
                read_records(*self.opened(self.random, first), roles, first.feedback, self.threshold, first)
            ]
            notes += loss_notes(samples)
            notes += stray_actions_note(0 if samples[0].actions is None else len(samples[0].actions))
        logged = {
            role: Vocabulary.of([one.ids[role].values for one in outlines]) for role in ("user", "item")
        }
        people, things = (
            None
            if source is None
            else read_profiles(
                source, role, roles, getattr(roles.known, f"{role}_features", None), logged=logged[role]
            )
            for role, source in (("user", self.users), ("item", self.items))
        )
        links = None if self.social is None else read_links(self.social, roles)
        names = [*first.unused, *(name for table in (people, things, links) if table for name in table.names)]
        for pattern in roles.ignored:
            if not any(matches(name, [pattern]) for name in names):
                raise unknown_name("column to ignore named", pattern, [*first.columns.values(), *names])

        def vocabulary(role: str, table: ProfileTable | None, *others: tuple[pl.Series, str]) -> Vocabulary:
            sampled = [(one.ids[role].used(), one.where) for one in samples]
            return _vocabulary(
                role,
                logged[role],
                [*sampled, *([(table.ids, table.where)] if table else []), *others],
                not self.adds,
            )

        users = vocabulary(
            "user", people, *([(links.source, links.where), (links.target, links.where)] if links else [])
        )
        items, lists = (
            vocabulary("item", things),
            [one.ids["list"].used() for one in (*outlines, *samples) if "list" in one.ids],
        )
        user_profiles, item_profiles = (
            people.aligned(users) if people else None,
            things.aligned(items) if things else None,
        )
        schema = Schema(
            **meaning(
                outlines,
                samples,
                roles,
                self.feedback,
                self.threshold,
                may_be_empty=self.is_history or self.adds,
            ),
            columns=first.columns,
            slots=_slots([*outlines, *samples]),
            features=dict(first.feature_types),
            user_features=feature_types(user_profiles.frame if user_profiles else None),
            item_features=feature_types(item_profiles.frame if item_profiles else None),
            switched_off=tuple(role for role in LOG_ROLES if roles.is_off(role)),
            unused=tuple(first.unused),
            ignored=tuple(first.ignored),
            encoding=self._text_format[1],
            day_first=first.day_first,
        )
        log = Log(
            schema=schema,
            rows=Rows.empty(),
            users=users,
            items=items,
            user_profiles=user_profiles,
            item_profiles=item_profiles,
            social=links.graph(users) if links else None,
            lists=Vocabulary.of(lists) if lists else None,
            notes=(*notes, *lookalikes("user", users), *lookalikes("item", items)),
            kind=first.kind,
            provenance=Provenance(audience=noted_audience()),
        )
        return _with_sample(log, samples[0]) if samples else log


def _with_sample(log: Log, sample: Records) -> Log:
    rows = encoded(sample, log, is_random_sample=True)
    if rows.random is not None and not (rows := rows.take(rows.random)):
        raise InputError(f"No row of {sample.where} is marked as random. If all are, pass --column random=")
    rows = rows.take(rows.outcome > UNRATED)
    merged = without_repeats(rows, log.schema, is_random_sample=True)
    notes = _repeats(len(rows) - len(merged), "the random sample", "ratings")
    return replace(log, random=merged or None, notes=(*log.notes, *notes))


def encoded(records: Records, log: Log, *, is_random_sample: bool = False) -> Rows:
    numbers: dict[str, Any] = records.numbers | {
        "outcome": outcomes_of(records, log.schema, is_random_sample=is_random_sample)
    }
    if (position := numbers.pop("position", None)) is not None and log.schema.slots:
        numbers["position"] = np.searchsorted(log.schema.slots, position).astype(np.int16)
    if "list" in records.ids and log.lists is not None:
        numbers["list"] = log.lists.encode(records.ids["list"])
    user, item = log.users.encode(records.ids["user"]), log.items.encode(records.ids["item"])
    return Rows(user, item, context=records.context, **numbers)


def finished(log: AnyLog, repeats: int, *, sets_aside: bool = True, may_be_empty: bool = False) -> AnyLog:
    """`repeats` is the number of rows that were merged into others. In an event log that is the rule, and no news."""
    log, notes = with_rows_set_aside(log) if sets_aside else (log, [])
    if not (len(log) or may_be_empty):
        raise InputError("The log has no positive rows. Check its outcomes, or the weights of its events.")
    if repeats and log.schema.has_ratings and log.schema.threshold is None:
        log = _with_scale_of_latest(log)
    repeats = 0 if log.schema.events and log.schema.has_only_positives else repeats
    notes = [
        *log.notes,
        *notes,
        *_repeats(repeats, "the log", log.feedback),
        *(stray_ratings(log) if sets_aside and len(log) else ()),
    ]
    if "random" in log.columns:
        log = with_marked_rows(log)
    for note in notes:
        warnings.warn(note, DataWarning, stacklevel=4)
    return replace(
        log, notes=(*notes, *([] if log.social is None else [log.social.in_words(log.user_counts)]))
    )


def _with_scale_of_latest(log: AnyLog) -> AnyLog:
    """A rating that was replaced says nothing of the scale."""
    ends = log.each_part(
        lambda rows: np.array([rows.outcome.min(), rows.outcome.max()]) if rows else rows.outcome
    )
    sampled = [log.random.outcome] if log.random else []
    return replace(log, schema=log.schema.with_scale_of([*ends, *sampled]))


def lookalikes(role: str, ids: Vocabulary) -> list[str]:
    """Typed names, unlike generated keys, may be one id written two ways."""
    if len(ids) > MOST_TYPED_IDS:
        return []
    folded = ids.text.str.normalize("NFKC").str.to_lowercase()
    twins = folded.filter(folded.is_duplicated())
    if twins.is_empty():
        return []
    pair = " and ".join(map(ascii, ids.text.filter(folded == twins[0]).head(2)))
    return [
        f"{len(twins):,} {role} ids differ only in case or Unicode form, such as {pair}. They count as different."
    ]


def _repeats(count: int, where: str, feedback: Feedback) -> list[str]:
    how = "they are counted together" if feedback == "positives" else "the latest counts"
    return [f"{count:,} rows of {where} repeat a user and item; {how}."] if count else []


def _vocabulary(
    role: str, logged: Vocabulary, sources: Sequence[tuple[pl.Series, str]], is_whole: bool
) -> Vocabulary:
    """All ids of a role. A side table that shares none with a whole log is surely the wrong table."""
    shared: dict[str, bool] = {}
    for ids, where in sources:
        shared[where] = shared.get(where, False) or bool((logged.encode(ids) >= 0).any())
    for ids, where in sources:
        if is_whole and not shared[where]:
            raise InputError(
                f"No {role} in {where} ({listing(ids.head(3))}...) is in the log ({listing(logged.ids.head(3))}"
                f"...). Check that both use the same ids, or name the id column with --column {role}=NAME."
            )
    return (
        Vocabulary.of([logged.ids, *(ids.filter(logged.encode(ids) < 0) for ids, _ in sources)])
        if shared
        else logged
    )


def _slots(parts: Sequence[Records]) -> tuple[int, ...]:
    if "position" not in parts[0].numbers:
        return ()
    written = [pl.Series(part.numbers["position"]).unique() for part in parts if "position" in part.numbers]
    slots = np.unique(np.concatenate(written)).astype(np.int64)
    if len(slots) > MOST_SLOTS:
        raise InputError(
            f"The column {parts[0].columns['position']!r} has {len(slots):,} positions; the limit is "
            f"{MOST_SLOTS:,}. If it is not the slot in a list, pass --column position="
        )
    return tuple(slots.tolist())

"""The steps from tables to a `Log`. On a cluster, `events` and `encoded` run on the workers, file by file."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import get_args

import numpy as np
import polars as pl

from evenhand.arrays import Floats
from evenhand.data.feature_types import feature_types
from evenhand.data.levels import usual_range
from evenhand.data.log import AnyLog, Log
from evenhand.data.overlap import with_marked_rows
from evenhand.data.profiles import Profiles
from evenhand.data.rows import Rows
from evenhand.data.schema import Feedback, Schema
from evenhand.data.vocabulary import Vocabulary
from evenhand.errors import DataWarning, InputError, listing, unknown_name
from evenhand.io.events import Events, read_events
from evenhand.io.frames import Source
from evenhand.io.links import read_links
from evenhand.io.profiles import read_profiles
from evenhand.io.repeats import traced, without_repeats
from evenhand.io.roles import COUNT_NAMES, LOG_ROLES, Roles, plain
from evenhand.io.table import open_table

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

    def __post_init__(self) -> None:
        if self.feedback is not None and self.feedback not in get_args(Feedback):
            raise unknown_name("kind of feedback", self.feedback, get_args(Feedback))
        _check_named_tables(self.roles, self.users, self.items)

    def read(self, source: Source) -> Log:
        events = self.events(source)
        shell = replace(self.shell([events.outline()]), row_labels=events.row_labels)
        rows, notes = self.encoded(events, shell)
        del events  # its arrays are as large as the log's
        merged = without_repeats(rows, shell.schema)
        return self.finished(replace(shell, rows=merged), notes, len(rows) - len(merged))

    def events(self, source: Source) -> Events:
        known = self.roles.known.columns.values() if self.roles.known else ()
        table = open_table(source, "the log", expected=[*self.roles.named.values(), *known])
        return read_events(table, self.roles)

    def shell(self, outlines: Sequence[Events]) -> Log:
        """The log with all but its rows, from the outline of each of its files."""
        first, roles = outlines[0], self.roles
        for other in outlines:
            if other.columns != first.columns:
                raise InputError(
                    f"{other.where} has other columns than {first.where}. Give every file the same."
                )
        samples = []
        if self.random is not None:
            table = open_table(self.random, "the random sample", expected=roles.named.values())
            samples.append(read_events(table, roles, like=first))
        people = None if self.users is None else read_profiles(self.users, "user", roles)
        things = None if self.items is None else read_profiles(self.items, "item", roles)
        links = None if self.social is None else read_links(self.social, roles)

        def vocabulary(role: str, *others: tuple[pl.Series, str]) -> Vocabulary:
            sampled = [(one.ids[role].used(), one.where) for one in samples]
            return _vocabulary(role, [one.ids[role].values for one in outlines], [*sampled, *others])

        linked = [(links.source, links.where), (links.target, links.where)] if links else []
        lists = [one.ids["list"].used() for one in (*outlines, *samples) if "list" in one.ids]
        users = vocabulary("user", *([(people.ids, people.where)] if people else []), *linked)
        items = vocabulary("item", *([(things.ids, things.where)] if things else []))
        user_profiles = people.aligned(users) if people else None
        item_profiles = things.aligned(items) if things else None
        log = Log(
            schema=self._schema(outlines, samples, user_profiles, item_profiles),
            rows=Rows.empty(),
            users=users,
            items=items,
            user_profiles=user_profiles,
            item_profiles=item_profiles,
            social=links.graph(users) if links else None,
            lists=Vocabulary.of(lists) if lists else None,
            notes=(*_lookalikes("user", users), *_lookalikes("item", items)),
            kind=first.kind,
        )
        for sample in samples:
            rows = _rows(sample, log, notes := list(sample.notes), is_random_sample=True)
            if rows.random is not None:
                rows = rows.take(rows.random)
                if not rows:
                    raise InputError(
                        f"No row of {sample.where} is marked as random. If all are, pass --column random="
                    )
            merged = without_repeats(rows, log.schema, is_random_sample=True)
            notes += _repeats(len(rows) - len(merged), "the random sample", "ratings")
            log = replace(log, random=merged, notes=(*log.notes, *notes))
        return log

    def _schema(
        self,
        outlines: Sequence[Events],
        samples: Sequence[Events],
        users: Profiles | None,
        items: Profiles | None,
    ) -> Schema:
        first = outlines[0]
        written = np.concatenate([one.numbers.get("outcome", np.ones(1)) for one in (*outlines, *samples)])
        threshold = self._threshold(first, written)
        feedback = self.feedback or ("impressions" if threshold is not None else _feedback(outlines))
        is_graded = feedback == "ratings" and threshold is None
        return Schema(
            feedback=feedback,
            columns=first.columns,
            scale=(float(written.min()), float(written.max())) if is_graded else (0.0, 1.0),
            threshold=threshold,
            least_written=None if threshold is None else float(written.min()),
            slots=_slots([*outlines, *samples]),
            features=dict(first.feature_types),
            user_features=feature_types(users.frame if users else None),
            item_features=feature_types(items.frame if items else None),
            switched_off=tuple(role for role in LOG_ROLES if self.roles.is_off(role)),
            unused=tuple(first.unused),
        )

    def _threshold(self, events: Events, written: Floats) -> float | None:
        """The one that was given, or else the model's own, unless these outcomes are clicks already."""
        known = self.roles.known
        if self.threshold is not None or known is None or known.least_written is None:
            return self.threshold
        is_other_column = events.columns.get("outcome") != known.columns.get("outcome")
        are_clicks = _is_binary(written) and (is_other_column or written.min() < known.least_written)
        return None if are_clicks or self.feedback not in (None, known.feedback) else known.threshold

    def encoded(self, events: Events, shell: Log) -> tuple[Rows, list[str]]:
        notes = list(events.notes)
        return _rows(events, shell, notes, is_random_sample=False), notes

    def finished(self, log: AnyLog, notes: list[str], repeats: int = 0) -> AnyLog:
        notes = [*notes, *_repeats(repeats, "the log", log.feedback), *_strays(log), *log.notes]
        if "random" in log.columns:
            log = with_marked_rows(log)
        for note in notes:
            warnings.warn(note, DataWarning, stacklevel=4)
        return replace(
            log, notes=(*notes, *([] if log.social is None else [log.social.in_words(log.user_counts)]))
        )


def _lookalikes(role: str, ids: Vocabulary) -> list[str]:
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


def _strays(log: AnyLog) -> list[str]:
    """A few stray ratings stretch the scale, and with it what counts as relevant."""
    if not log.schema.has_ratings:
        return []
    (low, high), (least, most) = log.scale, usual_range(log.subsample.outcome)
    if least == most or high - low < 2 * (most - least):
        return []
    return [
        f"Nearly all ratings lie from {least:g} to {most:g}, but a few stretch the scale to run from {low:g} to "
        f"{high:g}. So only {log.schema.least_relevant:g} or more counts as relevant. If those are errors, remove them."
    ]


def _repeats(count: int, where: str, feedback: Feedback) -> list[str]:
    how = "they are counted together" if feedback == "positives" else "the latest counts"
    return [f"{count:,} rows of {where} repeat a user and item; {how}."] if count else []


def _check_named_tables(roles: Roles, users: Source | None, items: Source | None) -> None:
    for role, table, option in (
        ("cohort", users, "users"),
        ("title", items, "items"),
        ("category", items, "items"),
    ):
        if roles.named.get(role) and table is None:
            raise InputError(f"The {role} is a column of the table of {option}. Pass that with --{option}.")


def _vocabulary(role: str, own: Sequence[pl.Series], sources: Sequence[tuple[pl.Series, str]]) -> Vocabulary:
    """All ids of a role. A side table that shares none with the log is surely the wrong table."""
    logged = Vocabulary.of(own)
    shared: dict[str, bool] = {}
    for ids, where in sources:
        shared[where] = shared.get(where, False) or bool((logged.encode(ids) >= 0).any())
    for ids, where in sources:
        if not shared[where]:
            raise InputError(
                f"No {role} in {where} ({listing(ids.head(3))}...) is in the log ({listing(logged.ids.head(3))}"
                f"...). Check that both use the same ids, or name the id column with --column {role}=NAME."
            )
    return Vocabulary.of([*own, *(ids for ids, _ in sources)]) if shared else logged


def _slots(parts: Sequence[Events]) -> tuple[int, ...]:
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


def _is_binary(outcome: Floats) -> bool:
    low = outcome.min()
    return bool(low in (-1, 0, 1) and outcome.max() <= 1 and ((outcome == low) | (outcome == 1)).all())


def _feedback(outlines: Sequence[Events]) -> Feedback:
    outcome = np.concatenate([one.numbers.get("outcome", np.ones(1)) for one in outlines])
    if outcome.min() == outcome.max() == 1:
        return "positives"
    if plain(outlines[0].columns["outcome"]) in COUNT_NAMES.split():
        return "positives"
    return "impressions" if _is_binary(outcome) else "ratings"


def _rows(events: Events, log: Log, notes: list[str], *, is_random_sample: bool) -> Rows:
    numbers, threshold = dict(events.numbers), log.schema.threshold
    if is_random_sample and "outcome" not in numbers and not log.schema.has_only_positives:
        raise InputError(f"{events.where} has no outcome column. A random sample needs the dislikes too.")
    outcome = numbers.pop("outcome", None)
    if outcome is None and log.schema.has_ratings:
        raise InputError(
            f"{events.where} must hold ratings, but has no such column. Give it one named 'rating'."
        )
    if outcome is None:
        outcome = np.ones(len(events.ids["item"].which), np.float32)
    elif threshold is not None:
        outcome = (outcome >= threshold).astype(np.float32)
    if (
        log.schema.has_only_positives
        and is_random_sample
        and plain(events.columns.get("outcome", "")) in COUNT_NAMES.split()
    ):
        outcome = (outcome > 0).astype(np.float32)
    if log.schema.has_impressions or (log.schema.has_only_positives and is_random_sample):
        if not _is_binary(outcome):
            raise InputError(
                f"The log holds {log.feedback}, so the outcomes in {events.where} must be 0 or 1, but they run "
                f"from {outcome.min():g} to {outcome.max():g}. Say which count as a click with --threshold."
            )
        outcome = np.maximum(outcome, 0)
    if (position := numbers.pop("position", None)) is not None and log.schema.slots:
        numbers["position"] = np.searchsorted(log.schema.slots, position).astype(np.int16)
    if "list" in events.ids and log.lists is not None:
        numbers["list"] = log.lists.encode(events.ids["list"])
    user, item = log.users.encode(events.ids["user"]), log.items.encode(events.ids["item"])
    rows = Rows(user, item, outcome, context=events.context, **numbers)
    if log.schema.has_only_positives and not is_random_sample and outcome.min() <= 0:
        notes.append(f"Left out {(outcome <= 0).sum():,} rows of {events.where} that are not positives.")
        rows = traced(rows, outcome > 0)
        if not rows:
            raise InputError(f"{events.where} has no positive rows.")
    return rows

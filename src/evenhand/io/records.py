"""One table of interactions, checked and cleaned, with its ids not yet encoded."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Kind, Mask
from evenhand.data.cells import BLANKS, is_day_first, parse_numbers
from evenhand.data.feature_types import FeatureTypes, as_feature, feature_types
from evenhand.data.log import ANYONE
from evenhand.data.schema import Feedback, Schema
from evenhand.data.vocabulary import Coded, as_text
from evenhand.errors import InputError, command
from evenhand.io import values
from evenhand.io.events import Events, read_events
from evenhand.io.roles import MARKS, Roles
from evenhand.io.table import Table

ID_ROLES = ("user", "item", "list", "event")
UNRATED = -np.inf  # the outcome of a row whose cell says "not rated"
LARGEST_OUTCOME = 1e12
OUTLINED_OUTCOMES = 100_000


@dataclass(frozen=True)
class Records:
    ids: dict[str, Coded]
    numbers: dict[str, Any]  # an array for each role that is no id
    context: pl.DataFrame | None
    feature_types: FeatureTypes
    columns: dict[str, str]
    unused: list[str]
    where: str
    kind: Kind
    row_labels: Any
    kept: int  # rows
    lost: dict[str, tuple[int, str]]  # by the role that they lack: how many rows, and where the first is
    events: dict[str, float] = field(default_factory=dict)  # their weights
    feedback: Feedback | None = None  # what the events make of the log
    actions: pl.DataFrame | None = None  # as in `Log`
    ignored: Sequence[str] = ()
    day_first: bool | None = None

    @classmethod
    def none_like(cls, schema: Schema) -> Records:
        """No rows, from a table like the one that gave this schema."""
        nobody = Coded(pl.Series([], dtype=pl.String), np.empty(0, np.int32))
        numbers: dict[str, Any] = {"outcome": np.empty(0, np.float32)}
        if schema.slots:
            numbers["position"] = np.array(schema.slots, np.float32)
        ids = {"user": nobody, "item": nobody}
        blank = cls(ids, numbers, None, schema.features, schema.columns, [], "the log", "polars", None, 0, {})
        return replace(blank, unused=list(schema.unused), day_first=schema.day_first)

    def outline(self) -> Records:
        """Only the distinct ids and positions, and enough outcomes to show their kind."""
        ids = {role: Coded(used := coded.used(), np.arange(len(used))) for role, coded in self.ids.items()}
        numbers: dict[str, Any] = {
            role: self.numbers[role] for role in ("outcome", "position") if role in self.numbers
        }
        if len(outcome := numbers.get("outcome", ())) > OUTLINED_OUTCOMES:
            low, high = outcome.min(where=outcome > UNRATED, initial=np.inf), outcome.max()
            ends = [min(low, high), high, outcome[((outcome > low) & (outcome < high)).argmax()]]
            numbers["outcome"] = np.append(
                outcome[np.random.default_rng(0).integers(len(outcome), size=OUTLINED_OUTCOMES)], ends
            )
        if "position" in numbers:
            numbers["position"] = pl.Series(numbers["position"]).unique().to_numpy()
        return replace(self, ids=ids, numbers=numbers, context=None, row_labels=None)


def read_records(
    table: Table,
    columns: dict[str, str],
    roles: Roles,
    feedback: Feedback | None,
    threshold: float | None,
    like: Records | None = None,
) -> Records:
    """Read the log, or a random sample that goes with the log `like`."""
    free, types = (
        [name for name in table.names if name not in columns.values()],
        (like or roles).feature_types,
    )
    # A query may be both the list and a feature.
    both = [name for name in (*roles.features, *types) if name == columns.get("list")]
    names = [name for name in table.names if name in free or name in both]
    if like is None:
        features = replace(roles, features=roles.features or table.features).feature_columns(
            names, table.where
        )
    else:
        features = [name for name in names if name in types]
    repetitive = [
        name for role, name in columns.items() if role not in ("time", "propensity") and name not in both
    ]
    frame = table.load([*columns.values(), *features], repetitive=repetitive)
    ids = {role: _coded(table, frame[columns[role]]) for role in ID_ROLES if role in columns}
    numbers: dict[str, Any] = {
        role: _numbers(table, frame[name], role, roles)
        for role, name in columns.items()
        if role not in (*ids, "time")
    }
    earlier = like or roles.known
    day_first = earlier.day_first if earlier else None
    if "time" in columns:
        numbers["time"] = values.times(table, frame[columns["time"]], day_first)
        day_first = is_day_first(frame[columns["time"]]) if day_first is None else day_first
    wanted, events = np.ones(len(frame), bool), None
    if "event" in ids:
        events = read_events(
            ids.pop("event"),
            {one: ids[one] for one in ("user", "item") if one in ids},
            numbers.get("time"),
            roles,
            feedback,
            roles.known.threshold if threshold is None and roles.known else threshold,
        )
        numbers["outcome"], wanted = events.outcome, events.kept
    elif table.is_matrix:  # or everybody would have seen everything
        wanted = numbers["outcome"] > UNRATED
    kept, lost = _complete_rows(table, ids, numbers, wanted)
    ids.setdefault("user", Coded(pl.Series([ANYONE]), np.zeros(len(frame), np.int32)))
    actions = None if events is None else _stray_actions(events, ids, numbers.get("time"))
    if not kept.all():
        rows = np.flatnonzero(kept)
        ids, frame = (
            {role: coded.take(rows) for role, coded in ids.items()},
            frame[features][rows] if features else frame,
        )
        numbers = {role: column[rows] for role, column in numbers.items()} | {"origin": rows}
    context = pl.DataFrame([as_feature(frame[name], types) for name in features]) if features else None
    unused, origin = (
        [name for name in free if name not in features] + list(table.ignored),
        (table.where, table.kind, table.row_labels),
    )
    records = Records(
        ids, numbers, context, feature_types(context), columns, unused, *origin, int(kept.sum()), lost
    )
    records = replace(records, ignored=table.ignored, day_first=day_first)
    return (
        replace(records, events=events.weights, feedback=events.feedback, actions=actions)
        if events
        else records
    )


def _stray_actions(events: Events, ids: dict[str, Coded], time: Floats | None) -> pl.DataFrame | None:
    """Their showing may have come in an earlier batch."""
    if events.strays is None:
        return None
    rows = np.flatnonzero(events.strays)
    columns: dict[str, Any] = {
        role: ids[role].values.gather(ids[role].which[rows]) for role in ("user", "item")
    }
    columns["weight"] = events.strays[rows]
    if time is not None:
        columns["time"] = time[rows]
    return pl.DataFrame(columns)


def stray_actions_note(count: int) -> list[str]:
    return [f"Left out {count:,} actions on items that the log does not show before them."] if count else []


def loss_notes(parts: Sequence[Records]) -> list[str]:
    """Count the rows that were left out of one table's parts. To lose most of them is an error."""
    first, kept = parts[0], sum(part.kept for part in parts)
    lost = {
        role: [part.lost[role] for part in parts if role in part.lost] for role in ("outcome", *first.columns)
    }
    counts = {role: sum(count for count, _ in own) for role, own in lost.items() if own}
    notes = [
        f"Left out {count:,} rows with no {role} (the first: {lost[role][0][1]})."
        for role, count in counts.items()
    ]
    if not kept and not counts and first.actions is None:
        raise InputError(f"{first.where} has no usable rows.")
    if kept < sum(counts.values()):
        role = max(counts, key=counts.__getitem__)
        cure = (
            f"To do without that column, pass --column {role}="
            if role not in ("user", "item")
            else "Fill them in, or remove them."
        )
        if role == "outcome":
            cure = (
                "If they were shown and not clicked, write 0 there. If they were seen and not rated, "
                "pass --unrated=''"
            )
        if role == "outcome" and not kept:
            cure = "Fill that column in."
        if others := [name for name in first.unused if role in ("user", "item") and role in name.lower()]:
            cure = f"If another column has it, name that, as in {command('--column', f'{role}={others[0]}')}"
        raise InputError(
            f"Only {kept:,} rows of {first.where} are whole: {counts[role]:,} have no {role} (the "
            f"first: {lost[role][0][1]}). {cure}"
        )
    return notes


def _coded(table: Table, column: pl.Series) -> Coded:
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
        raise InputError(
            f"The column {column.name!r} holds {column.dtype}. A row must hold one id, as text or an integer."
        )
    coded = Coded.of(column)
    return replace(coded, values=coded.values.cast(pl.String).str.strip_chars()) if table.padded else coded


def _numbers(table: Table, column: pl.Series, role: str, roles: Roles) -> Floats:
    if role in MARKS:
        marks = values.numbers(table, column, np.float32)
        why = f"Write 1 or 0 there, or ignore the column with --column {role}="
        values.refuse(table, column, ~np.isin(marks, (0, 1)) & ~np.isnan(marks), why)
        return marks == 1
    if role == "propensity":
        chance = values.numbers(table, column)
        why = "A propensity is a probability above 0 and at most 1. Mend or remove that row."
        values.refuse(table, column, (chance <= 0) | (chance > 1), why)
        return np.maximum(chance, 1e-30).astype(np.float32)
    is_unrated = _holds(column, roles.sentinels) if role == "outcome" and roles.sentinels else None
    if is_unrated is not None:
        column = (
            column.clone().scatter(np.flatnonzero(is_unrated), None)
            if column.dtype.is_numeric()
            else column.cast(pl.String).set(pl.Series(is_unrated), None)
        )
    with np.errstate(over="ignore"):
        numbers = values.numbers(table, column, np.float32, may_be_unrated=role == "outcome")
    too_large = (numbers > LARGEST_OUTCOME) | (numbers < -LARGEST_OUTCOME)
    values.refuse(table, column, too_large, f"That is too large for the {role}. Check the column.")
    if role == "position":
        values.refuse(table, column, (numbers % 1 > 0) | (numbers < 0), "Count positions 0, 1, 2 or 1, 2, 3.")
    if role == "conversion":  # often left empty where there was no click
        return (numbers > 0).astype(np.float32)
    return numbers if is_unrated is None else np.where(is_unrated, np.float32(UNRATED), numbers)


def _holds(column: pl.Series, wanted: Sequence[str]) -> Mask:
    """Which cells hold one of these words or numbers."""
    coded, words = Coded.of(column), [one.lower() for one in wanted]
    words += BLANKS if set(words) & set(BLANKS) else []
    is_word = as_text(coded.values).fill_null("").str.strip_chars().str.to_lowercase().is_in(words).to_numpy()
    numbers = [parse_numbers(pl.Series([one]))[0][0] for one in wanted]
    return (is_word | np.isin(parse_numbers(coded.values)[0], numbers))[coded.which]


def _complete_rows(
    table: Table, ids: dict[str, Coded], numbers: dict[str, Floats], kept: Mask
) -> tuple[Mask, dict[str, tuple[int, str]]]:
    """Which of the rows `kept` have all that is needed, and what the others lack. Empty lines go unmentioned."""
    gaps = {role: np.isnan(column) for role, column in numbers.items() if role != "time"}
    for role, coded in ids.items():
        blank = (as_text(coded.values).fill_null("") == "").to_numpy()
        if blank.any():
            gaps[role] = blank[coded.which]
    lost = {}
    if ids.keys() <= gaps.keys():
        has_outcome = np.isfinite(numbers["outcome"]) if "outcome" in numbers else False
        kept = kept & (has_outcome | ~np.logical_and.reduce([gaps[role] for role in ids]))
    for role, gap in gaps.items():
        if gap.any() and (own := gap & kept).any():
            lost[role], kept = (int(own.sum()), table.place(int(own.argmax()))), kept & ~own
    return kept, lost

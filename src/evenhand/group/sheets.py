"""Scores from a table: one row for each pair, or a sheet that people typed, with members across or down."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.data.cells import parse_numbers
from evenhand.data.vocabulary import Coded, Vocabulary, as_text
from evenhand.errors import DataWarning, InputError, listing, unknown_name
from evenhand.group.preferences import Preferences
from evenhand.io.frames import Source
from evenhand.io.pairs import pairs_in
from evenhand.io.roles import SUMMARIES, Roles, plain
from evenhand.io.table import Table, open_table
from evenhand.io.values import numbers, refuse

MOST_CELLS = 50_000_000
_REMARKS = {"note", "notes", "comment", "comments", "remarks", "备注"}
_PEOPLE = {"who", "people", "members", "users", "voter", "friend", "guest", "姓名"}
_THINGS = {"films", "movies", "items", "options", "choice", "place", "game", "dish", "show", "activity"}


def read_scores(
    source: Source, members: Sequence[Any] | None, cohorts: Mapping[Any, str] | None = None
) -> Preferences:
    """Blank scores are imputed and marked. A named member whom the table lacks is all blanks."""
    table = open_table(source, "the scores", expected=[str(member) for member in members or ()])
    people, items, scores = _long(table) if _is_long(table) else _wide(table, members)
    if members is not None:
        codes = people.encode(members)
        if (codes < 0).all():
            raise unknown_name(f"member in {table.where} named", members[0], people.text)
        people = Vocabulary.listed(members)
        scores = np.where(codes[:, None] < 0, np.nan, scores[codes])
    blank = np.isnan(scores)
    if blank.all():
        raise InputError(f"{table.where} holds no scores.")
    if not blank.any():
        return Preferences(people, items, scores)
    kin = np.array([(cohorts or {}).get(member) or "" for member in people.ids])
    return Preferences(people, items, *_filled(scores, (kin[:, None] == kin) & (kin != "")))


def _is_long(table: Table) -> bool:
    if table.headed:
        return (
            len(table.names) >= 3
            and len(Roles().find(["score", "user", "item"], table.names, table.where, strict=False)) == 3
        )
    return len(table.names) == 3 and bool(table.head()[table.names[0]].drop_nulls().is_duplicated().any())


def _long(table: Table) -> tuple[Vocabulary, Vocabulary, Floats]:
    pairs = pairs_in(table, {}, needs=("user", "item", "score"))
    (people, row), (items, column) = (_encoded(pairs[role]) for role in ("user", "item"))
    if len(people) * len(items) > MOST_CELLS:
        raise InputError(f"{table.where} spans over {MOST_CELLS:,} pairs. Keep only the group's own rows.")
    given, scores = pairs.numbers("score"), np.full((len(people), len(items)), np.nan)
    cells = row * len(items) + column
    scores.ravel()[cells] = given
    clashes = (scores.ravel()[cells] != given) & ~np.isnan(given)
    pairs.refuse("score", clashes, "That member scores that item again further down. Keep one.")
    return people, items, scores


def _encoded(ids: pl.Series) -> tuple[Vocabulary, Ints]:
    coded = Coded.of(ids)
    vocabulary = Vocabulary.of([coded.values])
    return vocabulary, vocabulary.encode(coded).astype(np.int64)


def _wide(table: Table, members: Sequence[Any] | None) -> tuple[Vocabulary, Vocabulary, Floats]:
    head = table.head()
    worded = [c.name for c in head if c.null_count() < len(c) and parse_numbers(c.drop_nulls())[1].all()]
    # The labels: a column headed as such, else the first with words, else numbers under an empty corner.
    lettered = [column.name for column in head if parse_numbers(column)[1].mean() >= 0.5] if len(head) else []
    corner = next(filter(None, [*filter(_side_of, table.names), *lettered[:1], table.index]), "")
    remarks = [
        name
        for name in worded
        if name != corner and (len(head[name].drop_nulls()) > 1 or plain(name) in _REMARKS)
    ]
    if remarks:
        warnings.warn(f"Left out the columns of text: {listing(remarks)}.", DataWarning, 5)
    names = [
        name
        for name in table.names
        if name not in (corner, *remarks) and plain(name) not in SUMMARIES | _REMARKS
    ]
    if not table.headed or not names or not corner:
        raise InputError(
            f"{table.where} needs either the columns user, item and score, or names along its top row and first column."
        )
    frame = table.load([corner, *names])
    labels = as_text(frame[corner])
    scores = np.array([numbers(table, frame[name]) for name in names]).T
    refuse(
        table,
        labels.alias("the name"),
        labels.is_null().to_numpy() & ~np.isnan(scores).all(axis=1),
        "Fill it in.",
    )
    kept = np.array([label is not None and plain(label) not in SUMMARIES for label in labels], bool)
    refuse(
        table,
        labels.alias("the name"),
        ~labels.is_first_distinct().to_numpy() & kept,
        "It has an earlier row.",
    )
    down, across, scores = labels.filter(kept), pl.Series(names), scores[kept]
    if not _members_run_down(table, corner, down, across, members):
        down, across, scores = across, down, scores.T
    items = Vocabulary.of([across])
    return Vocabulary(down), items, np.ascontiguousarray(scores[:, np.argsort(items.encode(across))])


def _side_of(heading: str) -> str | None:
    """Whether a column with this heading names users or items."""
    usual = (
        next(iter(Roles().find(["user", "item"], [heading], "", strict=False)), None)
        if len(heading) > 1
        else None
    )
    return usual or ("user" if plain(heading) in _PEOPLE else "item" if plain(heading) in _THINGS else None)


def _members_run_down(
    table: Table, corner: str, down: pl.Series, across: pl.Series, members: Sequence[Any] | None
) -> bool:
    if members:
        return bool(
            (Vocabulary(down).encode(members) >= 0).sum() >= (Vocabulary(across).encode(members) >= 0).sum()
        )
    if side := _side_of(corner):
        return side == "user"
    few, many = sorted((down, across), key=len)
    if len(many) < 1.5 * len(few):
        raise InputError(
            f"In {table.where}, the members could be {listing(down, 3)} or {listing(across, 3)}. Name them with "
            "--members, or head the first column 'member' or 'item'."
        )
    warnings.warn(f"Took {listing(few, 8)} as the members. If that is wrong, pass --members.", DataWarning, 5)
    return few is down


def _filled(scores: Floats, same_cohort: Any) -> tuple[Floats, Any, Floats]:
    """A blank is the member's mean, moved by what the others (their cohort most) think of the item.

    All is in each member's own units, and a guess stays within what they gave themselves.
    """
    blank, given = np.isnan(scores), np.nan_to_num(scores)
    counts = (~blank).sum(axis=1, keepdims=True)
    silent = counts == 0
    mean = np.where(
        silent, given.sum() / counts.sum(), given.sum(axis=1, keepdims=True) / np.maximum(counts, 1)
    )
    centred = np.where(blank, 0, given - mean)
    spread = np.sqrt((centred**2).sum(axis=1, keepdims=True) / np.maximum(counts, 1))
    standard = np.divide(centred, spread, out=np.zeros(scores.shape), where=spread > 1e-12 * np.abs(mean))
    voice = 1.0 + 3 * same_cohort
    heard = voice @ ~blank + 1
    spread = np.where(silent, spread.sum() / (~silent).sum(), spread)
    lowest, highest = (
        np.where(silent, whole, part.reduce(scores, axis=1, keepdims=True))
        for part, whole in ((np.fmin, -np.inf), (np.fmax, np.inf))
    )
    guess = np.clip(mean + spread * (voice @ standard) / heard, lowest, highest)
    newcomer = blank.mean(axis=1, keepdims=True) > 0.3
    return (
        np.where(blank, guess, scores),
        blank,
        newcomer * blank * spread * np.sqrt(1 + (voice @ standard**2) / heard),
    )

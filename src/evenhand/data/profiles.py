"""What is known about users or items apart from the log."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints, Mask
from evenhand.data.roles import SUMMARIES, Roles, plain
from evenhand.data.table import Source, Table, open_table
from evenhand.data.values import BLANKS, DATED, parse_numbers, parse_times, refuse
from evenhand.data.vocabulary import Coded, Vocabulary, as_text
from evenhand.errors import DataWarning, InputError, unknown_name

FeatureType: TypeAlias = Literal["number", "label", "labels"]
FeatureTypes: TypeAlias = Mapping[str, FeatureType]

UNLABELLED = "unknown"
MOST_GROUPS = 500
MOST_NUMERIC_LABELS = 20
MOST_NUMERIC_GROUPS = 10
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|code|zip))$|[a-z]Id$|^(?i:zip_?code|post_?code)$")
_LIST_NAME = re.compile(r"tag|genre|categor|keyword|topic|类别|类型")


@dataclass(frozen=True, eq=False)
class Profiles:
    """One row for each id of a vocabulary. Columns are numbers, text or lists of text."""

    frame: pl.DataFrame
    title: str | None = None
    group: str | None = None  # the column of a user's cohort, or of an item's category

    @property
    def features(self) -> pl.DataFrame:
        return pl.DataFrame([column for column in self.frame if column.name != self.title])

    @property
    def is_grouped(self) -> bool:
        """Whether it has a cohort or category column with few enough values to report on."""
        if self.group is None:
            return False
        return (
            self.frame[self.group].dtype.is_float()
            or exploded(self.frame[self.group])[1].n_unique() <= MOST_GROUPS
        )

    def take(self, rows: Ints) -> Profiles:
        """These rows, with nulls for −1."""
        padded = pl.concat([self.frame, self.frame.clear(1)])
        return Profiles(padded[np.where(rows < 0, len(self.frame), rows)], self.title, self.group)

    def groups(self, name: str) -> dict[str, Mask]:
        """Who has each label of this column. Numbers are cut into quarters; the unlabelled are "unknown"."""
        if name not in self.frame.columns:
            raise unknown_name("column to group by named", name, self.frame.columns)
        column = self.frame[name]
        if column.dtype.is_float() and column.n_unique() > MOST_NUMERIC_GROUPS:
            column = column.qcut(4, allow_duplicates=True).cast(pl.String)
        row, labels = exploded(column)
        if labels.n_unique() > MOST_GROUPS:
            raise InputError(
                f"{name!r} has {labels.n_unique():,} values; at most {MOST_GROUPS} can be groups."
            )
        coded, height = Coded.of(labels), len(column)
        groups = {
            label: np.bincount(row[coded.which == n], minlength=height) > 0
            for n, label in enumerate(coded.values)
        }
        unlabelled = (np.bincount(row, minlength=height) == 0) | groups.pop(UNLABELLED, False)
        return dict(sorted(groups.items())) | ({UNLABELLED: unlabelled} if unlabelled.any() else {})


def exploded(column: pl.Series) -> tuple[Ints, pl.Series]:
    """Every label in a column of labels or of lists of them, with its row."""
    frame = column.to_frame("label").with_row_index("row")
    frame = (frame.explode("label") if column.dtype == pl.List else frame).drop_nulls()
    return frame["row"].to_numpy().astype(np.int64), as_text(frame["label"])


@dataclass(frozen=True)
class ProfileTable:
    """A user or item table as it was read, before the vocabulary is known."""

    ids: pl.Series
    profiles: Profiles
    where: str

    def aligned(self, vocabulary: Vocabulary) -> Profiles | None:
        frame, codes = self.profiles.frame, vocabulary.encode(self.ids)
        if not frame.width:
            return None
        row = np.full(len(vocabulary), -1)
        row[codes[codes >= 0]] = np.flatnonzero(codes >= 0)
        return self.profiles.take(row)


def read_profiles(source: Source, role: str, roles: Roles, types: FeatureTypes | None = None) -> ProfileTable:
    """Read the table of users (`role` is "user") or of items. `types` are those that a model was trained with."""
    table = open_table(source, f"the {role} table", expected=roles.named.values())
    others = [name for name in table.names if plain(name) != "title"]
    key = roles.find([role], others, table.where, strict=False).get(role)
    key = key or next((name for name in table.names if plain(name) == "id"), table.names[0])
    names = [name for name in table.names if name != key]
    group = "cohort" if role == "user" else "category"
    found = roles.find(["title"], names, table.where, strict=role == "item")
    found |= roles.find([group], names, table.where, strict=True)
    if role == "user" and len(names) == 1 and not found and roles.named.get(group) != "":
        found[group] = names[0]
    frame = table.load([key, *names])
    if len(frame) and plain(str(frame[-1, key])) in SUMMARIES:
        warnings.warn(f"Left out the last row of {table.where}, which is a total.", DataWarning, stacklevel=5)
        frame = frame[:-1]
    kept = _first_of_each(table, frame, key)
    ids, frame = frame[key].filter(kept), frame.filter(kept)
    columns = [as_text(frame[n]) if n == found.get("title") else as_feature(frame[n], types) for n in names]
    return ProfileTable(
        ids, Profiles(pl.DataFrame(columns), found.get("title"), found.get(group)), table.where
    )


def _first_of_each(table: Table, frame: pl.DataFrame, key: str) -> pl.Series:
    named, first = frame[key].is_not_null(), frame[key].is_first_distinct()
    differing = named & ~first & frame.to_struct().is_first_distinct()
    refuse(table, frame[key], differing.to_numpy(), "That id has an earlier, different row. Keep one.")
    return named & first


def feature_types(features: pl.DataFrame | None) -> dict[str, FeatureType]:
    def type_of(column: pl.Series) -> FeatureType:
        if column.dtype.is_float():
            return "number"
        return "labels" if column.dtype == pl.List else "label"

    return {} if features is None else {column.name: type_of(column) for column in features}


def as_feature(column: pl.Series, types: FeatureTypes | None = None) -> pl.Series:
    """A column as numbers, text or lists of text, the same whether it came typed or from a text file.

    Its type is guessed only if `types` lacks it. A few rows would mislead: a lone "F" looks like false.
    """
    known = (types or {}).get(column.name)
    if isinstance(column.dtype, pl.List | pl.Array):
        return column.cast(pl.List(pl.String))
    if column.dtype.is_nested():
        raise InputError(f"The feature {column.name!r} is nested. Give each part a column of its own.")
    is_listlike = bool(_LIST_NAME.search(column.name.casefold()))
    may_be_number = known == "number" or (
        known is None and not is_listlike and not _ID_NAME.search(column.name)
    )
    if may_be_number:
        cells = column if column.dtype.is_float() else as_text(column)
        if (values := _as_numbers(cells, must_be=known == "number")) is not None:
            return pl.Series(column.name, values, nan_to_null=True)
    text = as_text(column)
    text = text.set(text.str.to_lowercase().is_in(BLANKS).fill_null(False), None)
    separators = r"\s*[|;,]\s*" if is_listlike else r"\s*\|\s*"
    if known == "labels" or (known is None and text.str.contains(separators).any()):
        return text.str.replace_all(separators, "|").str.split("|")
    return text


def _as_numbers(cells: pl.Series, *, must_be: bool) -> Floats | None:
    """Numbers, or dates as seconds. None for labels. One stray word must not turn a quantity into labels."""
    coded = Coded(cells, np.arange(len(cells))) if cells.dtype.is_float() else Coded.of(cells)
    dated = not cells.dtype.is_float() and coded.values.str.contains(DATED).sum() > len(coded.values) / 2
    values, faulty = (parse_times if dated else parse_numbers)(coded.values)
    if not faulty.any():
        return values[coded.which]
    if must_be:
        raise InputError(
            f"The model knows the feature {cells.name!r} as a number or a date, and "
            f"{coded.values[int(faulty.argmax())]!r} is not one. Mend it, or leave it empty."
        )
    read = values[~faulty & ~np.isnan(values)]
    if dated or (faulty.mean() <= 0.25 and (len(read) > MOST_NUMERIC_LABELS or (read % 1).any())):
        kind, example = ("dates", "2024-01-31") if dated else ("numbers", "3.5")
        raise InputError(
            f"The feature {cells.name!r} holds {kind}, but {coded.values[int(faulty.argmax())]!r} is not plainly one. "
            f"Write it as {example} or leave it empty; or, if these are labels, end the column's name in _code."
        )
    return None

"""Reading the tables of users and of items."""

from __future__ import annotations

import warnings
from dataclasses import dataclass

import numpy as np
import polars as pl

from evenhand.data.feature_types import FeatureTypes, as_feature
from evenhand.data.profiles import Profiles
from evenhand.data.vocabulary import Vocabulary, as_text
from evenhand.errors import DataWarning
from evenhand.io.frames import Source
from evenhand.io.roles import SUMMARIES, Roles, plain
from evenhand.io.table import Table, open_table
from evenhand.io.values import refuse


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

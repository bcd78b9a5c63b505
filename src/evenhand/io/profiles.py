"""Reading the tables of users and of items."""

from __future__ import annotations

import warnings
from dataclasses import dataclass

import numpy as np
import polars as pl

from evenhand.data.cells import parse_numbers
from evenhand.data.feature_types import FeatureTypes, as_feature
from evenhand.data.profiles import Profiles
from evenhand.data.vocabulary import Vocabulary, as_text
from evenhand.errors import DataWarning, InputError
from evenhand.io.frames import Source
from evenhand.io.roles import SUMMARIES, Roles, is_usual, plain
from evenhand.io.table import Table, open_table
from evenhand.io.values import refuse


@dataclass(frozen=True)
class ProfileTable:
    """A user or item table as it was read, before the vocabulary is known."""

    ids: pl.Series
    profiles: Profiles
    where: str
    names: list[str]  # of all its columns

    def aligned(self, vocabulary: Vocabulary) -> Profiles | None:
        frame, codes = self.profiles.frame, vocabulary.encode(self.ids)
        if not frame.width:
            return None
        row = np.full(len(vocabulary), -1)
        row[codes[codes >= 0]] = np.flatnonzero(codes >= 0)
        return self.profiles.take(row)


def read_profiles(
    source: Source,
    role: str,
    roles: Roles,
    types: FeatureTypes | None = None,
    *,
    logged: Vocabulary | None = None,
) -> ProfileTable:
    """Read the table of users (`role` is "user") or of items.

    `types` are those that a model was trained with. The ids that are `logged` tell a first row from a header.
    """
    table = open_table(source, f"the {role} table", expected=roles.named.values())
    if table.padded and logged and logged.encode(table.names[:1])[0] >= 0 and not is_usual(table.names[0]):
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # they were given just now
            table = open_table(source, f"the {role} table", headed=False)
    table = table.without(roles.ignored)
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
    spellings = _known_spellings(names, getattr(roles.known, f"{role}_features", {}))
    frame = frame.rename(spellings)
    names = [spellings.get(name, name) for name in names]
    found = {one: spellings.get(name, name) for one, name in found.items()}
    if len(frame) and plain(str(frame[-1, key])) in SUMMARIES:
        warnings.warn(f"Left out the last row of {table.where}, which is a total.", DataWarning, stacklevel=5)
        frame = frame[:-1]
    kept = _first_of_each(table, frame, key)
    ids, frame = frame[key].filter(kept), frame.filter(kept)
    if not table.headed and role == "item":
        texts = [name for name in names if parse_numbers(frame[name])[1].mean() > 0.5]
        lists = [name for name in texts if frame[name].str.contains("|", literal=True).any()]
        titles = [name for name in texts if name not in lists and frame[name].n_unique() > 0.8 * len(frame)]
        found = dict(zip(["title"], titles, strict=False)) | dict(zip([group], lists, strict=False)) | found
    columns = {}
    for name in names:
        try:
            columns[name] = (
                as_text(frame[name]) if name == found.get("title") else as_feature(frame[name], types)
            )
        except (InputError, pl.exceptions.PolarsError) as error:
            if name in (types or ()) or name in roles.named.values():
                raise
            warnings.warn(
                f"Left out the column {name!r} of {table.where}. {error}", DataWarning, stacklevel=5
            )
    title, by = (found.get(one) if found.get(one) in columns else None for one in ("title", group))
    return ProfileTable(
        ids, Profiles(pl.DataFrame(columns), title, by), table.where, [*table.names, *names, *table.ignored]
    )


def _known_spellings(names: list[str], known: FeatureTypes) -> dict[str, str]:
    """A model's own name for each column that is written another way here, as `Stock` is for `stock`."""
    absent = {plain(name): name for name in known if name not in names}
    return {name: absent.pop(plain(name)) for name in names if name not in known and plain(name) in absent}


def _first_of_each(table: Table, frame: pl.DataFrame, key: str) -> pl.Series:
    named, first = frame[key].is_not_null(), frame[key].is_first_distinct()
    if first.all():
        return named
    differing = named & ~first & frame.to_struct().is_first_distinct()
    refuse(table, frame[key], differing.to_numpy(), "That id has an earlier, different row. Keep one.")
    return named & first

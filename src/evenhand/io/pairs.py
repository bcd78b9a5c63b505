"""Tables that are asked about rather than learned from: pairs to score, and lists of ids."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints, Kind, Mask
from evenhand.data.feature_types import FeatureTypes, as_features
from evenhand.data.log import ANYONE
from evenhand.io.frames import Frame, Source, columns_of
from evenhand.io.roles import Roles, missing_role
from evenhand.io.table import Table, open_table
from evenhand.io.values import numbers, refuse


@dataclass(frozen=True)
class Pairs:
    """The columns of the roles that were found, under the roles' names, and the rest as they are."""

    frame: pl.DataFrame
    rest: pl.DataFrame
    table: Table
    lines: Ints  # which of the table's rows these are

    @property
    def kind(self) -> Kind:
        return self.table.kind

    def __getitem__(self, role: str) -> pl.Series:
        if role == "user" and role not in self.frame.columns:
            return pl.Series(role, [ANYONE]).new_from_index(0, len(self.frame))
        return self.frame.get_column(role)

    def beside(self, result: pl.DataFrame) -> Frame:
        """A result with a row for each of these, as the caller's kind of frame and under the caller's index."""
        return self.table.beside(result, self.lines)

    def with_lists(self, name: str) -> Pairs:
        """With this column of the table as the list that each row is of."""
        lists = self.table.load([name]).get_column(name).gather(self.lines)
        return replace(self, frame=self.frame.with_columns(lists.alias("list")))

    def numbers(self, role: str) -> Floats:
        return numbers(self.table, self._placed(role))[self.lines]

    def refuse(self, role: str, faulty: Mask, why: str) -> None:
        placed = np.zeros(int(self.lines[-1]) + 1 if len(self.lines) else 0, bool)
        placed[self.lines] = faulty
        refuse(self.table, self._placed(role), placed, why)

    def _placed(self, role: str) -> pl.Series:
        """A column with the table's empty lines put back, so that a fault gets its true line."""
        column = self.frame[role]
        if not len(column) or self.lines[-1] == len(column) - 1:
            return column
        return column.clear(int(self.lines[-1]) + 1).scatter(self.lines, column)

    def context(self, types: FeatureTypes) -> pl.DataFrame | None:
        return as_features(self.rest, types) if self.rest.width else None


def read_pairs(source: Source, what: str, columns: dict[str, str], **roles: Sequence[str]) -> Pairs:
    return pairs_in(open_table(source, what, expected=columns.values()), columns, **roles)


def pairs_in(
    table: Table,
    columns: dict[str, str],
    *,
    needs: Sequence[str] = ("user", "item"),
    may_have: Sequence[str] = (),
    keep: Sequence[str] = (),
) -> Pairs:
    """`columns` are the names that the log used, which count as usual here. `keep` are features."""
    roles: list[str] = [role for role in ("list", "user", "item", "position") if role in (*needs, *may_have)]
    roles += [role for role in (*needs, *may_have) if role not in roles]
    if table.headed:
        found = Roles(columns).find(roles, table.names, table.where, strict=False)
    else:
        order = roles if len(table.names) >= len(roles) else [role for role in roles if role in needs]
        found = dict(zip(order, table.names, strict=False))
    for role in needs:
        if role not in found:
            raise missing_role(role, table.names, table.where, can_name=False)
    table = table.with_zeros(keep)
    wanted = set(keep) - {name for role, name in found.items() if role != "list"}
    others = [name for name in table.names if name in wanted]
    wanted.update(found.values())
    loaded = table.load([name for name in table.names if name in wanted])
    lines = np.arange(len(loaded))
    if any(loaded.get_column(name).has_nulls() for name in found.values()):
        written = np.logical_or.reduce([column.is_not_null().to_numpy() for column in loaded])
        for role in {"user", "item", "list"} & found.keys():
            column = loaded[found[role]]
            refuse(table, column, column.is_null().to_numpy() & written, f"Every row needs its {role}.")
        loaded, lines = loaded.filter(written), np.flatnonzero(written)
    frame = pl.DataFrame([loaded.get_column(name).alias(role) for role, name in found.items()])
    return Pairs(frame, columns_of(loaded, others), table, lines)


def is_table(source: Any) -> bool:
    return isinstance(source, PathLike | dict) or hasattr(source, "columns") or hasattr(source, "collect")


def id_list(ids: Any) -> list[Any]:
    """One id, or any collection of them, as a list."""
    if isinstance(ids, str) or not hasattr(ids, "__iter__"):
        ids = [ids]
    for convert in ("to_pylist", "tolist"):
        if hasattr(ids, convert):
            return list(getattr(ids, convert)())
    return [one.item() if isinstance(one, np.generic) else one for one in ids]

"""What is known about users or items apart from the log."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from evenhand.arrays import Ints, Mask
from evenhand.data.vocabulary import Coded, as_text
from evenhand.errors import InputError, unknown_name

UNLABELLED = "unknown"
MOST_GROUPS = 500
MOST_NUMERIC_GROUPS = 10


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

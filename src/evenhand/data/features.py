"""Feature columns as a sparse matrix, the same way at training and at serving."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from pydantic import BaseModel

from evenhand.arrays import Floats, Ints
from evenhand.data.cells import parse_numbers
from evenhand.data.vocabulary import as_text
from evenhand.errors import InputError

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_LEVELS = 20_000
MOST_EXACT_KNOTS = 12  # so that each month or star gets a knot of its own
QUANTILE_KNOTS = 5  # the quartiles: room for a bend or two, with rows enough for each


class Field(BaseModel, frozen=True):
    """One feature. Text has a slot for each level; a number is shared between its two nearest knots."""

    name: str
    levels: tuple[str, ...] = ()
    knots: tuple[float, ...] = ()

    @classmethod
    def learn(cls, column: pl.Series) -> Field:
        if column.dtype.is_float():
            present = column.drop_nulls().to_numpy()
            knots = np.unique(present)
            if len(knots) > MOST_EXACT_KNOTS:
                knots = np.unique(np.quantile(present, np.linspace(0, 1, QUANTILE_KNOTS)))
            return cls(name=column.name, knots=tuple(knots) if len(knots) > 1 else ())
        counts = exploded(column)[1].alias("level").value_counts(name="rows")
        # A level that only one row has cannot carry anything over to another.
        shared = counts.filter(pl.col("rows") > 1).sort("rows", "level", descending=[True, False])
        return cls(name=column.name, levels=tuple(shared["level"].head(MOST_LEVELS)))

    @property
    def size(self) -> int:
        return len(self.levels) + len(self.knots)

    def encode(self, column: pl.Series) -> tuple[Ints, Ints, Floats]:
        """Rows, slots and weights. Missing and unknown values have no entry."""
        if self.knots:
            values, faulty = parse_numbers(column)
            if faulty.any():
                raise InputError(
                    f"The feature {self.name!r} is a number, not {column[int(faulty.argmax())]!r}."
                )
            rows: Ints = np.flatnonzero(~np.isnan(values))
            place = np.interp(values[rows], self.knots, np.arange(self.size))
            below = np.minimum(place.astype(np.int64), self.size - 2)
            share = place - below
            return np.tile(rows, 2), np.concatenate([below, below + 1]), np.concatenate([1 - share, share])
        rows, levels = exploded(column)
        slots = self.slots(column.drop_nulls() if column.dtype.is_float() else levels)
        rows, slots = rows[slots >= 0], slots[slots >= 0]
        return rows, slots, np.bincount(rows)[rows] ** -0.5

    def slots(self, labels: pl.Series) -> Ints:
        """Each label's slot, or −1."""
        known = as_text(labels).cast(pl.Enum(self.levels), strict=False)
        slots = known.to_physical().cast(pl.Int32)
        if labels.dtype.is_float() and self.levels:
            # A log that was read without the model may have taken the labels "007" or "F" for numbers.
            values, first = np.unique(parse_numbers(pl.Series(self.levels))[0], return_index=True)
            by_value = labels.replace_strict(values, first, default=None, return_dtype=pl.Int32)
            slots = slots.fill_null(by_value)
        return slots.fill_null(-1).to_numpy()


class Encoder(BaseModel, frozen=True):
    fields: tuple[Field, ...] = ()

    @classmethod
    def learn(cls, frame: pl.DataFrame | None) -> Encoder:
        learned = (Field.learn(column) for column in (() if frame is None else frame))
        return cls(fields=tuple(field for field in learned if field.size))

    @property
    def size(self) -> int:
        return sum(field.size for field in self.fields)

    def encode(self, frame: pl.DataFrame | None, height: int) -> csr_array:
        """A matrix with `height` rows. A column that the frame lacks counts as missing."""
        from scipy.sparse import csr_array, hstack

        blocks = [csr_array((height, 0), dtype=np.float32)]
        for field in self.fields:
            block = csr_array((height, field.size), dtype=np.float32)
            if frame is not None and field.name in frame.columns:
                rows, slots, weights = field.encode(frame[field.name])
                block = csr_array((weights, (rows, slots)), shape=block.shape, dtype=np.float32)
            blocks.append(block)
        return hstack(blocks, format="csr")


def exploded(column: pl.Series) -> tuple[Ints, pl.Series]:
    """Every label in a column of labels or of lists of them, with its row."""
    frame = column.to_frame("label").with_row_index("row")
    frame = (frame.explode("label") if column.dtype == pl.List else frame).drop_nulls()
    return frame["row"].to_numpy().astype(np.int64), as_text(frame["label"])

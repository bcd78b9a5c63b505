"""The features of the users, of the items or of the rows, as a ranker takes them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.data.features import Encoder
from evenhand.kernels.ranking.quantiles import MIDDLE, STEPS, places, quantiles_of

COMMON_LEVELS = 12  # of a label, which a tree may ask about one by one
DEVIATION = STEPS / 12**0.5  # of places that are spread evenly


@dataclass(frozen=True)
class Encoded:
    places: Floats  # a row for each number, and then for each number's being missing
    sparse: list[Any]  # a matrix for each other feature


@dataclass(frozen=True)
class Columns:
    numbers: list[str]
    knots: Floats
    gaps: Ints  # the numbers that training sometimes lacked
    encoder: Encoder  # of labels, text and vectors
    # These are set once the linear model is fitted.
    slopes: Floats  # of the places, and then of the encoder's slots
    effect_knots: Floats  # the quantiles of each sparse feature's part of the linear score

    @classmethod
    def learn(
        cls, frame: pl.DataFrame | None, height: int, title: str | None = None
    ) -> tuple[Columns, Encoded]:
        frame = pl.DataFrame() if frame is None else frame
        names = [column.name for column in frame if column.dtype.is_numeric()]
        numbers = _numbers(frame, names, height)
        gaps = np.flatnonzero([np.isnan(column).any() for column in numbers])
        encoder = Encoder.learn(frame.drop(pl.selectors.by_name(names)), title)
        columns = cls(names, quantiles_of(numbers), gaps, encoder, np.empty(0), np.empty((0, STEPS + 1)))
        return columns, columns._encoded(frame, numbers)

    @property
    def names(self) -> list[str]:
        return [*self.numbers, *(field.name for field in self.encoder.fields)]

    def encode(self, frame: pl.DataFrame | None, height: int) -> Encoded:
        return self._encoded(frame, _numbers(frame, self.numbers, height))

    def _encoded(self, frame: pl.DataFrame | None, numbers: Floats) -> Encoded:
        found = places(numbers, self.knots)
        if len(self.gaps):
            # An empty cell may say something. A whole column that was not given says nothing.
            is_given = [frame is not None and self.numbers[gap] in frame.columns for gap in self.gaps]
            is_missing = np.isnan(numbers[self.gaps]) & np.array(is_given)[:, None]
            found = np.vstack([found, np.float32(MIDDLE) * (1 + is_missing.astype(np.float32))])
        return Encoded(found, [field.matrix(frame, numbers.shape[1]) for field in self.encoder.fields])

    def fitted(self, slopes: Floats, training: Encoded) -> Columns:
        fitted = replace(self, slopes=slopes.astype(np.float32))
        return replace(fitted, effect_knots=quantiles_of(fitted._effects(training)))

    def _effects(self, encoded: Encoded) -> Floats:
        effects, start = np.empty((len(encoded.sparse), encoded.places.shape[1])), len(encoded.places)
        for effect, matrix in zip(effects, encoded.sparse, strict=True):
            effect[:] = matrix @ self.slopes[start : start + matrix.shape[1]]
            start += matrix.shape[1]
        return effects

    def scored(self, encoded: Encoded) -> tuple[Floats, Ints]:
        """Their part of the linear score, and the columns that trees ask about.

        Trees see the numbers, each other feature's part of that score, and the commonest labels.
        """
        slopes = self.slopes[: len(encoded.places)] / np.float32(DEVIATION)
        linear, bins = (
            slopes @ encoded.places - slopes.sum() * np.float32(MIDDLE),
            encoded.places.astype(np.uint8),
        )
        if not encoded.sparse:
            return linear, bins
        effects = self._effects(encoded)
        flags = [
            (matrix[:, :COMMON_LEVELS] > 0).toarray().T
            for field, matrix in zip(self.encoder.fields, encoded.sparse, strict=True)
            if field.is_label
        ]
        others = [part.astype(np.uint8) for part in (places(effects, self.effect_knots), *flags)]
        return linear + effects.sum(axis=0, dtype=np.float32), np.vstack([bins, *others])

    def verify(self) -> None:
        shapes = [(len(each), STEPS + 1) for each in (self.numbers, self.encoder.fields)]
        if [self.knots.shape, self.effect_knots.shape] != shapes:
            raise ValueError("the quantiles do not match the features")


def _numbers(frame: pl.DataFrame | None, names: list[str], height: int) -> Floats:
    """A row for each name. A column that the frame lacks counts as missing."""
    given = [] if frame is None else frame.columns
    if frame is not None and names and names == given:
        numbers = frame.to_numpy().T
        return numbers if numbers.dtype == np.float32 else numbers.astype(np.float64, copy=False)
    numbers = np.full((len(names), height), np.nan)
    if frame is not None and (present := [n for n, name in enumerate(names) if name in given]):
        numbers[present] = frame[[names[n] for n in present]].to_numpy().T
    return numbers

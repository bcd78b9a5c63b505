"""The vector of an item that nobody has picked yet, predicted from its features by a ridge regression."""

from __future__ import annotations

from dataclasses import dataclass

import polars as pl

from evenhand.arrays import Floats, Mask
from evenhand.data.features import Encoder
from evenhand.data.profiles import Profiles
from evenhand.methods.neighbours.content import REGRESSION_STEPS, RIDGE


@dataclass(frozen=True)
class FromFeatures:
    encoder: Encoder
    slopes: Floats  # with the intercept last

    @classmethod
    def fit(cls, profiles: Profiles, vectors: Floats, is_picked: Mask) -> FromFeatures | None:
        """None if the features tell no items apart."""
        from evenhand.kernels.regression import ridge_regression

        encoder, features = profiles.encoded
        if not encoder.size:
            return None
        return cls(
            encoder, ridge_regression(features[is_picked], vectors[is_picked], RIDGE, REGRESSION_STEPS)
        )

    def vectors(self, features: pl.DataFrame | None, count: int) -> Floats:
        return self.encoder.encode(features, count) @ self.slopes[:-1] + self.slopes[-1]

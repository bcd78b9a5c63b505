"""Who will pick an item that nobody has picked yet, judged by its features.

The picks are reduced to a few directions of taste, and a ridge regression predicts an item's place along
them from its features.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.data.csr import WeightedCSR
from evenhand.data.features import Encoder
from evenhand.data.profiles import Profiles
from evenhand.model.prepared import PreparedLog

DIRECTIONS = 64
RIDGE = 8.0  # in items' worth. For new films, anything from 5 to 20 does about as well
MOST_NUMBERS = 20_000_000  # a larger catalogue gets fewer directions
REGRESSION_STEPS = 25


@dataclass(frozen=True)
class Content:
    encoder: Encoder
    slopes: Floats  # with the intercept last
    places: Floats  # of each item: from its picks, or else from its features
    dropped_taste: Floats | None = None  # what dropped items add to the taste of a user with no picks

    @classmethod
    def fit(cls, picks: WeightedCSR, profiles: Profiles, seed: int) -> Content | None:
        """None if the features tell no items apart."""
        from scipy.sparse import csr_array

        from evenhand.kernels.regression import principal_axes, ridge_regression

        encoder, features = profiles.encoded
        items = features.shape[0]
        is_picked = np.bincount(picks.items, minlength=items) > 0
        if not encoder.size or not is_picked.any():
            return None
        # A user with many picks must not set the directions alone.
        evened = picks.scaled(np.maximum(picks.row_sums(), 1) ** -0.5)
        matrix = csr_array((evened.values, evened.items, evened.starts), (len(picks), items))
        places = principal_axes(matrix, int(np.clip(MOST_NUMBERS // items, 8, DIRECTIONS)), seed)
        slopes = ridge_regression(features[is_picked], places[is_picked], RIDGE, REGRESSION_STEPS)
        places[~is_picked] = features[~is_picked] @ slopes[:-1] + slopes[-1]
        return cls(encoder, slopes, places)

    def tastes(self, picks: WeightedCSR, shares: Floats) -> Floats:
        """For each user, what an item's place is multiplied by to give its share of their picks.

        `shares` are the items' shares of all picks, which stand in for a user who has none.
        """
        from scipy.sparse import csr_array

        totals = picks.row_sums()
        matrix = csr_array((picks.values, picks.items, picks.starts), (len(picks), len(self.places)))
        tastes = matrix @ self.places / np.maximum(totals, 1e-9)[:, None]
        if not totals.all():
            tastes[totals == 0] = self._common_taste(shares)
        return tastes.astype(np.float32)

    def _common_taste(self, shares: Floats) -> Floats:
        taste = shares @ self.places
        return taste if self.dropped_taste is None else taste + self.dropped_taste

    def reindexed(self, old: Ints, features: pl.DataFrame | None, dropped_shares: Floats) -> Content:
        """`dropped_shares` has the share of each item that `old` leaves out, and 0 for the others."""
        new = np.flatnonzero(old < 0)
        places = self.places[old]
        own = self.encoder.encode(None if features is None else features[new], len(new))
        places[new] = own @ self.slopes[:-1] + self.slopes[-1]
        return replace(self, places=places, dropped_taste=self._common_taste(dropped_shares))


def content_of(data: PreparedLog, picks: WeightedCSR, whose: str, seed: int) -> Content | None:
    """Fitted once for all trials. `whose` says if the picks are the log's, the sample's or both's."""
    if (profiles := data.log.item_profiles) is None:
        return None
    return data.remembered(
        ("content", whose, seed), lambda: Content.fit(picks, profiles, seed), on_sample=whose != "log"
    )

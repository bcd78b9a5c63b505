"""What can be counted: how often each item is picked, lately too, and which items follow it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from evenhand.arrays import Floats, Ints, sums_by
from evenhand.data.csr import WeightedCSR, new_codes_of
from evenhand.methods.neighbours.graphs import MOST_EDGES
from evenhand.scoring.histories import Histories

REACH = 10  # picks further apart do not count together
FADING = 0.75  # for each pick that lies between two
BACKWARDS = 0.1  # of a later item's weight, for an item that came earlier
FOLLOWERS = 100  # kept for each item
PRIOR_PICKS = 2  # added to each item's, so that one chance pairing is no strong tie
HALF_LIFE = 0.05  # of a recent pick, as a share of all picks


@dataclass(frozen=True, eq=False)
class Counts:
    picks: Floats
    recent_picks: Floats
    transitions: WeightedCSR

    @classmethod
    def of(cls, histories: Histories, items: int) -> Counts:
        """The outcomes of the histories are their weights."""
        picks = sums_by(histories.items, histories.outcomes, items)
        return cls(picks, _recent(histories, items, picks.sum()), _transitions(histories, picks))

    def plus(self, histories: Histories) -> Counts:
        """With these later picks. The older transitions keep their scale."""
        items = len(self.picks)
        picks = self.picks + sums_by(histories.items, histories.outcomes, items)
        fading = 0.5 ** (len(histories.items) / (HALF_LIFE * max(picks.sum(), 1)))
        recent = fading * self.recent_picks + _recent(histories, items, picks.sum())
        return Counts(picks, recent, self.transitions.followed_by(_transitions(histories, picks)))

    def reindexed(self, old: Ints) -> Counts:
        transitions = self.transitions.renumbered(new_codes_of(old, len(self.picks))).take(old)
        return Counts(np.append(self.picks, 0)[old], np.append(self.recent_picks, 0)[old], transitions)

    def popularity(self) -> Floats:
        """An item with no picks stands level with the least picked one, since no weight was fitted beyond that."""
        logs = np.log1p(np.column_stack([self.picks, 2 * self.recent_picks])).astype(np.float32)
        is_picked = self.picks > 0
        if is_picked.any():
            logs[~is_picked] = logs[is_picked].min(axis=0)
        return logs

    def verify(self) -> None:
        followers = self.transitions.items
        if not len(self.picks) == len(self.recent_picks) == len(self.transitions):
            raise ValueError("the counts are of different items")
        if len(followers) and not 0 <= followers.min() <= followers.max() < len(self.picks):
            raise ValueError("a transition leads to no item")


def _recent(histories: Histories, items: int, total: float) -> Floats:
    """Time is counted in picks, so its unit does not matter. With no times, all picks are equally old."""
    import polars as pl

    later = pl.Series(histories.times).fill_nan(np.inf).rank(descending=True).to_numpy()
    return sums_by(histories.items, histories.outcomes * 0.5 ** (later / (HALF_LIFE * max(total, 1))), items)


def _transitions(histories: Histories, picks: Floats) -> WeightedCSR:
    from evenhand.kernels.neighbours import co_occurrence

    offsets = np.arange(-REACH, REACH + 1)
    by_distance = FADING ** (np.abs(offsets) - 1.0) * np.where(offsets < 0, BACKWARDS, 1)
    smoothed = picks + PRIOR_PICKS
    baskets = WeightedCSR(histories.starts, histories.items, histories.outcomes)
    kept = min(FOLLOWERS, len(picks), max(MOST_EDGES // len(picks), 10))
    return co_occurrence(baskets, np.ones(len(baskets)), smoothed**-0.3, by_distance, kept).scaled(
        smoothed**-0.5
    )

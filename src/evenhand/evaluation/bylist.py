"""Metrics of result lists, such as a search's. Each judges only the order of the rows that were shown together.

A click stands for 1 / examination clicks. Most lists hold one click, whose weight would cancel out of a figure
for that list alone. So a corrected metric is a ratio of sums over all lists. An uncorrected one is the
usual mean of the lists' own figures.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenhand.arrays import Floats, Ints, Mask, sums_by
from evenhand.data.csr import pair_keys
from evenhand.data.rows import Rows, scrambled
from evenhand.evaluation import metrics

LOGGED_ORDER = "the logged order"
FAVOURS_LOGGED_ORDER = (
    "The log does not show its position curve, so the figures of lists are not corrected for position, and they "
    "favour the logged order. Shuffle a share of the lists."
)
MOST_GRADES = 5  # up to here, grades have the usual gain of 2^grade − 1


@dataclass(frozen=True)
class Results:
    """One entry for each item of each list. A query that was run many times may be one list."""

    list: Ints  # from 0 up
    row: Ints  # for each list, one of its rows
    score: Floats
    relevant: Floats  # the share of its showings in which it was
    weight: Floats  # 1 over its chance of being looked at
    grade: Floats  # its mean outcome
    is_corrected: bool
    ahead: Floats | None = None  # the unjudged results before it, if lists are judged as trec_eval does

    @classmethod
    def of(
        cls, rows: Rows, score: Floats, relevant: Mask, examination: Floats | None, ahead: Ints | None = None
    ) -> "Results":
        assert rows.list is not None
        # Entries lie in an order that says nothing of the items, which is what breaks ties.
        _, first, entry = np.unique(
            scrambled(pair_keys(rows.list, rows.item)), return_index=True, return_inverse=True
        )
        _, leader, lists = np.unique(rows.list[first], return_index=True, return_inverse=True)
        count = np.bincount(entry)
        means = (sums_by(entry, column) / count for column in (score, relevant, rows.outcome))
        weight = np.ones(len(count)) if examination is None else count / sums_by(entry, examination)
        mean_score, share, grade = means
        unjudged = None if ahead is None else sums_by(entry, ahead) / count
        return cls(lists, first[leader], mean_score, share, weight, grade, examination is not None, unjudged)

    def gains(self, scale: tuple[float, float] | None) -> Floats:
        """Of clicks, or of grades on this scale. A grade of 0 or less gains nothing, whatever the others are."""
        if scale is None:
            return self.relevant * self.weight
        grade = np.maximum(self.grade, 0)
        return 2**grade - 1 if scale[1] <= MOST_GRADES else grade

    @cached_property
    def rank(self) -> Floats:
        """An item with no score stands in no list."""
        rank = np.where(self.score > -np.inf, metrics.ranks(self.list, self.score), np.inf)
        return rank if self.ahead is None else rank + self.ahead

    def ndcg(self, gains: Floats, k: int) -> tuple[Floats, Floats]:
        """Like each metric here, it gives the top and the bottom of the ratio for each list."""
        lists = len(self.row)
        own, best = (
            metrics.dcg(self.list, gains, rank, k, lists)
            for rank in (self.rank, metrics.ranks(self.list, gains))
        )
        return self._over_lists(*self._terms(own, best))

    def hits(self, name: str, k: int) -> tuple[Floats, Floats]:
        """Precision, recall or DCG."""
        gains, rank, lists = self.gains(None), self.rank, len(self.row)
        if name == "recall":
            terms = self._terms(sums_by(self.list, gains * (rank <= k)), sums_by(self.list, gains))
            return self._over_lists(*terms)
        return getattr(metrics, name)(self.list, gains, rank, k, lists), np.ones(lists)

    def first_hit(self, k: int, *, is_reciprocal: bool) -> tuple[Floats, Floats]:
        """1 over the rank of the first relevant item, or else just whether one is in the top k.

        A list may have had relevant items that nobody looked at. So a corrected figure counts every click.
        """
        lists, value = len(self.row), (self.rank <= k) / (self.rank if is_reciprocal else 1)
        if self.is_corrected and is_reciprocal:
            return sums_by(self.list, self.gains(None) * value, lists), sums_by(
                self.list, self.gains(None), lists
            )
        first = metrics.reciprocal_rank(self.list, self.relevant, self.rank, k, lists)
        if is_reciprocal:
            return self._over_lists(np.nan_to_num(first), 1.0 * ~np.isnan(first))
        return 1.0 * (first > 0), np.full(lists, float(not self.is_corrected))

    def auc(self) -> tuple[Floats, Floats]:
        """The share of a list's other rows that its relevant ones are ranked above."""
        if self.is_corrected:
            return metrics.ordered_pairs(self.list, self.score, self.relevant, 1 / self.weight, len(self.row))
        both = np.concatenate([np.flatnonzero(self.relevant > 0), np.flatnonzero(self.relevant < 1)])
        is_hit = np.arange(len(both)) < np.count_nonzero(self.relevant)
        share, lists = np.where(is_hit, self.relevant[both], 1 - self.relevant[both]), self.list[both]
        placed = metrics.placements(is_hit, self.score[both], share, lists)
        weight = share * is_hit * ~np.isnan(placed)
        return self._terms(sums_by(lists, weight * np.nan_to_num(placed)), sums_by(lists, weight))

    def _over_lists(self, top: Floats, bottom: Floats) -> tuple[Floats, Floats]:
        """A list with nothing relevant is left out of a mean, but trec_eval counts it as 0."""
        if self.ahead is None or self.is_corrected:
            return top, bottom
        return top, np.ones(len(top))

    def _terms(self, top: Floats, bottom: Floats) -> tuple[Floats, Floats]:
        if self.is_corrected:
            return top, bottom
        return np.divide(top, bottom, out=np.zeros(len(top)), where=bottom > 0), 1.0 * (bottom > 0)

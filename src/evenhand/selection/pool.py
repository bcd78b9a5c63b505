"""Where fits are judged by their lists: the items that any of them ranks high, on which to try their averages."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.arrays import Floats, Ints
from evenhand.data.csr import pair_keys
from evenhand.selection.validation.base import Scores
from evenhand.selection.validation.ranking import RankingValidation

WIDTHS = 2  # the pool is this many times as deep as one fit's lists


@dataclass(frozen=True)
class Pool:
    items: Ints  # a row for each list, padded with −1
    held_list: Ints  # for each held row, its list
    held_place: Ints  # and its column there, or −1

    @classmethod
    def of(cls, fits: Sequence[Scores], validation: RankingValidation) -> Pool:
        lists = [scores.items for scores in fits if scores.items is not None]
        count, depth = lists[0].shape
        # Each fit's first items come before any fit's second, so a cut keeps what some fit ranks high.
        offered = np.stack(lists, axis=2).reshape(count, -1)
        row, place = np.nonzero(offered >= 0)
        item = offered[row, place]
        first_mentions = np.sort(np.unique(pair_keys(row, item), return_index=True)[1])
        row = row[first_mentions]
        item = item[first_mentions]
        column = np.arange(len(row)) - np.searchsorted(row, row)
        items = np.full((count, WIDTHS * depth), -1, np.int32)
        is_kept = column < items.shape[1]
        items[row[is_kept], column[is_kept]] = item[is_kept]

        held_list = validation.list_of_each_row()
        return cls(items, held_list, _places(items, held_list, validation.held.item))

    def rescored(self, scores: Scores) -> Scores:
        """With a raw score for each pooled item, less that of the fit's last. An item that it did not list gets 0."""
        assert scores.items is not None
        row, place = np.nonzero(scores.items >= 0)
        column = _places(self.items, row, scores.items[row, place])
        is_pooled = column >= 0
        above_last = (scores.raw - np.fmin.reduce(scores.raw, axis=1, keepdims=True))[row, place]
        raw = np.zeros(self.items.shape, np.float32)
        raw[row[is_pooled], column[is_pooled]] = above_last[is_pooled]
        return Scores(scores.predictions, raw, self.items)

    def ranks(self, raw: Floats) -> Floats:
        """Of each held row, by these scores of the pooled items. Ties count against it."""
        pooled = np.flatnonzero(self.held_place >= 0)
        lists = self.held_list[pooled]
        own = raw[lists, self.held_place[pooled]]
        ranks = np.full(len(self.held_place), np.inf)
        ranks[pooled] = ((raw[lists] >= own[:, None]) & (self.items[lists] >= 0)).sum(axis=1)
        return ranks


def _places(table: Ints, row: Ints, item: Ints) -> Ints:
    """Each item's column in that row of the table, or −1."""
    keys = pair_keys(np.arange(len(table))[:, None], table + 1).ravel()
    order = np.argsort(keys)
    wanted = pair_keys(row, item + 1)
    found = order[np.minimum(np.searchsorted(keys[order], wanted), len(keys) - 1)]
    return np.where(keys[found] == wanted, found % table.shape[1], -1)

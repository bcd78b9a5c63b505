"""Where fits are judged by their lists: the items that any of them ranks high, on which to try their averages."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.arrays import Floats, Ints
from evenhand.data.csr import pair_keys
from evenhand.scoring.batch import BatchScorer, pool_depth
from evenhand.selection.folds import Fold
from evenhand.selection.validation import Validation

WIDTHS = 2  # the pool is this many times as deep as one fit's lists


@dataclass(frozen=True)
class Top:
    """One fit's deep lists, for each user of each fold in turn, with their raw scores."""

    items: Ints
    raw: Floats

    @classmethod
    def of(cls, scorer: BatchScorer, validation: Validation, fold: Fold) -> Top:
        depth, queries = pool_depth(validation.metric.k), validation.listed_users(fold)
        found = validation.lists(scorer, fold, depth)
        items, raw = (
            np.full((len(found), depth), -1, np.int32),
            np.full((len(found), depth), np.nan, np.float32),
        )
        row, place = np.nonzero(found >= 0)
        items[row, place], raw[row, place] = (
            found[row, place],
            scorer.raw(queries.take(row), found[row, place]),
        )
        return cls(items, raw)

    @classmethod
    def stacked(cls, tops: Sequence[Top]) -> Top:
        return cls(np.vstack([top.items for top in tops]), np.vstack([top.raw for top in tops]))


@dataclass(frozen=True)
class Pool:
    items: Ints  # a row for each list, padded with −1
    held_list: Ints  # for each held row, its list
    held_place: Ints  # and its column there, or −1

    @classmethod
    def of(cls, tops: Sequence[Top], validation: Validation) -> Pool:
        # Each fit's first items come before any fit's second, so a cut keeps what some fit ranks high.
        offered = np.stack([top.items for top in tops], axis=2).reshape(len(tops[0].items), -1)
        row, place = np.nonzero(offered >= 0)
        first = np.sort(np.unique(pair_keys(row, offered[row, place]), return_index=True)[1])
        row, item = row[first], offered[row, place][first]
        column = np.arange(len(row)) - np.searchsorted(row, row)
        items = np.full((len(offered), WIDTHS * tops[0].items.shape[1]), -1, np.int32)
        kept = column < items.shape[1]
        items[row[kept], column[kept]] = item[kept]

        held_list, start = np.empty(len(validation.held), np.intp), 0
        for fold in validation.folds:
            held_list[fold.test] = start + validation.list_of(fold)
            start = held_list[fold.test].max() + 1
        return cls(items, held_list, _places(items, held_list, validation.held.item))

    def table(self, top: Top) -> Floats:
        """The fit's raw score of each pooled item, less that of its last. An item that it did not list gets 0."""
        row, place = np.nonzero(top.items >= 0)
        column, table = (
            _places(self.items, row, top.items[row, place]),
            np.zeros(self.items.shape, np.float32),
        )
        above = (top.raw - np.fmin.reduce(top.raw, axis=1, keepdims=True))[row, place]
        table[row[column >= 0], column[column >= 0]] = above[column >= 0]
        return table

    def ranks(self, table: Floats) -> Floats:
        """Of each held row, by these scores. Ties count against it."""
        pooled, ranks = np.flatnonzero(self.held_place >= 0), np.full(len(self.held_place), np.inf)
        own = table[self.held_list[pooled]]
        score = own[np.arange(len(own)), self.held_place[pooled]]
        ranks[pooled] = ((own >= score[:, None]) & (self.items[self.held_list[pooled]] >= 0)).sum(axis=1)
        return ranks


def _places(table: Ints, row: Ints, item: Ints) -> Ints:
    """Each item's column in that row of the table, or −1."""
    keys = pair_keys(np.arange(len(table))[:, None], table + 1).ravel()
    order, wanted = np.argsort(keys), pair_keys(row, item + 1)
    found = order[np.minimum(np.searchsorted(keys[order], wanted), len(keys) - 1)]
    return np.where(keys[found] == wanted, found % table.shape[1], -1)

"""The notes of a study: what a reader must know about how its figures came about."""

from __future__ import annotations

import numpy as np

from evenhand.data.log import BaseLog, Log
from evenhand.errors import listing
from evenhand.evaluation.bylist import FAVOURS_LOGGED_ORDER, LOGGED_ORDER
from evenhand.model.model import Model
from evenhand.selection.choosing import Selection
from evenhand.selection.entrants import Entrants
from evenhand.selection.lists import ListComparison
from evenhand.selection.validation.base import Validation
from evenhand.selection.validation.folds import holds_out_new_items
from evenhand.selection.validation.planning import LEAST_HELD_ROWS


def notes_on_comparison(
    selection: Selection, model: Model, lists: ListComparison | None, whole: BaseLog, apart: BaseLog
) -> list[str]:
    """`apart` is the `whole` log without its copies of the random sample's rows."""
    validation = selection.validation
    notes = []
    if selection.is_large:
        notes.append(
            f"The comparison used {len(validation.log):,} rows, so its errors are those of smaller fits."
        )
    notes += selection.notes
    notes += notes_on_row_features(selection.entrants, whole)
    notes += _on_overlap(whole, apart)
    if holds_out_new_items(validation.split.data) and not validation.is_on_sample and not whole.anonymous:
        notes.append(
            "New items keep coming, so the fits were judged on the log's latest rows, whose items are often new."
        )
    notes += _on_item_features(validation.log)
    if lists and LOGGED_ORDER in lists.figures and validation.examination is None:
        notes.append(FAVOURS_LOGGED_ORDER)
    if apart.random is not None and len(apart.random) < LEAST_HELD_ROWS:
        notes.append(f"A random sample of under {LEAST_HELD_ROWS} rows is too small to judge fits by.")
    if _is_judged_by_own_curve(model, validation):
        notes.append(
            f"The log does not show its position curve, so {selection.chosen} was judged by the clicks that its "
            "own curve implies. That does not show that its curve or its lists are right."
        )
    return notes


def notes_on_row_features(entrants: Entrants, log: BaseLog) -> list[str]:
    """Say which methods cannot use the log's named features."""
    blind = [label for label, method in entrants.by_label.items() if not method.uses_row_features()]
    if not log.schema.features or not blind:
        return []
    fact = (
        f"These methods cannot use the named features ({listing(log.schema.features, 4)}): {listing(blind)}."
    )
    if not set(blind) & set(entrants.eligible):
        return [f"{fact} So none of them was chosen by itself."]
    if log.schema.has_only_positives:
        return [f"{fact} That would take rows of what was shown and not picked, with an outcome of 0."]
    return [f"{fact} The methods linear and trees can."]


def _is_judged_by_own_curve(model: Model, validation: Validation) -> bool:
    lacks_curve = validation.log.schema.has_slots and validation.examination is None
    return lacks_curve and model.scorer.knows_slots and validation.metric.is_error


def _on_item_features(log: Log) -> list[str]:
    """Tastes are learned from the table of items, and not from the same values in the log's rows."""
    rows = log.subsample
    if log.anonymous or rows.context is None or log.item_counts.max() < 2:
        return []
    row_of_item = np.zeros(len(log.items), np.int64)
    row_of_item[rows.item] = np.arange(len(rows))
    names = [
        column.name
        for column in rows.context
        if column.equals(column[row_of_item[rows.item]]) and column.n_unique() > 1
    ]
    if not names:
        return []
    return [
        f"{listing(names, 4)} never changes for an item. To learn who likes which, pass it in a table of "
        "items with --items."
    ]


def _on_overlap(whole: BaseLog, apart: BaseLog) -> list[str]:
    if whole.random is not None and apart.random is None:
        return ["The random sample holds all rows of the log, so they count once, as the log."]
    if copies := len(whole) - len(apart):
        return [
            f"{copies:,} rows of the log are also in the random sample. No fit was judged on rows that it saw."
        ]
    return []

"""What `update` refuses: all that `fit` would, and a batch that does not fit the rows before it."""

from __future__ import annotations

import numpy as np

from evenhand.arrays import Floats
from evenhand.data.log import Log
from evenhand.errors import InputError, listing
from evenhand.io.outcomes import HIGH_SENTINELS, LOW_SENTINELS, sentinel_in, sentinel_question
from evenhand.model.parts import ModelParts
from evenhand.model.record import Record
from evenhand.model.updating.aligning import has_own_lists

MOST_COMPARED = 100_000  # of the record's ratings
UNLIKELY = 1e-3  # the chance that all rows of some kind fall into one batch, below which they are no accident
MOST_STRAYS = 0.05  # of a batch's ratings, that may lie well beyond the scale
LEAST_DATE = 1e8  # in seconds since 1970, which is in 1973
OTHER_UNITS = 100  # times as large or as small


def is_collected(model: ModelParts, batch: Log) -> bool:
    """Whether the batch holds impressions that cannot stand beside the model's own rows."""
    if not batch.schema.has_impressions:
        return False
    return not model.schema.has_impressions or (batch.schema.has_slots and not model.schema.has_slots)


def check_batch(model: ModelParts, record: Record | None, batch: Log) -> None:
    """`record` is the one that the batch will join, if that exists yet."""
    if len(batch):
        _check_columns(model, batch)
    if record is None:
        return
    _check_times(record, batch)
    if record.schema.has_ratings and not batch.schema.has_no_other_unrated:
        _check_ratings(record, batch)
    if len(batch) and record.rows.conversion is not None and batch.rows.conversion is None:
        raise InputError("The model's log has conversions, so the new rows need that column too.")


def _check_columns(model: ModelParts, batch: Log) -> None:
    schema = model.schema
    if batch.feedback != schema.feedback and not batch.schema.has_impressions:
        raise InputError(
            f"The model holds {schema.feedback}, and the new rows hold {batch.feedback}. Give them the same outcome "
            "as its log had, or the clicks on its lists."
        )
    name = schema.columns.get("outcome")
    is_only_ratings = batch.columns.get("outcome") == name and not {"position", "list"} & batch.columns.keys()
    if schema.has_ratings and batch.schema.has_impressions and is_only_ratings:
        low, high = schema.scale
        raise InputError(
            f"The model's ratings run from {low:g} to {high:g}, and the new rows have only 0 and 1 in {name!r}. Give "
            "them on the model's scale. If they are clicks on its lists, name that column click."
        )
    # The service writes a column only if some request gave it, so there a missing one is truly unknown.
    if has_own_lists(batch):
        return
    if schema.has_users and batch.anonymous:
        raise InputError(
            "The model's log has users, and the new rows have none. Name them with --column user=NAME."
        )
    if schema.has_slots and batch.schema.has_impressions and not batch.schema.has_slots:
        raise InputError(
            f"The model's log has positions, so the new rows need their column too: {schema.columns['position']!r}."
        )
    absent = [name for name in schema.features if name not in batch.schema.features]
    if absent and model.scorer.uses_context and not is_collected(model, batch):
        raise InputError(
            f"The model ranks by {listing(absent, 8)}, which the new rows lack. Add each as a column of that name. "
            "Where a value is not known, leave its cell empty."
        )


def _check_times(record: Record, batch: Log) -> None:
    if record.rows.time is None or batch.rows.time is None:
        return
    old = np.nanmax(record.rows.time, initial=0)
    new = np.nanmax(batch.rows.time, initial=0)
    if old > LEAST_DATE and new > 0 and not 1 / OTHER_UNITS < new / old < OTHER_UNITS:
        raise InputError(
            f"The model's latest time is {old:.0f}, and that of the new rows {new:.0f}. Give them in the same "
            "unit. Dates count as seconds since 1970, so write a spreadsheet's day numbers as dates, "
            "such as 2024-01-31."
        )


def _check_ratings(record: Record, batch: Log) -> None:
    given = _rated(np.concatenate([part.outcome for part in (batch.rows, batch.random) if part is not None]))
    low, high = record.schema.scale
    beyond = given[(given < low) | (given > high)]
    if not len(beyond):
        return
    share = len(given) / (len(given) + len(record.rows))
    if record.schema.has_users:  # a query's results are mostly graded 0
        _ask_about_sentinels(record, given, beyond, share)
    slack = (high - low) / 4
    strays = np.count_nonzero((beyond < low - slack) | (beyond > high + slack))
    if low < high and strays > MOST_STRAYS * len(given) and share**strays < UNLIKELY:
        raise InputError(
            f"The model's ratings run from {low:g} to {high:g}, and the new ones from {given.min():g} to "
            f"{given.max():g}. Give them on the model's scale. If the scale itself has grown, pass --unrated none"
        )


def _ask_about_sentinels(record: Record, given: Floats, beyond: Floats, share: float) -> None:
    """`beyond` are the given ratings that lie outside the scale. `share` of all rows are the batch's."""
    outcome = record.rows.outcome
    whole = np.concatenate([_rated(outcome[:: 1 + len(outcome) // MOST_COMPARED]), given])
    as_fit_would = sentinel_in(whole)
    for suspect in (*HIGH_SENTINELS, *LOW_SENTINELS):
        count = np.count_nonzero(beyond == suspect)
        if count and (suspect == as_fit_would or share**count < UNLIKELY):
            raise sentinel_question(given, suspect, "the new rows")


def _rated(outcome: Floats) -> Floats:
    return outcome[np.isfinite(outcome)]

"""`fold_in`: a few users fitted to their rows, with the items held still."""

from __future__ import annotations

import warnings
from dataclasses import replace

import numpy as np

from evenhand.data.csr import CSRIndex
from evenhand.data.log import Log
from evenhand.data.rows import Rows
from evenhand.errors import DataWarning, InputError
from evenhand.kernels.solver.grid import USERS
from evenhand.model.hashes import RowHashes
from evenhand.model.newcomers import extended, only_users, with_rows
from evenhand.model.parts import AnyModel, ModelParts
from evenhand.model.record import Record, with_blank_rows
from evenhand.model.updating.appending import appended


def folded_in(model: AnyModel, log: Log, *, alone: bool) -> AnyModel:
    rows, aside = rows_to_fold_in(model, log)
    if alone:
        model = only_users(model, log.users, log.user_profiles)
    else:
        model = extended(model, USERS, log.users, log.user_profiles)
    codes = model.users.encode(log.users.ids)
    rows = replace(rows, user=codes[rows.user])
    aside = replace(aside, user=codes[aside.user])
    if aside:
        barred = CSRIndex.of(aside.user, aside.item, len(model.users))
        model = replace(model, history=replace(model.history, asked=model.history.asked.merged(barred)))
    events = with_blank_rows(rows, aside or None)
    if alone and model.scorer.reads_histories:
        # Only a record keeps the order of their rows. With no blueprint, it is never taken for the whole log.
        return with_rows(replace(model, record=Record(model.schema, events), blueprint=None), rows)
    return with_rows(_knowing(model, events), rows)


def rows_to_fold_in(model: ModelParts, log: Log) -> tuple[Rows, Rows]:
    """The log's rows, and those that it set aside. The items have the model's codes, and the users the log's."""
    check_rows(model, log)
    rows = in_codes_of(model, log, log.rows)
    if len(rows) < len(log):
        message = f"Left out {len(log) - len(rows):,} rows whose item the model does not know."
        warnings.warn(message, DataWarning, stacklevel=5)
    if model.schema.has_only_positives:  # a row that was shown and not clicked is no pick
        rows = rows.take(rows.outcome > 0)
    return rows, in_codes_of(model, log, log.passed_over or Rows.empty())


def check_rows(model: ModelParts, log: Log) -> None:
    schema = model.schema
    if log.schema.has_ratings and not schema.has_ratings:
        raise InputError(
            f"The model holds {schema.feedback}, so a low rating would count as much as a high one. Keep only the "
            "rows that were liked, and leave the ratings out."
        )
    low, high = schema.scale
    if schema.has_ratings and not low <= log.scale[0] <= log.scale[1] <= high:
        raise InputError(
            f"The model's ratings run from {low:g} to {high:g}. Give the new ones on that scale."
        )


def in_codes_of(model: ModelParts, log: Log, rows: Rows) -> Rows:
    """Those of the log's rows whose item the model knows."""
    position = None
    if rows.position is not None and model.schema.slots:
        position = model.schema.slot_codes(log.schema).astype(np.int16)[rows.position]
    item = model.items.encode(log.items.ids)[rows.item]
    return Rows(rows.user, item, rows.outcome, position=position, time=rows.time, context=rows.context).take(
        item >= 0
    )


def _knowing(model: AnyModel, rows: Rows) -> AnyModel:
    """The model, holding these as training rows: `evaluate` leaves them out, and the next update fits them."""
    if model.record is None:
        if not model.schema.has_impressions:
            return model
        hashes = model.hashes or RowHashes.of(Rows.empty(), None, model.schema)
        return replace(model, hashes=hashes.with_pairs_of(rows))
    # The rows are a user's whole history, so they take the place of those that it had of the same pairs.
    record = appended(model.record, Record(model.schema, rows), "replace").record
    return replace(model, record=record, about=model.about.changed(refitted_rows=0))

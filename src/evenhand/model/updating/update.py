"""`update`: check a batch, append it to the record, and learn from it."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import get_args

import numpy as np

from evenhand.data.log import Log
from evenhand.data.matching import shared_labels
from evenhand.data.repeats import without_repeats
from evenhand.data.rows import Rows
from evenhand.errors import DataWarning, unknown_name
from evenhand.io.outcomes import stray_ratings
from evenhand.io.reader import lookalikes
from evenhand.io.records import stray_actions_note
from evenhand.kernels.solver.grid import ITEMS, USERS
from evenhand.model.drift import Drift
from evenhand.model.newcomers import with_side
from evenhand.model.parts import AnyModel, ModelParts
from evenhand.model.record import Record
from evenhand.model.updating.aligning import in_codes_of, named_users
from evenhand.model.updating.appending import Appended, Overlap, appended, with_late_actions
from evenhand.model.updating.checks import check_batch, is_collected
from evenhand.model.updating.learning import is_small, learned
from evenhand.model.updating.measuring import measured


def updated(model: AnyModel, batch: Log, overlap: Overlap | None = None) -> AnyModel:
    if overlap not in (None, *get_args(Overlap)):
        raise unknown_name("kind of overlap", overlap, get_args(Overlap))
    own = model.required_record()
    are_clicks = is_collected(model, batch)
    old = model.collected if are_clicks else own
    check_batch(model, old, batch)

    before = model
    model = _with_ids_of(model, batch)
    _warn_of_lookalikes(before, model)
    given = in_codes_of(model, batch, model.schema if old is None else old.schema)
    if old is None:  # what is collected later has the same columns
        old = Record(given.schema, given.rows.take(np.arange(0)), lists=given.lists)
    if old.schema.has_impressions and shared_labels(old.rows, given.rows):
        overlap = None  # their lists or times say which are the same, and a pair's other showings stay
    change = _with_actions(model, appended(old, given, overlap), batch)
    new = _lessons(change)
    drift = measured(model, old, new, _counts(model, old, change), is_collected=are_clicks)

    is_refitted = False
    if are_clicks:
        model = replace(model, collected=change.record)
        must_refit = not model.about.refitted_rows or batch.social is not None
        if must_refit or len(change.new):
            model, is_refitted = learned(model, Rows.empty(), must_refit=must_refit)
    else:
        model = _with_record(model, change.record.with_derived_schema())
        must_refit = _must_refit(model, old, change) or batch.social is not None
        if must_refit or len(change.new):
            model, is_refitted = learned(model, new, must_refit=must_refit)
        if model.schema.scale != old.schema.scale:
            _warn(stray_ratings(model.log_of(model.required_record())))
    return _with_drift(model, drift, is_refitted)


def _with_ids_of(model: AnyModel, batch: Log) -> AnyModel:
    """The model, knowing every id of the batch. Its tables also replace what the model knew of known ids."""
    if model.schema.has_users:
        users = named_users(batch)
        profiles = batch.user_profiles and batch.user_profiles.take(batch.users.encode(users.ids))
        model = with_side(model, USERS, users, profiles)
    return with_side(model, ITEMS, batch.items, batch.item_profiles)


def _warn_of_lookalikes(before: ModelParts, after: ModelParts) -> None:
    for role, old, new in (("user", before.users, after.users), ("item", before.items, after.items)):
        if len(new) > len(old) and lookalikes(role, new) != lookalikes(role, old):
            _warn(lookalikes(role, new))


def _with_actions(model: ModelParts, change: Appended, batch: Log) -> Appended:
    if batch.actions is None:
        return change
    table = batch.actions
    time = table["time"].to_numpy() if "time" in table.columns else None
    actions = Rows(
        model.user_codes(table["user"]),
        model.items.encode(table["item"]),
        table["weight"].to_numpy(),
        time=time,
    )
    known = actions.take((actions.user >= 0) & (actions.item >= 0))
    change, unmatched = with_late_actions(change, known)
    _warn(stray_actions_note(unmatched + len(actions) - len(known)))
    return change


def _lessons(change: Appended) -> Rows:
    """The new rows that have an outcome to learn from."""
    schema = change.record.schema
    rows = replace(without_repeats(change.record.rows.take(change.new), schema), origin=None)
    return rows.take(rows.outcome > (0 if schema.has_only_positives else -np.inf))


def _counts(model: ModelParts, old: Record, change: Appended) -> Drift:
    last = model.about.drift
    replaced = min(change.replaced, len(change.new))
    return Drift(
        rows=len(change.new) - replaced,
        repeats=change.repeats + replaced,
        total_rows=len(change.record.rows),
        random_rows=len(change.record.random or ()) - len(old.random or ()),
        first_errors=last.first_errors if last else {},
    )


def _with_record(model: AnyModel, record: Record) -> AnyModel:
    tables = {"user_features": model.schema.user_features, "item_features": model.schema.item_features}
    schema = record.schema.changed(**tables)
    return replace(model, schema=schema, record=replace(record, schema=schema))


def _must_refit(model: ModelParts, old: Record, change: Appended) -> bool:
    """Whether more has changed than new rows alone, towards which a large model can move."""
    schema = model.schema
    return (
        not model.about.refitted_rows
        or schema.scale != old.schema.scale
        or schema.slots != old.schema.slots
        or _has_other_sample(change.record, old)
        or change.replaced > 0
        or (len(change.new) > 0 and is_small(model))
    )


def _has_other_sample(record: Record, old: Record) -> bool:
    if record.random is None or old.random is None:
        return record.random is not None
    return not np.array_equal(record.random.outcome, old.random.outcome)


def _with_drift(model: AnyModel, drift: Drift, is_refitted: bool) -> AnyModel:
    about = model.about
    figures = {
        "refitted": is_refitted,
        "growth": int(model.history.item_counts.sum()) / about.tuned_rows - 1 if drift.rows else 0.0,
        "has_unused_sample": drift.random_rows > 0 and model.collected is None and not about.used_sample,
    }
    return replace(model, about=about.changed(drift=drift.model_copy(update=figures)))


def _warn(notes: list[str]) -> None:
    for note in notes:
        warnings.warn(note, DataWarning, stacklevel=5)

"""A batch of new rows, in the codes and with the columns of the record that it will join."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import polars as pl

from evenhand.arrays import Ints
from evenhand.data.log import Log
from evenhand.data.rows import Rows
from evenhand.data.schema import Schema
from evenhand.data.vocabulary import Vocabulary
from evenhand.model.parts import ModelParts
from evenhand.model.record import Record

_OWN_LIST_IDS = r"^L[0-9a-f]{12}"  # as the service and exploration name their lists
_VISITOR_IDS = r"^visitor L[0-9a-f]+$"  # as `collect` names somebody with no id
LEAST_ROWS_WITH_TOP = 100  # so many impressions would include some in the top slot


def has_own_lists(batch: Log) -> bool:
    """Whether its lists are those that Evenhand showed."""
    return (
        batch.lists is not None
        and len(batch.lists) > 0
        and batch.lists.text.str.contains(_OWN_LIST_IDS).all()
    )


def named_users(batch: Log) -> Vocabulary:
    """Its users, but for the visitors who had no id."""
    if batch.anonymous:
        return Vocabulary(batch.users.ids.clear())
    if not batch.schema.has_impressions:
        return batch.users
    return Vocabulary(batch.users.ids.filter(~batch.users.text.str.contains(_VISITOR_IDS)))


def in_codes_of(model: ModelParts, batch: Log, schema: Schema) -> Record:
    """The batch's events, in the model's codes. `schema` is that of the record that they will join."""
    # A user whom the model still lacks is a visitor with no id, and encodes as NOBODY.
    user_codes = model.user_codes(batch.users.ids)
    item_codes = model.items.encode(batch.items.ids)

    def recoded(rows: Rows) -> Rows:
        return replace(rows, user=user_codes[rows.user], item=item_codes[rows.item])

    own = Record.of(batch)
    social = own.social
    if social is not None:
        social = replace(social, source=user_codes[social.source], target=user_codes[social.target])
    columns = batch.columns
    if model.schema.has_users:
        columns = {"user": model.schema.columns["user"], **columns}
    else:
        columns = {role: name for role, name in columns.items() if role != "user"}
    return Record(
        batch.schema.changed(
            columns=columns, slots=_written_slots(batch, schema, len(model.required_record().rows))
        ),
        recoded(own.rows),
        own.random and recoded(own.random),
        own.lists,
        social,
    )


def _written_slots(batch: Log, schema: Schema, known_rows: int) -> tuple[int, ...]:
    """The batch's slots, numbered as the record's are. Our own lists count from 1, whatever the first log did."""
    slots = batch.schema.slots
    if not slots or not schema.slots:
        return slots
    if (schema.slots[0], slots[0]) == (1, 0) and known_rows >= LEAST_ROWS_WITH_TOP:
        return tuple(slot + 1 for slot in slots)
    if (schema.slots[0], slots[0]) != (0, 1):
        return slots
    is_like_log = batch.columns.get("position") == schema.columns.get("position")
    if is_like_log and len(batch) < LEAST_ROWS_WITH_TOP and not has_own_lists(batch):
        return slots
    return tuple(slot - 1 for slot in slots)


def in_common_codes(record: Record, batch: Record) -> tuple[Record, Record]:
    """Both with the same codes for lists and slots. The record gains any that are new to it."""
    if record.schema.slots and batch.schema.slots:
        slots = tuple(sorted({*record.schema.slots, *batch.schema.slots}))
        record = _with_slots(record, slots)
        batch = _with_slots(batch, slots)
    if record.lists is not None and batch.lists is not None:
        lists = record.lists.extended(batch.lists.ids)
        record = replace(record, lists=lists)
        batch = replace(_recoded(batch, "list", lists.encode(batch.lists.ids)), lists=lists)
    return record, batch


def _with_slots(record: Record, slots: tuple[int, ...]) -> Record:
    if record.schema.slots == slots:
        return record
    codes = np.searchsorted(slots, record.schema.slots).astype(np.int16)
    return replace(_recoded(record, "position", codes), schema=record.schema.changed(slots=slots))


def _recoded(record: Record, role: str, codes: Ints) -> Record:
    def recoded(rows: Rows) -> Rows:
        column = getattr(rows, role)
        return rows if column is None else replace(rows, **{role: codes[column]})

    return replace(record, rows=recoded(record.rows), random=record.random and recoded(record.random))


def with_lists_of_its_own(record: Record, batch: Record) -> tuple[Record, Record]:
    """Where the record has lists and the batch has none, each user's new rows are one."""
    if record.lists is None or batch.rows.list is not None or not batch.rows:
        return record, batch
    users, place = np.unique(batch.rows.user, return_inverse=True)
    names = f"rows of batch {len(record.rows)}, list " + pl.int_range(len(users), eager=True).cast(pl.String)
    lists = record.lists.extended(names)
    rows = replace(batch.rows, list=lists.encode(names)[place])
    return replace(record, lists=lists), replace(batch, rows=rows, lists=lists)

"""The training rows of format version 3 as a record.

That version kept up to three logs: its own, collected clicks, and users who were folded in since. Each had its
unrated and disliked rows apart, and a pair's positives added up.
"""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from evenhand.data.repeats import without_repeats
from evenhand.model.record import Record, joined, with_blank_rows
from evenhand.model.storage.folder import Saved
from evenhand.model.storage.records import restored_record, restored_rows, stored_record

_HASHES = ("logged", "sampled", "timed", "shown", "period")


def with_record_of_version_3(saved: Saved) -> Saved:
    spec = deepcopy(saved.spec)
    files = dict(saved.arrays)
    tables = {name.replace("memory", "record", 1): table for name, table in saved.tables.items()}
    history = files["history"]
    spec["about"]["used_sample"] = len(history["sampled"]) > 0
    memory = spec.pop("memory", None)
    arrays = files.pop("memory", None)
    if memory is None or arrays is None:
        files["hashes"] = {name: history[name] for name in _HASHES}
        return replace(saved, spec=spec, arrays=files)

    records = {name: _record(name, memory, arrays, tables) for name in memory["logs"]}
    spec["about"] |= {"tuned_rows": memory["tuned_rows"], "refitted_rows": memory["refitted_rows"]}
    if "folded" in records:
        records["log"] = _with_folded(records["log"], records.pop("folded"))
        spec["about"]["refitted_rows"] = 0
    spec["records"] = {}
    files["record"] = {}
    for name, record in records.items():
        spec["records"][name], own_arrays, own_tables = stored_record(record, name)
        files["record"] |= own_arrays
        tables |= own_tables
    return replace(saved, spec=spec, arrays=files, tables=tables)


def _record(
    name: str, memory: dict[str, Any], arrays: dict[str, Any], tables: dict[str, pl.DataFrame]
) -> Record:
    spec = {
        "schema": memory["logs"][name],
        "first_batch": 0,
        "last_batch": 0,
        "batch_hashes": memory["batches"],
    }
    record = restored_record(name, spec, arrays, tables)
    rows = with_blank_rows(record.rows, restored_rows(name, "passed_over", arrays, tables))
    summed = arrays.get(f"{name}.merged_prints")
    return replace(
        record,
        rows=rows,
        first_batch=len(rows),
        last_batch=len(rows),
        summed_events=None if summed is None else np.sort(summed),
    )


def _with_folded(record: Record, folded: Record) -> Record:
    rows = folded.rows
    lists = record.lists
    if lists is not None:
        lists = lists.extended(pl.Series(["folded in"]))
        rows = replace(rows, list=np.full(len(rows), len(lists) - 1, np.int32))
    rows = joined(record.rows, rows)
    if record.schema.has_ratings:
        rows = replace(without_repeats(rows, record.schema), origin=None)
    return replace(record, rows=rows, lists=lists)

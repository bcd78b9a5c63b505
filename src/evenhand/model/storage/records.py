"""A record as JSON, arrays and tables, and back."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from evenhand.data.rows import Rows
from evenhand.data.schema import Schema
from evenhand.data.social import Graph
from evenhand.data.vocabulary import Vocabulary
from evenhand.model.record import Record

Stored = tuple[dict[str, Any], dict[str, Any], dict[str, pl.DataFrame]]


def stored_record(record: Record, name: str) -> Stored:
    """A model may have two records, so `name` is in the name of each array and table."""
    spec = {
        "schema": record.schema.model_dump(mode="json"),
        "first_batch": record.first_batch,
        "last_batch": record.last_batch,
        "batch_hashes": list(record.batch_hashes),
    }
    arrays: dict[str, Any] = {}
    tables = {}
    for part, rows in (("rows", record.rows), ("random", record.random)):
        columns = {} if rows is None else rows.columns()
        if "context" in columns:
            tables[f"record{name}{part}"] = columns.pop("context")
        arrays |= {f"{name}.{part}.{role}": column for role, column in columns.items()}
    if record.lists is not None:
        tables[f"record{name}lists"] = record.lists.ids.to_frame("id")
    if record.social is not None:
        arrays |= {
            f"{name}.social.{end}": getattr(record.social, end) for end in ("source", "target", "weight")
        }
    if record.summed_events is not None:
        arrays[f"{name}.summed_events"] = record.summed_events
    return spec, arrays, tables


def restored_record(
    name: str, spec: dict[str, Any], arrays: dict[str, Any], tables: Mapping[str, pl.DataFrame]
) -> Record:
    rows = restored_rows(name, "rows", arrays, tables)
    assert rows is not None
    lists = tables.get(f"record{name}lists")
    links = _under(f"{name}.social.", arrays)
    return Record(
        schema=Schema.model_validate(spec["schema"]),
        rows=rows,
        random=restored_rows(name, "random", arrays, tables),
        lists=None if lists is None else Vocabulary(lists["id"]),
        social=Graph(**links) if links else None,
        first_batch=spec["first_batch"],
        last_batch=spec["last_batch"],
        batch_hashes=tuple(spec["batch_hashes"]),
        summed_events=arrays.get(f"{name}.summed_events"),
    )


def restored_rows(
    name: str, part: str, arrays: dict[str, Any], tables: Mapping[str, pl.DataFrame]
) -> Rows | None:
    columns = _under(f"{name}.{part}.", arrays)
    return Rows(**columns, context=tables.get(f"record{name}{part}")) if columns else None


def _under(prefix: str, arrays: dict[str, Any]) -> dict[str, Any]:
    return {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}

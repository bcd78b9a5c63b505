"""How a log was read, as the arguments of a command that would read it again."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from evenhand.addresses import shown, without_secrets
from evenhand.data.provenance import Provenance
from evenhand.data.schema import Schema
from evenhand.errors import listing
from evenhand.io.reader import Reader
from evenhand.io.sources import database_file, is_query


def provenance_of(
    reader: Reader, log: Any, tables: Mapping[str, Any], connection: Any, schema: Schema
) -> Provenance:
    """`log` and `tables` are as the user gave them. Reports are passed around, so no secret is kept.

    A connection is kept only if it is a local file. A command takes any other from EVENHAND_CONNECTION.
    """
    logs, roles = log if isinstance(log, list | tuple) else [log], reader.roles
    given = {f"--{name}": table for name, table in tables.items() if table is not None}
    if not all(isinstance(one, str | PathLike) for one in (*logs, *given.values(), connection or "")):
        return Provenance()
    if roles.known:  # a new fit would not know how the model's log was read
        named = {**schema.columns, **dict.fromkeys(schema.switched_off, "")}
        named = {role: name for role, name in named.items() if role != name}
        roles = replace(
            roles,
            named=named,
            features=list(schema.features),
            events=schema.events,
            unrated=schema.unrated,
            ignored=schema.ignored,
        )
    has_query = any(map(is_query, (*logs, *given.values())))
    database = _shown(connection) if has_query and database_file(connection) else None
    options = [
        *((option, _shown(table)) for option, table in given.items()),
        *(("--column", f"{role}={name}") for role, name in roles.named.items()),
        *(("--column", f"feature={name}") for name in roles.features),
        *(("--event", f"{name}={weight:g}") for name, weight in roles.events.items()),
        *(("--unrated", value) for value in roles.unrated),
        *(("--ignore", name) for name in roles.ignored),
        ("--feedback", reader.feedback),
        ("--threshold", schema.threshold),
        *zip(("--separator", "--encoding"), reader.text_format, strict=True),
        ("--connection", database),
    ]
    words = [*map(_shown, logs), *(str(word) for pair in options if pair[1] is not None for word in pair)]
    if connection is not None and is_query(logs[0]):
        return Provenance("the query", tuple(words))
    return Provenance(listing((Path(one).name for one in words[: len(logs)]), 3), tuple(words))


def _shown(source: Any) -> str:
    text = without_secrets(source) if is_query(source) else shown(source)
    return f"./{text}" if text.startswith("-") and "\n" not in text else text

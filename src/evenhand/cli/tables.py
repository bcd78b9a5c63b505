"""The options that say where a command's tables are, and how to read them."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Annotated, Any, get_type_hints

from typer import Argument, Option

from evenhand.cli import options as o
from evenhand.cli.terminal import remark
from evenhand.errors import counted, listing

if TYPE_CHECKING:
    from evenhand.data.log import Log
    from evenhand.data.schema import Schema
    from evenhand.io.reader import Reader

SOURCES = ("log", "random", "users", "items", "social", "connection")


@dataclass(frozen=True)
class Tables:
    log: Annotated[
        list[str],
        Argument(metavar="LOG...", help="The log: CSV, Parquet, JSON Lines or xlsx files, a glob or a URL."),
    ]
    random: Annotated[str | None, Option(metavar="FILE", help="Outcomes of items assigned at random.")] = None
    users: o.Users = None
    items: o.Items = None
    social: Annotated[str | None, Option(metavar="FILE", help="Links: user, friend and perhaps weight.")] = (
        None
    )
    columns: o.Columns = None
    feedback: Annotated[
        str | None, Option(metavar="KIND", help="ratings, impressions or positives, if not as detected.")
    ] = None
    threshold: Annotated[
        float | None, Option(metavar="X", help="Read outcomes from X up as clicks, others as none.")
    ] = None
    event: Annotated[
        list[str] | None, Option(metavar="NAME=WEIGHT", help="What an event weighs. Repeatable.")
    ] = None
    unrated: Annotated[
        list[str] | None,
        Option(metavar="VALUE", help="An outcome that means 'not rated', or none. Repeatable."),
    ] = None
    ignore: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Leave it out of any table. Repeatable.")
    ] = None
    connection: Annotated[
        str | None,
        Option(
            metavar="URI",
            envvar="EVENHAND_CONNECTION",
            help="A database or SQLite file. A table may then be a query.",
        ),
    ] = None

    @cached_property
    def source(self) -> Any:
        from evenhand.io.sources import queried

        return self.log if len(self.log) > 1 else queried(self.log[0], self.connection)

    def without_role(self, role: str) -> Tables:
        return replace(
            self, columns=[one for one in self.columns or () if one.partition("=")[0].strip() != role]
        )

    def read(self, known: Schema | None = None, *, adds: bool = False) -> Log:
        """Read the log, and show how it was understood. `known` is the schema of a model that will meet it."""
        from evenhand.io.reading import read_with

        log = read_with(self._reader(known, adds), self.log, self._side_tables, self.connection, self.source)
        self._show(log)
        return log

    def read_side_tables(self, known: Schema) -> Log:
        """All but the log itself, for an update with no rows."""
        from evenhand.io.sources import queried

        tables = {name: queried(table, self.connection) for name, table in self._side_tables.items()}
        return replace(self._reader(known, adds=True), **tables).read_side_tables()

    @property
    def _side_tables(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("random", "users", "items", "social")}

    def _reader(self, known: Schema | None, adds: bool) -> Reader:
        from evenhand.io.reader import Reader
        from evenhand.io.reading import choices
        from evenhand.io.roles import Roles

        named = o.assignments(self.columns, "--column")
        columns: dict[str, Any] = dict(named)
        columns["feature"] = [name for role, name in named if role == "feature"]
        given = choices(o.settings(self.event, "--event"), self.unrated, self.ignore or ())
        feedback: Any = self.feedback
        roles = Roles.of(columns, known=known, **given)
        return Reader(roles, feedback=feedback, threshold=self.threshold, adds=adds)

    def _show(self, log: Log) -> None:
        summary = log.summary()
        people = "" if log.anonymous else f"{counted(summary['users'], 'user')} and "
        sample = f", with a random sample of {summary['random_rows']:,}" if log.random else ""
        mapping = ", ".join(f"{role} = {name}" for role, name in log.columns.items())
        remark(
            f"Read {len(log):,} {log.feedback} of {people}{counted(summary['items'], 'item')}{sample} ({mapping})."
        )
        if weights := [f"{name} = {weight:g}" for name, weight in log.schema.events.items()]:
            remark(f"The events weigh: {listing(weights)}. Change one with --event NAME=WEIGHT.")
        if kinds := log.feature_kinds():
            remark(
                f"Features: {'; '.join(f'{listing(names, 6)} as {kind}' for kind, names in kinds.items())}."
            )
        if unused := [name for name in log.schema.unused if name not in log.schema.ignored]:
            remark(f"Unused columns: {listing(unused, 8)}. Use one with --column feature=NAME.")
        if log.social is not None:
            remark(log.notes[-1])


_TEXT_OPTIONS = {
    "separator": Annotated[str | None, Option(metavar="CHAR", help="Of text files, if not as detected.")],
    "encoding": Annotated[str | None, Option(metavar="NAME", help="Of text files that are not UTF-8.")],
}


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options for text files, and for its parameter `tables` one option for each field."""

    @wraps(command)
    def with_options(separator: str | None, encoding: str | None, **given: Any) -> None:
        from evenhand.io.text import reading_text_as

        if "tables" in own:
            given["tables"] = Tables(**{one.name: given.pop(one.name) for one in fields(Tables)})
        with reading_text_as(separator, encoding):
            command(**given)

    def parameter(name: str, annotation: Any, default: Any = None) -> inspect.Parameter:
        return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)

    own, parameters = inspect.signature(command, eval_str=True).parameters, []
    for one in own.values():
        if one.name == "tables":
            hints = get_type_hints(Tables, include_extras=True)
            is_needed = one.default is one.empty
            parameters += [
                parameter(name, hints[name], one.empty if name == "log" and is_needed else None)
                for name in hints
            ]
        else:
            parameters.append(parameter(one.name, one.annotation, one.default))
    parameters += [parameter(name, annotation) for name, annotation in _TEXT_OPTIONS.items()]
    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {one.name: one.annotation for one in parameters}
    return with_options

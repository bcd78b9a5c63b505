from __future__ import annotations

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from evenhand.cli import options as o
from evenhand.cli import plugins
from evenhand.cli.fit import show_study
from evenhand.cli.tables import Tables
from evenhand.cli.terminal import say, show_json, write_report
from evenhand.errors import InputError, command
from evenhand.io.model_files import REPORT

if TYPE_CHECKING:
    from evenhand.model.model import Model

NO_TABLES = Tables([])


def update(
    model: o.ModelFolder,
    tables: Tables = NO_TABLES,
    out: Annotated[
        Path | None, Option(metavar="MODEL", help="Save here. By default, over the model.")
    ] = None,
    overlap: Annotated[
        str | None,
        Option(metavar="HOW", help="With no times: 'add' to the rows of the same pairs, or 'replace' those."),
    ] = None,
    full: Annotated[
        bool, Option("--full", help="Then choose the settings afresh, on all rows so far.")
    ] = False,
    as_json: o.Json = False,
) -> None:
    """Add new rows, users and items to a model, and say whether a full fit is due."""
    from evenhand.model.loading import load
    from evenhand.model.storage.folder import check_target, locked
    from evenhand.summaries.studies import of_study

    if not (tables.log or tables.random or tables.users or tables.items or tables.social or full):
        raise InputError("Name a file of new rows, or pass --items, --users, --random, --social or --full.")
    model = model.expanduser()
    out = (out or model).expanduser()
    check_target(out)
    study = None
    summary = None
    # Another update waits here, and then adds its rows to the model that this one saves.
    with locked(out) if out.resolve() == model.resolve() else nullcontext():
        new = _updated(load(model), tables, overlap)
        if full:
            from evenhand.selection.retuning import refit

            study = refit(new)
            summary = of_study(study, out, plugins.given)
        (study.model if study else new).save(out)
        write_report(study, out / REPORT if study else None, summary=summary)

    drift = new.drift
    assert drift is not None
    is_due = drift.full_fit_due and not full
    if as_json:
        due = {"full_fit_due": is_due, "reasons": drift.reasons, "out": str(out)}
        return show_json(drift.model_dump() | due | {"study": study and study.to_dict()})
    say(str(drift))
    if study:
        say(f"\n{summary}")
        show_study(study)
    advice = f" For a full fit, run: {command('evenhand', 'update', out, '--full')}" if is_due else ""
    return say(f"Saved the model.{advice}")


def _updated(model: Model, tables: Tables, overlap: Any) -> Model:
    from evenhand.io.table import is_empty

    model.required_record()
    if tables.log and not is_empty(tables.source):
        return model.update(tables.read(model.schema, adds=True), overlap=overlap)
    return model.update(tables.read_side_tables(model.schema), overlap=overlap)

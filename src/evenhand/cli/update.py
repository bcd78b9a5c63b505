from pathlib import Path
from typing import Annotated

from typer import Option

from evenhand.cli import options as o
from evenhand.cli import plugins
from evenhand.cli.fit import show_study
from evenhand.cli.tables import Tables
from evenhand.cli.terminal import say, show_json, write_report
from evenhand.errors import InputError, command
from evenhand.io.model_files import MANIFEST, REPORT

NO_TABLES = Tables([])


def update(
    model: o.ModelFolder,
    tables: Tables = NO_TABLES,
    out: Annotated[
        Path | None, Option(metavar="MODEL", help="Save here. By default, over the model.")
    ] = None,
    full: Annotated[
        bool, Option("--full", help="Then choose the settings afresh, on all rows so far.")
    ] = False,
    as_json: o.Json = False,
) -> None:
    """Add new rows, users and items to a model, and say whether a full fit is due."""
    from evenhand.io.table import is_empty
    from evenhand.model.loading import load
    from evenhand.model.storage.folder import check_target
    from evenhand.model.updating import memory_of
    from evenhand.summaries.studies import of_study

    model, out = model.expanduser(), (out or model).expanduser()
    check_target(out)
    manifest = (model / MANIFEST).read_bytes() if (model / MANIFEST).exists() else None
    old = load(model)
    memory_of(old)
    if tables.log and not is_empty(tables.source):
        new = old.update(tables.read(old.schema, adds=True))
    elif tables.log or tables.users or tables.items or full:
        new = old.update(users=tables.users, items=tables.items)
    else:
        raise InputError("Name a file of new rows, or pass --items, --users or --full.")
    drift, study = new.drift, None
    if full:
        from evenhand.selection.retuning import refit

        study = refit(new)
    assert drift is not None
    if out.resolve() == model.resolve() and (model / MANIFEST).read_bytes() != manifest:
        raise InputError(
            f"{model} was changed by another program meanwhile, so nothing was saved. Run this update again."
        )
    (study.model if study else new).save(out)
    summary = study and of_study(study, out, plugins.given)
    write_report(study, out / REPORT if study else None, summary=summary)
    if as_json:
        due = {"full_fit_due": drift.full_fit_due and not full, "reasons": drift.reasons, "out": str(out)}
        return show_json(drift.model_dump() | due | {"study": study and study.to_dict()})
    say(str(drift))
    if study:
        say(f"\n{summary}")
        show_study(study)
    return say(
        "Saved the model."
        + f" For a full fit, run: {command('evenhand', 'update', out, '--full')}"
        * (drift.full_fit_due and not full)
    )

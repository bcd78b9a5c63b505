"""One check for every command, before it does any work: what it writes must not destroy what it needs.

Nor is a file that it creates more readable than those that it has read.
"""

import glob
import os
from collections.abc import Callable, Iterator
from functools import wraps
from pathlib import Path
from typing import Any

from evenhand.addresses import is_address
from evenhand.cli.tables import SOURCES
from evenhand.errors import InputError
from evenhand.io.access import noting_sources
from evenhand.io.model_files import REPORT, holds_model, model_files, refuse_model_file

_OUTPUTS = ("out", "report")  # Every other path that a command is given is an input.
# What a command with inputs writes when its --out is a folder.
_FILES_IN_FOLDER = {
    "collect": ("log.csv", "random.csv"),
    "simulate": ("estimators.csv",),
}


def guarded(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def checked(**given: Any) -> None:
        _check(command.__name__, given)
        with noting_sources():
            command(**given)

    return checked


def _check(command: str, given: dict[str, Any]) -> None:
    if command == "update":  # it is meant to replace its model
        given = given | {"model": None, "out": given["out"] or given["model"]}
    inputs = list(_inputs(given))
    for option in _OUTPUTS:
        if given.get(option) is None:
            continue
        path = _expanded(given[option])
        if command in ("fit", "update") and option == "out":
            # It may replace an older model, unless one of that model's files is an input.
            written = [path, *model_files(path)]
        else:
            written = _files_written(command, path)
            for file in written:
                if not _is_fits_own_report(command, file, given):
                    refuse_model_file(file)
        for file in written:
            for source in inputs:
                _refuse_input(f"--{option}", file, source)
    if given.get("report") and _same(_expanded(given["report"]), _expanded(given["out"])):
        raise InputError(f"--out and --report both name {given['out']}. Give the report another name.")


def _inputs(given: dict[str, Any]) -> Iterator[Path]:
    for name, value in given.items():
        if value is not None and name not in _OUTPUTS and (isinstance(value, Path) or name in SOURCES):
            for one in value if isinstance(value, list) else [value]:
                path = _expanded(Path(str(one).removeprefix("sqlite:///")))
                if os.path.lexists(path) or (isinstance(one, Path) and not is_address(one)):
                    yield path
                yield from map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    if "world" in given:  # It is a world's name, or else a file of ratings.
        from evenhand.worlds import WORLDS

        if given["world"] not in ("loop", *WORLDS):
            yield _expanded(Path(given["world"]))


def _files_written(command: str, out: Path) -> list[Path]:
    if command == "export":
        from evenhand.model.storage.exporting import exported_files

        return exported_files(out)
    return [out, *(out / name for name in _FILES_IN_FOLDER.get(command, ()))]


def _is_fits_own_report(command: str, file: Path, given: dict[str, Any]) -> bool:
    return command == "fit" and _same(file, _expanded(given["out"]) / REPORT)


def _refuse_input(option: str, file: Path, source: Path) -> None:
    if holds_model(source):
        read = model_files(source)
    elif source.is_dir():
        read = list(source.rglob("*.parquet"))
        if read and any(_same(folder, source) for folder in (file, *_real(file).parents)):
            raise InputError(
                f"{option} would write {file} inside the input folder {source}. Write outside it."
            )
    else:
        read = [source]
    for one in read:
        if _same(file, one):
            raise InputError(f"{option} would overwrite the input file {one}. Write to another path.")


def _same(one: Path, other: Path) -> bool:
    """Neither need exist yet: a ledger is made only when it is first needed."""
    return _real(one) == _real(other) or (one.exists() and other.exists() and one.samefile(other))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _expanded(path: Path) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 - pathlib's own raises for a name such as ~draft.csv

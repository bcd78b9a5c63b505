"""A saved model: a manifest, and data files that it names. There is no pickle, so loading runs no code.

A save writes its data under fresh names and then replaces the manifest in one step. Whenever it
is stopped, the folder holds either the old model or the new one.
"""

import json
import os
import secrets
import threading
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from safetensors import SafetensorError
from safetensors import numpy as safetensors

from evenhand import __version__
from evenhand.data.audience import PUBLIC, Audience
from evenhand.errors import InputError, command
from evenhand.io.access import Access, audience_of, create, note_source, noted_audience
from evenhand.io.model_files import DATA_FILE as _DATA_FILE
from evenhand.io.model_files import MANIFEST, REPORT, model_files
from evenhand.io.writing import flush, flush_folder, replacing

FORMAT = "evenhand-model"
VERSION = 4
LOCK = ".lock"
_RECORD_FILES = ("record", "memory")  # how their names start, now and in format version 3
_ABANDONED_AFTER_SECONDS = 3600  # far longer than any save takes


@dataclass(frozen=True)
class Saved:
    spec: dict[str, Any]
    arrays: Mapping[str, dict[str, Any]]
    tables: Mapping[str, pl.DataFrame]
    version: int = VERSION
    audience: Audience = PUBLIC  # not stored: the modes of the files tell it


def check_target(path: Path) -> None:
    """Refuse a path that holds something other than a model, or that cannot be written. Call it before long work."""
    nearest = next(folder for folder in (path, *path.absolute().parents) if os.access(folder, os.F_OK))
    if nearest == path and not (path.is_dir() and all(map(_may_precede_a_model, path.iterdir()))):
        try:
            _manifest(path)
        except InputError:
            raise InputError(f"{path} exists and is not an Evenhand model. Save to another path.") from None
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(
            f"A model cannot be saved in {path}, since {nearest} is not a writable folder. Save elsewhere."
        )


def _may_precede_a_model(file: Path) -> bool:
    """What a new volume holds, or a first save that is still running or was killed."""
    is_draft = file.name.startswith((f".{MANIFEST}.", ".tmp"))  # the second is safetensors' own
    return file.name == "lost+found" or is_draft or bool(_DATA_FILE.fullmatch(file.name))


_held = threading.local()


@contextmanager
def locked(path: str | os.PathLike[str]) -> Iterator[None]:
    """Keep other programs from changing the model in this folder. Hold it from `load` to `save`.

    It waits for any other holder. A process that dies lets go at once. Reading a model needs no lock.
    """
    folder = Path(path).expanduser().resolve()
    held = vars(_held).setdefault("folders", set())
    if folder in held or not (folder / MANIFEST).exists():
        yield
        return
    from filelock import FileLock

    check_target(folder)
    # Whoever may change the model may wait for it too.
    mode = (folder / MANIFEST).stat().st_mode & 0o666 | 0o600
    with FileLock(folder / LOCK, mode=mode):
        held.add(folder)
        try:
            yield
        finally:
            held.remove(folder)
            with suppress(OSError):  # filelock notices if the file that it waited for has gone
                (folder / LOCK).unlink()


def remove_leftovers(path: Path) -> None:
    """Delete what saves that were killed have left, however lately. Call it with the lock held."""
    named = _named_files(path)
    for file in path.iterdir():
        if _may_precede_a_model(file) and file.is_file() and file.name not in named:
            file.unlink(missing_ok=True)


def write(path: Path, saved: Saved) -> None:
    """Into the folder itself, which may be a mounted volume."""
    check_target(path)
    with locked(path):
        _write(path, saved)


def _write(path: Path, saved: Saved) -> None:
    is_new = not path.exists()
    path.resolve().mkdir(parents=True, exist_ok=True)
    try:
        ours_or_older = _write_into(path, saved)
    except BaseException:
        if is_new:
            with suppress(OSError):  # another save may have begun in it
                path.rmdir()
        raise
    if is_new:
        flush_folder(path.resolve().parent)
    (path / REPORT).unlink(missing_ok=True)  # it describes the old model
    new = _named_files(path)  # they are another save's, if that ended later
    for file in path.iterdir():
        if (
            _DATA_FILE.fullmatch(file.name)
            and file.name not in new
            and (file.name in ours_or_older or _abandoned(file))
        ):
            file.unlink(missing_ok=True)


def read(path: Path, *, with_record: bool = True) -> Saved:
    """A model's record may be most of its size, and most scorers answer without it."""
    manifest = _manifest(path)
    if not isinstance(manifest.get("version"), int) or manifest["version"] > VERSION:
        raise InputError(
            f"{path} was saved by a newer Evenhand ({manifest.get('evenhand')}). Upgrade to open it."
        )
    try:
        if manifest["checksum"] != _checksum(manifest["model"]):
            raise ValueError(f"{MANIFEST} has changed")
        arrays, tables = {}, {}
        for name, checksum in manifest["files"].items():
            if name.startswith(_RECORD_FILES) and not with_record:
                continue
            if not _DATA_FILE.fullmatch(name) or _file_checksum(path / name) != checksum:
                raise ValueError(f"{name} has changed")
            if name.endswith(".parquet"):
                tables[name.partition("-")[0]] = pl.read_parquet((path / name).read_bytes())
            else:
                arrays[name.partition("-")[0]] = safetensors.load_file(path / name)
        audience = audience_of([path, path / MANIFEST, *(path / name for name in manifest["files"])])
        note_source(audience)
        return Saved(manifest["model"], arrays, tables, manifest["version"], audience)
    except (FileNotFoundError, KeyError, ValueError, AttributeError) as error:
        if _manifest(path) != manifest:  # it was replaced while being read
            return read(path, with_record=with_record)
        raise damaged(path, error) from error


def damaged(path: Path, cause: Exception) -> InputError:
    why = str(cause).partition("\n")[0]
    return InputError(f"The model in {path} is damaged ({why}). Restore it from a copy, or fit it again.")


def _manifest(path: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((path / MANIFEST).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        cure = command("evenhand", "fit", "LOG", "--out", path)
        raise InputError(f"There is no model in {path}. Make one with: {cure}") from None
    except (ValueError, RecursionError) as error:
        raise damaged(path, error) from error
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise InputError(f"{path} is not an Evenhand model.")
    return manifest


def _checksum(spec: Any) -> int:
    return zlib.crc32(json.dumps(spec, sort_keys=True).encode())


def _file_checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while piece := file.read(2**20):
            checksum = zlib.crc32(piece, checksum)
    return checksum


def _abandoned(file: Path) -> bool:
    """Left by a save that was killed. A younger file may belong to a save that is still running."""
    try:
        return time.time() - file.stat().st_mtime > _ABANDONED_AFTER_SECONDS
    except FileNotFoundError:
        return False


def _named_files(folder: Path) -> set[str]:
    return set(_manifest(folder).get("files", ())) if (folder / MANIFEST).exists() else set()


def _write_into(folder: Path, saved: Saved) -> set[str]:
    """Returns the names of its data files, and of those that it took the place of."""
    token, files = secrets.token_hex(8), {}
    old_files = model_files(folder)
    old_access = Access.common_to(old_files)
    audience = saved.audience & noted_audience()

    @contextmanager
    def data_file(name: str) -> Iterator[Path]:
        file, files[name] = folder / name, 0
        access = create(file, old_access, audience)
        yield file
        flush(file)
        files[name] = _file_checksum(file)
        access.give(file)

    try:
        for name, arrays in saved.arrays.items():
            with data_file(f"{name}-{token}.safetensors") as file:
                safetensors.save_file(
                    {key: np.ascontiguousarray(array) for key, array in arrays.items()}, file
                )
        for name, table in saved.tables.items():
            with data_file(f"{name}-{token}.parquet") as file:
                table.write_parquet(file, compression="lz4" if name.startswith(_RECORD_FILES) else "zstd")
        flush_folder(folder)  # or after a power cut the manifest could name files that are not there
        header = {"format": FORMAT, "version": VERSION, "evenhand": __version__, "files": files}
        with replacing(folder / MANIFEST, like=old_files, audience=audience, for_model=True) as draft:
            draft.write_text(
                json.dumps(header | {"checksum": _checksum(saved.spec), "model": saved.spec}, indent=1)
            )
            replaced = _named_files(folder)
    except BaseException as error:
        # An interrupt may come just after the manifest was replaced; then the files are in use.
        if not ((folder / MANIFEST).exists() and token in (folder / MANIFEST).read_text()):
            for name in files:
                (folder / name).unlink(missing_ok=True)
        if isinstance(error, SafetensorError | pl.exceptions.PolarsError):
            raise OSError(
                f"Could not save to {folder}, which is as it was: {str(error).rpartition(': ')[2]}"
            ) from error
        raise
    return replaced | files.keys()

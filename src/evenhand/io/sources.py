"""Where a table's rows lie: in files, a folder, an object store or a database."""

import glob
import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from evenhand.addresses import is_address, shown, without_connection
from evenhand.data.audience import PRIVATE
from evenhand.errors import InputError, listing
from evenhand.io.access import audience_of, note_source

_URL = re.compile(r"^(s3a?|gs|gcs|az|abfss?|adl|https?)://?")  # a Path drops one of the slashes
_PARQUET = re.compile(r"(?i)\.(parquet|parq|pq)$|(^|/)\d+_\d+$")  # Hive gives its files no ending
_QUERY = re.compile(r"(?is)(\s|--[^\n]*\n|/\*.*?\*/)*+(select|with)\s")  # perhaps after comments
_VERSIONED = {
    "_delta_log": "scan_delta",
    "metadata/version-hint.text": "scan_iceberg",
    ".hoodie": "DataFrame",
}
Part = tuple[Path | str, dict[str, str | None]]  # a file or an address, and what its folders say of its rows


def parts_of(source: Any, what: str) -> list[Part] | None:
    """None if it is a frame. It notes who may read the parts, for `noting_sources`."""
    if (
        isinstance(source, list | tuple)
        and source
        and all(isinstance(one, str | os.PathLike) for one in source)
    ):
        parts = [part for one in source for part in parts_of(one, what) or ()]
        return list({os.path.realpath(part[0]): part for part in parts}.values())
    if not isinstance(source, str | os.PathLike):
        return None
    if _URL.match(str(source)):
        return _remote(_URL.sub(r"\1://", str(source)))
    path = Path(os.path.expanduser(source))  # noqa: PTH111 - pathlib's own raises for a name such as ~draft.csv
    parts = _local(path, source, what)
    files = [Path(file) for file, _ in parts]
    folders = {folder for file in files for folder in file.parents if folder.is_relative_to(path)}
    note_source(audience_of([*files, *folders]))
    return parts


def _local(path: Path, source: Any, what: str) -> list[Part]:
    if os.path.isdir(path):  # noqa: PTH112 - pathlib's own raises for a long name, and repeats it
        return _in_folder(path, what)
    if os.path.lexists(path):
        return [(path, {})]
    root, files = _root(path.as_posix()), sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    if parts := _placed([file for file in files if file.is_file()], root):
        return parts
    if is_query(source):
        raise InputError(
            f"A query for {what} needs a database. Name it in EVENHAND_CONNECTION or with --connection."
        )
    name = shown(source) if is_address(source) else path
    raise InputError(f"There is no file {name}. Check the path of {what}.")


def _in_folder(path: Path, what: str) -> list[Part]:
    for mark, reader in _VERSIONED.items():
        if (path / mark).exists():
            raise InputError(
                f"{path} is a table with versions, whose files also hold deleted rows. "
                f"Export it as Parquet, or in Python pass it as polars.{reader}(...)."
            )
    if parts := _placed(
        [one for one in sorted(path.rglob("*")) if is_parquet(one) and one.is_file()], path.as_posix()
    ):
        return parts
    files = listing(sorted(file.name for file in path.iterdir() if file.is_file())) or "none"
    raise InputError(f"{path} is a folder with no Parquet files. Name a file for {what}. Its files: {files}.")


def _remote(url: str) -> list[Part]:
    is_web = url.startswith("http")
    has_secrets = shown(url) != url
    if has_secrets or not is_web:  # not everybody on this machine has what it takes to read it
        note_source(PRIVATE)
    if has_secrets and is_web:  # a signature is for one file
        return [(url, {})]
    pattern = url if Path(url).suffix or "*" in url else f"{url.rstrip('/')}/**/*.parquet"
    if "*" not in pattern or not is_parquet(pattern):
        return [(url, {})]
    files = pl.scan_parquet(pattern, hive_partitioning=False, include_file_paths="\0", extra_columns="ignore")
    return _placed(sorted(files.select(pl.col("\0").unique()).collect().to_series()), _root(pattern))


def is_parquet(file: Path | str) -> bool:
    return bool(_PARQUET.search(shown(file)))


def _root(pattern: str) -> str:
    return re.split(r"[*?\[]", pattern)[0].rpartition("/")[0]


def _placed(files: list[Any], root: str) -> list[Part]:
    """As Spark and Hive have it: below the root, key=value is a column, and a name that starts with _ or . is no
    data.
    """
    parts: list[Part] = []
    for file in files:
        names = str(file).replace(os.sep, "/").removeprefix(f"{root}/").split("/")
        if not any(name.startswith(".") or (name.startswith("_") and "=" not in name) for name in names):
            pairs = (map(unquote, name.split("=", 1)) for name in names[:-1] if "=" in name)
            parts.append(
                (
                    file,
                    {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs},
                )
            )
    return parts


def is_query(source: Any) -> bool:
    return isinstance(source, str) and bool(_QUERY.match(source))


def database_file(connection: Any) -> Path | None:
    """The local file that a connection names. Any other connection may hold a password, and is never shown."""
    if not isinstance(connection, str | os.PathLike):
        return None
    file = os.path.expanduser(str(connection).removeprefix("sqlite:///"))  # noqa: PTH111
    return Path(file) if os.path.isfile(file) else None  # noqa: PTH113 - pathlib's own raises for a long name


def queried(source: Any, connection: Any) -> Any:
    """The rows of a query. Any other source stays as it is."""
    if connection is None or not is_query(source):
        return source
    file = database_file(connection)
    is_open = not isinstance(connection, str | os.PathLike)
    is_uri = "://" in str(connection).removeprefix("sqlite:///")
    if not (file or is_open or is_uri):
        raise InputError(
            "The connection names no SQLite file that exists. Check its path, or give a database server "
            "as a URI, such as postgresql://HOST/DATABASE."
        )
    try:
        if file:
            with closing(sqlite3.connect(f"{file.resolve().as_uri()}?mode=ro", uri=True)) as database:
                return _rows_of(source, database)
        if is_open:
            return _rows_of(source, connection)
        note_source(PRIVATE)
        return pl.read_database_uri(source, connection)
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # each driver has errors of its own, and a panic in Rust is no Exception
        cause = str(error).partition("\n")[0]
        if not (file or is_open):
            cause = without_connection(cause, str(connection))
    # Outside the handler, so that the driver's own error is not attached.
    raise InputError(f"The query failed: {cause.removesuffix('.')}. Check it and its connection.")


def _rows_of(query: str, database: Any) -> pl.DataFrame:
    if isinstance(database, sqlite3.Connection):
        with closing(sqlite3.Cursor(database)) as cursor:  # it ignores the connection's row factory
            files = [os.fsdecode(file) for _, _, file in cursor.execute("PRAGMA database_list") if file]
        note_source(audience_of(map(Path, files)))
    else:
        note_source(PRIVATE)
    return pl.read_database(query, database, infer_schema_length=None)

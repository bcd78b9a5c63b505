"""Results on disk. A file appears whole or not at all."""

import gzip
import io
import os
import secrets
import stat
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, Any

import polars as pl

from evenhand.data.audience import PUBLIC, Audience
from evenhand.errors import InputError, unknown_name
from evenhand.io.access import Access, create, noted_audience
from evenhand.io.formulas import defused
from evenhand.io.model_files import refuse_model_file

MOST_SHEET_ROWS = 1_048_575
MOST_CELL_CHARACTERS = 32_767
ID_COLUMNS = ("user", "item", "list", "friend", "id", "similar")
Batches = Iterable[pl.DataFrame]


@contextmanager
def replacing(
    path: Path, like: Iterable[Path] = (), *, audience: Audience = PUBLIC, for_model: bool = False
) -> Iterator[Path]:
    """A scratch path that takes the place of `path` if the block ends well.

    It is never more readable than the file that it replaces, or than the files `like`.
    It is also for nobody outside the `audience` of its rows, or that of the sources noted so far.
    A model's own files are refused, unless it is `for_model` that they are written.
    """
    if not for_model:
        refuse_model_file(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    if path.exists() and not path.stat().st_mode & stat.S_IWUSR and not os.access(path, os.W_OK):
        raise InputError(f"{path} is read-only. Make it writable, or write elsewhere.")
    path = path.resolve()
    old = Access.common_to([path, *like]) if path.parent.is_dir() else Access.common_to(like)
    audience &= noted_audience()
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        access = create(draft, old, audience)
        yield draft
        flush(draft)
        access.give(draft)
        draft.replace(path)
        flush_folder(path.parent)
    except OSError as error:
        if error.strerror and error.filename in (None, str(draft)):  # name the file that was asked for
            raise OSError(error.errno, f"Nothing was written. {error.strerror}", str(path)) from error
        raise
    finally:
        with suppress(FileNotFoundError, NotADirectoryError):
            draft.unlink()


def flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def flush_folder(path: Path) -> None:
    """Make its names last. Windows and some network disks cannot."""
    with suppress(OSError):
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write_table(
    table: pl.DataFrame | Batches,
    path: str | os.PathLike[str],
    exact: Collection[str] = ID_COLUMNS,
    *,
    audience: Audience = PUBLIC,
) -> None:
    """Write a frame, or batches of one, in the format that the path's ending names. `exact` is for `write_csv`."""
    path = Path(path)
    write = _writer_for(path, exact)
    with replacing(path, audience=audience) as draft, draft.open("wb") as plain, _zipped(plain, path) as file:
        try:
            write([table] if isinstance(table, pl.DataFrame) else table, file)
        except pl.exceptions.PolarsError as error:  # it wraps the system's errors, such as a full disk
            raise OSError(
                f"Could not write {path}: {str(error).splitlines()[0].rpartition(': ')[2]}"
            ) from error


def _zipped(file: IO[bytes], path: Path) -> Any:
    return gzip.GzipFile(path.stem, "wb", fileobj=file) if path.suffix.lower() == ".gz" else nullcontext(file)


def _writer_for(path: Path, exact: Collection[str]) -> Callable[[Batches, Any], None]:
    writers: dict[str, Callable[[Batches, Any], None]] = {
        ".csv": lambda batches, file: write_csv(batches, file, exact),
        ".tsv": lambda batches, file: write_csv(batches, file, exact, "\t"),
        ".parquet": _write_parquet,
        ".jsonl": _write_lines,
        ".json": lambda batches, file: pl.concat(batches).write_json(file),
        ".xlsx": _write_workbook,
    }
    ending = Path(path.name.lower().removesuffix(".gz")).suffix
    if ending not in writers:
        raise unknown_name("table format with the ending", ending, writers)
    if ending in (".parquet", ".xlsx") and path.suffix.lower() == ".gz":
        raise InputError(
            f"A {ending} file is compressed already, and few programs read it zipped. Leave out the .gz."
        )
    return writers[ending]


def write_csv(
    batches: Batches, file: IO[bytes], exact: Collection[str] = ID_COLUMNS, separator: str = ","
) -> None:
    """Programs must read back the columns in `exact`. All other text is kept from running as a formula."""
    for number, batch in enumerate(batches):
        if number == 0:
            # The header goes as a row, since two names may be the same once one has its apostrophe.
            header = defused(pl.Series(batch.columns)).to_frame().transpose()
            header.write_csv(file, include_header=False, separator=separator)
        rows = pl.DataFrame([column if column.name in exact else defused(column) for column in _flat(batch)])
        rows.write_csv(file, include_header=False, separator=separator)


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(column.list.join("|") for column in frame if column.dtype == pl.List(pl.String))


def _write_lines(batches: Batches, file: IO[bytes]) -> None:
    for batch in batches:
        batch.write_ndjson(file)


def _write_parquet(batches: Batches, file: IO[bytes]) -> None:
    from polars.io.plugins import register_io_source

    rest = iter(batches)
    first = next(rest)

    def source(*_: Any) -> Iterator[pl.DataFrame]:
        yield first
        yield from rest

    register_io_source(source, schema=first.schema).sink_parquet(file)


def _write_workbook(batches: Batches, file: IO[bytes]) -> None:
    from xlsxwriter import Workbook

    kept = []
    for batch in batches:
        kept.append(_flat(batch))
        if sum(map(len, kept)) > MOST_SHEET_ROWS:
            raise InputError(f"A workbook holds at most {MOST_SHEET_ROWS:,} rows. Write CSV or Parquet.")
    frame = pl.concat(kept)
    for column in frame.select(pl.selectors.string()):
        if (column.str.len_chars() > MOST_CELL_CHARACTERS).any():
            raise InputError(
                f"A cell of {column.name!r} has over {MOST_CELL_CHARACTERS:,} characters, which no "
                "workbook holds. Write CSV or Parquet."
            )
    with Workbook(packed := io.BytesIO(), {"nan_inf_to_errors": True, "in_memory": True}) as book:
        sheet = book.add_worksheet()
        # Without this, ids such as =1+1 or {=A1} would become formulas.
        sheet.add_write_handler(str, lambda target, *cell: target.write_string(*cell))
        for number, row in enumerate([frame.columns, *frame.rows()]):
            sheet.write_row(number, 0, [str(v) if isinstance(v, int) and abs(v) > 1e15 else v for v in row])
    file.write(packed.getbuffer())

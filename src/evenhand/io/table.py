"""Any file or data frame as a table with named columns, which can point at the line of a fault."""

from __future__ import annotations

import gzip
import re
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from evenhand.addresses import cause_of, names_address, shown
from evenhand.arrays import Ints, Kind
from evenhand.errors import InputError, listing
from evenhand.io import frames, letor, text, trec
from evenhand.io.frames import Source
from evenhand.io.grids import heading, sheet_cells, top_row
from evenhand.io.roles import matches, plain, usual_names
from evenhand.io.sources import is_parquet, parts_of

HEAD_ROWS = 1000  # read first, to learn the table's layout
_INDEX_NAME = re.compile(r"Unnamed: \d+|__index_level_\d+__")
_CHECKS = "Check that it is whole, that its ending matches its format, and that its quotes are balanced."
_INDEX = "\0index"
_OVERFLOW = "\0overflow"


@dataclass(frozen=True)
class Table:
    lazy: pl.LazyFrame | None
    names: list[str]
    where: str
    first_line: int | None = None  # of the data, in files that have lines
    headed: bool = True  # without a header, the columns are named 1, 2, 3...
    kind: Kind = "polars"
    padded: bool = False  # cells of text may have spaces around them
    index: str | None = None  # an unnamed first column of numbers, which `names` leaves out
    row_labels: Any = None  # the index of a pandas frame
    features: Sequence[str] = ()  # patterns for the columns that the format itself calls features
    convert: frames.Convert | None = None  # for a frame, in place of `lazy`
    files: Sequence[Table] = ()  # if there are several. Each has all of the columns
    ignored: Sequence[str] = ()  # the columns that the user asked to leave out
    is_matrix: bool = False  # whether each row was a cell of a matrix

    def place(self, row: int) -> str:
        for file in self.files:
            with _explained(file.where):
                count = file.rows().select(pl.len()).collect().item()
            if row < count:
                return file.place(row)
            row -= count
        return f"{self.where}, " + (f"line {self.first_line + row}" if self.first_line else f"row {row + 1}")

    def with_zeros(self, features: Iterable[str]) -> Table:
        """A LETOR file has no column for a feature that is 0 on all of its lines."""
        absent = [
            name
            for name in features
            if self.features and name not in self.names and matches(name, self.features)
        ]
        if not absent:
            return self
        return replace(
            self, lazy=self.rows().with_columns(**dict.fromkeys(absent, 0.0)), names=[*self.names, *absent]
        )

    def without(self, patterns: Sequence[str]) -> Table:
        ignored = [name for name in self.names if matches(name, patterns)]
        names, files = (
            [name for name in self.names if name not in ignored],
            [one.without(patterns) for one in self.files],
        )
        return replace(self, names=names, ignored=ignored, files=files)

    def rows(self, names: list[str] | None = None, count: int | None = None) -> pl.LazyFrame:
        """At least these columns, of so many rows or of all."""
        if self.lazy is not None:
            return self.lazy if count is None else self.lazy.head(count)
        assert self.convert is not None
        return self.convert(self.names if names is None else names, count).lazy()

    def beside(self, result: pl.DataFrame, rows: Ints | None) -> frames.Frame:
        """A result for these rows, or for all, as the caller's kind of frame and under the caller's index."""
        labels = self.row_labels if self.row_labels is None or rows is None else self.row_labels[rows]
        return frames.to_kind(result, self.kind, labels)

    def head(self, names: list[str] | None = None) -> pl.DataFrame:
        columns = (pl.col(_literally(name)) for name in (self.names if names is None else names))
        with _explained(self.where):
            return (
                self.rows(names, HEAD_ROWS)
                .select(map(_trimmed, columns) if self.padded else columns)
                .collect()
            )

    def load(self, names: Sequence[str] | None = None, *, repetitive: Collection[str] = ()) -> pl.DataFrame:
        """These columns, with empty lines as rows of nulls.

        Repetitive text comes compactly: as integers if that loses nothing, else as categories, not yet trimmed.
        """
        names = list(dict.fromkeys(self.names if names is None else names))
        if self.convert is not None and not repetitive:
            return self.convert(names, None)
        rows = self.rows(names)
        schema = rows.collect_schema()
        compact = [name for name in names if name in repetitive and schema[name] == pl.String]
        checks = [pl.col(_OVERFLOW)] if _OVERFLOW in schema else []

        def collect(lazy: pl.LazyFrame, whole: Collection[str]) -> pl.DataFrame:
            def column(name: str) -> pl.Expr:
                cells = pl.col(_literally(name))
                if name in compact:
                    return (
                        _plain_integers(cells)
                        if name in whole
                        else cells.cast(pl.Categorical(pl.Categories.random()))
                    )
                return _trimmed(cells) if self.padded else cells

            with _explained(self.where):
                return lazy.select(*map(column, names), *checks).collect(engine="streaming")

        def passing(frame: pl.DataFrame, tried: Sequence[str]) -> list[str]:
            return [name for name in tried if not (frame[name] < 0).any()]

        whole = passing(collect(rows.head(HEAD_ROWS), compact), compact) if self.padded and compact else []
        frame = collect(rows, whole)
        if passing(frame, whole) != whole:
            frame = collect(rows, passing(frame, whole))
        if checks and frame[_OVERFLOW].any():
            raise InputError(
                f"{self.place(frame[_OVERFLOW].arg_true()[0])} has more fields than the header has names. "
                "Name every column in one header row, and quote any value that holds the separator."
            )
        return frame.drop(_OVERFLOW, strict=False)


def open_table(
    source: Source, what: str, *, expected: Collection[str] = (), headed: bool | None = None
) -> Table:
    """Open a table lazily. `what` names a frame in messages; `expected` names help to spot a header."""
    if isinstance(source, pl.LazyFrame):
        return _typed(source, what)
    with _explained(what):
        parts = parts_of(source, what)
    if parts is None:
        names, convert, kind = frames.opened(source, what)
        _refuse_repeats(names, what)
        labels = source.index if kind == "pandas" else None  # type: ignore[union-attr]
        return Table(None, _named(names), what, kind=kind, row_labels=labels, convert=convert)
    tables = [_with_partitions(_open_file(file, expected, headed), partitions) for file, partitions in parts]
    where = listing(map(shown, source), 3) if isinstance(source, list | tuple) else shown(source)
    if len({table.headed for table in tables}) != 1:
        raise InputError(f"The files of {what} must all have a header, or all have none. Check {where}.")
    if len(tables) == 1:
        return tables[0]
    tables = [tables[0], *(_named_like(tables[0], table) for table in tables[1:])]
    # A column that was added later is empty in the earlier files.
    names = list(dict.fromkeys(name for table in tables for name in table.names))
    with _explained(where):
        lazy = pl.concat([table.rows() for table in tables], how="diagonal_relaxed")
        blank = pl.LazyFrame(schema=lazy.collect_schema())
    files = [
        replace(one, lazy=pl.concat([blank, one.rows()], how="diagonal_relaxed"), names=names)
        for one in tables
    ]
    padded = all(table.padded for table in tables)
    return replace(tables[0], lazy=lazy, names=names, where=where, padded=padded, files=files)


def is_empty(source: Source) -> bool:
    """Whether it has a header and nothing else, as on a quiet day."""
    table = open_table(source, "the rows")
    return table.head(table.names[:1]).is_empty()


def _named_like(first: Table, table: Table) -> Table:
    """Another file of the same table, with the first one's spelling of each name."""
    spelling = {plain(name): name for name in first.names if name not in table.names}
    renamed = {
        name: spelling.pop(plain(name))
        for name in table.names
        if name not in first.names and plain(name) in spelling
    }
    names = [renamed.get(name, name) for name in table.names]
    for role in ("user", "item", "outcome"):
        one, other = ({n for n in own if plain(n) in usual_names(role, 1)} for own in (first.names, names))
        if one and other and not one & other:
            raise InputError(
                f"The {role} is {min(one)!r} in {first.where}, but {min(other)!r} in {table.where}. "
                "Give it the same name in every file."
            )
    return replace(table, lazy=table.rows().rename(renamed), names=names)


def _open_file(file: Path | str, expected: Collection[str], headed: bool | None) -> Table:
    where = shown(file)
    ending = Path(Path(where).name.lower().removesuffix(".gz")).suffix
    with _explained(where):
        if isinstance(file, Path) and file.name.lower().endswith(".parquet.gz"):
            content = file.read_bytes()  # some programs give this name to Parquet that is compressed within
            return _typed(
                pl.scan_parquet(content if content.startswith(b"PAR1") else gzip.decompress(content)), where
            )
        if is_parquet(file):
            return _typed(pl.scan_parquet(file, glob=False, hive_partitioning=False), where)
        if ending in (".arrow", ".feather"):
            return _typed(pl.scan_ipc(file, glob=False, hive_partitioning=False), where)
        if isinstance(file, str):  # an address, which only Polars can read
            if ending in (".jsonl", ".ndjson"):
                return _typed(pl.scan_ndjson(file, infer_schema_length=None), where)
            lines = pl.scan_lines(file, glob=False)
            head = "\n".join(lines.head(100).collect().to_series())
            if table := _from_trec(head, lambda: lines.collect().to_series(), where, expected):
                return table
            return _from_grid(text.scan(file, head, *text.dialect_of(head)), where, expected, headed)
        if ending in (".jsonl", ".ndjson", ".json"):
            content = text.decoded(file).encode()
            read = pl.read_json if content.lstrip().startswith(b"[") else pl.read_ndjson
            return _typed(read(content, infer_schema_length=None).lazy(), where)
        if ending in (".xlsx", ".xlsm", ".xls", ".ods"):
            return _from_grid(sheet_cells(file), where, expected, headed)
        head = text.first_bytes(file).decode("utf-8-sig", "ignore")
        if table := _from_trec(head, lambda: pl.Series(text.decoded(file).splitlines()), where, expected):
            return table
        if letor.is_letor(head):
            return replace(_typed(letor.read_letor(text.decoded(file), file).lazy(), where), features=["f*"])
        return _from_grid(text.cells(file), where, expected, headed)


def _from_trec(
    head: str, all_lines: Callable[[], pl.Series], where: str, expected: Collection[str]
) -> Table | None:
    frame = trec.read_trec(head, all_lines, where, expected)
    if frame is None:
        return None
    return Table(frame.lazy(), frame.columns, where, first_line=1, padded=True)


def _with_partitions(table: Table, partitions: Mapping[str, str | None]) -> Table:
    new = [
        pl.lit(value, pl.String).alias(name) for name, value in partitions.items() if name not in table.names
    ]
    names = [*table.names, *(name for name in partitions if name not in table.names)]
    return replace(table, lazy=table.rows().with_columns(new), names=names) if new else table


@contextmanager
def _explained(where: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, OSError, EOFError, zlib.error) as error:
        cause = cause_of(error)[:200]
        if names_address(str(error)):  # a traceback must not show it either
            raise InputError(
                f"Could not read {where}: {cause}. Check the address and its credentials."
            ) from None
        if isinstance(error, OSError) and not isinstance(error, gzip.BadGzipFile):
            raise
        raise InputError(
            f"Could not read {where}: {cause}. "
            + ("Name its encoding, as in --encoding cp1252" if "utf-8" in cause.lower() else _CHECKS)
        ) from error


def _plain_integers(cells: pl.Expr) -> pl.Expr:
    """The cell's number where writing it out gives the very same text, and otherwise −1."""
    number = cells.cast(pl.Int32, strict=False)
    plain = number.is_not_null() & (
        (cells >= "1") | (cells == "0")
    )  # a sign or a leading zero sorts before "1"
    return pl.when(plain | cells.is_null()).then(number).otherwise(-1)


def _trimmed(cells: pl.Expr) -> pl.Expr:
    return cells.str.strip_chars().replace("", None)


def _literally(name: str) -> str:
    # Polars reads these two forms of name as patterns.
    return f"^{re.escape(name)}$" if name == "*" or (name[:1], name[-1:]) == ("^", "$") else name


def _typed(lazy: pl.LazyFrame, where: str) -> Table:
    return Table(lazy, _named(lazy.collect_schema()), where)


def _named(names: Iterable[str]) -> list[str]:
    return [name for name in names if name and not _INDEX_NAME.fullmatch(name)]


def _from_grid(grid: pl.LazyFrame, where: str, expected: Collection[str], headed: bool | None) -> Table:
    """Find the header below any title, and keep the columns that have a name."""
    head = grid.head(HEAD_ROWS).select(_trimmed(pl.all())).collect()
    rows = head.rows()
    top, seems_headed = top_row(rows, expected)
    headed = seems_headed if headed is None else headed
    used = [n for n in range(head.width) if any(row[n] is not None for row in rows[top:])]
    if not used:
        raise InputError(f"{where} is empty.")
    start = top + headed
    if headed:
        names = {n: heading(rows[top][n]) for n in used if _named([heading(rows[top][n])])}
        if not names:
            raise InputError(f"No column of {where} has a name. Give it a header.")
        corner = head[start:, used[0]].drop_nulls()
        if used[0] not in names:  # row labels under an empty corner
            names = {used[0]: _INDEX if corner.str.contains(r"^\d+$").all() else "id"} | names
    else:
        names = {n: str(number) for number, n in enumerate(used, 1)}
    _refuse_repeats(names.values(), where)
    beyond = [_trimmed(pl.col(name)).is_not_null() for name in head.columns[max(names) + 1 :]]
    columns = [pl.col(head.columns[n]).alias(name) for n, name in names.items()]
    body = grid.slice(start).select(
        *columns, *([pl.any_horizontal(beyond).alias(_OVERFLOW)] if beyond else [])
    )
    named = [name for name in names.values() if name != _INDEX]
    return Table(
        body, named, where, start + 1, headed, padded=True, index=_INDEX if len(named) < len(names) else None
    )


def _refuse_repeats(names: Collection[str], where: str) -> None:
    if len(set(names)) < len(names):
        raise InputError(
            f"{where} has two columns named {Counter(names).most_common(1)[0][0]!r}. Rename or remove one."
        )

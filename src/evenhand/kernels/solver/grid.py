"""A log's rows arranged for the solver: grouped by user and by item, in blocks of equal work."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Literal, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from evenhand.arrays import Ints
from evenhand.data.log import Log, Rows
from evenhand.executor import Executor, threads
from evenhand.io.roles import MARKS

Side: TypeAlias = Literal[0, 1]
USERS: Side = 0
ITEMS: Side = 1
SIDES = (USERS, ITEMS)
SIDE_NAMES = ("user", "item")

LEAST_BLOCK_WORK = 40_000
MOST_BLOCK_WORK = 500_000
MOST_KEPT_ROWS = 20_000_000
ROW_OVERHEAD = 8  # a row's fixed cost, in neighbours


@dataclass(frozen=True, eq=False)
class Block:
    """All rows of a run of users, or of items."""

    side: Side
    span: slice
    starts: Ints
    neighbours: Ints
    details: dict[str, Any]  # the other columns; the owner's own is implied by `starts`

    @classmethod
    def of(cls, rows: Rows, side: Side, span: slice) -> Block:
        """From rows that all belong to the span, in any order."""
        owners = (rows.user, rows.item)[side] - np.int32(span.start)
        starts = _starts(np.bincount(owners, minlength=span.stop - span.start))
        columns = {name: _grouped(column, owners, starts) for name, column in _moved(rows, side).items()}
        return cls(side, span, starts, columns.pop(("item", "user")[side]), columns)

    @property
    def rows(self) -> Rows:
        owners = np.repeat(np.arange(self.span.start, self.span.stop, dtype=np.int32), np.diff(self.starts))
        user, item = (owners, self.neighbours) if self.side == USERS else (self.neighbours, owners)
        return Rows(user, item, **self.details)

    def split(self) -> list[Block]:
        return [self._part(span) for span in spans(np.diff(self.starts))]

    def _part(self, span: slice) -> Block:
        within = slice(self.starts[span.start], self.starts[span.stop])
        return replace(
            self,
            span=slice(self.span.start + span.start, self.span.start + span.stop),
            starts=self.starts[span.start : span.stop + 1] - within.start,
            neighbours=self.neighbours[within],
            details={name: column[within] for name, column in self.details.items()},
        )


@dataclass(frozen=True)
class Grid:
    sides: list[list[Any]]  # blocks, or the cluster's handles to them
    cluster: Executor | None
    shape: tuple[int, int]


grids: WeakKeyDictionary[Rows, Grid] = WeakKeyDictionary()


def grid_of(log: Log) -> Grid:
    """Arranged once for each set of rows, however many fits use it."""
    if log.rows not in grids or grids[log.rows].shape != log.shape:
        sides = threads().map(lambda side: Block.of(log.rows, side, slice(0, log.shape[side])).split(), SIDES)
        grids[log.rows] = Grid(sides, None, log.shape)
    return grids[log.rows]


def release(log: Log) -> None:
    """After a fit. A large log's grid takes more memory than the log, and is quick to make again."""
    if len(log) > MOST_KEPT_ROWS and not log.is_sharded:
        grids.pop(log.rows, None)


def spans(counts: Ints) -> list[slice]:
    """Runs of rows with about equal work. They depend on the data alone, never on the threads."""
    work = np.cumsum(counts + ROW_OVERHEAD)
    size = np.clip(work[-1] // 16, LEAST_BLOCK_WORK, MOST_BLOCK_WORK)
    pieces = 2 * round(work[-1] / size / 2) or 1
    cuts = np.unique([0, *np.searchsorted(work, np.arange(1, pieces) * work[-1] / pieces), len(counts)])
    return [slice(int(start), int(stop)) for start, stop in pairwise(cuts)]


def _moved(rows: Rows, side: Side) -> dict[str, Any]:
    skipped = (("user", "item")[side], "time", "list", "context", "conversion", "origin", *MARKS)
    return {name: column for name, column in rows.columns().items() if name not in skipped}


def _starts(counts: Ints) -> Ints:
    return np.concatenate([[0], np.cumsum(counts)])


def _grouped(column: Ints, owners: Ints, starts: Ints) -> Ints:
    from evenhand.kernels.solver.kernel import scatter

    out = np.empty_like(column)
    bits = f"u{column.itemsize}"  # one compiled version serves all columns of a size
    scatter(_frozen(column).view(bits), _frozen(owners), starts.copy(), out.view(bits))
    return out


def _frozen(array: Ints) -> Ints:
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view

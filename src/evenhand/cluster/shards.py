"""A log whose rows stay with the workers.

The driver has the vocabularies, the counts and a bounded sample, which is all that a method needs to
fit its small tables. The blocks are the very ones that one machine would make, so the model is too.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from evenhand.arrays import Ints, Mask
from evenhand.cluster.executor import RayExecutor, fetch, submit
from evenhand.data.log import SUBSAMPLE_ROWS, Log, Rows
from evenhand.errors import InputError
from evenhand.io.events import Events
from evenhand.io.reader import Reader
from evenhand.io.repeats import without_repeats
from evenhand.kernels.solver.grid import SIDES, Block, Grid, Side, grids, spans

ROWS_PER_PART = 4_000_000


@dataclass(frozen=True, eq=False, repr=False)
class ShardedLog(Log):
    """`rows` is only the sample. Each part is a handle to all rows of a run of users."""

    parts: Sequence[Any] = ()
    counts: tuple[Ints, ...] = ()
    is_sharded = True

    @classmethod
    def of(cls, log: Log, parts: Sequence[Any]) -> ShardedLog:
        executor = RayExecutor()
        users, items, lows, highs = zip(*executor.map(_totals, parts, log.shape), strict=True)
        counts = np.sum(users, axis=0), np.sum(items, axis=0)
        sample = _in_order(executor.map(Rows.thinned, parts, SUBSAMPLE_ROWS / counts[0].sum()))
        ends = Log(**_fields(log, rows=Rows(np.zeros(2), np.zeros(2), np.array([min(lows), max(highs)]))))
        grids[sample] = Grid(
            [_regrouped(parts, side, spans(counts[side]), Block.of) for side in SIDES], executor, log.shape
        )
        return cls(**_fields(log, rows=sample, stated_scale=ends.scale), parts=parts, counts=counts)

    def __len__(self) -> int:
        return int(self.counts[0].sum())

    @cached_property
    def user_counts(self) -> Ints:
        return self.counts[0]

    @cached_property
    def item_counts(self) -> Ints:
        return self.counts[1]

    @cached_property
    def subsample(self) -> Rows:
        return self.rows

    def take(self, which: Ints | Mask) -> Log:
        raise InputError(
            "The rows of this log are on a cluster, and have no numbers. Read it outside `on_cluster`."
        )

    def each_part(self, work: Callable[[Rows], Any]) -> list[Any]:
        return RayExecutor().map(work, self.parts)

    def where(self, keep: Callable[[Rows], Mask]) -> Log:
        return ShardedLog.of(self, RayExecutor().keep(lambda rows: rows.take(keep(rows)), self.parts))

    def gathered(self, keep: Callable[[Rows], Mask] | None = None) -> Log:
        return self.holding(_in_order(self.each_part(lambda rows: rows.take(keep(rows)) if keep else rows)))

    def holding(self, rows: Rows) -> Log:
        """An ordinary log of these rows."""
        return Log(**_fields(self, rows=rows))

    def in_one_place(self, work: Callable[[Log], Any]) -> Any:
        shell = self.holding(self.rows.take(np.arange(0)))
        return fetch(submit(lambda *parts: work(replace(shell, rows=_in_order(parts))), *self.parts))

    def trained_together(self, *job: Any) -> Any:
        from evenhand.cluster.training import train_together

        return train_together(self.parts, *job)


def read_shards(source: Any, reader: Reader, executor: RayExecutor) -> Log:
    """Each file of a folder is read by a worker. Only the distinct ids come back."""
    if isinstance(source, str | PathLike):
        path = Path(source).expanduser().resolve()
        files = [*sorted(path.rglob("*.parquet"))] if path.is_dir() else []
    else:
        path, files = executor.share(source), []
    events = executor.keep(reader.events, files or [path])
    shell = reader.shell(executor.map(Events.outline, events))
    shared = executor.share(shell)
    encoded = [submit(reader.encoded, one, shared, returns=2) for one in events]
    shards, notes = (
        [rows for rows, _ in encoded],
        [note for found in fetch([notes for _, notes in encoded]) for note in found],
    )
    counts = np.sum([users for users, *_ in executor.map(_totals, shards, shell.shape)], axis=0)
    log = by_user(shell, shards, counts)
    return reader.finished(log, notes, repeats=int(counts.sum()) - len(log))


def by_user(log: Log, shards: Sequence[Any], counts: Ints) -> ShardedLog:
    """Regroup the shards into runs of whole users, in which repeated pairs can be merged."""
    shell = replace(log, rows=log.rows.take(np.arange(0)))
    shards = [submit(_numbered, shard, number) for number, shard in enumerate(shards)]
    if log.anonymous:
        return ShardedLog.of(shell, shards)
    pieces = max(2, RayExecutor().count, int(counts.sum()) // ROWS_PER_PART)
    cuts = np.unique(
        [0, *np.searchsorted(np.cumsum(counts), np.arange(1, pieces) * counts.sum() / pieces), len(counts)]
    )
    runs = [slice(start, stop) for start, stop in pairwise(cuts)]
    return ShardedLog.of(shell, _regrouped(shards, 0, runs, lambda rows, *_: without_repeats(rows, shell)))


def _numbered(rows: Rows, shard: int) -> Rows:
    return replace(rows, origin=(shard << 32) + np.arange(len(rows)))


def _in_order(pieces: Sequence[Rows]) -> Rows:
    """In the order of the files, so that every sum adds up exactly as it would on one machine."""
    rows = Rows.joined(pieces)
    return rows.take(np.argsort(np.asarray(rows.origin), kind="stable"))


def _fields(log: Log, **changed: Any) -> dict[str, Any]:
    return {one.name: getattr(log, one.name) for one in fields(Log)} | changed


def _totals(rows: Rows, shape: tuple[int, int]) -> tuple[Ints, Ints, float, float]:
    users, items = np.bincount(rows.user, minlength=shape[0]), np.bincount(rows.item, minlength=shape[1])
    return users, items, rows.outcome.min(initial=np.inf), rows.outcome.max(initial=-np.inf)


def _regrouped(
    parts: Sequence[Any], side: Side, runs: Sequence[slice], finish: Callable[[Rows, Side, slice], Any]
) -> list[Any]:
    """For each run of users or items, `finish` of all its rows. They go from worker to worker."""
    stops = [run.stop for run in runs]

    def deal(rows: Rows) -> Any:
        run = np.searchsorted(stops, (rows.user, rows.item)[side], "right").astype(np.int32)
        order = np.argsort(run, kind="stable")
        pieces = [
            rows.take(index)
            for index in np.split(order, np.cumsum(np.bincount(run, minlength=len(stops)))[:-1])
        ]
        return pieces if len(pieces) > 1 else pieces[0]

    dealt = [submit(deal, part, returns=len(runs)) for part in parts]
    columns = zip(*dealt, strict=True) if len(runs) > 1 else [dealt]
    return [
        submit(lambda run, *pieces: finish(_in_order(pieces), side, run), run, *pieces)
        for run, pieces in zip(runs, columns, strict=True)
    ]

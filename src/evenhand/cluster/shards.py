"""A log whose rows stay with Ray's workers.

The driver has the vocabularies, the counts and a bounded subsample, which is all that a method needs to
fit its small tables. The blocks are the very ones that one machine would make, so the model is too.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from os import PathLike
from typing import Any, Self

import numpy as np

from evenhand.arrays import Ints, Mask
from evenhand.cluster.executor import ENDED, RayExecutor, fetch, session, submit
from evenhand.data.log import SUBSAMPLE_ROWS, BaseLog, Log, Result, ShardedLog
from evenhand.data.repeats import without_repeats
from evenhand.data.rows import Rows
from evenhand.errors import InputError
from evenhand.io.frames import Source
from evenhand.io.reader import Reader, encoded, finished
from evenhand.io.records import Records

ROWS_PER_PART = 4_000_000  # about 100 MB, which a worker holds with ease


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RayLog(ShardedLog):
    handles: Sequence[Any]  # each is of all rows of a run of users
    session: str
    counts: tuple[Ints, Ints]
    thinned: Rows

    @classmethod
    def of(cls, log: BaseLog, parts: Sequence[Any]) -> Self:
        users, items = zip(*RayExecutor().map(_counts, parts, log.shape), strict=True)
        counts = np.sum(users, axis=0), np.sum(items, axis=0)
        thinned = _in_order(RayExecutor().map(Rows.thinned, parts, SUBSAMPLE_ROWS / counts[0].sum()))
        return cls(**log.shared_fields(), handles=parts, session=session(), counts=counts, thinned=thinned)

    @property
    def parts(self) -> Sequence[Any]:
        if session() != self.session:  # Ray would wait for them for ever
            raise InputError(ENDED)
        return self.handles

    def __len__(self) -> int:
        return int(self.counts[0].sum())

    @property
    def user_counts(self) -> Ints:
        return self.counts[0]

    @property
    def item_counts(self) -> Ints:
        return self.counts[1]

    @property
    def subsample(self) -> Rows:
        return self.thinned

    def each_part(self, work: Callable[[Rows], Result]) -> list[Result]:
        return RayExecutor().map(work, self.parts)

    def where(self, keep: Callable[[Rows], Mask]) -> Self:
        return self.of(self, RayExecutor().keep(lambda rows: rows.take(keep(rows)), self.parts))

    def gathered(self, keep: Callable[[Rows], Mask] | None = None) -> Log:
        pieces = self.each_part(lambda rows: rows.take(keep(rows)) if keep else rows)
        return Log(**self.shared_fields(), rows=_in_order(pieces))

    def in_one_place(self, work: Callable[[Log], Result]) -> Result:
        fields = self.shared_fields()
        return fetch(submit(lambda *parts: work(Log(**fields, rows=_in_order(parts))), *self.parts))

    def in_runs(
        self, side: int, runs: Sequence[slice], finish: Callable[[Rows, Any, slice], Any]
    ) -> list[Any]:
        return _regrouped(self.parts, side, runs, finish)

    def train_together(self, *job: Any) -> dict[str, Any]:
        from evenhand.cluster.training import train_together

        return train_together(self.parts, *job)


class RayCluster(RayExecutor):
    """The executor that `on_cluster` puts in use. It also reads logs."""

    def read(self, source: Source, reader: Reader) -> RayLog:
        """Each file of a folder is read by a worker. Only the distinct ids come back."""
        if not isinstance(source, list | tuple | str | PathLike):
            tables = [self.share(source)]
        else:  # the workers may have another working folder
            files = [str(one) for one in (source if isinstance(source, list | tuple) else [source])]
            tables = [[one if "://" in one else os.path.abspath(os.path.expanduser(one)) for one in files]]  # noqa: PTH100, PTH111
            table, columns = reader.opened(tables[0])
            # An event may belong to a showing in another file, so one worker reads all of those.
            if table.files and not table.padded and "event" not in columns:
                return self._gathered(self.keep(reader.records, list(table.files), columns), reader)
        return self._gathered(self.keep(lambda one: reader.records(*reader.opened(one)), tables), reader)

    def _gathered(self, records: list[Any], reader: Reader) -> RayLog:
        shell = reader.shell(self.map(Records.outline, records))
        shared = self.share(shell)
        shards = [submit(encoded, one, shared) for one in records]
        counts = np.sum([users for users, _ in self.map(_counts, shards, shell.shape)], axis=0)
        log = by_user(shell, shards, counts)
        return finished(log, repeats=int(counts.sum()) - len(log))


def by_user(log: Log, shards: Sequence[Any], counts: Ints) -> RayLog:
    """Regroup the shards into runs of whole users, in which repeated pairs can be merged."""
    schema = log.schema
    shards = [submit(_numbered, shard, number) for number, shard in enumerate(shards)]
    if log.anonymous:
        return RayLog.of(log, shards)
    pieces = max(2, RayExecutor().count, int(counts.sum()) // ROWS_PER_PART)
    cuts = np.unique(
        [0, *np.searchsorted(np.cumsum(counts), np.arange(1, pieces) * counts.sum() / pieces), len(counts)]
    )
    runs = [slice(start, stop) for start, stop in pairwise(cuts)]
    return RayLog.of(log, _regrouped(shards, 0, runs, lambda rows, *_: without_repeats(rows, schema)))


def _numbered(rows: Rows, shard: int) -> Rows:
    return replace(rows, origin=(shard << 32) + np.arange(len(rows)))


def _in_order(pieces: Sequence[Rows]) -> Rows:
    """In the order of the files, so that every sum adds up exactly as it would on one machine."""
    rows = Rows.joined(pieces)
    return rows.take(np.argsort(np.asarray(rows.origin), kind="stable"))


def _counts(rows: Rows, shape: tuple[int, int]) -> tuple[Ints, Ints]:
    return np.bincount(rows.user, minlength=shape[0]), np.bincount(rows.item, minlength=shape[1])


def _regrouped(
    parts: Sequence[Any], side: int, runs: Sequence[slice], finish: Callable[[Rows, Any, slice], Any]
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

"""Where blocks of rows live and run: on this machine's threads, unless a cluster is in use."""

from __future__ import annotations

import math
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from evenhand.errors import InputError
from evenhand.progress import track

Result = TypeVar("Result")
PIECE = 2**15


class Executor(Protocol):
    @property
    def count(self) -> int:
        """How many blocks it works on at once."""

    def share(self, value: Any) -> Any:
        """A handle that stands for `value` as a shared argument, so that it travels only once."""

    def keep(self, work: Callable[..., Any], blocks: Sequence[Any], *shared: Any) -> list[Any]:
        """Run `work(block, *shared)` on each block, and leave the results where they were made."""

    def map(self, work: Callable[..., Result], blocks: Sequence[Any], *shared: Any) -> list[Result]:
        """The same, but bring the results here, in order."""


@dataclass(frozen=True)
class Threads:
    count: int

    def map(self, work: Callable[..., Result], blocks: Sequence[Any], *shared: Any) -> list[Result]:
        if self.count == 1 or len(blocks) <= 1:
            return [work(block, *shared) for block in blocks]
        results: list[Any] = [None] * len(blocks)
        waiting = deque(enumerate(blocks))

        def work_through() -> None:
            try:
                while (taken := _next_of(waiting)) is not None:
                    results[taken[0]] = work(taken[1], *shared)
            finally:
                waiting.clear()  # after an error, the others stop too

        # The caller works as well. So on shared cores, or inside another map, it never waits for a thread to start.
        pool = _helpers(self.count - 1, os.getpid())
        helpers = [pool.submit(work_through) for _ in range(min(self.count, len(blocks)) - 1)]
        try:
            work_through()
        finally:
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
        return results

    keep = map

    def share(self, value: Any) -> Any:
        return value


def _next_of(waiting: deque[Any]) -> Any:
    with suppress(IndexError):
        return waiting.popleft()
    return None


@cache
def _helpers(count: int, _process: int) -> ThreadPoolExecutor:
    """Kept, since starting threads takes as long as a small sweep. A forked process needs its own."""
    return ThreadPoolExecutor(count)


def threads() -> Threads:
    """EVENHAND_THREADS of them, or one for each core that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cores = max(1, math.ceil(min(cores, cpu_quota())))
    wanted = os.environ.get("EVENHAND_THREADS") or os.environ.get("NUMBA_NUM_THREADS") or str(cores)
    if not wanted.isdecimal() or int(wanted) < 1:
        raise InputError(f"EVENHAND_THREADS is {wanted!r}. Set it to a number from 1 up, or unset it.")
    return Threads(int(wanted))


@cache
def cpu_quota(groups: Path = Path("/sys/fs/cgroup"), own: Path = Path("/proc/self/cgroup")) -> float:
    """How many cores' time a container allows: the least limit of this process's control group and those above."""
    # joblib.cpu_count reads only the topmost group, so it misses the limit of a systemd service or a batch job.
    # Importing it would also add 30 ms to every command that scores.
    folders = [groups, groups / "cpu"]
    with suppress(OSError):
        for line in own.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                group = Path(name.lstrip("/"))
                folders += [groups / controllers / part for part in (group, *group.parents)]
    quota = math.inf
    for folder in folders:
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # versions 2 and 1
            with suppress(OSError, ValueError):  # no limit is written as max or -1
                allowed, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                if allowed > 0:
                    quota = min(quota, allowed / period)
    return quota


def in_pieces(work: Callable[..., Any], *columns: Any) -> Any:
    """Elementwise `work`, on pieces that stay in the cache. On long columns that is several times as fast."""
    if len(columns[0]) <= 4 * PIECE:
        return work(*columns)
    parts = [slice(start, start + PIECE) for start in range(0, len(columns[0]), PIECE)]
    return np.concatenate(threads().map(lambda part: work(*(column[part] for column in columns)), parts))


_chosen: ContextVar[Executor | None] = ContextVar("executor", default=None)


def cluster() -> Any:
    """The executor of the cluster in use, or None."""
    return _chosen.get()


def in_waves(work: Callable[..., Result], jobs: Sequence[Any], label: str, *shared: Any) -> Iterator[Result]:
    """Jobs that use threads themselves: one at a time here, or side by side on a cluster."""
    executor = cluster() or Threads(1)
    handles = [executor.share(value) for value in shared]
    size = executor.count
    for start in track(range(0, len(jobs), size), label):
        yield from executor.map(work, jobs[start : start + size], *handles)


@contextmanager
def running_on(executor: Executor) -> Iterator[None]:
    token = _chosen.set(executor)
    try:
        yield
    finally:
        _chosen.reset(token)


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def single_threaded_blas() -> Any:
    """BLAS threads would compete with ours, and would make sums depend on the number of cores."""
    return _libraries().limit(limits=1, user_api="blas")

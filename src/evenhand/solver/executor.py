"""Where blocks of rows live and run: on this machine's threads, unless a cluster is in use."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol, TypeVar

from threadpoolctl import ThreadpoolController

from evenhand.errors import InputError

Result = TypeVar("Result")


class Executor(Protocol):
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
        with ThreadPoolExecutor(self.count) as pool:
            return list(pool.map(lambda block: work(block, *shared), blocks))

    keep = map


def threads() -> Threads:
    """EVENHAND_THREADS of them, or one for each core that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    wanted = os.environ.get("EVENHAND_THREADS") or os.environ.get("NUMBA_NUM_THREADS") or str(cores)
    if not wanted.isdecimal() or int(wanted) < 1:
        raise InputError(f"EVENHAND_THREADS is {wanted!r}. Set it to a number from 1 up, or unset it.")
    return Threads(int(wanted))


_chosen: ContextVar[Executor | None] = ContextVar("executor", default=None)


def current_executor() -> Executor:
    return _chosen.get() or threads()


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

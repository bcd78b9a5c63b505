"""Blocks of work as Ray tasks. A task is a pure function, so one whose worker dies is simply run again."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import ray

from evenhand.errors import InputError

RETRIES = 10


@ray.remote(max_retries=RETRIES, scheduling_strategy="SPREAD")
def _task(work: Callable[..., Any], *arguments: Any) -> Any:
    os.environ["EVENHAND_THREADS"] = "1"  # Ray gives a task one core
    return work(*arguments)


def submit(work: Callable[..., Any], *arguments: Any, returns: int = 1) -> Any:
    """Arguments that are handles arrive as their values."""
    return _task.options(num_returns=returns).remote(work, *arguments)


def fetch(handles: Any) -> Any:
    try:
        return ray.get(handles)
    except ray.exceptions.RayTaskError as error:
        cause: Any = error
        while isinstance(cause, ray.exceptions.RayTaskError):
            cause = cause.cause
        if isinstance(cause, InputError):
            raise InputError(str(cause)) from None
        raise


class RayExecutor:
    @property
    def count(self) -> int:
        return max(1, int(ray.cluster_resources().get("CPU", 1)))

    def share(self, value: Any) -> Any:
        return value if isinstance(value, ray.ObjectRef) else ray.put(value)

    def keep(self, work: Callable[..., Any], blocks: Sequence[Any], *shared: Any) -> list[Any]:
        handles = [self.share(value) for value in shared]
        return [submit(work, block, *handles) for block in blocks]

    def map(self, work: Callable[..., Any], blocks: Sequence[Any], *shared: Any) -> list[Any]:
        return list(fetch(self.keep(work, blocks, *shared)))

"""Long loops announce their steps here. Nothing shows unless an interface is listening."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Step = TypeVar("Step")
Listener = Callable[[Sequence[Any], str], Iterable[Any]]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def track(steps: Sequence[Step], label: str) -> Iterable[Step]:
    """The steps, counted off under this label."""
    listener = _listener.get()
    return listener(steps, label) if listener else steps


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Pass every tracked loop inside the block through `listener`. None silences them."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)

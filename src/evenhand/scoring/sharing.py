"""What a scorer works out about its items, kept for its copies that differ only in their users.

A service makes such a copy for every batch of visitors, and could not pack its catalogue afresh each time.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")
Owner = TypeVar("Owner")


def item_cache(owner: Any) -> dict[Any, Any]:
    return vars(owner).setdefault("_item_cache", {})


class item_property(Generic[Value]):
    """A cached property that does not depend on the users."""

    def __init__(self, work_out: Callable[[Any], Value]) -> None:
        self.work_out = work_out

    def __get__(self, owner: Any, _: type) -> Value:
        cache, name = item_cache(owner), self.work_out.__name__
        if name not in cache:
            cache[name] = self.work_out(owner)
        return cache[name]


def with_same_items(owner: Owner, **changes: Any) -> Owner:
    copy = replace(owner, **changes)  # type: ignore[type-var]
    vars(copy)["_item_cache"] = item_cache(owner)
    return copy

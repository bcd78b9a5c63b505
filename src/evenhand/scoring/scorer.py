"""The contract of a fitted model: score items for a query. It knows only codes and numbers."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evenhand.arrays import Floats, Ints
from evenhand.errors import InputError

State = tuple[dict[str, Any], dict[str, NDArray[Any]]]  # JSON, and named arrays
SCORERS: dict[str, type[Scorer]] = {}  # every class that has been defined, by its kind


@dataclass(frozen=True)
class Query:
    """Who is asking, and on what occasion."""

    user: int | None  # the user's code in the training log, or None for anybody else
    history: Ints  # the codes of the items that they rated or clicked, oldest first
    context: pl.DataFrame | None = None  # one row of the log's named features, if any were given
    outcomes: Floats = field(default_factory=lambda: np.empty(0))  # of each of those rows; by default, 1
    times: Floats = field(default_factory=lambda: np.empty(0))  # the same, with NaN where a row has none

    def __post_init__(self) -> None:
        for name, default in (("outcomes", 1.0), ("times", np.nan)):
            if not len(getattr(self, name)):
                object.__setattr__(self, name, np.full(len(self.history), default))


class Scorer(ABC):
    """What a method's `fit_scorer` returns. It needs only `score`.

    A dataclass of arrays and plain values can be saved as it is. Anything else also writes `state` and `restore`.
    """

    kind: ClassVar[str]  # its name in a saved model; by default, the class's
    details: Mapping[str, Any] = MappingProxyType({})  # what training found out, as JSON
    # If the history is all that it needs to know of a user, new users can be folded in with no more code.
    needs_only_history: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        cls.kind = vars(cls).get("kind", cls.__name__)
        SCORERS[cls.kind] = cls

    @abstractmethod
    def score(self, query: Query, items: Ints) -> Floats:
        """A finite score for each of these codes of the training log's items, on the outcome's scale."""

    def state(self) -> State:
        """All that is needed to restore it: a dictionary that JSON can hold, and named arrays."""
        cure = "Make it a dataclass of arrays of numbers and of values that JSON can hold, or write state and restore."
        if not is_dataclass(self):
            raise InputError(f"{self.kind} cannot be saved. {cure}")
        values = {one.name: getattr(self, one.name) for one in fields(self) if one.init}
        arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
        plain = {name: value for name, value in values.items() if name not in arrays}
        for name, value in values.items():
            if not _can_be_saved(value, is_field=True):
                raise InputError(
                    f"{self.kind} cannot be saved, since its field {name!r} would not come back the same. {cure}"
                )
        return json.loads(json.dumps(plain, default=np.generic.item)), arrays

    @classmethod
    def restore(cls, spec: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> Self:
        """The scorer whose `state` this was."""
        return cls(**spec, **arrays)


def _can_be_saved(value: Any, *, is_field: bool = False) -> bool:
    if isinstance(value, np.ndarray):
        return is_field and value.ndim > 0 and value.dtype.kind in "biuf"
    if isinstance(value, dict):  # JSON would turn any other key into text
        return all(isinstance(key, str) and _can_be_saved(inner) for key, inner in value.items())
    if isinstance(value, list | tuple):
        return all(map(_can_be_saved, value))
    return value is None or isinstance(value, str | int | float | np.number | np.bool_)

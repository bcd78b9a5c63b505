"""Scorers by name. Loading a model looks its class up here, and never imports what a folder names."""

import pkgutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

from evenhand.errors import InputError
from evenhand.scoring.scorer import SCORERS, Scorer, State

# These are found without importing every method, which would slow the start of every command.
_SCORER_MODULES = {
    "factors": "methods.factor.scorer",
    "neighbours": "methods.neighbours.scorer",
    "sequence": "methods.sequence.scorer",
    "liking and choice": "methods.compose.choice",
    "ranker": "methods.rankers.scorer",
    "two stages": "methods.compose.twostage",
    "clicks": "methods.neural.pytorch.scorer",
}


@cache
def import_our_methods() -> None:
    package = import_module("evenhand.methods")
    for module in pkgutil.walk_packages(package.__path__, "evenhand.methods."):
        if ".pytorch." not in module.name:
            import_module(module.name)


@dataclass(frozen=True)
class OwnCode:
    """What the caller of `load` passed in, since a saved model holds no code."""

    classes: Sequence[type] = ()
    backbone: Any = None


_own_code: ContextVar[OwnCode | None] = ContextVar("own_code", default=None)


def own_code() -> OwnCode:
    return _own_code.get() or OwnCode()


@contextmanager
def using(code: OwnCode) -> Iterator[None]:
    token = _own_code.set(code)
    try:
        yield
    finally:
        _own_code.reset(token)


def saved_scorer(scorer: Scorer) -> State:
    """Its kind and state."""
    spec, arrays = scorer.state()
    return {"kind": scorer.kind, "scorer": spec}, arrays


def restored_scorer(spec: dict[str, Any], arrays: dict[str, Any], prefix: str = "") -> Any:
    """The names of its arrays start with `prefix`."""
    own = {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
    return _scorer_class(spec["kind"]).restore(spec["scorer"], own)


def _scorer_class(kind: str) -> type[Scorer]:
    passed = {one.kind: one for one in own_code().classes if issubclass(one, Scorer)}
    if kind in _SCORER_MODULES:
        import_module(f"evenhand.{_SCORER_MODULES[kind]}")
    elif kind not in passed and kind not in SCORERS:
        import_our_methods()
    if found := passed.get(kind) or SCORERS.get(kind):
        return found
    raise InputError(
        f"This model needs the class {kind!r}, and a saved model holds no code. Import the module that defines "
        "it before loading the model. On the command line, start with: evenhand --plugin MODULE"
    )

"""Methods and scorers by name. Loading a model looks its class up here, and never imports what a folder names."""

import pkgutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

from evenhand.errors import InputError, unknown_name
from evenhand.scoring.scorer import SCORERS, Scorer, State

MethodClass = TypeVar("MethodClass", bound=type)

_METHODS: dict[str, Any] = {}
DEFINED_METHODS: dict[str, type] = {}
# These are found without importing every method, which would slow the start of every command.
_SCORER_MODULES = {
    "factors": "methods.factor.scorer",
    "neighbours": "methods.neighbours.scorer",
    "liking and choice": "methods.compose.choice",
    "ranker": "methods.rankers.scorer",
    "two stages": "methods.compose.twostage",
    "clicks": "methods.neural.pytorch.scorer",
}


def register(method: MethodClass) -> MethodClass:
    """A class decorator. The method can then be named, and `auto` tries it on the logs that it `suits`."""
    name = method.name  # type: ignore[attr-defined]
    taken = _METHODS.get(name) if _is_ours(method) else methods().get(name)
    if name in ("auto", "average") or (taken and _is_ours(taken) and not _is_ours(method)):
        raise InputError(f"{name!r} is the name of one of Evenhand's own methods. Give yours another name.")
    _METHODS[name] = method
    return method


def methods() -> dict[str, Any]:
    """Every registered method's class, the most promising first."""
    _import_our_methods()
    return dict(sorted(_METHODS.items(), key=lambda entry: (entry[1].priority, entry[0])))


def method_class(name: str) -> Any:
    known = {key.lower(): method for key, method in methods().items()}
    if name.lower() not in known:
        raise unknown_name("method", name, ["auto", *known])
    return known[name.lower()]


def defined_method(name: str) -> Any:
    """The class of any method that has been defined, whether or not it was registered."""
    if name not in methods() and name not in DEFINED_METHODS:
        raise InputError("Import the module that defines it; on the command line, with --plugin MODULE.")
    return methods().get(name) or DEFINED_METHODS[name]


@cache
def _import_our_methods() -> None:
    package = import_module("evenhand.methods")
    for module in pkgutil.walk_packages(package.__path__, "evenhand.methods."):
        if ".pytorch." not in module.name:
            import_module(module.name)


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("evenhand.")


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


def saved_scorer(scorer: Scorer, prefix: str = "") -> State:
    """Its kind and state. A scorer that holds others gives each a `prefix` for the names of its arrays."""
    spec, arrays = scorer.state()
    return {"kind": scorer.kind, "scorer": spec}, {prefix + name: array for name, array in arrays.items()}


def restored_scorer(spec: dict[str, Any], arrays: dict[str, Any], prefix: str = "") -> Any:
    own = {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
    return _scorer_class(spec["kind"]).restore(spec["scorer"], own)


def _scorer_class(kind: str) -> type[Scorer]:
    passed = {one.kind: one for one in own_code().classes if issubclass(one, Scorer)}
    if kind in _SCORER_MODULES:
        import_module(f"evenhand.{_SCORER_MODULES[kind]}")
    elif kind not in passed and kind not in SCORERS:
        _import_our_methods()
    if found := passed.get(kind) or SCORERS.get(kind):
        return found
    raise InputError(
        f"This model needs the class {kind!r}, and a saved model holds no code. Import the module that defines "
        "it before loading the model. On the command line, start with: evenhand --plugin MODULE"
    )

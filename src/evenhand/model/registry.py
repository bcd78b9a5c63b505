"""Methods by name."""

from typing import Any, TypeVar

from evenhand.errors import InputError, unknown_name
from evenhand.scoring.registry import import_our_methods

MethodClass = TypeVar("MethodClass", bound=type)

_METHODS: dict[str, Any] = {}
DEFINED_METHODS: dict[str, type] = {}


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
    import_our_methods()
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


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("evenhand.")

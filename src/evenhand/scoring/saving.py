"""One way to save a dataclass: each field by its annotation.

The JSON mirrors the fields, and an array is named by the path to it, such as `parts.0.arrays.user`. A field
may hold an array, a plain value, a pydantic model, a scorer or a dataclass, or a tuple, list or dictionary of
those, or None. Only annotations and the registry of scorers say which classes are built, never the file.
"""

from collections.abc import Collection, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Self, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel

from evenhand.arrays import Floats, Ints, Mask
from evenhand.scoring.registry import restored_scorer, saved_scorer
from evenhand.scoring.scorer import Scorer, State

ARRAY = "array"  # stands in the JSON where a value is among the arrays
Arrays = dict[str, Any]


class SavedByFields:
    """Gives a scorer that is a dataclass its `state` and `restore`.

    A dataclass within it may have a method `verify`, which is called once it is restored, and raises a
    ValueError if its arrays do not fit together.
    """

    def state(self) -> State:
        return saved_fields(self)

    @classmethod
    def restore(cls, spec: dict[str, Any], arrays: Arrays) -> Self:
        return cls(**restored_fields(cls, spec, arrays))


def saved_fields(owner: Any, *, without: Collection[str] = ()) -> State:
    """The JSON and the arrays of a dataclass. The caller saves the fields that it names in `without`."""
    kind: type = type(owner)
    arrays: Arrays = {}
    spec = {
        name: _saved(getattr(owner, name), annotation, name, arrays)
        for name, annotation in _annotations(kind).items()
        if name not in without
    }
    return spec, arrays


def restored_fields(
    owner: type, spec: dict[str, Any], arrays: Arrays, *, without: Collection[str] = (), prefix: str = ""
) -> dict[str, Any]:
    """The arguments for the dataclass's constructor. A field that was not saved is left to its default."""
    return {
        name: _restored(spec[name], annotation, prefix + name, arrays)
        for name, annotation in _annotations(owner).items()
        if name in spec and name not in without
    }


def _saved(value: Any, annotation: Any, path: str, arrays: Arrays) -> Any:
    """The value as JSON. Its arrays are added to `arrays`."""
    if value is None or annotation is Any:
        return value
    annotation = _without_none(annotation)
    if annotation in (Floats, Ints, Mask):
        arrays[path] = value
        return ARRAY
    if annotation in (bool, int, float, str):
        return annotation(value)
    if get_origin(annotation) in (tuple, list):
        entries = enumerate(zip(value, _entry_types(annotation, len(value)), strict=True))
        return [_saved(entry, own, f"{path}.{n}", arrays) for n, (entry, own) in entries]
    if get_origin(annotation) in (dict, Mapping):
        key_type, value_type = get_args(annotation)
        if key_type is not str:  # JSON would turn the keys into text
            return _saved(list(value.items()), _as_pairs(annotation), path, arrays)
        return {key: _saved(entry, value_type, f"{path}.{key}", arrays) for key, entry in value.items()}
    if issubclass(annotation, BaseModel):
        return value.model_dump(mode="json")
    spec, own_arrays = saved_scorer(value) if issubclass(annotation, Scorer) else saved_fields(value)
    arrays.update({f"{path}.{name}": array for name, array in own_arrays.items()})
    return spec


def _restored(spec: Any, annotation: Any, path: str, arrays: Arrays) -> Any:
    if spec is None or annotation is Any:
        return spec
    annotation = _without_none(annotation)
    if annotation in (Floats, Ints, Mask):
        return arrays[path]
    if annotation in (bool, int, float, str):
        return annotation(spec)
    if (container := get_origin(annotation)) in (tuple, list):
        entries = enumerate(zip(spec, _entry_types(annotation, len(spec)), strict=True))
        return container(_restored(entry, own, f"{path}.{n}", arrays) for n, (entry, own) in entries)
    if container in (dict, Mapping):
        key_type, value_type = get_args(annotation)
        if key_type is not str:
            return dict(_restored(spec, _as_pairs(annotation), path, arrays))
        return {
            key: _restored(entry, value_type, f"{path}.{key}", arrays) for key, entry in dict(spec).items()
        }
    if issubclass(annotation, BaseModel):
        return annotation.model_validate(spec)
    if issubclass(annotation, Scorer):
        return restored_scorer(spec, arrays, f"{path}.")
    part = annotation(**restored_fields(annotation, spec, arrays, prefix=f"{path}."))
    if hasattr(part, "verify"):
        part.verify()
    return part


@cache
def _annotations(owner: type) -> dict[str, Any]:
    if not is_dataclass(owner):
        raise TypeError(f"a field of the type {owner.__name__} cannot be saved")
    hints = get_type_hints(owner)
    return {field.name: hints[field.name] for field in fields(owner) if field.init}


def _without_none(annotation: Any) -> Any:
    if get_origin(annotation) not in (Union, UnionType):
        return annotation
    (only,) = (option for option in get_args(annotation) if option is not NoneType)
    return only


def _entry_types(annotation: Any, count: int) -> tuple[Any, ...]:
    given = get_args(annotation)
    if get_origin(annotation) is list or given[-1] is Ellipsis:
        return given[:1] * count
    return given


def _as_pairs(dictionary: Any) -> Any:
    return list[tuple[get_args(dictionary)]]  # type: ignore[misc]

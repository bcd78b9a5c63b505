"""Settings that refuse unknown keys and bad values in plain words."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from evenhand.errors import InputError, unknown_name

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def naming_unknown_options(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """A decorator: a misspelt keyword gets an InputError that lists the real ones."""
    names = [name for name in inspect.signature(function).parameters if name != "self"]

    @wraps(function)
    def checked(*arguments: Parameters.args, **options: Parameters.kwargs) -> Result:
        for name in options:
            if name not in names:
                raise unknown_name("option named", name, names)
        return function(*arguments, **options)

    return checked


def _name_of(value: Any) -> str:
    return getattr(value, "__name__", type(value).__name__)


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True, arbitrary_types_allowed=True
    )

    def __init__(self, **settings: Any) -> None:
        owner = type(self).__name__
        for key in settings:
            if key not in type(self).model_fields:
                raise unknown_name(f"setting of {owner} named", key, type(self).model_fields)
        try:
            super().__init__(**settings)
        except ValidationError as error:
            fault = error.errors()[0]
            given = f"{fault['loc'][0]}={fault['input']!r}" if fault["loc"] else "these settings"
            raise InputError(f"{owner} cannot take {given}. {fault['msg']}.") from None

    def given(self) -> dict[str, Any]:
        """The settings that were named, as opposed to left at their defaults."""
        return {key: getattr(self, key) for key in type(self).model_fields if key in self.model_fields_set}

    def equals(self, other: "Settings") -> bool:
        """Whether the other is of the same class and has the same values, given or not."""
        return type(self) is type(other) and dict(self) == dict(other)

    def as_json(self, *, only_given: bool = False) -> dict[str, Any]:
        """For people to read. A value that JSON cannot hold is shown by its name."""
        return self.model_dump(mode="json", exclude_unset=only_given, fallback=_name_of)

    def changed(self, **settings: Any) -> Self:
        return type(self)(**self.given() | settings)

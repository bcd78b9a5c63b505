"""Settings that refuse unknown keys and bad values in plain words."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from evenhand.errors import InputError, unknown_name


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

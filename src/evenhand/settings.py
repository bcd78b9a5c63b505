"""Settings that refuse unknown keys and bad values in plain words."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from evenhand.errors import InputError, unknown_name


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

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

    def changed(self, **settings: Any) -> Self:
        return type(self)(**self.given() | settings)

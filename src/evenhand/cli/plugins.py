"""`--plugin`: the user's own code, which defines methods and scorers."""

import sys
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

from evenhand.errors import InputError

given: list[str] = []  # by the command that is running, so that a suggested command can repeat them


def moved_to_front(arguments: list[str]) -> list[str]:
    """The arguments with every --plugin before the command, where the parser expects it."""
    given.clear()
    rest, words = [], iter(arguments)
    for word in words:
        option, has_value, value = word.partition("=")
        if option == "--plugin":
            given.extend([option, value if has_value else next(words, "")])
        else:
            rest.append(word)
    return [*given, *rest]


def import_plugin(name: str) -> None:
    if not name:
        raise InputError("--plugin takes the name of a module, or of a .py file.")
    if name.endswith(".py"):
        path = Path(name).expanduser()
        if not path.is_file():
            raise InputError(f"There is no file {path}. Check the path after --plugin.")
        spec = spec_from_file_location(f"evenhand_plugin_{path.stem}", path)
        assert spec is not None and spec.loader is not None
        module = sys.modules[spec.name] = module_from_spec(spec)
        spec.loader.exec_module(module)
        return
    try:
        import_module(name)
    except ModuleNotFoundError as error:
        raise InputError(
            f"Could not import {name!r} ({error}). Install it, or name its file: --plugin FILE.py"
        ) from error

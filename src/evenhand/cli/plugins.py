"""`--plugin`: the user's own code, which defines methods and scorers."""

import sys
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

from evenhand.errors import InputError


def import_plugin(name: str) -> None:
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

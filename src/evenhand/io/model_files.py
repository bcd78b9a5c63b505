"""Which files in a folder are a model's own."""

import os
import re
from pathlib import Path

from evenhand.errors import InputError

MANIFEST = "model.json"
REPORT = "evenhand-report.html"
DATA_FILE = re.compile(r"[a-z]+-[0-9a-f]{16}\.(safetensors|parquet)")


def holds_model(folder: Path) -> bool:
    """It goes by the names alone, so that a damaged model counts too."""
    return (folder / MANIFEST).is_file() and any(DATA_FILE.fullmatch(file.name) for file in folder.iterdir())


def model_files(folder: Path) -> list[Path]:
    """The manifest, the data files that it names, and the report's path. Empty if there is no model."""
    if not holds_model(folder):
        return []
    manifest = (folder / MANIFEST).read_text(encoding="utf-8", errors="replace")
    data = [file for file in folder.iterdir() if DATA_FILE.fullmatch(file.name) and file.name in manifest]
    return [folder / MANIFEST, *sorted(data), folder / REPORT]


def refuse_model_file(path: Path) -> None:
    """Refuse a name that a model keeps for a file of its own, and a link to one."""
    for one in (path, Path(os.path.realpath(path))):
        name = one.name.lower()  # Some file systems ignore case.
        if (name in (MANIFEST, REPORT) or DATA_FILE.fullmatch(name)) and holds_model(one.parent):
            raise InputError(f"{path} belongs to the model in {one.parent}. Write to another file.")

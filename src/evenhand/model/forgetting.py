"""Forgetting in a saved model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from evenhand.errors import listing
from evenhand.io.model_files import REPORT, model_files
from evenhand.model.loading import load
from evenhand.model.storage import folder
from evenhand.model.updating.forgetting import Forgotten, without_ids

__all__ = ["Forgotten", "forget_in_folder"]


def forget_in_folder(path: Path, users: Sequence[Any], items: Sequence[Any]) -> Forgotten:
    """Lock, load, forget and save. Saving deletes the model's report, which shows some users' lists."""
    path = path.expanduser()
    with folder.locked(path):
        model, forgotten = without_ids(load(path), users, items)
        notes = list(forgotten.notes)
        if forgotten.users or forgotten.items:
            if (path / REPORT).exists():
                notes.append("The model's report was deleted, since it was made from the forgotten rows too.")
            model.save(path)
        folder.remove_leftovers(path)
        own = {*model_files(path), path / folder.LOCK}
        others = sorted(file.name for file in path.iterdir() if file not in own and file.name != "lost+found")
    if others:
        notes.append(
            f"These files in {path} are not the model's own, so they stay as they are: {listing(others, 5)}."
        )
    return replace(forgotten, notes=tuple(notes))

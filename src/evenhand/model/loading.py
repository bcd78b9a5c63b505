"""`load`: a saved folder as a model, whatever its kind."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from evenhand.errors import InputError
from evenhand.model.model import Model
from evenhand.model.storage import folder
from evenhand.model.storage.saving import from_saved
from evenhand.scoring.registry import OwnCode, using


def load(path: str | PathLike[str], *, backbone: Any = None, classes: Sequence[type] = ()) -> Model:
    """Open a model that `Model.save` or `evenhand fit` wrote.

    A model holds no code, so code of your own must be at hand again. A `Scorer` is found if its module has
    been imported, or if it is among `classes`. An estimator from outside scikit-learn must be among them.
    A click model's own `backbone` is passed again.
    """
    return _loaded(path, OwnCode(classes, backbone), with_record=True)


def load_to_answer(path: str | PathLike[str]) -> Model:
    """Without its training rows, unless its scorer reads histories. So it opens sooner, and is not for updates."""
    model = _loaded(path, OwnCode(), with_record=False)
    return load(path) if model.scorer.reads_histories else model


def _loaded(path: str | PathLike[str], code: OwnCode, *, with_record: bool) -> Model:
    path = Path(path).expanduser()
    saved = folder.read(path, with_record=with_record)
    try:
        with using(code):
            return from_saved(saved, Model)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise folder.damaged(path, error) from error

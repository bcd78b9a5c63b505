"""`load`: a saved folder as a model, whatever its kind."""

from os import PathLike
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from evenhand.errors import InputError
from evenhand.model import folder
from evenhand.model.model import Model
from evenhand.model.saving import from_saved

_SCORERS = {
    "factors": "evenhand.methods.factor.scorer:FactorScorer",
    "clicks": "evenhand.methods.neural.pytorch.scorer:ClickScorer",
}


def load(path: str | PathLike[str], *, backbone: Any = None) -> Model:
    """Open a model that `Model.save` or `evenhand fit` wrote.

    A model holds no code, so one that was trained with a backbone of your own needs it again.
    """
    path = Path(path).expanduser()
    saved = folder.read(path)
    if backbone is not None:
        saved.spec["scorer"]["backbone"] = backbone
    try:
        return from_saved(saved, lambda kind: resolve_name(_SCORERS[kind]))
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise folder.damaged(path, error) from error

"""`load`: a saved folder as a model, whatever its kind."""

from os import PathLike
from pathlib import Path
from pkgutil import resolve_name

from evenhand.model import folder
from evenhand.model.model import Model
from evenhand.model.saving import from_saved

_SCORERS = {"factors": "evenhand.factor.scorer:FactorScorer"}


def load(path: str | PathLike[str]) -> Model:
    """Open a model that `Model.save` or `evenhand fit` wrote."""
    path = Path(path).expanduser()
    saved = folder.read(path)
    try:
        return from_saved(saved, lambda kind: resolve_name(_SCORERS[kind]))
    except (KeyError, TypeError, ValueError) as error:
        raise folder.damaged(path, error) from error

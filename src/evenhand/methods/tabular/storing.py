"""An estimator as bytes and back, through skops. Unlike a pickle, the bytes can name no code to run."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from evenhand.errors import InputError, listing

# Parts of scikit-learn that skops wants vouched for. A tree's nodes are followed unchecked, so we check them.
_TREE = "sklearn.tree._tree.Tree"
_BOOSTED_TREE = "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor"
_OPTIMISERS = {f"sklearn.neural_network._stochastic_optimizers.{name}Optimizer" for name in ("Adam", "SGD")}


def to_bytes(estimator: Any) -> bytes:
    from skops import io

    return io.dumps(estimator)


def from_bytes(saved: bytes, classes: Sequence[type], columns: int) -> Any:
    """`classes` are those that the caller trusts. `columns` is the width of the matrix that it will be given."""
    from skops import io

    trusted = {_TREE, _BOOSTED_TREE, *_OPTIMISERS, *map(_full_name, classes)}
    unknown = io.get_untrusted_types(data=saved)
    if missing := [name for name in unknown if name not in trusted]:
        raise InputError(
            f"This model's estimator is built from {listing(missing)}, and a saved model runs no code unasked. "
            "If you trust those, pass them as in eh.load(path, classes=[...])."
        )
    estimator = io.loads(saved, trusted=unknown)
    for part, width in _parts(estimator, columns):
        if _full_name(type(part)) in (_TREE, _BOOSTED_TREE) and not _is_sound(part, width):
            raise ValueError("a tree points outside itself")
    return estimator


def _full_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__name__}"


def _parts(thing: Any, columns: int) -> Iterator[tuple[Any, int]]:
    """It and all that it holds, each with the number of columns that reach it."""
    columns = getattr(thing, "n_features_in_", columns)
    yield thing, columns
    if isinstance(thing, np.ndarray):
        inner = list(thing.flat) if thing.dtype == object else []
    elif isinstance(thing, list | tuple):
        inner = list(thing)
    else:
        inner = list((thing if isinstance(thing, dict) else getattr(thing, "__dict__", {})).values())
    for one in inner:
        if not callable(one):
            yield from _parts(one, columns)


def _is_sound(tree: Any, columns: int) -> bool:
    """Whether every split reads a real column, and leads on to later nodes of the same tree."""
    if _full_name(type(tree)) == _TREE:
        left, right, column = tree.children_left, tree.children_right, tree.feature
        splits, has_sets = left != -1, True
    else:
        nodes = tree.nodes
        left, right, column, splits = (
            nodes["left"],
            nodes["right"],
            nodes["feature_idx"],
            nodes["is_leaf"] == 0,
        )
        has_sets = bool(
            (nodes["bitset_idx"][nodes["is_categorical"] > 0] < len(tree.raw_left_cat_bitsets)).all()
        )
    leads_on = (np.minimum(left, right) > np.arange(len(left))) & (np.maximum(left, right) < len(left))
    return has_sets and len(left) > 0 and bool((leads_on & (column >= 0) & (column < columns))[splits].all())

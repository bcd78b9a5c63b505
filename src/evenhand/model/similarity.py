"""Items that are like a given one."""

import warnings

import numpy as np
import polars as pl

from evenhand.errors import DataWarning, InputError, listing
from evenhand.kernels.topk import Catalogue
from evenhand.model.capabilities import HasItemVectors, require
from evenhand.model.parts import ModelParts, check_k


def similar_items(model: ModelParts, ids: pl.Series, k: int) -> pl.DataFrame:
    codes = model.items.encode(ids)
    if (codes < 0).any():
        raise InputError(
            f"The model does not know the item {listing(ids.filter(codes < 0), 5)}. "
            "Add it with model.with_newcomers(items=...)."
        )
    vectors = require(model.scorer, HasItemVectors).item_vectors()
    vectors = np.pad(vectors, ((0, len(model.items) - len(vectors)), (0, 0)))  # newcomers may have none
    if not vectors.any():
        warnings.warn("The log shows no differences in taste, so no item is like another.", DataWarning, 3)
    vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    catalogue = Catalogue.of(vectors, np.arange(len(vectors)))
    items, scores = catalogue.top(vectors[codes], check_k(k), np.arange(len(codes) + 1), codes)
    row, place = np.nonzero(items >= 0)
    similar, similarity = model.items.decode(items[row, place]), scores[row, place].clip(-1, 1).astype(float)
    return pl.DataFrame(
        {"item": ids.gather(row), "rank": place + 1, "similar": similar, "similarity": similarity}
    )

"""Items that are like a given one."""

import warnings

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.errors import DataWarning, InputError, listing
from evenhand.kernels.topk import Catalogue
from evenhand.model.parts import ModelParts, check_k
from evenhand.scoring.capabilities import FindsSimilar, HasItemVectors, require


def similar_items(model: ModelParts, ids: pl.Series, k: int) -> pl.DataFrame:
    codes = model.items.encode(ids)
    if (codes < 0).any():
        raise InputError(
            f"The model does not know the item {listing(ids.filter(codes < 0), 5)}. "
            "Add it with model.with_newcomers(items=...)."
        )
    k, scorer = check_k(k), model.scorer
    items, scores = (
        np.full((len(codes), min(k, len(model.items))), -1),
        np.zeros((len(codes), min(k, len(model.items)))),
    )
    has_tastes = model.schema.has_users and (scorer.offers(FindsSimilar) or scorer.offers(HasItemVectors))
    for asked, code in enumerate(codes):
        alike = None
        if not (has_tastes and model.history.item_counts[code]):
            alike = _by_features(model, code)
        if alike is None and scorer.offers(FindsSimilar):
            alike = require(scorer, FindsSimilar).similarities(int(code))
        if alike is not None:
            alike[code] = 0
            best = np.argsort(-alike, kind="stable")[: min(k, np.count_nonzero(alike > 0))]
            items[asked, : len(best)], scores[asked, : len(best)] = best, alike[best]
    # An item that nobody has picked with another may still have a vector, from its features.
    lonely = np.flatnonzero(items[:, 0] < 0)
    if len(lonely) and (scorer.offers(HasItemVectors) or not scorer.offers(FindsSimilar)):
        items[lonely], scores[lonely] = _by_vectors(model, codes[lonely], k)
    elif len(lonely):
        named = listing(ids.gather(lonely), 5)
        warnings.warn(
            f"Nobody has picked {named} together with another item, so none is like it.", DataWarning, 3
        )
    row, place = np.nonzero(items >= 0)
    similar = model.items.decode(items[row, place])
    return pl.DataFrame(
        {
            "item": ids.gather(row),
            "rank": place + 1,
            "similar": similar,
            "similarity": scores[row, place].clip(-1, 1),
        }
    )


def _by_features(model: ModelParts, code: int) -> Floats | None:
    """The cosine of this item's features with each item's. None if it shares none with another."""
    if model.item_profiles is None:
        return None
    features = model.item_profiles.encoded[1]
    lengths = np.sqrt((features * features).sum(axis=1))
    cosines = features @ features[[code]].toarray()[0] / np.maximum(lengths * lengths[code], 1e-12)
    return cosines if np.count_nonzero(cosines > 0) > 1 else None


def _by_vectors(model: ModelParts, codes: Ints, k: int) -> tuple[Ints, Floats]:
    vectors = require(model.scorer, HasItemVectors).item_vectors()
    vectors = np.pad(vectors, ((0, len(model.items) - len(vectors)), (0, 0)))  # newcomers may have none
    if not vectors.any():
        if not model.schema.has_users:
            raise InputError(
                "With no users, items are alike only by their features. Fit with a table of those, as --items."
            )
        warnings.warn("The log shows no differences in taste, so no item is like another.", DataWarning, 4)
    vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    catalogue = Catalogue.of(vectors, np.arange(len(vectors)))
    return catalogue.top(vectors[codes], k, np.arange(len(codes) + 1), codes)

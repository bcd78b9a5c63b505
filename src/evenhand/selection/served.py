"""Where held-out rows stand in the lists that a saved model gives, with its re-rankers."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl

from evenhand.arrays import Floats
from evenhand.evaluation.toplists import ranks_in
from evenhand.model.blueprint import Blueprint
from evenhand.model.model import Model
from evenhand.rerank.reranking import Reranking
from evenhand.scoring.batch import BatchScorer
from evenhand.selection.folds import Fold
from evenhand.selection.ordering import K
from evenhand.selection.validation import Validation


def as_served(scorer: BatchScorer, reranking: Reranking, validation: Validation, fold: Fold) -> Floats:
    """As `Validation.predict`, but through `recommend`. `scorer` was fitted on the fold's training rows."""
    model = Model.of(fold.train.log, scorer, "", {}, Blueprint([]), used_sample=False, order_only=True)
    model = model.reranked(**reranking.given())
    if validation.ranks_catalogue:
        return _ranks_in_catalogue(model, validation, fold)
    return _places_among_shown(model, validation, fold)


def _ranks_in_catalogue(model: Model, validation: Validation, fold: Fold) -> Floats:
    rows = validation.held.take(fold.test)
    users = model.users.decode(np.unique(rows.user))
    offered = None if validation.offered is None else model.items.decode(validation.offered)
    lists = pl.concat(model.recommend_batches(users, validation.metric.k, candidates=offered))
    coded = {
        "user": model.users.encode(lists["user"]),
        "item": model.items.encode(lists["item"]),
        "rank": lists["rank"].cast(pl.Float64),
    }
    return ranks_in(pl.DataFrame(coded), rows.user, rows.item)


def _places_among_shown(model: Model, validation: Validation, fold: Fold) -> Floats:
    """From 0 to 1, with 1 at the top. Each user's held rows are candidates or, with no users, each list's."""
    log = validation.log
    asker = "list" if log.anonymous else "user"
    keys = [asker, "item"]
    shown = log.to_frame(validation.held.take(fold.test)).select(*keys, *log.schema.features)
    options: dict[str, Any] = {"candidates": shown, "include_seen": True}
    ranked = shown.select(keys)
    # Floors act on a list of the usual length. The other rows follow in the order of a whole list.
    for name, k in (("in_top", K), ("in_whole", len(shown))):
        lists = pl.concat(model.recommend_batches(None, k, **options)).select(
            *keys, pl.col("rank").alias(name)
        )
        ranked = ranked.join(lists, keys, "left", maintain_order="left")
    rank = pl.coalesce("in_top", K + pl.col("in_whole")).rank().over(asker)
    return ranked.select(1 - (rank - 0.5) / pl.len().over(asker)).to_series().to_numpy()

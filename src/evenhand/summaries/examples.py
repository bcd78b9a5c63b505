"""A few lists before and after: what a user would otherwise be shown, beside what the model shows."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from evenhand.data.log import Log
from evenhand.methods.factor.naive import Naive
from evenhand.methods.neighbours.popular import picks_by_item
from evenhand.model.model import Model
from evenhand.progress import listening

LISTS, SLOTS = 3, 5
MOST_REFITTED = 200_000  # rows; for a larger log, the most popular items stand in for the naive fit


@dataclass(frozen=True)
class Examples:
    before: str
    lists: list[tuple[str, list[str], list[str]]]  # whose, and its titles before and after


def examples(model: Model, log: Log) -> Examples | None:
    if log.anonymous:
        return _reordered(model, log)
    active = np.flatnonzero(log.user_counts)
    middle = active[np.argsort(log.user_counts[active], kind="stable")][len(active) // 2 :][:LISTS]
    is_naive = (
        len(log) <= MOST_REFITTED and not log.schema.has_only_positives and model.about.method != "naive"
    )
    users = log.users.decode(middle)
    with listening(None):
        before = (
            _lists(Naive().fit(log.with_random(None)), users) if is_naive else _popular(model, log, users)
        )
    lists = [
        (f"User {user}", _titles(model, old), _titles(model, new))
        for user, old, new in zip(users, before, _lists(model, users), strict=True)
    ]
    return Examples("At face value" if is_naive else "Most popular", lists)


def _lists(model: Model, users: pl.Series) -> list[pl.Series]:
    return [pl.concat(model.recommend_batches([user], SLOTS))["item"] for user in users]


def _popular(model: Model, log: Log, users: pl.Series) -> list[pl.Series]:
    """A fit of `popular` would sort the whole log, which takes more memory than the model's own fit."""
    ranked = log.items.decode(np.argsort(-picks_by_item(log.rows, log.schema, len(log.items)), kind="stable"))
    codes = model.items.encode(ranked)
    seen = (model.history.barred(model.users.encode([user])).items for user in users)
    return [ranked.filter(~np.isin(codes, own))[:SLOTS] for own in seen]


def _reordered(model: Model, log: Log) -> Examples | None:
    rows, lists = log.rows, []
    if rows.list is None or rows.position is None or log.lists is None:
        return None
    for code in list(dict.fromkeys(rows.list[:1000].tolist()))[:LISTS]:
        own = rows.take(rows.list == code)
        score = model.merit_codes(own.user, model.items.encode(log.items.decode(own.item)), own.context)
        orders = (np.argsort(key, kind="stable")[:SLOTS] for key in (np.asarray(own.position), -score))
        before, after = (_titles(model, log.items.decode(own.item[order])) for order in orders)
        lists.append((f"List {log.lists.text[code]}", before, after))
    return Examples("As logged", lists)


def _titles(model: Model, items: pl.Series) -> list[str]:
    titles = model.titles(items)
    return [
        title or f"item {item}"
        for item, title in zip(items, [None] * len(items) if titles is None else titles, strict=True)
    ]

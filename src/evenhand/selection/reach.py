"""Notes on what a model's lists reach: the long tail, the items that users have had, and the order."""

from __future__ import annotations

import numpy as np
import polars as pl

from evenhand.biases.popularity import HEAD
from evenhand.data.log import BaseLog
from evenhand.io.roles import is_session_name
from evenhand.model.model import Model
from evenhand.progress import listening
from evenhand.selection.validation.base import K

LISTED_USERS = 500


def note_on_repeats(log: BaseLog) -> list[str]:
    if not log.has_many_repeats:
        return []
    share = log.repeated_share
    return [
        f"{share:.0%} of the picks repeat an item that the user had before. Lists leave such items out. To offer "
        "them again, pass --include-seen to recommend (in Python, include_seen=True)."
    ]


def note_on_unused_order(log: BaseLog) -> list[str]:
    """Sessions are mostly written in order, but only times can vouch for that."""
    if "time" in log.columns or not is_session_name(log.columns.get("user", "")):
        return []
    return [
        "The log has no times, so the order within a session was not used. If its rows are in order, number them "
        "in a column named time, or pass --method sequence."
    ]


def note_on_long_tail(model: Model, log: BaseLog) -> list[str]:
    counts = log.item_counts
    is_tail = np.ones(len(counts), bool)
    is_tail[np.argsort(-counts, kind="stable")[: max(1, round(HEAD * len(counts)))]] = False
    users = np.random.default_rng(0).permutation(np.flatnonzero(log.user_counts))[:LISTED_USERS]
    with listening(None):
        lists = pl.concat(model.recommend_batches(log.users.decode(users), K))
    if lists.is_empty():
        return []
    slots = is_tail[log.items.encode(lists["item"])].mean()
    return [
        f"The long tail, which is the {1 - HEAD:.0%} of the items that are picked least, has "
        f"{counts[is_tail].sum() / counts.sum():.0%} of the picks and gets {slots:.0%} of the slots in this "
        f"model's top {K}. To give it more, pass --popularity 0.3"
    ]

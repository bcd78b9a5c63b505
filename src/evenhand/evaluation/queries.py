"""A run, which is a table of scores by query, set beside the log's judgements.

Its results that the log lacks are unjudged. They are either left out, or take up their places as trec_eval has it.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints, Mask
from evenhand.data.csr import pair_keys
from evenhand.data.log import Log
from evenhand.data.rows import Rows
from evenhand.errors import counted
from evenhand.evaluation.intervals import units_of
from evenhand.evaluation.metrics import ranks


def as_searches(log: Log) -> Log:
    """The log as one of lists and no users, in which each user's query is a list. Its units stay as they were."""
    if log.anonymous:
        return log
    rows = log.rows
    assert rows.list is not None
    _, search = np.unique(pair_keys(rows.list, rows.user), return_inverse=True)
    columns = {role: name for role, name in log.columns.items() if role != "user"}
    return replace(
        log,
        schema=log.schema.changed(columns=columns),
        rows=replace(rows, list=search, unit=units_of(log, rows)[0]),
    )


def unjudged_ahead(rows: Rows, merit: Floats, unjudged: pl.DataFrame) -> Ints:
    """For each row, the number of unjudged results that come before it in its list. Those win a tie."""
    assert rows.list is not None
    own = pair_keys(rows.list, rows.user)
    theirs = pair_keys(unjudged["list"].to_numpy(), unjudged["user"].to_numpy())
    among_all = ranks(np.concatenate([theirs, own]), np.concatenate([unjudged["merit"].to_numpy(), merit]))
    return among_all[len(theirs) :] - ranks(own, merit)


def unjudged_in_words(count: int, where: str, *, are_counted: bool) -> str:
    start = f"Found {counted(count, 'unjudged result')} in {where}, with no row in the log."
    if are_counted:
        return f"{start} Such results keep their places, and count as not relevant."
    return (
        f"{start} Such results were dropped from the lists, which may flatter the figures. To count them as not "
        "relevant, as trec_eval does, pass --candidates all."
    )


def lists_without(rows: Rows, wanted: Mask) -> int:
    """The number of lists that have no such row."""
    assert rows.list is not None
    return int(np.count_nonzero(np.bincount(rows.list)) - np.count_nonzero(np.bincount(rows.list, wanted)))

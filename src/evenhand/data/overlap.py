"""Rows that the log and its random sample share.

Someone who exports all rows, and then the random ones to a second file, has every row of the sample
twice. A model that was trained on one copy must not be judged or calibrated on the other.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from evenhand.arrays import Mask
from evenhand.data.csr import among
from evenhand.data.log import AnyLog
from evenhand.data.rows import Rows


def with_marked_rows(log: AnyLog) -> AnyLog:
    """The log, with the rows that its `random` column marks added to its random sample."""
    marked = log.gathered(lambda rows: np.asarray(rows.random)).rows
    if log.schema.has_only_positives:
        marked = replace(marked, outcome=np.ones(len(marked), np.float32))
    if log.random is None:
        return log.with_random(marked)
    new = marked.take(~among(marked.pair_keys(), np.sort(log.random.pair_keys())))
    return log.with_random(Rows.joined([log.random, new])) if new else log


def apart_from_sample(log: AnyLog) -> AnyLog:
    """The log without its copies of the sample's rows. If it holds nothing else, the sample goes instead."""
    if log.random is None:
        return log
    sample = log.random
    rest = (
        _without(log, lambda rows: _copies(rows, sample))
        if log.schema.pairs_recur
        else without_pairs(log, sample)
    )
    return log.with_random(None) if rest is None else rest


def without_pairs(log: AnyLog, rows: Rows) -> AnyLog | None:
    """The log without any row of these rows' pairs, or None if that leaves nothing."""
    keys = pl.Series(rows.pair_keys()).implode()
    return _without(log, lambda part: pl.Series(part.pair_keys()).is_in(keys).to_numpy())


def _without(log: AnyLog, unwanted: Callable[[Rows], Mask]) -> AnyLog | None:
    count = sum(log.each_part(lambda rows: int(unwanted(rows).sum())))
    if count == len(log):
        return None
    return log.where(lambda rows: ~unwanted(rows)) if count else log


def _copies(rows: Rows, sample: Rows) -> Mask:
    """For each impression of the sample, one of `rows` that nothing tells apart from it."""
    found = np.zeros(len(rows), bool)
    near = np.flatnonzero(pl.Series(rows.pair_keys()).is_in(pl.Series(sample.pair_keys()).implode()))
    logged, drawn = _comparable(rows.take(near), row=near), _comparable(sample)
    shared = [name for name in drawn.columns if name in logged.columns]
    # A second export may number its lists afresh or keep another clock, so those only break ties.
    lasting = [name for name in shared if name not in ("list", "time")]
    for names in (shared, lasting) if lasting != shared else (shared,):
        nth = pl.int_range(pl.len()).over(names).alias("nth")
        logged, drawn, keys = logged.with_columns(nth), drawn.with_columns(nth), [*names, "nth"]
        copies = logged.join(drawn, keys, "semi", nulls_equal=True)["row"].to_numpy()
        found[copies] = True
        drawn = drawn.join(logged, keys, "anti", nulls_equal=True)
        logged = logged.filter(~found[logged["row"].to_numpy()])
    return found


def _comparable(rows: Rows, **more: Any) -> pl.DataFrame:
    names = ("user", "item", "outcome", "position", "list", "time")
    columns = {name: column for name, column in rows.columns().items() if name in names}
    if rows.context is not None:
        columns["context " + " ".join(rows.context.columns)] = rows.context.hash_rows()
    frame = pl.DataFrame(columns | more)
    # Where the log marks its random rows, those are matched first.
    return frame if rows.random is None else frame[np.argsort(~rows.random, kind="stable")]

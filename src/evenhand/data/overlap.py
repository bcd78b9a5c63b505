"""Rows that the log and its random sample share.

Someone who exports all rows, and then the random ones to a second file, has every row of the sample
twice. A model that was trained on one copy must not be judged or calibrated on the other.

Impressions can also match by chance: with no users, a row may be no more than an item and a click. So matches
count as copies only where chance does not explain them, or where nothing could show that it does.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Mask
from evenhand.data.csr import among
from evenhand.data.log import AnyLog, BaseLog
from evenhand.data.rows import Rows

Columns: TypeAlias = list[str]

CLOCK_UNITS = (1, 60, 1e3, 1e6, 1e9)  # how many ticks of one export's clock may make one of the other's
MOST_PROBES = 100  # rows of the sample, from which the shift between two clocks is sought
MOST_PROBE_MATCHES = 200_000
LEAST_VOTES = 5  # for one shift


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
    if log.schema.pairs_recur:
        telling = _telling_columns(log, sample)
        rest = _without(log, lambda rows: _copies(rows, sample, telling))
    else:
        rest = without_pairs(log, sample)
    return log.with_random(None) if rest is None else rest


def without_pairs(log: AnyLog, rows: Rows) -> AnyLog | None:
    """The log without any row of these rows' pairs, or None if that leaves nothing."""
    return _without(log, _has_pair_of(rows))


def _has_pair_of(rows: Rows) -> Callable[[Rows], Mask]:
    keys = pl.Series(rows.pair_keys()).implode()
    return lambda part: pl.Series(part.pair_keys()).is_in(keys).to_numpy()


def _without(log: AnyLog, unwanted: Callable[[Rows], Mask]) -> AnyLog | None:
    count = sum(log.each_part(lambda rows: int(unwanted(rows).sum())))
    if count == len(log):
        return None
    return log.where(lambda rows: ~unwanted(rows)) if count else log


def _copies(rows: Rows, sample: Rows, telling: list[Columns]) -> Mask:
    """For each impression of the sample, one of `rows` that equals it in one of these sets of columns."""
    near = np.flatnonzero(_has_pair_of(sample)(rows))
    logged = _comparable(rows.take(near), row=near)
    logged, drawn = _without_marked_copies(logged, _comparable(sample))
    for names in telling:
        logged, drawn = _unmatched(logged, drawn, names)
    found = np.zeros(len(rows), bool)
    found[near] = True
    found[logged["row"].to_numpy()] = False
    return found


def _telling_columns(log: BaseLog, sample: Rows) -> list[Columns]:
    """The sets of columns in which equal rows are copies. They are chosen once for all shards of the log."""
    # The sample's items were drawn at random, so with each moved to another row it is as good as a new sample.
    order = np.random.default_rng(0).permutation(len(sample))
    decoy = replace(sample, item=sample.item[order], outcome=sample.outcome[order])
    is_near = _has_pair_of(Rows.joined([sample, decoy]))
    logged = pl.concat(log.each_part(lambda rows: _comparable(rows.take(is_near(rows)))))
    drawn = _comparable(sample, decoy_item=decoy.item, decoy_outcome=decoy.outcome)
    logged, drawn = _without_marked_copies(logged, drawn)
    telling = []
    for names in _column_sets(logged, drawn):
        if _are_copies(logged, drawn, names, log.schema.has_users):
            telling.append(names)
            logged, drawn = _unmatched(logged, drawn, names)
    return telling


def _column_sets(logged: pl.DataFrame, drawn: pl.DataFrame) -> list[Columns]:
    """All that both have, and then fewer: a second export may number its lists afresh or keep another clock."""
    shared = [name for name in drawn.columns if name in logged.columns and name != "random"]
    sets = [shared]
    for changed in ("list", "time"):
        if changed in shared:
            sets.append([name for name in sets[-1] if name != changed])
    return sets


def _are_copies(logged: pl.DataFrame, drawn: pl.DataFrame, names: Columns, has_users: bool) -> bool:
    """Whether the rows that are equal in these columns are copies, rather than alike by chance."""

    def matches(sample: pl.DataFrame) -> int:
        return len(sample) - len(_unmatched(logged, sample, names)[1])

    times_differ = "time" in logged.columns and "time" in drawn.columns and "time" not in names
    if has_users and not times_differ:
        return True
    found = matches(drawn)
    if not found:
        return False
    if found > 2 * matches(drawn.with_columns(item="decoy_item", outcome="decoy_outcome")):
        return True
    if times_differ:
        return _is_another_clock(logged, drawn, names)
    # Copies all have a match. Of new rows, about as many have none as if their outcomes were of other items.
    if_new = len(drawn) - matches(drawn.with_columns(item="decoy_item"))
    return len(drawn) - found <= max(2 * if_new / 3 - if_new**0.5, 0)


def _is_another_clock(logged: pl.DataFrame, drawn: pl.DataFrame, names: Columns) -> bool:
    """Whether one change of unit and one shift take many of the sample's times to those of equal logged rows."""
    logged = logged.drop_nans("time")
    drawn = drawn.drop_nans("time")
    probes = drawn.join(logged.group_by(names).len(), names, nulls_equal=True, maintain_order="left")
    probes = probes.sort("len", maintain_order=True).head(MOST_PROBES)  # the rarest rows tell the most
    probes = probes.head(max(int((probes["len"].cum_sum() <= MOST_PROBE_MATCHES).sum()), 4 * LEAST_VOTES))
    other_time = np.random.default_rng(0).permutation(probes["time"].to_numpy())
    probes = probes.select(*names, own_time="time", other_time=other_time)
    pairs = probes.join(logged, names, nulls_equal=True)
    time, own, other = (pairs[name].to_numpy() for name in ("time", "own_time", "other_time"))
    logged_tick = _tick(logged["time"].to_numpy())
    drawn_tick = _tick(drawn["time"].to_numpy())
    for unit in {*CLOCK_UNITS, *(1 / one for one in CLOCK_UNITS)}:
        width = max(logged_tick, unit * drawn_tick)  # the coarser clock may have rounded
        votes = _most_within(time - unit * own, width)
        if votes >= max(LEAST_VOTES, len(probes) / 4) and votes > 2 * _most_within(
            time - unit * other, width
        ):
            return True
    return False


def _tick(times: Floats) -> float:
    """The least step between these times."""
    steps = np.diff(np.unique(times))
    return float(steps.min()) if len(steps) else 0.0


def _most_within(values: Floats, width: float) -> int:
    """The most values that lie in one window of this width."""
    values = np.sort(values)
    return int((np.searchsorted(values, values + width, "right") - np.arange(len(values))).max(initial=0))


def _without_marked_copies(logged: pl.DataFrame, drawn: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Where the log marks its random rows, a match among those needs no further proof."""
    if "random" not in logged.columns:
        return logged, drawn
    marked = logged.filter("random")
    for names in _column_sets(logged, drawn):
        marked, drawn = _unmatched(marked, drawn, names)
    return pl.concat([marked, logged.filter(~pl.col("random"))]), drawn


def _unmatched(
    logged: pl.DataFrame, drawn: pl.DataFrame, names: Columns
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """What is left of each, once rows that are equal in these columns are paired off one to one."""

    def numbered(frame: pl.DataFrame) -> pl.DataFrame:
        return frame.with_columns(nth=pl.int_range(pl.len()).over(names))

    def without(frame: pl.DataFrame, other: pl.DataFrame) -> pl.DataFrame:
        return frame.join(other, [*names, "nth"], "anti", nulls_equal=True, maintain_order="left").drop("nth")

    logged = numbered(logged)
    drawn = numbered(drawn)
    return without(logged, drawn), without(drawn, logged)


def _comparable(rows: Rows, **more: Any) -> pl.DataFrame:
    names = ("user", "item", "outcome", "position", "list", "time", "random")
    columns = {name: column for name, column in rows.columns().items() if name in names}
    if rows.context is not None:
        columns["context " + " ".join(rows.context.columns)] = rows.context.hash_rows()
    return pl.DataFrame(columns | more)

"""A batch of events, added to the end of a record. An event that it has already counts once."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints, Mask
from evenhand.data.csr import among, pair_keys
from evenhand.data.matching import holds_all_of, row_hashes, rows_of_pairs, same_events, shared_labels
from evenhand.data.repeats import without_repeats
from evenhand.data.rows import Rows
from evenhand.data.social import Graph
from evenhand.data.vocabulary import Vocabulary
from evenhand.errors import InputError
from evenhand.model.record import Record, joined, with_columns_of
from evenhand.model.updating.aligning import in_common_codes, with_lists_of_its_own

Overlap: TypeAlias = Literal["add", "replace"]


@dataclass(frozen=True)
class Appended:
    record: Record
    new: Ints  # the record's rows that are new, or whose outcome has changed
    repeats: int  # the batch's rows that told it nothing
    replaced: int = 0  # the record's rows that made way for the batch's


def appended(record: Record, batch: Record, overlap: Overlap | None = None) -> Appended:
    """Both are in the same codes of users and items.

    `overlap` says what rows with no list and no time do to the record's rows of the same user and item.
    """
    is_rated_once = record.schema.has_ratings and not record.schema.pairs_recur
    mark = None if is_rated_once else _batch_hash(batch.rows, batch.lists, like=batch.rows)
    is_retry = mark is not None and _has_batch(record, batch.rows, mark)
    record, batch = in_common_codes(record, batch)
    record = _with_side_tables(record, batch)
    if is_retry or not batch.rows:
        return Appended(record, np.arange(0), len(batch.rows))
    if mark is None:
        return _with_ratings(record, batch.rows)
    change = _with_events(record, batch, overlap)
    hashes = (*change.record.batch_hashes, mark)
    return replace(change, record=replace(change.record, batch_hashes=hashes))


def _batch_hash(rows: Rows, lists: Vocabulary | None, like: Rows) -> int:
    """Of the columns that `like` has too. The order of the rows does not change it."""
    roles = [role for role in ("position", "time") if getattr(like, role) is not None]
    columns = [rows.outcome, *(getattr(rows, role) for role in roles if getattr(rows, role) is not None)]
    if like.list is not None and rows.list is not None and lists is not None:
        names = np.array([zlib.crc32(name.encode()) for name in lists.text], np.uint64)
        columns.append(names[rows.list])
    return int(row_hashes(rows, *columns).sum())


def _has_batch(record: Record, rows: Rows, mark: int) -> bool:
    if mark in record.batch_hashes:
        return True
    total = len(record.rows)
    if len(rows) > total:
        return False
    # The last batch has no hash of its own if some of its rows have been forgotten.
    starts = {0: record.first_batch, total - len(rows): record.last_batch}
    batches = [np.arange(start, start + size) for start, size in starts.items() if size == len(rows)]
    return any(mark == _batch_hash(record.rows.take(own), record.lists, like=rows) for own in batches)


def _with_outcomes(record: Record, which: Ints, outcomes: Floats) -> Record:
    """The first batch is known by its rows, so its hash is taken before any of those changes."""
    rows = record.rows
    if not len(which):
        return record
    if which.min() < record.first_batch <= len(rows):
        first = rows.take(np.arange(record.first_batch))
        hashes = (*record.batch_hashes, _batch_hash(first, record.lists, like=first))
        record = replace(record, first_batch=0, batch_hashes=hashes)
    outcome = rows.outcome.copy()
    outcome[which] = outcomes
    return replace(record, rows=replace(rows, outcome=outcome))


def _with_ratings(record: Record, given: Rows) -> Appended:
    """A rating replaces the pair's last one, unless their times say that it is the older."""
    known = record.rows
    touched = rows_of_pairs(known, given)
    before = known.take(touched)
    latest = replace(without_repeats(given, record.schema), origin=None)
    if latest.time is None:  # or a retry would make old ratings look recent
        latest = latest.take(~_has_outcome(before, latest))
    both = joined(before, with_columns_of(known, latest))
    winners = without_repeats(both, record.schema)
    is_winner = np.ones(len(both), bool)
    if winners.origin is not None:
        is_winner = np.bincount(winners.origin, minlength=len(both)) > 0
    added = replace(winners, origin=None).take(np.flatnonzero(is_winner) >= len(before))
    kept = _without(known, touched[~is_winner[: len(before)]])
    new = len(kept) + np.flatnonzero(~_has_outcome(before, added))
    return Appended(replace(record, rows=joined(kept, added)), new, len(given) - len(new))


def _has_outcome(known: Rows, given: Rows) -> Mask:
    """Which of the given rows say of their pair what a known one does."""
    return among(row_hashes(given, given.outcome), np.sort(row_hashes(known, known.outcome)))


def _with_events(record: Record, batch: Record, overlap: Overlap | None) -> Appended:
    given = batch.rows
    rows_before = len(record.rows)
    if overlap == "replace":
        record = replace(record, rows=_without(record.rows, rows_of_pairs(record.rows, given)))
    elif overlap is None and not shared_labels(record.rows, given):
        _ask_if_grown(record, given)

    matches = same_events(record.rows, given, by_outcome=record.schema.has_only_positives)
    # If two rows are the same impression, keep the later outcome: a click may come late.
    later = given.outcome[matches.given]
    if record.schema.events:  # a showing is an event of its own, and takes no click back
        later = np.maximum(later, record.rows.outcome[matches.known])
    is_changed = record.rows.outcome[matches.known] != later
    changed = matches.known[is_changed]
    record = _with_outcomes(record, changed, later[is_changed])
    known = record.rows

    is_repeat = matches.among(len(given)) | _is_in_sums(record, given)
    record, batch = with_lists_of_its_own(record, replace(batch, rows=given.take(~is_repeat)))
    rows = joined(known, batch.rows)
    new = np.append(changed, np.arange(len(known), len(rows)))
    replaced = rows_before - len(known)
    record = replace(record, rows=rows, last_batch=len(batch.rows) or record.last_batch)
    return Appended(record, new, len(given) - len(new), replaced)


def _ask_if_grown(record: Record, given: Rows) -> None:
    if len(given) < record.last_batch:
        return
    rows = len(record.rows)
    last = record.rows.take(np.arange(max(rows - record.last_batch, 0), rows))
    if holds_all_of(given, last, by_outcome=record.schema.has_only_positives):
        raise InputError(
            f"The new rows hold all {len(last):,} that the model was last given, and no time says which are new. "
            "If they are the same export, grown, pass --overlap replace. If all of them are new, pass "
            "--overlap add (in Python, overlap='replace' or overlap='add')."
        )


def _is_in_sums(record: Record, given: Rows) -> Mask:
    if record.summed_events is None or given.time is None:
        return np.zeros(len(given), bool)
    return among(row_hashes(given, given.time, given.outcome), record.summed_events)


def _without(rows: Rows, unwanted: Ints) -> Rows:
    if not len(unwanted):
        return rows
    is_kept = np.ones(len(rows), bool)
    is_kept[unwanted] = False
    return rows.take(is_kept)


def _with_side_tables(record: Record, batch: Record) -> Record:
    schema = record.schema.changed(
        events=record.schema.events | batch.schema.events,
        unrated=tuple(dict.fromkeys([*record.schema.unrated, *batch.schema.unrated])),
    )
    social = _linked(record.social, batch.social)
    return replace(record, schema=schema, random=_with_sample(record, batch.random), social=social)


def _with_sample(record: Record, drawn: Rows | None) -> Rows | None:
    """The record's own sample if the batch's adds nothing, so that a caller can tell."""
    known = record.random
    if known is None or drawn is None:
        return drawn if known is None else known
    if record.schema.pairs_recur:
        sample = Record(record.schema, known, lists=record.lists, first_batch=len(known))
        # A sample is small, so that it may be given whole again, or in overlapping parts, is the likelier.
        is_had = not shared_labels(known, drawn) and _is_part_of(drawn, known)
        if is_had:
            return known
        change = _with_events(sample, replace(sample, rows=drawn), "add")
    else:
        change = _with_ratings(Record(record.schema.changed(feedback="ratings"), known), drawn)
    return change.record.rows if len(change.new) else known


def _is_part_of(given: Rows, known: Rows) -> bool:
    """Whether some run of the known rows, at their start or their end, is just these rows."""
    if len(given) > len(known):
        return False
    hashes = row_hashes(known, known.outcome)
    mark = row_hashes(given, given.outcome).sum()
    return bool(mark in (hashes[: len(given)].sum(), hashes[-len(given) :].sum()))


def _linked(old: Graph | None, new: Graph | None) -> Graph | None:
    if old is None or new is None:
        return old or new
    source = np.append(new.source, old.source)
    target = np.append(new.target, old.target)
    weight = np.append(new.weight, old.weight)
    first = np.unique(pair_keys(source, target), return_index=True)[1]
    return Graph(source[first], target[first], weight[first])


def with_late_actions(change: Appended, actions: Rows) -> tuple[Appended, int]:
    """Each action counts for the last showing of its user and item before it. Also returns how many found none.

    The outcome of an action is its event's weight.
    """
    record = change.record
    rows = record.rows
    near = rows_of_pairs(rows, actions)
    is_timed = rows.time is not None and actions.time is not None
    showings = pl.DataFrame({"pair": rows.take(near).pair_keys(), "row": near, "when": near.astype(float)})
    late = pl.DataFrame({"pair": actions.pair_keys(), "weight": actions.outcome}).with_columns(when=np.inf)
    if is_timed:
        showings = showings.with_columns(when=np.nan_to_num(np.asarray(rows.time)[near], nan=-np.inf))
        late = late.with_columns(when=np.nan_to_num(np.asarray(actions.time), nan=np.inf))
    else:  # the batch's own showings came after its actions that found none
        showings = showings.filter(~pl.col("row").is_in(pl.Series(change.new).implode()))
    found = late.sort("when").join_asof(
        showings.sort("when", maintain_order=True), on="when", by="pair", check_sortedness=False
    )
    drawn = found.drop_nulls("row").group_by("row").agg(pl.col("weight").sum())
    shown = drawn["row"].to_numpy()
    weight = rows.outcome[shown] + drawn["weight"].to_numpy()
    is_click = (weight > 0) & ((weight >= (record.schema.threshold or 0)) | (rows.outcome[shown] > 0))
    changed = shown[is_click != (rows.outcome[shown] > 0)]
    record = _with_outcomes(record, shown, is_click)
    unmatched = found["row"].null_count()
    repeats = change.repeats + len(shown) - len(changed)
    return replace(change, record=record, new=np.union1d(change.new, changed), repeats=repeats), unmatched

"""A batch of new rows, added to a log. What the log already has counts once."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from evenhand.arrays import Ints, Mask
from evenhand.data.csr import among, pair_keys
from evenhand.data.log import Log
from evenhand.data.repeats import event_prints, without_repeats
from evenhand.data.rows import Rows, scrambled
from evenhand.data.schema import Schema
from evenhand.data.social import Graph
from evenhand.data.vocabulary import Vocabulary
from evenhand.errors import InputError
from evenhand.model.memory import Kept


@dataclass(frozen=True)
class Merged:
    kept: Kept
    new: Rows  # those of the batch that told it something, as they now stand in the log
    repeats: int  # those that it had already
    aside: int = 0  # those that only keep an item out of a list, such as refunds


def recoded(batch: Log, users: Vocabulary, items: Vocabulary) -> Kept:
    """The batch in a model's codes, with the rows that were set aside back among the others."""
    user, item = users.encode(batch.users.ids), items.encode(batch.items.ids)

    def own(rows: Rows) -> Rows:
        return replace(rows, user=user[rows.user], item=item[rows.item], origin=None)

    rows = _joined(batch.rows, batch.passed_over) if batch.passed_over else batch.rows
    social = batch.social and replace(
        batch.social, source=user[batch.social.source], target=user[batch.social.target]
    )
    return Kept(batch.schema, own(rows), batch.random and own(batch.random), None, batch.lists, social)


def fingerprint(kept: Kept) -> int:
    """Of a whole batch. The order of its rows does not change it."""
    rows = kept.rows
    keys = scrambled(rows.pair_keys()) ^ rows.outcome.astype(np.float32).view(np.uint32)
    for column in (rows.position, None if rows.time is None else rows.time.view(np.uint64)):
        keys = keys if column is None else scrambled(keys) ^ column.astype(np.uint64)
    if rows.list is not None and kept.lists is not None:
        keys = (
            scrambled(keys)
            ^ np.array([zlib.crc32(one.encode()) for one in kept.lists.text], np.uint64)[rows.list]
        )
    return int(scrambled(keys).sum())


def merged(old: Kept, batch: Kept) -> Merged:
    schema, lists = _widened(old.schema, batch.schema), old.lists
    if lists is not None:
        lists = lists.extended(batch.lists.ids if batch.lists else _own_lists(batch.rows, old))

    def aligned(rows: Rows) -> Rows:
        return _aligned(rows, batch, old, schema, lists)

    given = aligned(batch.rows)
    known = _with_columns_of(given, old.rows)
    if old.passed_over and not schema.pairs_recur:
        known = _joined(known, old.passed_over)
    prints, is_had = old.merged_prints, np.zeros(len(given), bool)
    if schema.has_only_positives and given.time is not None:
        is_had, prints = _repeated_events(known, given, prints)
    rows, new, repeats = _added(known, given.take(~is_had), schema, merges=not schema.pairs_recur)
    repeats, told = repeats + int(is_had.sum()), len(new)
    least, passed_over = (
        0 if schema.has_only_positives else -np.inf,
        old.passed_over if schema.pairs_recur else None,
    )
    if (old.passed_over or (new.outcome <= least).any()) and (is_aside := rows.outcome <= least).any():
        aside = replace(rows, context=None).take(is_aside)
        rows, new, passed_over = (
            rows.take(~is_aside),
            new.take(new.outcome > least),
            _joined(aside, passed_over),
        )
    random = old.random
    if batch.random:
        drawn = aligned(batch.random)
        random = _added(_with_columns_of(drawn, random), drawn, schema, merges=False)[0] if random else drawn
        random = without_repeats(random, schema, is_random_sample=True)
    return Merged(
        Kept(schema, rows, random, passed_over, lists, _linked(old.social, batch.social), prints),
        new,
        repeats,
        told - len(new),
    )


def _added(known: Rows, given: Rows, schema: Schema, *, merges: bool) -> tuple[Rows, Rows, int]:
    """All rows, the new ones, and how many were given again."""
    if schema.pairs_recur:
        # A click may come in after its impression was first given, so the later word stands.
        again, place = _repeated_impressions(known, given, schema)
        outcome = known.outcome.copy()
        outcome[place] = given.outcome[again]
        is_new = np.ones(len(given), bool)
        is_new[again] = False
        changed = given.take(again[known.outcome[place] != given.outcome[again]])
        rows = Rows.joined([replace(known, outcome=outcome), given.take(is_new)])
        return rows, Rows.joined([changed, given.take(is_new)]), len(again) - len(changed)
    if not merges:
        return Rows.joined([known, given]), given, 0
    touched = _rows_of_pairs(known, given)
    before = known.take(touched)
    is_repeat = _repeated_ratings(before, given, schema)
    after = without_repeats(Rows.joined([before, given.take(~is_repeat)]), schema)
    after = replace(after, origin=None)
    new = after.take(among(after.pair_keys(), np.sort(given.pair_keys()[~is_repeat])))
    if len(touched):
        is_kept = np.ones(len(known), bool)
        is_kept[touched] = False
        known = known.take(is_kept)
    return Rows.joined([known, after]), new, int(is_repeat.sum())


def _rows_of_pairs(known: Rows, given: Rows) -> Ints:
    """A table of hashes finds the few that may match, which is several times faster than a join."""
    found, table = [], np.zeros(2**24, bool)

    def slots(user: Ints, item: Ints) -> Ints:
        return (
            user.view(np.uint32) * np.uint32(2_654_435_761) + item.view(np.uint32) * np.uint32(2_246_822_519)
        ) >> 8

    table[slots(given.user, given.item)] = True
    for start in range(0, len(known), 2**16):
        part = slice(start, start + 2**16)
        found.append(start + np.flatnonzero(table.take(slots(known.user[part], known.item[part]))))
    near = np.concatenate([np.arange(0), *found])
    return near[among(pair_keys(known.user[near], known.item[near]), np.sort(given.pair_keys()))]


def _repeated_events(known: Rows, given: Rows, prints: Ints | None) -> tuple[Mask, Ints]:
    """Which positives the log has with the same time and weight, and the `merged_prints` once the others are in."""
    before, own = known.take(_rows_of_pairs(known, given)), event_prints(given)
    prints, table = own[:0] if prints is None else prints, np.zeros(2**24, bool)
    table[own >> 40] = True
    had = np.sort(np.append(prints[table[prints >> 40]], unmerged := event_prints(before)))
    # The fingerprints outlast rows that were split off, so the pair must be there too.
    is_had = (
        among(own, had)
        & among(given.pair_keys(), np.sort(before.pair_keys()))
        & ~np.isnan(np.asarray(given.time))
    )
    return is_had, np.concatenate([prints, unmerged, own[~is_had]])


def _repeated_ratings(before: Rows, given: Rows, schema: Schema) -> Mask:
    """Ratings that are unchanged, or older than their pair's latest."""
    if not len(before) or not schema.has_ratings:
        return np.zeros(len(given), bool)
    order = np.argsort(before.pair_keys())
    place = order[np.minimum(np.searchsorted(before.pair_keys()[order], given.pair_keys()), len(order) - 1)]
    is_known = before.pair_keys()[place] == given.pair_keys()
    is_repeat = is_known & (given.outcome == before.outcome[place])
    if given.time is not None and before.time is not None:
        is_repeat |= is_known & (given.time < before.time[place])
    return is_repeat


def _repeated_impressions(known: Rows, given: Rows, schema: Schema) -> tuple[Ints, Ints]:
    """Which of the given rows the log has, and where."""
    near = _rows_of_pairs(known, given)
    roles = [role for role in ("list", "time") if getattr(given, role) is not None]
    found = [pl.DataFrame(schema={"again": pl.Int64, "place": pl.Int64})]
    # With no users, many people may meet an item at one time, and only the list tells them apart.
    for role in roles if schema.has_users else roles[:1]:
        own = pl.DataFrame(
            {"pair": given.pair_keys(), role: getattr(given, role), "again": np.arange(len(given))}
        )
        had = pl.DataFrame(
            {
                "pair": pair_keys(known.user[near], known.item[near]),
                role: getattr(known, role)[near],
                "place": near,
            }
        )
        nth = pl.int_range(pl.len()).over("pair", role).alias("nth")
        own, had = (one.fill_nan(None).with_columns(nth) for one in (own, had))
        found.append(own.join(had, ["pair", role, "nth"]).select("again", "place"))
    pairs = pl.concat(found).unique("again", keep="first", maintain_order=True)
    return pairs["again"].to_numpy(), pairs["place"].to_numpy()


def _widened(schema: Schema, other: Schema) -> Schema:
    scale = min(schema.scale[0], other.scale[0]), max(schema.scale[1], other.scale[1])
    return schema.changed(
        scale=scale if schema.has_ratings else schema.scale, events=schema.events | other.events
    )


def _aligned(rows: Rows, batch: Kept, old: Kept, schema: Schema, lists: Vocabulary | None) -> Rows:
    """With the columns that the log has, and its codes for slots and lists."""
    columns, count = rows.columns(), len(rows)
    if rows.position is not None and schema.slots:
        # The service counts slots from 1, whatever the first log did.
        shift = int(schema.slots[0] == 0 and batch.schema.slots[0] == 1)
        written = batch.schema.changed(slots=tuple(slot - shift for slot in batch.schema.slots))
        columns["position"] = schema.slot_codes(written).astype(np.int16)[rows.position]
    if lists is not None:  # with no column of lists, each user's new rows are one
        has_lists = rows.list is not None and batch.lists is not None
        columns["list"] = (
            lists.encode(batch.lists.ids)[rows.list]
            if has_lists and batch.lists
            else lists.encode(_own_lists(rows, old))
        )
    had = old.rows.columns()
    if "conversion" in had and rows.conversion is None:
        raise InputError("The model's log has conversions, so the new rows need that column too.")
    fillers = {
        "time": lambda: np.full(count, np.nanmax(had["time"], initial=0) + 1.0),  # they are the latest
        "propensity": lambda: np.full(count, 1 / np.mean(1 / had["propensity"][:100_000]), np.float32),
        "position": lambda: np.zeros(count, np.int16),
        "random": lambda: np.zeros(count, bool),
        "shuffled": lambda: np.zeros(count, bool),
        "context": lambda: had["context"].clear(count),
    }
    columns |= {role: fill() for role, fill in fillers.items() if role in had and role not in columns}
    return Rows(**{role: column for role, column in columns.items() if role in had or role == "time"})


def _own_lists(rows: Rows, old: Kept) -> pl.Series:
    return f"rows of batch {len(old.rows)}, user " + pl.Series(rows.user).cast(pl.String)


def _with_columns_of(given: Rows, known: Rows) -> Rows:
    """Times are kept even if the first log had none, since they tell later batches' repeats."""
    return (
        replace(known, time=np.full(len(known), np.nan))
        if known.time is None and given.time is not None
        else known
    )


def _joined(rows: Rows, aside: Rows | None) -> Rows:
    """The rows that were set aside lack most columns, and nothing reads those of them."""
    if aside is None:
        return rows
    blank: dict[str, Any] = {
        role: np.zeros(len(aside), column.dtype)
        for role, column in rows.columns().items()
        if role != "context"
    }
    context: dict[str, Any] = {} if rows.context is None else {"context": rows.context.clear(len(aside))}
    return Rows.joined([rows, Rows(**blank | context | aside.columns())])


def _linked(old: Graph | None, new: Graph | None) -> Graph | None:
    if old is None or new is None:
        return old or new
    source, target, weight = (
        np.append(getattr(new, end), getattr(old, end)) for end in ("source", "target", "weight")
    )
    first = np.unique(pair_keys(source, target), return_index=True)[1]
    return Graph(source[first], target[first], weight[first])

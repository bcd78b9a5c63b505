"""`read`: a log and its side tables, joined into one `Log`."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import get_args

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints, Mask
from evenhand.data.events import Events, read_events
from evenhand.data.log import Feedback, Log, Rows
from evenhand.data.profiles import read_profiles
from evenhand.data.roles import COUNT_NAMES, Roles, plain
from evenhand.data.social import read_links
from evenhand.data.table import Source, open_table
from evenhand.data.vocabulary import Vocabulary
from evenhand.errors import DataWarning, InputError, listing, unknown_name

MOST_SLOTS = 10_000


def read(
    log: Source,
    *,
    random: Source | None = None,
    users: Source | None = None,
    items: Source | None = None,
    social: Source | None = None,
    columns: Mapping[str, str | int | Sequence[str] | None] | None = None,
    feedback: Feedback | None = None,
    threshold: float | None = None,
) -> Log:
    """Read and check a log. Each table is a path, or a pandas, Polars or Arrow frame.

    Args:
        log: One row for each rating, impression or positive action.
        random: Outcomes of items that were assigned at random.
        users: A user id, then features.
        items: An item id, then features and perhaps a title.
        social: A user, a friend and perhaps a weight.
        columns: The column of each role whose name is unusual. None switches a role off.
        feedback: The kind of log, if the outcome's values would mislead.
        threshold: Turns outcomes into clicks: 1 from this value up, else 0.

    >>> read({"userId": [1, 1, 2], "movieId": [7, 8, 7], "stars": [4, 2, 5]})
    Log(3 ratings, 2 users, 2 items; user=userId, item=movieId, outcome=stars)
    """
    if feedback is not None and feedback not in get_args(Feedback):
        raise unknown_name("kind of feedback", feedback, get_args(Feedback))
    roles = Roles.of(columns)
    _check_named_tables(roles, users, items)
    table = open_table(log, "the log", expected=roles.named.values())
    parts = [read_events(table, roles)]
    if random is not None:
        sample = open_table(random, "the random sample", expected=roles.named.values())
        parts.append(read_events(sample, roles, like=parts[0]))
    people = None if users is None else read_profiles(users, "user", roles)
    things = None if items is None else read_profiles(items, "item", roles)
    links = None if social is None else read_links(social, roles)

    user_ids = [(part.ids["user"].used(), part.where) for part in parts]
    item_ids = [(part.ids["item"].used(), part.where) for part in parts]
    user_ids += [(people.ids, people.where)] if people else []
    user_ids += [(links.source, links.where), (links.target, links.where)] if links else []
    item_ids += [(things.ids, things.where)] if things else []
    lists = [part.ids["list"].used() for part in parts if "list" in part.ids]
    result = Log(
        rows=Rows(np.empty(0), np.empty(0), np.empty(0)),
        users=_vocabulary("user", user_ids),
        items=_vocabulary("item", item_ids),
        feedback=feedback or ("impressions" if threshold is not None else _feedback(parts[0])),
        slots=_slots(parts),
        lists=Vocabulary.of(lists) if lists else None,
        columns=parts[0].columns,
        unused=tuple(parts[0].unused),
        kind=table.kind,
    )
    notes = [note for part in parts for note in part.notes]
    rows = [_rows(part, result, threshold, notes, is_sample=part is not parts[0]) for part in parts]
    for note in notes:
        warnings.warn(note, DataWarning, stacklevel=2)
    result = replace(
        result,
        rows=rows[0],
        random=rows[1] if random is not None else None,
        user_profiles=people.aligned(result.users) if people else None,
        item_profiles=things.aligned(result.items) if things else None,
    )
    graph = None
    if links:
        graph, note = links.graph(result.users, result.user_counts)
        notes.append(note)
    return replace(result, social=graph, notes=tuple(notes))


def as_log(log: Log | Source) -> Log:
    return log if isinstance(log, Log) else read(log)


def _check_named_tables(roles: Roles, users: Source | None, items: Source | None) -> None:
    for role, table, option in (
        ("cohort", users, "users"),
        ("title", items, "items"),
        ("category", items, "items"),
    ):
        if roles.named.get(role) and table is None:
            raise InputError(f"The {role} is a column of the table of {option}. Pass that with --{option}.")


def _vocabulary(role: str, sources: Sequence[tuple[pl.Series, str]]) -> Vocabulary:
    """All ids of a role. A side table that shares none with the log is surely the wrong table."""
    logged = Vocabulary.of([sources[0][0]])
    shared: dict[str, bool] = {}
    for ids, where in sources[1:]:
        shared[where] = shared.get(where, False) or bool((logged.encode(ids) >= 0).any())
    for ids, where in sources[1:]:
        if not shared[where]:
            raise InputError(
                f"No {role} in {where} ({listing(ids.head(3))}...) is in the log ({listing(logged.ids.head(3))}"
                f"...). Check that both use the same ids, or name the id column with --column {role}=NAME."
            )
    return Vocabulary.of([ids for ids, _ in sources]) if shared else logged


def _slots(parts: Sequence[Events]) -> Ints | None:
    if "position" not in parts[0].numbers:
        return None
    written = [pl.Series(part.numbers["position"]).unique() for part in parts if "position" in part.numbers]
    slots = np.unique(np.concatenate(written)).astype(np.int64)
    if len(slots) > MOST_SLOTS:
        raise InputError(
            f"The column {parts[0].columns['position']!r} has {len(slots):,} positions; the limit is "
            f"{MOST_SLOTS:,}. If it is not the slot in a list, pass --column position="
        )
    return slots


def _is_binary(outcome: Floats) -> bool:
    low = outcome.min()
    return bool(low in (-1, 0, 1) and outcome.max() <= 1 and ((outcome == low) | (outcome == 1)).all())


def _feedback(events: Events) -> Feedback:
    outcome = events.numbers.get("outcome")
    if outcome is None or outcome.min() == outcome.max() == 1:
        return "positives"
    if plain(events.columns["outcome"]) in COUNT_NAMES.split():
        return "positives"
    return "impressions" if _is_binary(outcome) else "ratings"


def _rows(events: Events, log: Log, threshold: float | None, notes: list[str], *, is_sample: bool) -> Rows:
    numbers = dict(events.numbers)
    if is_sample and "outcome" not in numbers:
        raise InputError(f"{events.where} has no outcome column. A random sample needs the dislikes too.")
    outcome = numbers.pop("outcome", None)
    if outcome is None:
        outcome = np.ones(len(events.ids["item"].which), np.float32)
    elif threshold is not None:
        outcome = (outcome >= threshold).astype(np.float32)
    if log.feedback == "impressions" or (log.feedback == "positives" and is_sample):
        if not _is_binary(outcome):
            raise InputError(
                f"The log holds {log.feedback}, so the outcomes in {events.where} must be 0 or 1, but they run "
                f"from {outcome.min():g} to {outcome.max():g}. Say which count as a click with --threshold."
            )
        outcome = np.maximum(outcome, 0)
    if (position := numbers.pop("position", None)) is not None and log.slots is not None:
        numbers["position"] = np.searchsorted(log.slots, position).astype(np.int16)
    if "list" in events.ids and log.lists is not None:
        numbers["list"] = log.lists.encode(events.ids["list"])
    user, item = log.users.encode(events.ids["user"]), log.items.encode(events.ids["item"])
    rows = Rows(user, item, outcome, context=events.context, **numbers)
    if log.feedback == "positives" and not is_sample and outcome.min() <= 0:
        notes.append(f"Left out {(outcome <= 0).sum():,} rows of {events.where} that are not positives.")
        rows = _kept(rows, outcome > 0)
        if not rows:
            raise InputError(f"{events.where} has no positive rows.")
    if log.feedback == "impressions" or log.anonymous or rows.position is not None:
        return rows
    latest = _latest_of_each_pair(rows, add_up=log.feedback == "positives" and not is_sample)
    if len(latest) < len(rows):
        how = "they are counted together" if log.feedback == "positives" else "the latest counts"
        notes.append(f"{len(rows) - len(latest):,} rows of {events.where} repeat a user and item; {how}.")
    return latest


def _latest_of_each_pair(rows: Rows, *, add_up: bool) -> Rows:
    keys = rows.pair_keys()
    keys.sort()
    repeated = keys[1:][keys[1:] == keys[:-1]]
    if not len(repeated):
        return rows
    keys = rows.pair_keys()
    clashing = np.flatnonzero(pl.Series(keys).is_in(pl.Series(repeated).implode()).to_numpy())
    # Without a time, a later line is a later rating. A row with no time counts as the oldest.
    when = np.zeros(len(clashing)) if rows.time is None else np.nan_to_num(rows.time[clashing], nan=-np.inf)
    clashing = clashing[np.lexsort((clashing, when, keys[clashing]))]
    is_last = np.append(keys[clashing][1:] != keys[clashing][:-1], True)
    outcome = rows.outcome.copy()
    if add_up:
        outcome[clashing[is_last]] = np.bincount(np.cumsum(is_last) - is_last, outcome[clashing])
    kept = np.ones(len(rows), bool)
    kept[clashing[~is_last]] = False
    return _kept(replace(rows, outcome=outcome), kept)


def _kept(rows: Rows, kept: Mask) -> Rows:
    return replace(rows.take(kept), origin=np.flatnonzero(kept) if rows.origin is None else rows.origin[kept])

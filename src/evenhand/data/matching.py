"""When two rows are the same event: one key, and one match.

A row's key is its user, its item and its slot. Its label is its list and its time, where it has those. Rows with
the same key and label are the same event, unless the data show that they could have met by chance: search ids
may restart every day, and a time may be only a date.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from evenhand.arrays import Ints, Mask, Numbers
from evenhand.data.csr import pair_keys
from evenhand.data.rows import Rows, scrambled
from evenhand.executor import in_pieces

LABELS = ("list", "time")
LEAST_AGREEMENT = 0.9  # of the rows that could match; a second export may have lost or mended a few
MOST_REPEATED = 0.5  # if more of the rows share their key with another, a key says little
BEYOND_CHANCE = 10  # times the matches that chance would give
UNLIKELY = 0.01  # the chance of so many equal lists, below which they are no accident
MOST_DATES = 31  # more shared times than this are no mere dates, and prove an overlap whatever the clicks
FEW_LOST_CLICKS = 5  # that users may have taken back


def row_hashes(rows: Rows, *columns: Numbers) -> Ints:
    """One integer for each row, equal where the user, the item and these columns are.

    Stored models hold such hashes, so they must never change.
    """

    def hashed(user: Ints, item: Ints, *others: Numbers) -> Ints:
        hashes = scrambled(pair_keys(user, item))
        for column in others:
            hashes = scrambled(hashes ^ _bits(column))
        return hashes

    return in_pieces(hashed, rows.user, rows.item, *columns)


def _bits(column: Numbers) -> Ints:
    if column.dtype.kind == "f":
        column = np.ascontiguousarray(column).view(f"u{column.itemsize}")
    return column.astype(np.uint64)


def rows_of_pairs(known: Rows, given: Rows) -> Ints:
    """Which of the `known` rows have the user and item of a `given` one."""
    return rows_with_keys(known, given.pair_keys())


def rows_with_keys(rows: Rows, keys: Ints) -> Ints:
    """Which rows have one of these `pair_keys`. A table of hashes finds the few that may, faster than a join."""
    bits = int(np.clip(len(keys).bit_length() + 7, 10, 24))

    def slots(user: Ints, item: Ints) -> Ints:
        mixed = user.astype(np.uint32) * np.uint32(2_654_435_761)
        mixed += item.astype(np.uint32) * np.uint32(2_246_822_519)
        return mixed >> (32 - bits)

    table = np.zeros(2**bits, bool)
    table[slots(keys >> 32, keys)] = True
    near = np.flatnonzero(in_pieces(lambda user, item: table.take(slots(user, item)), rows.user, rows.item))
    near_keys = pl.Series(pair_keys(rows.user[near], rows.item[near]))
    return near[near_keys.is_in(pl.Series(keys).implode()).to_numpy()]


@dataclass(frozen=True)
class Matches:
    """The row `given[n]` of one table is the same event as the row `known[n]` of the other."""

    given: Ints
    known: Ints

    @classmethod
    def none(cls) -> Matches:
        return cls(np.arange(0), np.arange(0))

    def among(self, given_rows: int) -> Mask:
        return np.bincount(self.given, minlength=given_rows) > 0


def shared_labels(known: Rows, given: Rows) -> list[str]:
    return [role for role in LABELS if getattr(known, role) is not None and getattr(given, role) is not None]


def same_events(known: Rows, given: Rows, *, by_outcome: bool) -> Matches:
    """The `given` rows that `known` has already. Both use the same codes. Rows with no label match nothing.

    With `by_outcome`, a view and a purchase in the same second are two events. Without it, an impression is
    the same whether or not it has been clicked yet.
    """
    labels = shared_labels(known, given)
    if not labels or not known or not given:
        return Matches.none()
    matches = _matches(known, given, labels, by_outcome)
    if by_outcome or len(labels) == 1:
        return matches

    # A click that comes late names its list, but may carry its own time.
    is_left = ~matches.among(len(given)) & np.isin(np.asarray(given.list), np.asarray(known.list))
    left = np.flatnonzero(is_left)
    if not len(left) or not (given.outcome[left] > 0).all():
        return matches
    late = _matches(known, given.take(left), ["list"], by_outcome)
    return Matches(np.append(matches.given, left[late.given]), np.append(matches.known, late.known))


def _matches(known: Rows, given: Rows, labels: Sequence[str], by_outcome: bool) -> Matches:
    roles = [*labels]
    if known.position is not None and given.position is not None:
        roles.append("position")
    if by_outcome:
        roles.append("outcome")
    old = _keyed(known, _may_share_a_label(known, given, labels), labels, roles)
    new = _keyed(given, _may_share_a_label(given, given, labels), labels, roles)
    old = old.join(new, "label", "semi")
    new = new.join(old, "label", "semi")
    pairs = _paired(old, new)
    if pairs.is_empty():
        return Matches.none()
    times = np.unique(np.asarray(given.time)[pairs["row"]]) if "time" in labels else ()
    if len(times) <= MOST_DATES and _lose_clicks(pairs):
        return Matches.none()
    if not _are_beyond_chance(pairs, old, new, has_lists="list" in labels):
        pairs = _of_whole_lists(old, new) if "list" in labels else pairs.clear()
    return Matches(pairs["row"].to_numpy(), pairs["row_known"].to_numpy())


def _may_share_a_label(rows: Rows, others: Rows, labels: Sequence[str]) -> Ints:
    """A quick first cut, so that a large log is not hashed whole. A missing time is no label."""
    if "list" in labels:
        return np.flatnonzero(np.isin(np.asarray(rows.list), np.asarray(others.list)))
    times = np.asarray(others.time)
    first = np.nanmin(times, initial=np.inf)
    last = np.nanmax(times, initial=-np.inf)
    return np.flatnonzero((rows.time >= first) & (rows.time <= last))


def _keyed(rows: Rows, which: Ints, labels: Sequence[str], roles: Sequence[str]) -> pl.DataFrame:
    columns = {role: getattr(rows, role)[which] for role in ("user", "item", "outcome", *roles)}
    some = Rows(**columns)
    label: Ints = np.zeros(len(some), np.uint64)
    for role in labels:
        label = scrambled(label ^ _bits(columns[role]))
    key = row_hashes(some, *(columns[role] for role in roles))
    content = row_hashes(some, *(columns[role] for role in roles if role not in labels))
    return pl.DataFrame(
        {"row": which, "label": label, "key": key, "content": content, "outcome": some.outcome}
    )


def _paired(old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """Each row is matched at most once, and if possible with one that has the same outcome."""
    found = []
    for columns in (["key", "outcome"], ["key"]):
        nth = pl.int_range(pl.len()).over(columns)
        known = old.select(*columns, nth=nth, row_known="row", outcome_known="outcome")
        pairs = new.with_columns(nth=nth).join(known, [*columns, "nth"])
        found.append(pairs)
        old = old.join(pairs, left_on="row", right_on="row_known", how="anti")
        new = new.join(pairs, "row", "anti")
    return pl.concat(found)


def _lose_clicks(pairs: pl.DataFrame) -> bool:
    """If so, the same lists were shown again, to other people."""
    clicked = pairs.filter(pl.col("outcome_known") > 0)
    return int((clicked["outcome"] <= 0).sum()) > max(FEW_LOST_CLICKS, len(clicked) / 2)


def _of_whole_lists(old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """Where ids restart, only some of the lists under an id may be given again. These are the pairs of those.

    There are none unless far more lists agree than would if the ids were shuffled.
    """
    old = _in_runs(old)
    new = _in_runs(new)
    twins = new.join(old.unique(["run", "key"]), "key", suffix="_known")
    links = twins.group_by("run", "run_known").agg(
        matched=pl.len(), possible=pl.min_horizontal("length", "length_known").first()
    )
    links = links.filter(pl.col("matched") >= LEAST_AGREEMENT * pl.col("possible"))
    links = links.sort("matched", "run_known", descending=True).unique("run", keep="first")
    if not _are_equal_beyond_chance(old, new):
        links = links.clear()
    new = new.join(links, "run").sort("row").with_columns(key=pl.struct("key", run="run_known").hash())
    return _paired(old.with_columns(key=pl.struct("key", "run").hash()), new)


def _are_equal_beyond_chance(old: pl.DataFrame, new: pl.DataFrame) -> bool:
    """Lists that are equal under different ids show how often that happens by chance."""

    def lists(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.group_by("run").agg(pl.col("label").first(), pl.col("content").bitwise_xor())

    known = lists(old)
    given = lists(new)
    equal = len(given.join(known, ["label", "content"], "semi"))
    twins = given.join(known.group_by("content").len(), "content")["len"].cast(pl.Int64).sum()
    by_chance = (int(twins) - equal + 1) / known["label"].n_unique()
    return equal >= BEYOND_CHANCE * by_chance and (by_chance / equal) ** equal <= UNLIKELY


def _in_runs(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows of one list stand together, so a run of rows with one label is one list."""
    is_first = (pl.col("row").diff() != 1) | (pl.col("label") != pl.col("label").shift())
    rows = rows.sort("row").with_columns(run=is_first.fill_null(True).cum_sum())
    return rows.with_columns(length=pl.len().over("run"))


def _are_beyond_chance(pairs: pl.DataFrame, old: pl.DataFrame, new: pl.DataFrame, *, has_lists: bool) -> bool:
    """Whether the matched `pairs` are rows given again. `old` and `new` are all rows of the labels that both have."""
    # How often a key repeats among the old rows is also the chance that a new row hits one (Good and Turing).
    chance = (int(old["key"].is_duplicated().sum()) + 1) / (len(old) + 1)
    if not has_lists and len(pairs) >= BEYOND_CHANCE * chance * len(new):
        return True

    # Where two exports overlap, one holds all that the other has under each label.
    sizes = old.group_by("label").len("old").join(new.group_by("label").len("new"), "label")
    sizes = sizes.join(pairs.group_by("label").len("matched"), "label", "left")
    possible = sizes.select(pl.min_horizontal("old", "new").sum()).item()
    if len(pairs) < LEAST_AGREEMENT * possible:
        return False
    if old["key"].is_duplicated().mean() <= MOST_REPEATED:  # type: ignore[operator]
        return True
    # Among so many repeats a few new rows would all find a twin, so only labels that are equal in full count.
    equal = sizes.filter(pl.col("matched") == pl.col("old"), pl.col("matched") == pl.col("new"))
    return bool(equal["matched"].sum() >= possible / 2)


def holds_all_of(given: Rows, earlier: Rows, *, by_outcome: bool) -> bool:
    """Whether `given` has every pair of `earlier` at least as often, beyond what chance would explain.

    It is then the same export, grown. With `by_outcome`, a row counts as often as its outcome says.
    """
    if not earlier or len(given) < len(earlier):
        return False

    def totals(rows: Rows) -> pl.DataFrame:
        amount = np.abs(np.nan_to_num(rows.outcome, neginf=0)) if by_outcome else np.ones(len(rows))
        frame = pl.DataFrame({"pair": rows.pair_keys(), "total": amount.astype(np.float64)})
        return frame.group_by("pair").agg(pl.col("total").sum(), rows=pl.len())

    now = totals(given).sort("total")
    both = totals(earlier).join(now, "pair", "left", suffix="_now")
    if not (both["total_now"].fill_null(-1) >= both["total"]).all():
        return False
    # The chance that fresh rows hold a pair, and hold it so often. No one pair counts for more than a coin's toss.
    rows = now["rows"].to_numpy()
    is_there = max(rows[rows > 1].sum() / len(given), 0.5)
    rows_below = np.append(0, np.cumsum(rows))[
        np.searchsorted(now["total"].to_numpy(), both["total"].to_numpy())
    ]
    is_as_often = np.maximum(1 - rows_below / len(given), 0.5)
    return bool(np.log(np.maximum(is_there * is_as_often, 0.5)).sum() < np.log(1e-6))

"""Which of some rows a model was trained on, even if their times have been dropped or changed."""

from dataclasses import dataclass, replace

import numpy as np

from evenhand.arrays import Floats, Ints, Mask, Numbers, sums_by
from evenhand.data.csr import among
from evenhand.data.log import Log
from evenhand.data.matching import row_hashes, same_events, shared_labels
from evenhand.data.rows import Rows
from evenhand.model.hashes import RowHashes, timed_hashes, with_click_bit
from evenhand.model.history import History
from evenhand.model.parts import ModelParts
from evenhand.model.record import NOBODY, Record

# In rows. With 2, new showings of a pair would agree with its earlier ones by a correlation of 1/3.
PRIOR_WEIGHT = 2
OTHER_UNITS = 20  # times as large; hours for days is the least change of unit


@dataclass(frozen=True)
class Overlap:
    rows: Mask
    is_certain: bool = True  # that the other rows are new
    by_pair: bool = False  # whether some were marked only because training had the same user and item

    def __or__(self, other: "Overlap") -> "Overlap":
        """The rows that either marks."""
        return Overlap(
            self.rows | other.rows, self.is_certain and other.is_certain, self.by_pair or other.by_pair
        )


def overlap(model: ModelParts, log: Log, rows: Rows) -> Overlap:
    """`rows` are the log's, with the model's codes for users and items."""
    if log.anonymous and model.schema.has_users:
        rows = replace(rows, user=np.full(len(rows), NOBODY, np.int32))
    found = _with_own_rows(model, log, rows)
    if model.collected is None or not log.schema.has_impressions:
        return found
    return found | _with_record(model, model.collected, log, rows)


def _with_own_rows(model: ModelParts, log: Log, rows: Rows) -> Overlap:
    if model.record is not None:
        return _with_record(model, model.record, log, rows)
    if model.hashes is not None:
        return _with_hashes(model, model.hashes, log, rows)
    return Overlap(model.history.seen.holds(rows.user, rows.item), is_certain=not model.schema.pairs_recur)


def _with_record(model: ModelParts, record: Record, log: Log, rows: Rows) -> Overlap:
    schema = record.schema
    sample = record.random if model.about.used_sample else None
    if not schema.pairs_recur:
        return _with_hashes(model, RowHashes.of(record.rows, sample, schema), log, rows)
    rows = _in_codes_of(record, log, rows)
    is_same = same_events(record.rows, rows, by_outcome=False).among(len(rows))
    if log.anonymous and is_same.any() and model.schema.has_users:
        return Overlap(is_same)  # they are lists that it showed to visitors with no id
    if log.anonymous and not model.schema.has_users and shared_labels(record.rows, rows) == ["list"]:
        # Old lists under new ids would pass for new, unless their items show that they cannot be old.
        items = rows.item[~is_same]
        is_old_item = (items >= 0) & (model.history.item_counts[items] > 0)
        return Overlap(is_same, is_certain=not is_old_item.any())
    return Overlap(is_same) | _with_hashes(model, RowHashes.of(record.rows, sample, schema), log, rows)


def _in_codes_of(record: Record, log: Log, rows: Rows) -> Rows:
    """A row's slot is left out, since a log for evaluation may number its slots in another way."""
    lists = None
    if rows.list is not None and log.lists is not None and record.lists is not None:
        lists = record.lists.encode(log.lists.ids)[rows.list]
    return replace(rows, list=lists, position=None)


def _with_hashes(model: ModelParts, hashes: RowHashes, log: Log, rows: Rows) -> Overlap:
    has_users = model.schema.has_users
    if log.schema.has_users != has_users:
        # Only one side says whose each row is, so nothing but their times can tell them apart.
        return Overlap(np.zeros(len(rows), bool), _follow_training(hashes, rows.time, has_users))
    pair = row_hashes(rows)
    found = among(pair, hashes.logged) | among(pair, hashes.sampled)
    if not len(hashes.logged):
        return Overlap(found | model.history.seen.holds(rows.user, rows.item))
    if not hashes.timed:
        return Overlap(found & (rows.user >= 0), by_pair=True)
    if rows.time is not None:
        exact = timed_hashes(rows)
        found |= among(exact, hashes.logged) | among(exact, hashes.sampled)
    if not len(hashes.shown) and model.record is None:
        return _from_clicked_pairs(model.history, rows, found)

    # The other rows of a known pair are new showings, or else old ones by another clock.
    misses = _count(with_click_bit(pair, np.zeros(len(rows))), hashes.shown)
    clicks = _count(with_click_bit(pair, np.ones(len(rows))), hashes.shown)
    is_known = misses + clicks > 0
    doubtful = np.flatnonzero(is_known & ~found)
    if not len(doubtful):
        return Overlap(found)
    is_clicked = rows.outcome[doubtful] > 0
    if rows.time is None or _are_copies(pair[doubtful], is_clicked, misses[doubtful], clicks[doubtful]):
        return Overlap(found | is_known, by_pair=True)
    earlier = is_known & (rows.time <= hashes.period[1])
    clocks_agree = found[earlier].sum() > earlier.sum() / 2
    if clocks_agree or _follow_training(hashes, rows.time[doubtful], has_users):
        return Overlap(found)
    # With no users a pair is a whole item, and leaving those out would leave nothing.
    return Overlap(found | is_known, by_pair=True) if has_users else Overlap(found, is_certain=False)


def _follow_training(hashes: RowHashes, times: Floats | None, has_users: bool) -> bool:
    """Whether all these times come after the training log's, and are not so large as to be in other units."""
    if times is None or not hashes.period.any():
        return False
    first, last = hashes.period
    # With no users, outcomes seldom give copies away, so a long gap might hide a shifted clock.
    if not has_users and times.min() > last + (last - first):
        return False
    return bool((times >= last).all() and times.max() < OTHER_UNITS * abs(last))


def _count(keys: Ints, ordered: Ints) -> Ints:
    order = np.argsort(keys)  # searching in order stays in the cache
    counts = np.empty(len(keys), np.int64)
    counts[order] = np.searchsorted(ordered, keys[order], "right") - np.searchsorted(ordered, keys[order])
    return counts


def _are_copies(pair: Ints, clicked: Mask, old_misses: Ints, old_clicks: Ints) -> bool:
    """Whether these rows' outcomes agree with training's too well for new showings.

    If they are copies, then for each pair they are a part of training's rows, or those are a part of them.
    """
    _, first, pair = np.unique(pair, return_index=True, return_inverse=True)
    shown, old_misses, old_clicks = np.bincount(pair), old_misses[first], old_clicks[first]
    old_shown = old_misses + old_clicks

    def conflicts(clicks: Numbers) -> int:
        """Pairs with more of one outcome than training had, and fewer of the other."""
        return int(((clicks - old_clicks) * (shown - clicks - old_misses) < 0).sum())

    rate = (old_clicks + PRIOR_WEIGHT * clicked.mean()) / (old_shown + PRIOR_WEIGHT)
    found, if_new = (
        conflicts(sums_by(pair, clicked)),
        conflicts(np.random.default_rng(0).binomial(shown, rate)),
    )
    if found < min(if_new / 2, if_new - 3 * if_new**0.5):
        return True
    # A few rows among many of the same pair would not conflict even if they were new.
    return bool(not found and 2 * shown.sum() >= old_shown.sum())


def _from_clicked_pairs(history: History, rows: Rows, found: Mask) -> Overlap:
    """Format version 1 kept no pair without its time, except those that were clicked."""
    clicked = (rows.outcome > 0) & ~found
    if not clicked.any() or not len(history.seen.items):
        return Overlap(found, is_certain=bool(found.any()))
    clicked_before = history.seen.holds(rows.user[clicked], rows.item[clicked]).mean()
    if clicked_before > 0.5:
        return Overlap(np.ones(len(rows), bool))
    return Overlap(found, is_certain=bool(found.any() or clicked_before < 0.1))

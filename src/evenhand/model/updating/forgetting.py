"""`forget`: a model without some users and items."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from evenhand.arrays import Ints, Mask
from evenhand.data.csr import CSRIndex, pair_keys
from evenhand.data.profiles import Profiles
from evenhand.data.rows import Rows
from evenhand.data.social import Graph
from evenhand.data.vocabulary import Vocabulary
from evenhand.errors import InputError
from evenhand.kernels.solver.grid import ITEMS, USERS
from evenhand.model.history import History
from evenhand.model.parts import AnyModel, ModelParts
from evenhand.model.record import NOBODY, Record
from evenhand.model.updating.learning import is_small, learned, refitted

_UNTIL_REFIT = (
    "The model is too large to be fitted again at once. The forgotten rows are gone, but what they taught of other "
    "users and items, such as those items' factors, stays until the next refit. `update --full` makes one."
)
_CANNOT_REFIT = (
    "This model cannot be fitted again from what it holds, so what the forgotten rows taught of other users and "
    "items stays in it. Fit it once more on a log without them."
)
_OPAQUE = (
    "Its scorer may still hold numbers that it learned from those rows alone, though no id leads to them."
)


@dataclass(frozen=True)
class Forgotten:
    users: tuple[str, ...] = ()  # those that the model knew
    items: tuple[str, ...] = ()
    rows: int = 0
    refitted: bool = False
    notes: tuple[str, ...] = ()  # on what remains


@dataclass(frozen=True)
class Recoding:
    """The ids that stay, and how their codes change."""

    vocabulary: Vocabulary
    old: Ints  # for each new code
    new: Ints  # for each old code, or −1 if it goes

    @classmethod
    def of(cls, ids: Vocabulary, kept: Mask, *, sorts: bool) -> Recoding:
        """With `sorts`, they get the codes that reading a log of them would give."""
        vocabulary = Vocabulary(ids.ids.filter(kept))
        if sorts:
            vocabulary = Vocabulary.of([vocabulary.ids])
        old = ids.encode(vocabulary.ids)
        new = np.full(len(ids), -1, np.int32)
        new[old] = np.arange(len(old))
        return cls(vocabulary, old, new)


def without_ids(model: AnyModel, users: Sequence[Any], items: Sequence[Any]) -> tuple[AnyModel, Forgotten]:
    user_goes = _marked(model.users, users if model.schema.has_users else ())
    item_goes = _marked(model.items, items)
    if not (user_goes.any() or item_goes.any()):
        return model, Forgotten()
    forgotten = Forgotten(
        tuple(model.users.text.filter(user_goes)), tuple(model.items.text.filter(item_goes))
    )
    if user_goes.all() or item_goes.all():
        raise _nothing_left()
    if model.record is None:
        rest = _with_scorer_recoded(_recoded(model, ~user_goes, ~item_goes, sorts=False))
        rows = len(model.history.seen.items) - len(rest.history.seen.items)
        return rest, replace(forgotten, rows=rows, notes=_notes(model, _CANNOT_REFIT))

    rest = replace(
        model,
        record=_without(model.record, user_goes, item_goes),
        collected=model.collected and _without(model.collected, user_goes, item_goes),
    )
    if not (rest.required_record().rows.outcome > (-np.inf if model.schema.has_ratings else 0)).any():
        raise _nothing_left()
    forgotten = replace(forgotten, rows=_row_count(model) - _row_count(rest))
    user_stays, item_stays = _ids_that_stay(model, rest, user_goes, item_goes)
    can_refit = _can_refit(model)
    # A scorer of row features keeps their labels, which may tell who a user is.
    if can_refit and (is_small(model) or not model.scorer.drops_ids or model.scorer.uses_context):
        rest = _recoded(rest, user_stays, item_stays, sorts=True).model
        record = rest.required_record().with_derived_schema()
        rest = refitted(replace(rest, record=record, schema=rest.schema.changed(scale=record.schema.scale)))
        return rest, replace(forgotten, refitted=True)
    rest = _with_scorer_recoded(_recoded(rest, user_stays, item_stays, sorts=False))
    rest = learned(rest, Rows.empty(), must_refit=False)[0]
    rest = replace(rest, about=rest.about.changed(refitted_rows=0))
    return rest, replace(forgotten, notes=_notes(model, _UNTIL_REFIT if can_refit else _CANNOT_REFIT))


def _nothing_left() -> InputError:
    return InputError("The model would have nothing left to learn from. Delete it instead.")


def _notes(model: ModelParts, note: str) -> tuple[str, ...]:
    return (note,) if model.scorer.drops_ids else (note, _OPAQUE)


def _marked(ids: Vocabulary, given: Sequence[Any]) -> Mask:
    codes = ids.encode(list(given))
    return np.bincount(codes[codes >= 0], minlength=len(ids)) > 0


def _row_count(model: ModelParts) -> int:
    records = [record for record in (model.record, model.collected) if record]
    return sum(len(record.rows) + len(record.random or ()) for record in records)


def _can_refit(model: ModelParts) -> bool:
    """A saved model holds no code, so it cannot set up such a method as an `Estimator` again."""
    try:
        return model.blueprint is not None and bool(model.blueprint.built())
    except InputError:
        return False


def _without(record: Record, user_goes: Mask, item_goes: Mask) -> Record:
    """With the same codes for users and items. Hashes of batches stay only while those codes do, so they go."""

    def kept(rows: Rows) -> Rows:
        is_theirs = user_goes[rows.user] & (rows.user != NOBODY)
        return rows.take(~is_theirs & ~item_goes[rows.item])

    rows = kept(record.rows)
    social = record.social
    if social is not None:
        inside = ~user_goes[social.source] & ~user_goes[social.target]
        social = Graph(social.source[inside], social.target[inside], social.weight[inside]) or None
    last = np.arange(max(len(record.rows) - record.last_batch, 0), len(record.rows))
    random = record.random and (kept(record.random) or None)
    return Record(
        record.schema, rows, random, record.lists, social, len(rows), len(kept(record.rows.take(last)))
    )


def _ids_that_stay(
    before: ModelParts, after: ModelParts, user_goes: Mask, item_goes: Mask
) -> tuple[Mask, Mask]:
    """An id that only the forgotten rows named goes with them, since it would tell of those rows."""
    had_users, had_items = _named_ids(before)
    has_users, has_items = _named_ids(after)
    user_stays = ~user_goes & (has_users | ~had_users | _has_features(before.user_profiles))
    item_stays = ~item_goes & (has_items | ~had_items | _has_features(before.item_profiles))
    return user_stays, item_stays


def _named_ids(model: ModelParts) -> tuple[Mask, Mask]:
    """The users and the items that its rows and links name."""
    users = np.zeros(len(model.users) + 1, bool)  # the last is for visitors with no id
    items = np.zeros(len(model.items), bool)
    for record in filter(None, (model.record, model.collected)):
        for rows in filter(None, (record.rows, record.random)):
            users[rows.user] = True
            items[rows.item] = True
        if record.social is not None:
            users[record.social.source] = True
            users[record.social.target] = True
    return users[:-1], items


def _has_features(profiles: Profiles | None) -> Mask | bool:
    if profiles is None:
        return False
    return profiles.frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy()


@dataclass(frozen=True)
class Recoded:
    model: Any  # its scorer and its history still have the old codes
    users: Recoding
    items: Recoding


def _recoded(model: ModelParts, user_stays: Mask, item_stays: Mask, *, sorts: bool) -> Recoded:
    users = Recoding.of(model.users, user_stays, sorts=sorts)
    items = Recoding.of(model.items, item_stays, sorts=sorts)
    rest = replace(
        model,
        users=users.vocabulary,
        items=items.vocabulary,
        user_profiles=model.user_profiles and model.user_profiles.take(users.old),
        item_profiles=model.item_profiles and model.item_profiles.take(items.old),
        record=model.record and _recoded_record(model.record, users, items),
        collected=model.collected and _recoded_record(model.collected, users, items),
        hashes=None,
    )
    return Recoded(rest, users, items)


def _recoded_record(record: Record, users: Recoding, items: Recoding) -> Record:
    user_codes = np.append(users.new, np.int32(NOBODY))
    lists = None
    if record.lists is not None:  # the id of a list may hold that of its user
        is_used = np.zeros(len(record.lists), bool)
        for rows in (record.rows, record.random):
            if rows is not None and rows.list is not None:
                is_used[rows.list] = True
        lists = Recoding.of(record.lists, is_used, sorts=False)

    def recoded(rows: Rows) -> Rows:
        rows = replace(rows, user=user_codes[rows.user], item=items.new[rows.item])
        return rows if lists is None or rows.list is None else replace(rows, list=lists.new[rows.list])

    social = record.social
    if social is not None:
        source = users.new[social.source]
        target = users.new[social.target]
        order = np.argsort(pair_keys(source, target))
        social = Graph(source[order], target[order], social.weight[order])
    return replace(
        record,
        rows=recoded(record.rows),
        random=record.random and recoded(record.random),
        lists=None if lists is None else lists.vocabulary,
        social=social,
    )


def _with_scorer_recoded(recoded: Recoded) -> Any:
    """The model, with the forgotten ids cut out of its scorer and its history."""
    model = recoded.model
    users = recoded.users
    items = recoded.items
    scorer = model.scorer.reindexed(USERS, users.old, None)
    if len(items.old) < len(items.new):
        scorer = scorer.reindexed(ITEMS, items.old, None)

    def kept(index: CSRIndex) -> CSRIndex:
        index = index.take(users.old)
        item = items.new[index.items]
        return CSRIndex.of(index.owners[item >= 0], item[item >= 0], len(users.old))

    old = model.history
    history = History(kept(old.seen), kept(old.asked), old.user_counts[users.old], old.item_counts[items.old])
    return replace(model, scorer=scorer, history=history)

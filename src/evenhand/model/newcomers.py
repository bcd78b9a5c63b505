"""Users and items that arrive after training."""

import warnings
from dataclasses import replace

import numpy as np
import polars as pl

from evenhand.arrays import Ints, Mask
from evenhand.data.feature_types import feature_types
from evenhand.data.log import Log
from evenhand.data.profiles import Profiles
from evenhand.data.rows import Rows
from evenhand.data.vocabulary import Vocabulary
from evenhand.errors import DataWarning, listing
from evenhand.io.frames import Source
from evenhand.io.pairs import Pairs
from evenhand.io.profiles import read_profiles
from evenhand.io.roles import Roles
from evenhand.kernels.solver.grid import ITEMS, SIDE_NAMES, SIDES, USERS, Side
from evenhand.model.history import seen_among
from evenhand.model.parts import AnyModel
from evenhand.scoring.capabilities import FoldsIn, require


def with_profiles(model: AnyModel, users: Source | None, items: Source | None) -> AnyModel:
    schema = model.schema
    for side, source, types in zip(
        SIDES, (users, items), (schema.user_features, schema.item_features), strict=True
    ):
        if source is not None:
            table = read_profiles(source, SIDE_NAMES[side], Roles(known=schema), types)
            vocabulary = (known := (model.users, model.items)[side]).extended(table.ids)
            if len(vocabulary) > len(known) and (
                absent := [name for name in types if name not in table.names]
            ):
                message = (
                    f"The model knows {SIDE_NAMES[side]}s by {listing(absent, 8)}, which {table.where} "
                    "should have too."
                )
                warnings.warn(f"{message} They count as unknown.", DataWarning, stacklevel=4)
            model = reindexed(model, side, vocabulary, table.aligned(vocabulary))
    return model


def with_profiles_of(model: AnyModel, log: Log) -> AnyModel:
    """The model, knowing also the new ids in this log's tables of users and items."""
    for side, ids, profiles in zip(
        SIDES, (log.users, log.items), (log.user_profiles, log.item_profiles), strict=True
    ):
        if profiles is not None and (model.user_profiles, model.item_profiles)[side] is not None:
            model = extended(model, side, ids, profiles)
    return model


def with_side(model: AnyModel, side: Side, ids: Vocabulary, given: Profiles | None) -> AnyModel:
    """The model, knowing these users or items. What is given of them replaces what it knew, and may have new
    columns.
    """
    model, name = extended(model, side, ids, given), SIDE_NAMES[side]
    if given is None:
        return model
    known, profiles = (
        (model.user_profiles, model.item_profiles)[side],
        given.take(ids.encode((model.users, model.items)[side].ids)),
    )
    if known is not None:
        is_given = profiles.frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy()
        added = [column for column in profiles.frame if column.name not in known.frame.columns]
        frame = _merged(known, is_given, profiles).frame.with_columns(added)
        profiles = replace(
            known, frame=frame, title=known.title or given.title, group=known.group or given.group
        )
    schema = model.schema.changed(**{f"{name}_features": feature_types(profiles.frame)})
    return replace(model, schema=schema, **{f"{name}_profiles": profiles})  # type: ignore[arg-type]


def extended(model: AnyModel, side: Side, ids: Vocabulary, profiles: Profiles | None) -> AnyModel:
    known = (model.users, model.items)[side]
    if len(vocabulary := known.extended(ids.ids)) == len(known):
        return model
    old = np.append(np.arange(len(known)), np.full(len(vocabulary) - len(known), -1)).astype(np.int32)
    return reindexed(model, side, vocabulary, profiles and profiles.take(ids.encode(vocabulary.ids)), old)


def with_items_in(model: AnyModel, pairs: Pairs) -> AnyModel:
    """A table of pairs or candidates may hold the features of its new items."""
    schema = model.schema
    names = [
        name for name in schema.item_features if name in pairs.table.names and name not in schema.features
    ]
    if not names or not (is_new := model.items.encode(pairs["item"]) < 0).any():
        return model
    items = pairs.table.load(names)[pairs.lines].with_columns(pairs["item"]).filter(is_new)
    return with_profiles(model, None, items.unique("item", keep="first", maintain_order=True))


def only_users(model: AnyModel, users: Vocabulary, profiles: Profiles | None) -> AnyModel:
    """A model of just these users, whether it knew them or not."""
    history = replace(model.history, known_popularity=model.history.popularity)
    # The users get new codes, so the training rows would point at other people.
    alone = replace(model, history=history, record=None, collected=None, hashes=None)
    return reindexed(alone, USERS, users, profiles)


def with_rows(model: AnyModel, rows: Rows) -> AnyModel:
    """The model, with the users of these rows fitted afresh to them. The rows are in the model's codes."""
    if not rows:
        return model
    features = None if model.user_profiles is None else model.user_profiles.frame
    scorer, history = require(model.scorer, FoldsIn).folded_in(rows, features), model.history
    history = replace(
        history,
        seen=history.seen.merged(seen_among(rows, model.schema, len(model.users))),
        user_counts=history.user_counts + np.bincount(rows.user, minlength=len(model.users)),
    )
    return replace(model, scorer=scorer, history=history)


def reindexed(
    model: AnyModel, side: Side, vocabulary: Vocabulary, new: Profiles | None, old: Ints | None = None
) -> AnyModel:
    """`old` has each id's present code, or −1."""
    old = (model.users, model.items)[side].encode(vocabulary.ids) if old is None else old
    scorer = model.scorer.reindexed(side, old, None if new is None else new.frame)
    history, profiles = model.history, (model.user_profiles, model.item_profiles)[side]
    profiles = profiles and profiles.take(old)
    profiles = _merged(profiles, old < 0, new) if profiles and new else profiles
    counts = np.where(old >= 0, (history.user_counts, history.item_counts)[side][old], 0)
    if side == ITEMS:
        history = replace(history, item_counts=counts)
        return replace(model, scorer=scorer, items=vocabulary, history=history, item_profiles=profiles)
    history = replace(history, seen=history.seen.take(old), asked=history.asked.take(old), user_counts=counts)
    return replace(model, scorer=scorer, users=vocabulary, history=history, user_profiles=profiles)


def _merged(known: Profiles, is_replaced: Mask, new: Profiles) -> Profiles:
    columns = [
        _like(new.frame[column.name], column).zip_with(pl.Series(is_replaced), column)
        if column.name in new.frame
        else column
        for column in known.frame
    ]
    return replace(known, frame=pl.DataFrame(columns))


def _like(column: pl.Series, known: pl.Series) -> pl.Series:
    if known.dtype == pl.List and column.dtype != pl.List:
        return column.cast(pl.String).str.split("|")
    return (column.list.join("|") if column.dtype == pl.List != known.dtype else column).cast(
        known.dtype, strict=False
    )

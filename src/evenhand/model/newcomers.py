"""Users and items that arrive after training."""

import warnings
from dataclasses import replace

import numpy as np
import polars as pl

from evenhand.arrays import Ints
from evenhand.data.csr import CSRIndex
from evenhand.data.feature_types import feature_types
from evenhand.data.log import Log, Rows
from evenhand.data.profiles import Profiles
from evenhand.data.vocabulary import Vocabulary
from evenhand.errors import DataWarning, InputError
from evenhand.io.profiles import read_profiles
from evenhand.io.reader import Reader
from evenhand.io.roles import Roles
from evenhand.io.table import Source
from evenhand.kernels.solver.grid import ITEMS, USERS, Side
from evenhand.model.history import fingerprints
from evenhand.model.model import Model


def with_profiles(model: Model, users: Source | None, items: Source | None) -> Model:
    for side, role, source in ((USERS, "user", users), (ITEMS, "item", items)):
        if source is not None:
            known = (model.user_profiles, model.item_profiles)[side]
            roles = Roles({role: model.about.columns.get(role, role)})
            table = read_profiles(source, role, roles, {} if known is None else feature_types(known.frame))
            vocabulary = (model.users, model.items)[side].extended(table.ids)
            model = _reindexed(model, side, vocabulary, table.aligned(vocabulary))
    return model


def fold_in(model: Model, source: Source | Log, alone: bool) -> Model:
    log = source if isinstance(source, Log) else Reader(feedback=model.about.feedback).read(source)
    item = model.items.encode(log.items.ids)[log.rows.item]
    if (item < 0).any():
        warnings.warn(
            f"Left out {(item < 0).sum():,} rows whose item the model does not know.", DataWarning, 3
        )
    low, high = model.about.scale
    if model.about.feedback == "ratings" and not low <= log.scale[0] <= log.scale[1] <= high:
        raise InputError(
            f"The model's ratings run from {low:g} to {high:g}. Give the new ones on that scale."
        )
    vocabulary = log.users if alone else model.users.extended(log.users.ids)
    profiles = log.user_profiles and log.user_profiles.take(log.users.encode(vocabulary.ids))
    model = _reindexed(model, USERS, vocabulary, profiles)
    rows = Rows(vocabulary.encode(log.users.ids)[log.rows.user], item, log.rows.outcome).take(item >= 0)
    seen = rows.take(rows.outcome > 0) if model.about.feedback == "impressions" else rows
    history = replace(
        model.history,
        seen=model.history.seen.merged(CSRIndex.of(seen.user, seen.item, len(vocabulary))),
        user_counts=model.history.user_counts + np.bincount(rows.user, minlength=len(vocabulary)),
    )
    if alone:  # the users have new codes, so the old fingerprints would point at other people
        none = history.logged[:0]
        history = replace(history, logged=none, sampled=none, shown=none, timed=False)
    if model.about.feedback == "impressions":
        logged = np.sort(np.concatenate([history.logged, fingerprints(rows, timed=False)]))
        history = replace(history, logged=logged)
    features = None if model.user_profiles is None else model.user_profiles.frame
    return replace(
        model, scorer=model.scorer.folded_in(rows, features) if rows else model.scorer, history=history
    )


def _reindexed(model: Model, side: Side, vocabulary: Vocabulary, new: Profiles | None) -> Model:
    old: Ints = (model.users, model.items)[side].encode(vocabulary.ids)
    scorer = model.scorer.reindexed(side, old, None if new is None else new.frame)
    history, profiles = model.history, _merged((model.user_profiles, model.item_profiles)[side], old, new)
    counts = np.where(old >= 0, (history.user_counts, history.item_counts)[side][old], 0)
    if side == ITEMS:
        history = replace(history, item_counts=counts)
        return replace(model, scorer=scorer, items=vocabulary, history=history, item_profiles=profiles)
    history = replace(history, seen=history.seen.take(old), asked=history.asked.take(old), user_counts=counts)
    return replace(model, scorer=scorer, users=vocabulary, history=history, user_profiles=profiles)


def _merged(known: Profiles | None, old: Ints, new: Profiles | None) -> Profiles | None:
    if known is None:
        return None
    kept = known.take(old)
    if new is None:
        return kept
    columns = [
        _like(new.frame[column.name], column).zip_with(pl.Series(old < 0), column)
        if column.name in new.frame
        else column
        for column in kept.frame
    ]
    return replace(kept, frame=pl.DataFrame(columns))


def _like(column: pl.Series, known: pl.Series) -> pl.Series:
    if known.dtype == pl.List and column.dtype != pl.List:
        return column.cast(pl.String).str.split("|")
    return (column.list.join("|") if column.dtype == pl.List != known.dtype else column).cast(
        known.dtype, strict=False
    )

"""People who ask for a list and bring rows with them: a visitor's history, a guest's ratings, or clicks just now."""

from dataclasses import replace

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints, Mask
from evenhand.data.csr import CSRIndex
from evenhand.data.rows import Rows
from evenhand.data.schema import Schema
from evenhand.data.vocabulary import Vocabulary
from evenhand.kernels.solver.grid import USERS
from evenhand.model.newcomers import only_users
from evenhand.model.parts import AnyModel
from evenhand.scoring.capabilities import FoldsIn, Learns, require


def outcome_of_a_pick(schema: Schema) -> float:
    """What an item of a history counts as: a click, a typical positive, or a rating among the relevant ones."""
    return (schema.least_relevant + schema.scale[1]) / 2 if schema.has_ratings else schema.typical_count


def with_visits(
    model: AnyModel, codes: Ints, user: Ints, item: Ints, outcome: Floats, afresh: Mask | None = None
) -> AnyModel:
    """A model whose user n has the code `codes[n]` here, and also the rows in which `user` is n, oldest first.

    None of those items is offered. A row whose outcome is NaN does only that. The rows add to what is known
    of a user, unless that is nothing or they are to be fitted `afresh`.
    """
    model = only_users(model, Vocabulary(pl.Series(np.arange(len(codes)))), codes=codes)
    history, scorer = model.history, model.scorer
    teaches = ~np.isnan(outcome) & model.schema.has_users
    if len(history.seen.items):
        teaches &= ~history.seen.holds(user, item) | (False if afresh is None else afresh[user])
    rows = Rows(user, item, outcome.astype(np.float32), time=np.arange(len(user), dtype=float))
    is_fresh = (history.user_counts == 0) if afresh is None else afresh | (history.user_counts == 0)
    if scorer.offers(FoldsIn) and (fresh := rows.take(teaches & is_fresh[user])):
        scorer = require(scorer, FoldsIn).folded_in(fresh, model.user_profiles and model.user_profiles.frame)
    if scorer.offers(Learns) and (more := rows.take(teaches & ~is_fresh[user])):
        scorer = require(scorer, Learns).learned(USERS, more, history.user_counts)
    history = replace(
        history,
        seen=history.seen.merged(CSRIndex.of(user, item, len(codes))),
        user_counts=history.user_counts
        + np.bincount(user[teaches], minlength=len(codes)) * scorer.offers(FoldsIn),
    )
    return replace(model, scorer=scorer, history=history)

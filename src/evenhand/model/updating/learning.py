"""A model brought up to date with its record: fitted again from scratch, or moved towards the new rows."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from evenhand.data.log import Log
from evenhand.data.overlap import apart_from_sample
from evenhand.data.repeats import without_repeats
from evenhand.data.rows import Rows
from evenhand.data.vocabulary import Vocabulary
from evenhand.kernels.solver.grid import ITEMS, USERS
from evenhand.model.clicks import WithClicks
from evenhand.model.history import History, seen_in
from evenhand.model.newcomers import extended, reindexed
from evenhand.model.parts import AnyModel, ModelParts
from evenhand.model.prepared import PreparedLog
from evenhand.model.stored_histories import outcome_of_a_pick
from evenhand.scoring.batch import BatchScorer
from evenhand.scoring.capabilities import FoldsIn, Learns, require
from evenhand.scoring.reordering import LessDisliked

QUICK_ROWS = 200_000  # a smaller log is always fitted again from scratch, which takes about a second
MOST_STALE = 0.05  # and so is a larger one, once it has grown by this share since it last was


def is_small(model: ModelParts) -> bool:
    return len(model.required_record().rows) < QUICK_ROWS


def learned(model: AnyModel, new: Rows, *, must_refit: bool) -> tuple[AnyModel, bool]:
    """The model, having learned these new rows of its record. Also returns whether it was fitted from scratch."""
    log = model.log_of(model.required_record())
    is_stale = is_small(model) or len(log) > (1 + MOST_STALE) * model.about.refitted_rows
    scorer = _bare(model.scorer)
    if must_refit or (new and (is_stale or not scorer.offers(Learns))):
        return _refitted(model, log), True
    return _deriving_from(model, log, _moved(model, scorer, log, new) if new else scorer), False


def refitted(model: AnyModel) -> AnyModel:
    """Fitted from scratch on its record, with the settings that were chosen for it."""
    return _refitted(model, model.log_of(model.required_record()))


def _refitted(model: AnyModel, log: Log) -> AnyModel:
    blueprint = model.blueprint
    assert blueprint is not None
    old = _bare(model.scorer)
    data = PreparedLog(apart_from_sample(log) if blueprint.calibrates else log)
    scorer = blueprint.fitted(data, dict(old.details))
    if blueprint.choice:
        scorer = replace(old, liking=scorer, choice=blueprint.choice.fitted(data, {}))
    wants_sample = any(method.calibrate or method.uses_sample(log) for method in blueprint.built())
    uses_sample = log.random is not None and (blueprint.calibrates or wants_sample)
    about = model.about.changed(refitted_rows=len(log), used_sample=model.about.used_sample or uses_sample)
    return with_scorer_of(replace(model, about=about), log, scorer)


def with_scorer_of(model: AnyModel, log: Log, scorer: BatchScorer) -> AnyModel:
    """The model with a scorer that was fitted on this log of its record."""
    scorer = _bare(scorer)
    if len(log.users) > len(model.users):  # visitors with no id teach about items, and are no users
        scorer = scorer.reindexed(USERS, np.arange(len(model.users), dtype=np.int32), None)
    return _deriving_from(model, log, scorer)


def _deriving_from(model: AnyModel, log: Log, scorer: BatchScorer) -> AnyModel:
    """With this scorer, and with all that is worked out from the rows."""
    history = History.of(log)
    if len(log.users) > len(model.users):
        known = np.arange(len(model.users))
        history = History(
            history.seen.take(known),
            history.asked.take(known),
            history.user_counts[known],
            history.item_counts,
        )
    model = replace(model, scorer=LessDisliked.around(scorer, log), history=history)
    return model if model.collected is None else _with_collected_clicks(model, model.log_of(model.collected))


def _bare(scorer: Any) -> Any:
    """Without what is worked out afresh from the rows each time."""
    return _bare(scorer.liking) if isinstance(scorer, WithClicks | LessDisliked) else scorer


def _moved(model: ModelParts, scorer: Any, log: Log, new: Rows) -> BatchScorer:
    """Users whose rows are mostly new are fitted afresh. The others, and the items, move towards the new rows."""
    history = model.history
    users = len(model.users)
    named = new.take(new.user >= 0)
    added = np.bincount(named.user, minlength=len(log.users))
    is_fresh = (added > 0) & (added >= np.pad(history.user_counts, (0, len(log.users) - users)))
    if is_fresh.any() and not log.anonymous:
        has_older_rows = history.user_counts[is_fresh[:users]].any()
        rows = log.rows if has_older_rows else named
        features = model.user_profiles and model.user_profiles.frame
        scorer = scorer.folded_in(rows.take(is_fresh[rows.user]), features)
    if len(named) == len(new):
        scorer = require(scorer, Learns).learned(ITEMS, new, history.item_counts)
    else:  # for this step, one newcomer stands for all visitors with no id
        codes = np.arange(users, dtype=np.int32)
        scorer = scorer.reindexed(USERS, np.append(codes, np.int32(-1)), None)
        rows = replace(new, user=np.where(new.user >= 0, new.user, np.int32(users)))
        scorer = scorer.learned(ITEMS, rows, history.item_counts).reindexed(USERS, codes, None)
    known = named.take(~is_fresh[named.user])
    return scorer.learned(USERS, known, history.user_counts) if known else scorer


def _with_collected_clicks(model: AnyModel, log: Log) -> AnyModel:
    """The model, corrected by the clicks on its lists."""
    users: Vocabulary = model.users
    wide = extended(model, USERS, log.users, None)  # with the visitors who had no id
    scorer = WithClicks.fit(wide, log)
    history = wide.history
    # Of somebody who is in no other log, a few clicks say most when they are taken as a visitor's history is.
    rows = log.rows
    is_newcomer = (history.user_counts[rows.user] == 0) & (rows.user < len(users)) & model.schema.has_users
    picks = rows.take((rows.outcome > 0) & is_newcomer)
    if picks and scorer.offers(FoldsIn):
        outcome = np.full(len(picks), outcome_of_a_pick(model.schema), np.float32)
        picks = without_repeats(Rows(picks.user, picks.item, outcome, time=picks.time), model.schema)
        scorer = require(scorer, FoldsIn).folded_in(picks, log.user_profiles and log.user_profiles.frame)
    history = replace(
        history,
        asked=history.asked.merged(seen_in(log)).distinct(),
        user_counts=np.maximum(history.user_counts, np.bincount(picks.user, minlength=len(wide.users))),
        item_counts=np.maximum(history.item_counts, log.item_counts > 0),
    )
    wide = replace(wide, scorer=scorer, history=history)
    if len(wide.users) == len(users):
        return wide
    return reindexed(wide, USERS, users, None, np.arange(len(users), dtype=np.int32))

"""New rows, users and items, added to a model with the settings that were chosen for it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from evenhand.arrays import Floats
from evenhand.data.log import Log
from evenhand.data.overlap import apart_from_sample
from evenhand.data.repeats import without_repeats
from evenhand.data.rows import Rows
from evenhand.data.vocabulary import Vocabulary
from evenhand.errors import InputError
from evenhand.io.frames import Source
from evenhand.io.profiles import read_profiles
from evenhand.io.roles import Roles
from evenhand.kernels.solver.grid import ITEMS, SIDE_NAMES, SIDES, USERS
from evenhand.model.clicks import WithClicks
from evenhand.model.drift import LEAST_ROWS, Drift
from evenhand.model.history import History, seen_in
from evenhand.model.memory import Kept, Memory
from evenhand.model.merging import Merged, fingerprint, merged, recoded
from evenhand.model.newcomers import with_ids_of, with_side
from evenhand.model.parts import AnyModel, ModelParts
from evenhand.model.prepared import PreparedLog
from evenhand.model.visitors import outcome_of_a_pick
from evenhand.scoring.batch import BatchScorer
from evenhand.scoring.capabilities import FoldsIn, Learns, require
from evenhand.scoring.reordering import LessDisliked

QUICK_ROWS = 200_000  # a smaller log is always fitted again from scratch, which takes about a second
MOST_STALE = 0.05  # and so is a larger one, once it has grown by this share since it last was
MOST_JUDGED = 20_000  # rows, for the error
MOST_RANKED = 2_000  # the same where it is one of order, which costs more


def memory_of(model: ModelParts) -> Memory:
    if model.memory is None or model.blueprint is None:
        raise InputError(
            "This model does not hold its training rows, so nothing can be added to them. It is too old, or was "
            "fitted on a cluster or folded in alone. It still answers as before. Fit it once more on all rows, "
            "on one machine."
        )
    return model.memory


def updated(model: AnyModel, batch: Log) -> AnyModel:
    memory, before = memory_of(model), model
    _check(model, batch)
    model = with_ids_of(model, batch)
    given, logs = recoded(batch, model.users, model.items), dict(memory.logs)
    name = "clicks" if _is_collected(model, batch) else "log"
    had_folded, had_rows = "folded" in logs, len(logs["log"].rows)
    if had_folded:
        logs["log"] = merged(logs["log"], logs.pop("folded")).kept
    if name not in logs:  # what is collected later has the same columns
        logs[name] = replace(given, rows=given.rows.take(np.arange(0)), random=None)
    mark = fingerprint(given)
    if mark in memory.batches or (
        len(given.rows) == len(logs[name].rows) and mark == fingerprint(logs[name])
    ):
        given = replace(given, rows=given.rows.take(np.arange(0)))
    change = merged(logs[name], given)
    change = replace(change, repeats=change.repeats or len(batch) * (not given.rows))
    drift = _drift(before, model, logs[name], change, is_own=name == "log")
    is_same_sample = len(change.kept.random or ()) == len(logs[name].random or ())
    logs[name] = change.kept
    memory = replace(memory, logs=logs, batches=list(dict.fromkeys([*memory.batches, mark])))
    schema = logs["log"].schema.changed(
        user_features=model.schema.user_features, item_features=model.schema.item_features
    )
    logs["log"] = replace(logs["log"], schema=schema)
    must_refit = had_folded or schema.scale != model.schema.scale or (name == "log" and not is_same_sample)
    model = replace(model, schema=schema, memory=memory)
    must_refit |= bool(change.aside) and had_rows < QUICK_ROWS
    if change.new or change.aside or must_refit or batch.social:
        new = change.new if name == "log" else None
        model, refitted = learned(model, new, must_refit or bool(batch.social), had_rows)
        drift = drift.model_copy(
            update={"refitted": refitted, "growth": len(logs["log"].rows) / memory.tuned_rows - 1}
        )
    return replace(model, about=model.about.model_copy(update={"drift": drift}))


def with_tables(model: AnyModel, users: Source | None, items: Source | None) -> AnyModel:
    """An update with no rows. The tables replace what the model knew of their ids, such as prices and stock."""
    schema, last = model.schema, model.about.drift
    for side, source in zip(SIDES, (users, items), strict=True):
        if source is not None:
            table = read_profiles(source, SIDE_NAMES[side], Roles(known=schema))
            ids = Vocabulary.of([table.ids])
            model = with_side(model, side, ids, table.aligned(ids))
    drift = Drift(rows=0, repeats=0, first_errors=last.first_errors if last else {})
    return replace(model, about=model.about.model_copy(update={"drift": drift}))


def _is_collected(model: ModelParts, batch: Log) -> bool:
    """Whether the batch holds impressions that cannot stand beside the model's own rows."""
    schema = model.schema
    return batch.schema.has_impressions and not (
        schema.has_impressions and schema.has_slots >= batch.schema.has_slots
    )


def _check(model: ModelParts, batch: Log) -> None:
    schema, (low, high) = model.schema, model.schema.scale
    if schema.has_users and batch.anonymous:
        raise InputError(
            "The model's log has users, and the new rows have none. Name them with --column user=NAME."
        )
    if batch.feedback != schema.feedback and not batch.schema.has_impressions:
        raise InputError(
            f"The model holds {schema.feedback}, and the new rows hold {batch.feedback}. Give them the same outcome "
            "as its log had, or the clicks on its lists."
        )
    if schema.has_slots and batch.schema.has_impressions and not batch.schema.has_slots:
        raise InputError(
            f"The model's log has positions, so the new rows need their column too: {schema.columns['position']!r}."
        )
    had = memory_of(model).logs["log"].rows.time
    if had is not None and batch.rows.time is not None and not _is_collected(model, batch):
        old, new = (np.nanmax(times, initial=0) for times in (had, batch.rows.time))
        if min(old, new) > 1e8 and not 0.01 < new / old < 100:  # dates, in seconds and in a smaller unit
            raise InputError(
                f"The model's latest time is {old:.0f}, and that of the new rows {new:.0f}. Give them in the same "
                "unit. Dates count as seconds since 1970."
            )
    outcome, slack = batch.rows.outcome[np.isfinite(batch.rows.outcome)], (high - low) / 4
    strays = np.sum((outcome < low - slack) | (outcome > high + slack))
    if batch.schema.has_ratings and low < high and strays > 0.05 * len(outcome):
        raise InputError(
            f"The model's ratings run from {low:g} to {high:g}, and the new ones from {outcome.min():g} to "
            f"{outcome.max():g}. Give them on the model's scale."
        )


def learned(model: AnyModel, new: Rows | None, must_refit: bool, had_rows: int) -> tuple[AnyModel, bool]:
    """`new` is None if only clicks have come. Also returns whether it was fitted from scratch."""
    memory, scorer = memory_of(model), _bare(model.scorer)
    log = model.kept_log(memory.logs["log"])
    is_stale = len(log) < QUICK_ROWS or len(log) > (1 + MOST_STALE) * memory.refitted_rows
    refits = must_refit or bool(new and (is_stale or not scorer.offers(Learns)))
    if refits or not model.schema.pairs_recur or len(log) != had_rows + len(new or ()):
        history = History.of(log, used_sample=len(model.history.sampled) > 0 or bool(refits and log.random))
    else:
        history = model.history.added(log, new or log.rows.take(np.arange(0)))
    if refits:
        scorer, memory = _refitted(model, scorer, log), replace(memory, refitted_rows=len(log))
    elif new:
        scorer = _moved(model, scorer, log, new)
    # What was once not to be offered again stays so.
    history = replace(history, asked=history.asked.merged(model.history.asked).distinct())
    model = replace(model, scorer=LessDisliked.around(scorer, log), history=history, memory=memory)
    return with_clicks(model), refits


def with_clicks(model: AnyModel) -> AnyModel:
    """The model, corrected by the clicks that it remembers."""
    if (kept := memory_of(model).logs.get("clicks")) is None:
        return model
    log, history = model.kept_log(kept), model.history
    scorer, rows = WithClicks.fit(model, log), log.rows
    # Of somebody who is in no other log, a few clicks say most when they are taken as a visitor's history is.
    is_visitor = np.bincount(memory_of(model).logs["log"].rows.user, minlength=len(model.users)) == 0
    picks = rows.take((rows.outcome > 0) & is_visitor[rows.user] & model.schema.has_users)
    if picks and scorer.offers(FoldsIn):
        outcome = np.full(len(picks), outcome_of_a_pick(model.schema), np.float32)
        picks = without_repeats(Rows(picks.user, picks.item, outcome, time=picks.time), model.schema)
        scorer = require(scorer, FoldsIn).folded_in(picks, log.user_profiles and log.user_profiles.frame)
    history = replace(
        history,
        asked=history.asked.merged(seen_in(log)).distinct(),
        user_counts=np.maximum(history.user_counts, np.bincount(picks.user, minlength=len(model.users))),
        item_counts=np.maximum(history.item_counts, log.item_counts > 0),
    )
    return replace(model, scorer=scorer, history=history)


def _bare(scorer: Any) -> Any:
    """Without what is worked out afresh from the rows each time."""
    return _bare(scorer.liking) if isinstance(scorer, WithClicks | LessDisliked) else scorer


def _refitted(model: ModelParts, scorer: Any, log: Log) -> BatchScorer:
    blueprint = model.blueprint
    assert blueprint is not None
    data = PreparedLog(apart_from_sample(log) if blueprint.calibrates else log)
    liking = blueprint.fitted(data, dict(scorer.details))
    return (
        replace(scorer, liking=liking, choice=blueprint.choice.fitted(data, {}))
        if blueprint.choice
        else liking
    )


def _moved(model: ModelParts, scorer: Any, log: Log, new: Rows) -> BatchScorer:
    """Users who are mostly new are fitted afresh to all their rows. The others, and the items, move towards the
    new ones.
    """
    history, added = model.history, np.bincount(new.user, minlength=len(model.users))
    is_fresh = (added > 0) & (added >= history.user_counts)
    if is_fresh.any() and not log.anonymous:
        theirs = (
            log.rows.take(is_fresh[log.rows.user])
            if history.user_counts[is_fresh].any()
            else new.take(is_fresh[new.user])
        )
        scorer = scorer.folded_in(theirs, log.user_profiles and log.user_profiles.frame)
    scorer = require(scorer, Learns).learned(ITEMS, new, history.item_counts)
    known = new.take(~is_fresh[new.user])
    return scorer.learned(USERS, known, history.user_counts) if known else scorer


def _drift(before: ModelParts, model: ModelParts, old: Kept, change: Merged, *, is_own: bool) -> Drift:
    new, schema, last = change.new, old.schema, before.about.drift
    firsts = last.first_errors if last else {}
    if not new:
        return Drift(rows=change.aside, repeats=change.repeats, first_errors=firsts)
    history, outcome, figures = model.history, old.rows.outcome[:: 1 + len(old.rows) // 200_000], {}
    if not schema.has_only_positives:
        figures["level"] = level = float(new.outcome.mean())
        if len(outcome):
            doubt = 2 * outcome.std() * np.sqrt(1 / len(new) + 1 / len(outcome))
            unit = outcome.std() if schema.has_ratings else outcome.mean()
            figures |= {
                "level_before": float(outcome.mean()),
                "shift": float((abs(level - outcome.mean()) - doubt) / (unit or 1)),
            }
    metric, error = _error(model, new, is_own)
    if error is not None and len(new) >= LEAST_ROWS:
        firsts = {metric: error} | firsts
    return Drift(
        rows=len(new) + change.aside,
        repeats=change.repeats,
        new_users=float(np.mean(history.user_counts[new.user] == 0)),
        new_items=float(np.mean(history.item_counts[new.item] == 0)),
        metric=metric,
        error=error,
        first_errors=firsts,
        **figures,  # type: ignore[arg-type]
    )


def _error(model: ModelParts, rows: Rows, is_own: bool) -> tuple[str, float | None]:
    """Of scores that estimate the outcome. For others, how often an item drawn at random would outrank a pick."""
    schema, scorer = model.schema, model.scorer
    if is_own and not schema.has_only_positives and not model.about.order_only:
        rows = _some(rows, MOST_JUDGED)
        expected: Floats = scorer.expect(model.queries(rows.user, rows.context), rows.item, rows.position)
        return "mean squared error", float(np.mean((expected - rows.outcome) ** 2))
    metric = f"the share of random items ranked above a {'pick' if is_own else 'click'}"
    if not (
        picks := _some(rows.take(rows.outcome >= (schema.least_relevant if is_own else 0.5)), MOST_RANKED)
    ):
        return metric, None
    queries = model.queries(picks.user, picks.context)
    drawn = np.random.default_rng(0).integers(len(model.items), size=len(picks), dtype=np.int32)
    return metric, float(
        np.mean(np.sign(scorer.merit(queries, drawn) - scorer.merit(queries, picks.item)) + 1) / 2
    )


def _some(rows: Rows, most: int) -> Rows:
    return rows.take(np.arange(0, len(rows), 1 + len(rows) // most))

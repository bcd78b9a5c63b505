"""How a batch differs from the rows before it, and how well the model foresaw it."""

from __future__ import annotations

from typing import Any

import numpy as np

from evenhand.data.rows import Rows
from evenhand.model.drift import LEAST_ROWS, Drift
from evenhand.model.parts import ModelParts
from evenhand.model.record import Record

MOST_JUDGED = 20_000  # rows, for the error
MOST_RANKED = 2_000  # the same where it is one of order, which costs more
MOST_EARLIER = 200_000  # rows, for the level before


def measured(model: ModelParts, old: Record, new: Rows, drift: Drift, *, is_collected: bool) -> Drift:
    """The drift, with the figures of these new rows. The model knows their ids, and has not yet learned them."""
    if not new:
        return drift
    history = model.history
    metric, error = _error(model, new, is_collected)
    first_errors = drift.first_errors
    if error is not None and len(new) >= LEAST_ROWS:
        first_errors = {metric: error} | first_errors
    figures = {
        "new_users": float(np.mean((new.user >= 0) & (history.user_counts[new.user] == 0))),
        "new_items": float(np.mean(history.item_counts[new.item] == 0)),
        "metric": metric,
        "error": error,
        "first_errors": first_errors,
    }
    return drift.model_copy(update=figures | _levels(old, new))


def _levels(old: Record, new: Rows) -> dict[str, Any]:
    if old.schema.has_only_positives:
        return {}
    level = float(new.outcome.mean())
    earlier = old.rows.outcome[:: 1 + len(old.rows) // MOST_EARLIER]
    earlier = earlier[np.isfinite(earlier)]
    if not len(earlier):
        return {"level": level}
    doubt = 2 * earlier.std() * np.sqrt(1 / len(new) + 1 / len(earlier))
    unit = earlier.std() if old.schema.has_ratings else earlier.mean()
    shift = (abs(level - earlier.mean()) - doubt) / (unit or 1)
    return {"level": level, "level_before": float(earlier.mean()), "shift": float(shift)}


def _error(model: ModelParts, rows: Rows, is_collected: bool) -> tuple[str, float | None]:
    """Of scores that estimate the outcome. For others, how often an item drawn at random would outrank a pick."""
    scorer = model.scorer
    if not (is_collected or model.schema.has_only_positives or model.about.order_only):
        rows = _some(rows, MOST_JUDGED)
        expected = scorer.expect(model.queries(rows.user, rows.context), rows.item, rows.position)
        return "mean squared error", float(np.mean((expected - rows.outcome) ** 2))
    metric = f"the share of random items ranked above a {'click' if is_collected else 'pick'}"
    least = 0.5 if is_collected else model.schema.least_relevant
    picks = _some(rows.take(rows.outcome >= least), MOST_RANKED)
    if not picks:
        return metric, None
    queries = model.queries(picks.user, picks.context)
    drawn = np.random.default_rng(0).integers(len(model.items), size=len(picks), dtype=np.int32)
    is_above = np.sign(scorer.merit(queries, drawn) - scorer.merit(queries, picks.item))
    return metric, float(np.mean(is_above + 1) / 2)


def _some(rows: Rows, most: int) -> Rows:
    return rows.take(np.arange(0, len(rows), 1 + len(rows) // most))

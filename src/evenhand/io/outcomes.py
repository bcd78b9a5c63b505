"""What a log's outcome means, judged by its values as well as by its name."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from evenhand.arrays import Floats
from evenhand.data.levels import usual_range
from evenhand.data.log import AnyLog, Log
from evenhand.data.rows import Rows
from evenhand.data.schema import Feedback, Schema
from evenhand.errors import InputError, command
from evenhand.io.records import OUTLINED_OUTCOMES, UNRATED, Records
from evenhand.io.roles import Roles, plain

_CLICK_NAME = re.compile(r"click|点击")
_COUNT_NAME = re.compile(
    r"count|cnt$|plays|views|listens|quantity|qty|weight|hours|minutes|seconds|duration|msplayed|(play|watch|dwell|listen)time|次数|时长"
)
_SCALE_NAME = re.compile(r"rating|star|score|overall|grade|relevance|label|评分|打分")
_JUDGEMENT_NAME = re.compile(r"^rel$|relevan|grade|judge?ment|label")
LOW_SENTINELS, HIGH_SENTINELS = (0, -1, -9, -99, -999, -9999), (99, 255, 999, 9999)
PLAIN_COUNT = 4  # with a greater median, as of seconds watched, counts are taken relative to it


def meaning(
    outlines: Sequence[Records],
    samples: Sequence[Records],
    roles: Roles,
    feedback: Feedback | None,
    threshold: float | None,
    *,
    may_be_empty: bool,
) -> dict[str, Any]:
    """The fields of the schema that tell of the outcome. `feedback` and `threshold` are the user's own say."""
    first, known = outlines[0], roles.known
    own, written = (_rated(parts) for parts in (outlines, [*outlines, *samples]))
    name = plain(first.columns.get("outcome", ""))
    if not len(own) and known and may_be_empty:
        kept = known.model_dump(include={"feedback", "scale", "threshold", "least_written", "typical_count"})
        return kept | _unrated(roles)
    if not len(own):
        raise InputError(
            f"Every row of {first.where} is unrated. If each is something a user did, pass --column outcome="
        )
    if known and threshold is None and known.least_written is not None and feedback in (None, known.feedback):
        is_other_column = first.columns.get("outcome") != known.columns.get("outcome")
        are_clicks = _is_binary(written) and (is_other_column or written.min() < known.least_written)
        threshold = None if are_clicks else known.threshold
    is_same_column = (
        "outcome" in first.columns and known and known.columns.get("outcome") == first.columns["outcome"]
    )
    is_as_known = is_same_column and not _is_binary(own)
    # A few rows may all be 1 by chance. So in the model's own column, only a mix of noes and yeses can be clicks.
    is_mixed = _is_binary(own) and own.min() < own.max()
    if known and known.has_ratings and known.scale[0] <= own.min() and "position" not in first.columns:
        is_mixed = False  # they are the low end of its scale
    if known and is_same_column and (_is_binary(own) if known.has_impressions else not is_mixed):
        feedback = feedback or known.feedback
    elif known and _CLICK_NAME.search(name) and "position" in first.columns:
        feedback = feedback or "impressions"
    may_be_ratings = feedback == "ratings" or not (
        feedback or _COUNT_NAME.search(name) or _CLICK_NAME.search(name)
    )
    is_settled = threshold is not None or "none" in roles.unrated or is_as_known or first.events
    if may_be_ratings and not is_settled and "user" in first.columns:  # a query's results are mostly graded 0
        suspect = sentinel_in(own)
        if suspect is not None:
            raise sentinel_question(own, suspect, first.where, "add" if roles.unrated else "pass")
    if known and may_be_empty and known.has_only_positives and threshold is None and not is_same_column:
        _refuse_ratings_as_positives(first, name)
    feedback = (
        feedback or first.feedback or ("impressions" if threshold is not None else _kind(own, name, first))
    )
    is_graded = feedback == "ratings" and threshold is None
    are_counts = feedback == "positives" and threshold is None and not first.events
    return {
        "feedback": feedback,
        "scale": (float(written.min()), float(written.max())) if is_graded else (0.0, 1.0),
        "threshold": threshold,
        "least_written": None if threshold is None else float(written.min()),
        "typical_count": typical_count(own) if are_counts else 1.0,
        "events": {name: weight for one in (*outlines, *samples) for name, weight in one.events.items()},
        **_unrated(roles),
    }


def _unrated(roles: Roles) -> dict[str, Any]:
    return {"unrated": roles.sentinels, "has_no_other_unrated": "none" in roles.unrated}


def typical_count(counts: Floats) -> float:
    """What the counts of positives are taken relative to."""
    some = counts[:: 1 + len(counts) // OUTLINED_OUTCOMES]
    median = float(np.median(some[some > 0])) if (some > 0).any() else 1.0
    return median if median > PLAIN_COUNT else 1.0


def _refuse_ratings_as_positives(first: Records, name: str) -> None:
    if _SCALE_NAME.search(name) and not _CLICK_NAME.search(name):
        raise InputError(
            f"The model holds positives, so every row of {first.where} would count as a like, whatever its "
            f"{first.columns['outcome']!r}. Give it the same outcome as its log had: keep only the rows that were "
            "liked, and leave that column out."
        )


def _rated(parts: Sequence[Records]) -> Floats:
    outcomes = np.concatenate([one.numbers.get("outcome", np.ones(1)) for one in parts])
    return outcomes[outcomes > UNRATED]


def _is_binary(outcome: Floats) -> bool:
    low = outcome.min()
    return bool(low in (-1, 0, 1) and outcome.max() <= 1 and ((outcome == low) | (outcome == 1)).all())


def _kind(outcome: Floats, name: str, first: Records) -> Feedback:
    low, high, column = (
        outcome.min(),
        outcome.max(),
        f"The column {first.columns.get('outcome')!r} of {first.where}",
    )
    if low == high == 1:
        return "positives"
    if _CLICK_NAME.search(name) and low >= 0 and not (outcome % 1).any():
        return "impressions" if low == 0 else "positives"
    if _COUNT_NAME.search(name):
        if np.mean(outcome == 0) > 0.5:
            raise InputError(
                f"{column} is 0 in most rows. If those were shown and passed over, say from what value a row counts as "
                f"a click, as in --threshold {outcome[outcome > 0].min(initial=high or 1):g}. To "
                "leave them out, pass --feedback positives"
            )
        return "positives"
    if _is_binary(outcome):
        return "impressions"
    # Counts and durations have a long tail, and ratings have a top. One stray rating is no tail.
    middle, is_scale = np.median(outcome[outcome != 0]), bool(_SCALE_NAME.search(name))
    has_tail = low >= 0 and high > max(10, 5 * middle) and len(np.unique(outcome[outcome > 10])) > 2
    if has_tail and high > 100 and (middle > 10 or not is_scale or np.mean(outcome > 10) > 0.02):
        return "positives"
    is_mostly_ones = (
        low == 1 and len(outcome) >= 50 and np.mean(outcome == 1) > 0.6 and not (outcome % 1).any()
    )
    if (has_tail and np.mean(outcome > 10) > 0.02) or (
        not is_scale and (has_tail or is_mostly_ones or high > 100)
    ):
        raise InputError(
            f"{column} runs from {low:g} to {high:g}, with half of it at {middle:g} or less. For counts or "
            "durations, pass --feedback positives. For ratings, pass --feedback ratings"
        )
    return "ratings"


def sentinel_in(outcome: Floats) -> float | None:
    """A value that may mean "not rated": it lies far from the others, or is far commoner than those beside it."""
    values, counts = np.unique(outcome, return_counts=True)
    if len(values) < 3:
        return None
    step, span = np.diff(values[1:]).min(), values[-1] - values[1]
    beside = counts[1:][values[1:] <= values[0] + max(step, (values[-1] - values[0]) / 10)].sum()
    is_falling = beside > 0 and counts[1:].argmax() == 0  # then a commoner lowest value is to be expected
    is_spike = counts[0] >= max(3, 0.03 * len(outcome)) and counts[0] > 4 * beside and not is_falling
    gap = values[1] - values[0]
    is_apart = values[0] < 0 and gap > (step if values[1] >= 0 else 3 * span)
    suspect = (
        values[0] if values[0] in LOW_SENTINELS and (is_spike or is_apart) and values[-1] <= 100 else None
    )
    scale = values[~np.isin(values, (*LOW_SENTINELS, *HIGH_SENTINELS))]  # or one would hide another
    if values[-1] in HIGH_SENTINELS and values[-1] > 4 * np.abs(scale).max(initial=1):
        suspect = values[-1]
    return None if suspect is None else float(suspect)


def sentinel_question(outcome: Floats, suspect: float, where: str, verb: str = "pass") -> InputError:
    rest = outcome[outcome != suspect]
    others = f", and the others run from {rest.min():g} to {rest.max():g}" if len(rest) else ""
    return InputError(
        f"In {where}, {np.mean(outcome == suspect):.1%} of the ratings are {suspect:g}{others}. If that means "
        f"'not rated', {verb} {command(f'--unrated={suspect:g}')}. If it is a rating, {verb} --unrated none"
    )


def outcomes_of(records: Records, schema: Schema, *, is_random_sample: bool) -> Floats:
    """As the schema has them."""
    outcome, name = records.numbers.get("outcome"), plain(records.columns.get("outcome", ""))
    if outcome is None:
        if is_random_sample and not schema.has_only_positives:
            raise InputError(
                f"{records.where} has no outcome column. A random sample needs the dislikes too."
            )
        if schema.has_ratings:
            raise InputError(
                f"{records.where} must hold ratings, but has no such column. Give it one named 'rating'."
            )
        return np.broadcast_to(np.float32(1), len(records.ids["item"].which))  # it takes no memory
    is_yes_or_no = schema.has_impressions or (schema.has_only_positives and is_random_sample)
    # Reading the events has applied the threshold to their weights.
    threshold = None if records.events and not schema.has_ratings else schema.threshold
    if threshold is None and not is_yes_or_no:
        return outcome
    is_rated = outcome > UNRATED
    is_count = (
        records.events or _CLICK_NAME.search(name) or (schema.has_only_positives and _COUNT_NAME.search(name))
    )
    if threshold is None and not is_count and is_rated.any() and not _is_binary(rated := outcome[is_rated]):
        raise InputError(
            f"The log holds {schema.feedback}, so the outcomes in {records.where} must be 0 or 1, but they run from "
            f"{rated.min():g} to {rated.max():g}. Say from what value they count as a click, as in "
            f"--threshold {rated.max():g}"
        )
    is_click = outcome > 0 if threshold is None else outcome >= threshold
    return np.where(is_rated, is_click, outcome)


def with_rows_set_aside(log: AnyLog) -> tuple[AnyLog, list[str]]:
    """The log without the rows that have no outcome to learn from, and notes that count them."""
    least = 0 if log.schema.has_only_positives else UNRATED
    if not (log.schema.unrated or log.schema.has_only_positives):
        return log, []
    aside = log.gathered(lambda rows: rows.outcome <= least).rows
    if not len(aside):
        return log, []
    is_nothing = (aside.outcome == 0) & (not log.schema.events)
    counts = {
        "are unrated. They count only as seen": aside.outcome == UNRATED,
        "count against their item, which their user is not offered again": np.isfinite(aside.outcome)
        & ~is_nothing,
        "are no positives, so they are left out": is_nothing,
    }
    notes = [f"{which.sum():,} rows of the log {words}." for words, which in counts.items() if which.any()]
    passed_over = Rows(aside.user, aside.item, aside.outcome, time=aside.time).take(~is_nothing)
    if isinstance(log, Log):  # `weights` must find each row's line again
        log = replace(log, rows=log.rows.traced(log.rows.outcome > least))
    else:
        log = log.where(lambda rows: rows.outcome > least)
    return replace(log, passed_over=passed_over or None), notes


def holds_judgements(log: AnyLog) -> bool:
    """Whether it says, in whole grades, how relevant each result is to its query. Then 0 or less means not at all."""
    return (
        log.anonymous
        and "list" in log.columns
        and bool(_JUDGEMENT_NAME.search(plain(log.columns.get("outcome", ""))))
        and not (log.subsample.outcome % 1).any()
    )


def stray_ratings(log: AnyLog) -> list[str]:
    """A few stray ratings stretch the scale, and with it what counts as relevant."""
    if not log.schema.has_ratings or holds_judgements(log):
        return []
    (low, high), (least, most) = log.scale, usual_range(log.subsample.outcome)
    if least == most or high - low < 2 * (most - least):
        return []
    return [
        f"Nearly all ratings lie from {least:g} to {most:g}, but a few stretch the scale to run from {low:g} to "
        f"{high:g}. So only {log.schema.least_relevant:g} or more counts as relevant. If those are errors, remove them."
    ]

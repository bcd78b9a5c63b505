"""Selection: the log's outcomes differ from those of pairs drawn at random."""

from dataclasses import replace

import numpy as np

from evenhand.biases.finding import Finding, Question
from evenhand.biases.sampling import sample_size, unit_of
from evenhand.biases.tilt import direction, true_means
from evenhand.data.levels import level_edges, level_of
from evenhand.data.log import Log
from evenhand.errors import figure
from evenhand.evaluation import estimators
from evenhand.evaluation.intervals import Interval, units_of

QUESTION = Question("selection")
NEGLIGIBLE = 0.05  # about the least shift that a sample of 1,000 rows can show


def selection(log: Log) -> Finding:
    rows = log.subsample
    if log.schema.has_only_positives:
        return QUESTION.unknown(
            "The log holds only what people did, so there is nothing to compare it with.",
            str(sample_size(log)),
        )
    if log.random is None and (rows.propensity is None or not log.schema.has_ratings):
        return _from_the_log_alone(log)
    fair = log.random or rows
    chance = np.ones(len(fair)) if log.random else np.asarray(rows.propensity, float)
    edges = level_edges(np.concatenate([rows.outcome, fair.outcome]))
    levels = [level_of(part.outcome, edges) for part in (rows, fair)]
    own, true = (
        np.bincount(level, weight, len(edges) + 1)
        for level, weight in zip(levels, (None, 1 / chance), strict=True)
    )
    own, true = own / own.sum(), true / true.sum()
    # Rare clicks can shift only a little, so there the shift is set against how much a click varies.
    unit = (
        1.0
        if log.schema.has_ratings
        else 2 * float(np.sqrt(true[0] * (1 - true[0]) + own[0] * (1 - own[0])) / 2**0.5) or 1.0
    )
    over = (own > true) / unit
    logged = estimators.naive(over[levels[0]], *units_of(log, rows))
    drawn = estimators.snips(over[levels[1]], chance, *units_of(log, fair))
    if log.random:  # a few random rows that happen to agree must not pass for certainty
        shift = logged.value - drawn.value
        share = float(own[own > true].sum())
        floor = Interval.around(
            shift, (max(share * (1 - share), 1 / len(fair) ** 2) / len(fair)) ** 0.5 / unit
        )
        error = np.hypot(np.linalg.norm(logged.influence), np.linalg.norm(drawn.influence))
        gap = min(floor, Interval.around(shift, float(error), len(fair) - 1), key=lambda one: one.low)
    else:
        gap = logged.minus(drawn)
    means = float(rows.outcome.mean()), float(np.average(fair.outcome, weights=1 / chance))
    source = "items drawn at random" if log.random else "all items, going by the logged propensities"
    level, other = f"click rate is {means[0]:.1%}", f"{means[1]:.1%}"
    if log.schema.has_ratings:
        level, other = f"mean rating is {figure(means[0])} {unit_of(log)}", figure(means[1])
    every = np.concatenate([rows.outcome, fair.outcome]), np.concatenate(levels)
    finding = QUESTION.measured(
        "the share of outcomes that are shifted",
        Interval(gap.value, max(gap.low, 0), gap.high),
        NEGLIGIBLE,
        found=f"The log is not a fair sample: its {level}, against {other} for {source}.",
        absent=f"The log's outcomes match those of {source}.",
        rows=len(fair),
        of="random rows" if log.random else "rows",
        levels=(np.bincount(every[1], every[0]) / np.bincount(every[1])).tolist(),
        log=own.tolist(),
        fair=true.tolist(),
    )
    needed = sample_size(log)
    return replace(finding, collect=str(needed)) if finding.collect and needed.rows else finding


def _from_the_log_alone(log: Log) -> Finding:
    """It can be found, but never ruled out: people may also choose by a liking that no model foresees."""
    sign = direction(log) if log.schema.has_ratings and log.schema.has_users else None
    collect = str(sample_size(log))
    if sign is None:
        why = "The log alone cannot show how people would take to items that nobody chose for them."
        return QUESTION.unknown(why, collect)
    if sign:
        taste, effect = ("like", "raises") if sign > 0 else ("dislike", "lowers")
        mean = f"{figure(float(log.subsample.outcome.mean()))} {unit_of(log)}"
        sentence = (
            f"People tend to rate what they {taste}, which {effect} the log's mean of {mean}. "
            "Only a random sample can show by how much."
        )
        finding = Finding(QUESTION.bias, "found", sentence, collect=collect)
    else:
        why = "The log does not clearly show whether people tend to rate what they like."
        finding = QUESTION.unknown(why, collect)
    return replace(finding, true_mean=true_means(log, sign))

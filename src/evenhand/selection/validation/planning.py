"""Which validation a log gets: the best evidence that it has, and a metric that suits it."""

from __future__ import annotations

import numpy as np

from evenhand.arrays import Floats
from evenhand.data.log import Log
from evenhand.data.splits import some_users
from evenhand.errors import InputError
from evenhand.evaluation.metric import Metric
from evenhand.evaluation.toplists import covered_items
from evenhand.model.prepared import PreparedLog
from evenhand.propensity import Evidence
from evenhand.selection.validation.base import Validation
from evenhand.selection.validation.folds import Split, holds_out_new_items, split_log, split_sample
from evenhand.selection.validation.pointwise import PointwiseValidation
from evenhand.selection.validation.ranking import RankingValidation

LEAST_HELD_ROWS = 20  # with fewer, no interval could tell any two fits apart
MOST_TUNING_ROWS = 1_000_000  # more would seldom change which settings win
MOST_SEARCH_ROWS = 200_000  # fewer with row features and no users, where each setting is fitted once a fold
ROWS_PER_SECOND = 20_000  # of a time budget: about what a comparison gets through on two cores


def validation_for(
    data: PreparedLog, metric_name: str | None, seed: int, budget: float | None, *, order_only: bool = False
) -> Validation | None:
    """None if the log is too small to hold anything out. With `order_only`, errors would mean nothing."""
    data = _affordable(data, seed, budget)
    log = data.log.local()
    schema = log.schema
    # Positives have no negatives to be ranked against. A model of what people pick is judged the same way.
    is_picks = schema.has_only_positives or (order_only and schema.has_ratings and schema.has_users)
    needs_lists = is_picks and not _has_negatives(log)
    metric = Metric.named(metric_name or _default_metric(log, needs_lists, order_only))
    _check(metric, log, order_only)
    if needs_lists and metric.k:
        return _ranking(data, metric, seed, is_metric_given=metric_name is not None)
    return _pointwise(data, metric, seed)


def _pointwise(data: PreparedLog, metric: Metric, seed: int) -> PointwiseValidation | None:
    log = data.log.local()
    if _has_sample(log):
        return PointwiseValidation(split_sample(data, seed), metric, "random sample")
    split = split_log(data, seed, for_lists=False)
    if len(log) < LEAST_HELD_ROWS or not split.folds:
        return None
    evidence, propensity = _weights(split, metric, is_wanted=metric.takes_weights(ranks_catalogue=False))
    return PointwiseValidation(split, metric, evidence, propensity)


def _ranking(
    data: PreparedLog, metric: Metric, seed: int, *, is_metric_given: bool
) -> RankingValidation | None:
    log = data.log.local()
    if _has_sample(log):
        split = split_sample(data, seed)
        covered = covered_items(split.held)
        return RankingValidation(
            split, metric, "random sample", offered=covered, is_metric_given=is_metric_given
        )
    split = split_log(data, seed, for_lists=True)
    if len(log) < LEAST_HELD_ROWS or not split.folds:
        return None
    # Items that had left the catalogue by then would crowd the new ones out of the lists.
    offered = np.unique(split.held.item) if holds_out_new_items(data) else None
    # Guessed weights for popularity choose no better among lists than none do.
    wants_weights = "propensity" in log.columns and metric.takes_weights(ranks_catalogue=True)
    evidence, propensity = _weights(split, metric, is_wanted=wants_weights)
    return RankingValidation(
        split, metric, evidence, propensity, offered=offered, is_metric_given=is_metric_given
    )


def _weights(split: Split, metric: Metric, *, is_wanted: bool) -> tuple[Evidence, Floats | None]:
    """What held rows of the log are evidence of, and their propensities if they are to be weighted."""
    if not is_wanted or metric.is_per_list(split.data.log):
        return "biased log", None
    propensities = split.data.with_random(None).propensities()
    return propensities.evidence, propensities.clipped(split.held)


def _affordable(data: PreparedLog, seed: int, budget: float | None) -> PreparedLog:
    """The whole log, or as many of its users as there is time for."""
    most: float = MOST_TUNING_ROWS
    if data.log.anonymous and data.log.schema.features:
        most = MOST_SEARCH_ROWS
    if budget:
        most = min(most, max(10, budget) * ROWS_PER_SECOND)
    log = some_users(data.log, seed, int(most))
    return data if log is data.log else PreparedLog(log, curve=data.curve)


def _has_sample(log: Log) -> bool:
    return log.random is not None and len(log.random) >= LEAST_HELD_ROWS


def _has_negatives(log: Log) -> bool:
    return _has_sample(log) and not log.sample_has_only_positives


def _default_metric(log: Log, needs_lists: bool, order_only: bool) -> str:
    if needs_lists:
        return "recall@10"
    if order_only:
        return "auc"
    if log.schema.has_ratings and log.anonymous and "list" in log.columns:  # judgements of a query's results
        return "ndcg@10"
    return log.schema.kind.pointwise_metric


def _check(metric: Metric, log: Log, order_only: bool) -> None:
    metric.check(log)
    if log.schema.has_only_positives and not _has_negatives(log) and not metric.k:
        raise InputError(
            f"{metric} cannot choose among fits of this log. Use a metric of lists, such as recall@10."
        )
    if metric.is_error and order_only and not log.schema.has_only_positives:
        raise InputError(
            f"This method's scores only put items in order, so {metric} cannot judge it. Use auc."
        )
    if metric.base == "bias":
        raise InputError(f"{metric} cannot choose among fits of this log. Use mse or mae.")

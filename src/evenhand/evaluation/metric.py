"""Metrics by name, and each one's tally over a set of scored rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints, Mask, Numbers, sums_by
from evenhand.data.log import BaseLog, Log
from evenhand.data.rows import Rows
from evenhand.errors import InputError, unknown_name
from evenhand.evaluation import metrics
from evenhand.evaluation.bylist import Results
from evenhand.evaluation.intervals import Interval, Tally, Unseen, units_of
from evenhand.executor import in_pieces

Loss: TypeAlias = Callable[[Floats, Floats], Floats]  # of the outcome and the score

POINTWISE: dict[str, Loss] = {
    "mae": metrics.absolute_error,
    "mse": metrics.squared_error,
    "log_loss": metrics.log_loss,
    "bias": metrics.signed_error,
}
AT_K = {
    "precision": metrics.precision,
    "recall": metrics.recall,
    "dcg": metrics.dcg,
    "ndcg": metrics.ndcg,
    "uctr": metrics.clicked,
    "mrr": metrics.reciprocal_rank,
}
NAMES = (*POINTWISE, "calibration", "auc", "user_auc", "list_auc", "mrr", *(f"{name}@K" for name in AT_K))
UNSCORED = -np.inf  # the score of a row that a table lacks: it comes last, and stands in no list
_ALIASES = {"logloss": "log_loss", "gauc": "user_auc", "ece": "calibration", "query_auc": "list_auc"}
WHOLE_LIST = 1000  # the length at which mrr is cut, if it is given none


@dataclass(frozen=True)
class Scored:
    """Rows with their scores."""

    log: Log
    rows: Rows
    score: Floats
    threshold: float
    weight: Floats
    rank: Floats | None = None  # among all candidates; without it, rows are ranked among their user's others
    examination: Floats | None = None  # each row's chance of being looked at, to correct for position
    listed: pl.DataFrame | None = None  # the top of each user's list, from which `rank` comes
    is_debiased: bool = False  # whether the weights are inverse propensities
    ahead: Ints | None = None  # for each row, the unjudged results before it in its list, if those count
    _sorted: list[Any] = field(default_factory=list)  # the last scores that were sorted, and their order

    @classmethod
    def of(cls, log: Log, rows: Rows, score: Floats, threshold: float | None = None) -> Scored:
        return cls(
            log,
            rows,
            score,
            log.schema.least_relevant if threshold is None else threshold,
            np.ones(len(rows)),
        )

    @property
    def order(self) -> Ints:
        """Of the rows by score. Copies with other weights share it."""
        if not self._sorted or self._sorted[0] is not self.score:
            self._sorted[:] = self.score, np.argsort(self.score)
        return self._sorted[1]

    def weighted(self, weight: Numbers) -> Scored:
        return replace(self, weight=weight.astype(np.float64))

    def debiased(self, propensity: Floats) -> Scored:
        return replace(self.weighted(self.weight / propensity), is_debiased=True)

    @cached_property
    def relevant(self) -> Mask:
        return self.rows.outcome >= self.threshold

    @cached_property
    def lists(self) -> tuple[Ints, Numbers, Numbers]:
        """User, relevance and rank of each distinct pair."""
        if self.rank is not None and not self.log.schema.pairs_recur and self.rows.position is None:
            return self.rows.user, self.relevant, self.rank
        keys = self.rows.pair_keys()
        _, first, pair = np.unique(keys, return_index=True, return_inverse=True)
        user = self.rows.user[first]
        relevant: Numbers = np.bincount(pair, self.relevant) > 0
        if self.examination is not None:
            relevant = np.bincount(pair, self.relevant) / np.bincount(pair, self.examination)
        if self.rank is not None:
            return user, relevant, self.rank[first]
        # Pairs are in item order here, so equal scores never take their order from the outcome.
        score = self.score[first]
        return user, relevant, np.where(score == UNSCORED, np.inf, metrics.ranks(user, score))

    def mean(self, values: Numbers) -> Tally:
        return Tally.of(*units_of(self.log, self.rows), self.weight * values, self.weight)

    def one_more_rare_outcome(self, loss: Loss, weight: Floats) -> Unseen | None:
        """What it would add to the weighted loss if a row with no click had one, or the reverse if those are rarer."""
        if self.log.schema.has_ratings:
            return None
        outcome = self.rows.outcome
        rarer = np.full(len(outcome), outcome.mean() < 0.5, np.float32)
        return Unseen.exactly(weight * (loss(rarer, self.score) - loss(outcome, self.score)))

    def typical_weight(self, among: Mask) -> float:
        """The weight of a typical one of the pairs that these rows stand for, or that all rows do if none."""
        weight = self.weight * among
        weight = weight if weight.any() else self.weight
        return float(weight @ weight / (weight.sum() or 1))


@dataclass(frozen=True)
class Metric:
    base: str
    k: int = 0

    @classmethod
    def named(cls, name: str) -> Metric:
        base, at, k = name.strip().lower().replace("-", "_").partition("@")
        base = _ALIASES.get(base, base)
        if base in AT_K:
            if at and not (k.isdecimal() and 0 < int(k) <= 100_000):
                raise InputError(f"In {name!r}, the length after @ must be a whole number, as in {base}@10.")
            return cls(base, int(k or (WHOLE_LIST if base == "mrr" else 10)))
        if at or base not in NAMES:
            raise unknown_name("metric", name, NAMES)
        return cls(base)

    def __str__(self) -> str:
        return f"{self.base}@{self.k}" if self.k and self != Metric("mrr", WHOLE_LIST) else self.base

    @property
    def is_error(self) -> bool:
        """Whether less is better. Errors need scores on the outcome's scale; the others only their order."""
        return self.base in POINTWISE or self.base == "calibration"

    @property
    def is_per_user(self) -> bool:
        """Whether it judges the order within each user's rows, or within each list."""
        return bool(self.k) or self.base in ("user_auc", "list_auc")

    def is_per_list(self, log: BaseLog) -> bool:
        return self.base == "list_auc" or (self.is_per_user and log.anonymous)

    def interval(self, tally: Tally) -> Interval:
        """Its ends stay within what the metric can be. A weighted value may stray beyond, but no error below 0."""
        least = -np.inf if self.base == "bias" else 0.0
        most = np.inf if self.is_error or self.base == "dcg" else 1.0
        interval = tally.interval()
        if self.is_error and interval.value < least:  # it moves up whole, or it could shrink to a sure 0
            return Interval(least, least, least + interval.high - interval.value)
        return interval.clipped(min(least, interval.value), max(most, interval.value))

    def takes_weights(self, ranks_catalogue: bool) -> bool:
        """Whether `tally` can debias it. Of the metrics of lists only recall is a weighted mean over rows."""
        return not (self.k or self.base == "list_auc") or (self.base == "recall" and ranks_catalogue)

    def check(self, log: BaseLog) -> None:
        if self.base == "log_loss" and log.schema.has_ratings:
            raise InputError("Log loss is for clicks. Use mse, or turn ratings into clicks with --threshold.")
        if self.is_per_list(log) and "list" not in log.columns:
            lacks = "no users and no lists" if log.anonymous else "no lists"
            raise InputError(
                f"{self} judges the order within a list, but the log has {lacks}. Name the column of the query or "
                "request with --column list=NAME, or use auc."
            )

    def tally(self, scored: Scored) -> Tally:
        """The weighted mean over rows, or for a metric of lists the plain mean over users."""
        if self.is_per_list(scored.log) and scored.rank is None:
            return self._by_list(scored)
        if self.base == "user_auc":
            return _user_auc(scored) if scored.examination is None else _corrected_user_auc(scored)
        outcome = scored.rows.outcome
        users = len(scored.log.users)
        if scored.examination is not None and self.is_error:  # the click that the score implies in that slot
            scored = replace(scored, score=scored.score * scored.examination)
        elif scored.examination is not None and not self.k:
            # A click in a slot that few see stands for several.
            scored = scored.weighted(scored.weight / np.where(scored.relevant, scored.examination, 1))
        if self.base in POINTWISE:
            loss = POINTWISE[self.base]
            unseen = scored.one_more_rare_outcome(loss, scored.weight)
            return scored.mean(loss(outcome, scored.score)).allowing(unseen)
        if self.base == "calibration":
            return _calibration(scored)
        if self.base == "auc":
            return _auc(scored)
        if self.takes_weights(scored.rank is not None) and scored.is_debiased:
            return self._weighted_recall(scored)
        user, relevant, rank = scored.lists
        if scored.examination is not None and self.base in ("ndcg", "recall"):
            return self._corrected_ratio(user, relevant, rank, users)
        values = AT_K[self.base](user, relevant, rank, self.k, users)
        counts = ~np.isnan(values) & (np.bincount(user, minlength=users) > 0)
        one_hit = 1 / self.k if self.base == "precision" else 1.0
        return Tally(np.where(counts, values, 0), counts.astype(float), unseen=Unseen(0.0, one_hit, 1.0))

    def _by_list(self, scored: Scored) -> Tally:
        log = scored.log
        results = Results.of(scored.rows, scored.score, scored.relevant, scored.examination, scored.ahead)
        if self.base == "ndcg":
            top, bottom = results.ndcg(results.gains(log.scale if log.schema.has_ratings else None), self.k)
        elif self.base in ("mrr", "uctr"):
            top, bottom = results.first_hit(self.k, is_reciprocal=self.base == "mrr")
        elif self.k:
            top, bottom = results.hits(self.base, self.k)
        else:
            top, bottom = results.auc()
        unit, units = units_of(log, scored.rows)
        typical = float(bottom @ bottom / (bottom.sum() or 1)) or 1.0
        return Tally.of(unit[results.row], units, top, bottom).allowing(Unseen(0.0, typical, typical))

    def _corrected_ratio(self, user: Ints, gains: Numbers, rank: Numbers, users: int) -> Tally:
        """A ratio of sums over all users. In one user's own ratio, the weight of a lone click would cancel."""
        if self.base == "recall":
            top = sums_by(user, gains * (rank <= self.k), users)
            bottom = sums_by(user, gains, users)
        else:
            top = metrics.dcg(user, gains, rank, self.k, users)
            bottom = metrics.dcg(user, gains, metrics.ranks(user, gains.astype(float)), self.k, users)
        return _pooled(top, bottom)

    def _weighted_recall(self, scored: Scored) -> Tally:
        """The weighted share of relevant rows that are in their user's top k (Yang et al. 2018)."""
        assert scored.rank is not None
        weight = scored.typical_weight(scored.relevant)
        hits = scored.weighted(scored.weight * scored.relevant).mean(scored.rank <= self.k)
        return hits.allowing(Unseen(0.0, weight, weight))


def _calibration(scored: Scored) -> Tally:
    outcome, score, weight = scored.rows.outcome, scored.score, scored.weight
    tally = scored.mean(metrics.calibration_error(outcome, score, weight))
    # Even perfect scores miss each bin's mean by its noise, so the true error may be that much smaller.
    noise = np.sqrt(np.bincount(metrics.calibration_bins(score), (weight * (score - outcome)) ** 2)).sum()
    one_row = float(weight.max()) * (scored.log.scale[1] - scored.log.scale[0])
    return tally.allowing(Unseen(-max(one_row, float(noise) / 4), one_row))


def _auc(scored: Scored) -> Tally:
    """Terms whose mean is the AUC and whose spread is DeLong's."""
    relevant, weight = scored.relevant, scored.weight
    own = weight * relevant
    if not (own.any() and (own != weight).any()):
        return scored.weighted(0 * weight).mean(weight)
    placed = metrics.placements(relevant, scored.score, weight, order=scored.order)
    share, auc = own.sum() / weight.sum(), (own * placed).sum() / own.sum()
    # One more row of the rarer class could be placed anywhere.
    rarer = relevant if share < 0.5 else ~relevant
    pull = scored.typical_weight(rarer) / min(share, 1 - share)
    terms = in_pieces(lambda at, good: auc + (at - auc) / np.where(good, share, 1 - share), placed, relevant)
    return scored.mean(terms).allowing(Unseen(-auc * pull, (1 - auc) * pull))


def _user_auc(scored: Scored) -> Tally:
    placed = metrics.placements(scored.relevant, scored.score, scored.weight, scored.rows.user)
    counted = scored.weight * scored.relevant * ~np.isnan(placed)
    each = Tally.of(scored.rows.user, len(scored.log.users), counted * np.nan_to_num(placed), counted)
    counts = each.bottom > 0
    return Tally(
        each.top / np.where(counts, each.bottom, 1), counts.astype(float), unseen=Unseen(0.0, 1.0, 1.0)
    )


def _corrected_user_auc(scored: Scored) -> Tally:
    assert scored.examination is not None
    clicks = scored.weight * scored.relevant
    examination = scored.weight * scored.examination
    users = len(scored.log.users)
    return _pooled(*metrics.ordered_pairs(scored.rows.user, scored.score, clicks, examination, users))


def _pooled(top: Floats, bottom: Floats) -> Tally:
    """A ratio of sums from 0 to 1, which allows for one more unit of a typical size."""
    typical = float(bottom @ bottom / (np.abs(bottom).sum() or 1)) or 1.0
    return Tally(top, bottom, unseen=Unseen(0.0, typical, typical))

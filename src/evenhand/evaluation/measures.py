"""Metrics by name, and each one's tally over a set of scored rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints, Mask
from evenhand.data.log import Log, Rows
from evenhand.errors import InputError, unknown_name
from evenhand.evaluation import metrics
from evenhand.evaluation.intervals import Tally, units_of

POINTWISE = {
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
}
NAMES = (*POINTWISE, "calibration", "auc", "user_auc", *(f"{name}@K" for name in AT_K))
_ALIASES = {"logloss": "log_loss", "gauc": "user_auc", "ece": "calibration"}


def default_threshold(log: Log) -> float:
    """The least outcome that counts as relevant: 4 of 5 stars, and the like on other scales."""
    low, high = log.scale
    if log.feedback != "ratings":
        return 0.5
    return 4.0 if low >= 0 and 4 <= high <= 5 else low + 0.75 * (high - low)


@dataclass(frozen=True)
class Scored:
    """Rows with their scores."""

    log: Log
    rows: Rows
    score: Floats
    threshold: float
    weight: Floats
    rank: Floats | None = None  # among all candidates; without it, rows are ranked among their user's others
    seen: Floats | None = None  # each row's chance of being looked at, to correct for position
    listed: pl.DataFrame | None = None  # the top of each user's list, from which `rank` comes

    @classmethod
    def of(cls, log: Log, rows: Rows, score: Floats, threshold: float | None = None) -> Scored:
        return cls(
            log, rows, score, default_threshold(log) if threshold is None else threshold, np.ones(len(rows))
        )

    def weighted(self, weight: Floats) -> Scored:
        return replace(self, weight=weight.astype(np.float64))

    @cached_property
    def relevant(self) -> Mask:
        return self.rows.outcome >= self.threshold

    @cached_property
    def lists(self) -> tuple[Ints, Mask, Floats]:
        """User, relevance and rank of each distinct pair."""
        keys = self.rows.pair_keys()
        _, first, pair = np.unique(keys, return_index=True, return_inverse=True)
        user = self.rows.user[first]
        relevant: Floats = np.bincount(pair, self.relevant) > 0
        if self.seen is not None:
            relevant = np.bincount(pair, self.relevant) / np.bincount(pair, self.seen)
        if self.rank is not None:
            return user, relevant, self.rank[first]
        # Pairs are in item order here, so equal scores never take their order from the outcome.
        return user, relevant, metrics.ranks(user, self.score[first])

    def mean(self, values: Floats) -> Tally:
        return Tally.of(*units_of(self.log, self.rows), self.weight * values, self.weight)


@dataclass(frozen=True)
class Measure:
    base: str
    k: int = 0

    @classmethod
    def named(cls, name: str) -> Measure:
        base, at, k = name.strip().lower().replace("-", "_").partition("@")
        base = _ALIASES.get(base, base)
        if base in AT_K:
            if at and not (k.isdecimal() and 0 < int(k) <= 100_000):
                raise InputError(f"In {name!r}, the length after @ must be a whole number, as in {base}@10.")
            return cls(base, int(k or 10))
        if at or base not in NAMES:
            raise unknown_name("metric", name, NAMES)
        return cls(base)

    def __str__(self) -> str:
        return f"{self.base}@{self.k}" if self.k else self.base

    @property
    def is_error(self) -> bool:
        """Whether less is better. Errors need scores on the outcome's scale; the others only their order."""
        return self.base in POINTWISE or self.base == "calibration"

    @property
    def is_per_user(self) -> bool:
        return bool(self.k) or self.base == "user_auc"

    def check(self, log: Log) -> None:
        if self.base == "log_loss" and log.feedback == "ratings":
            raise InputError("Log loss is for clicks. Use mse, or turn ratings into clicks with --threshold.")
        if log.anonymous and self.is_per_user:
            raise InputError(f"{self} ranks each user's items, but the log has no users. Use auc.")

    def tally(self, scored: Scored) -> Tally:
        """The weighted mean over rows, or for a metric of lists the plain mean over users."""
        outcome, users = scored.rows.outcome, len(scored.log.users)
        if scored.seen is not None and self.is_error:  # the click that the score implies in that slot
            scored = replace(scored, score=scored.score * scored.seen)
        elif scored.seen is not None and not self.k:  # a click in a slot that few see stands for several
            scored = scored.weighted(scored.weight / np.where(scored.relevant, scored.seen, 1))
        if self.base in POINTWISE:
            return scored.mean(POINTWISE[self.base](outcome, scored.score))
        if self.base == "calibration":
            return scored.mean(metrics.calibration_error(outcome, scored.score, scored.weight))
        if self.base == "auc":
            return _auc(scored)
        if self.base == "user_auc":
            placed = metrics.placements(scored.relevant, scored.score, scored.weight, scored.rows.user)
            counted = scored.weight * scored.relevant * ~np.isnan(placed)
            each = Tally.of(scored.rows.user, users, counted * np.nan_to_num(placed), counted)
            return Tally(
                each.top / np.where(each.bottom > 0, each.bottom, 1), (each.bottom > 0).astype(float)
            )
        user, relevant, rank = scored.lists
        values = AT_K[self.base](user, relevant, rank, self.k, users)
        counts = ~np.isnan(values) & (np.bincount(user, minlength=users) > 0)
        return Tally(np.where(counts, values, 0), counts.astype(float))

    def per_positive(self, scored: Scored) -> Tally:
        """Σ w·gain(rank) / Σ w over relevant rows: a list metric that weights can debias (Yang et al. 2018)."""
        assert scored.rank is not None
        gain = metrics.discount(scored.rank, self.k) if "dcg" in self.base else scored.rank <= self.k
        return scored.weighted(scored.weight * scored.relevant).mean(gain)


def _auc(scored: Scored) -> Tally:
    """Terms whose mean is the AUC and whose spread is DeLong's."""
    relevant, weight = scored.relevant, scored.weight
    if not (weight[relevant].any() and weight[~relevant].any()):
        return scored.weighted(0 * weight).mean(weight)
    placed = metrics.placements(relevant, scored.score, weight)
    share = weight[relevant].sum() / weight.sum()
    auc = np.average(placed[relevant], weights=weight[relevant])
    return scored.mean(auc + (placed - auc) / np.where(relevant, share, 1 - share))

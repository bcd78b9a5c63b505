"""Estimates for all pairs from a biased log's rows: which estimators are sound for which metric."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evenhand.arrays import Floats, Ints, sums_by
from evenhand.data.levels import level_edges, level_of
from evenhand.data.log import Log
from evenhand.data.rows import Rows
from evenhand.evaluation import estimators, metrics
from evenhand.evaluation.intervals import Tally, Unseen, units_of
from evenhand.evaluation.metric import POINTWISE, Loss, Metric, Scored
from evenhand.evaluation.outcomes import OutcomeModel
from evenhand.evaluation.sources import Scores
from evenhand.executor import in_pieces
from evenhand.propensity import Propensities

DRAWN_PAIRS = 400_000  # stand in for all pairs in the doubly robust sum
RESIDUAL_POINTS = 8  # quantiles that stand for the residuals; the weights correct what they miss


@dataclass(frozen=True)
class Weighted:
    log: Log
    propensities: Propensities
    seed: int

    @cached_property
    def chance(self) -> Floats:
        return self.propensities.chance(self.log.rows).astype(np.float64)

    @cached_property
    def unit(self) -> Ints:
        return np.asarray(units_of(self.log, self.log.rows)[0], np.intp)  # or each sum would widen it again

    @cached_property
    def sizes(self) -> Floats:
        """Every impression could have shown any item; every user could have rated each item once."""
        units = units_of(self.log, self.log.rows)[1]
        if self.log.schema.pairs_recur:
            return np.bincount(self.unit, minlength=units) * float(len(self.log.items))
        return np.full(units, len(self.log.users) * len(self.log.items) / units)

    @property
    def has_scale(self) -> bool:
        """Whether the chances are real probabilities, and not just in proportion to them."""
        if self.log.schema.has_impressions:
            return self.propensities.source in ("logged", "popularity")
        return self.log.schema.has_ratings

    def tallies(self, metric: Metric, scored: Scored, source: Scores, wanted: set[str]) -> dict[str, Tally]:
        if metric.base in POINTWISE:
            value = POINTWISE[metric.base](scored.rows.outcome, scored.score)
            unseen = scored.one_more_rare_outcome(POINTWISE[metric.base], 1 / self.chance)
        elif metric.base in ("precision", "dcg") and scored.rank is not None and self.log.schema.has_ratings:
            value = len(self.log.items) * scored.relevant * _gain(metric, scored.rank)
            weight = scored.weighted(1 / self.chance).typical_weight(scored.relevant)
            unseen = Unseen(0.0, len(self.log.items) * weight * float(_gain(metric, np.ones(1))[0]))
        elif metric.takes_weights(scored.rank is not None):
            return {"snips": metric.tally(scored.debiased(self.chance))}
        else:
            return {}
        snips = estimators.snips(value, self.chance, self.unit, len(self.sizes))
        if not self.has_scale:
            return {"snips": self._with_sample_noise(snips, value).allowing(unseen)}
        rows = value, self.chance, self.unit, self.sizes
        plain = {
            "ips": estimators.ips(*rows),
            "snips": snips,
            "clipped": estimators.clipped(*rows, self.propensities.floor),
        }
        result = {name: self._with_sample_noise(tally, value) for name, tally in plain.items()}
        # dr would move items into slots where the log never had them, with no weights to correct that.
        if "dr" in wanted and not source.uses_own_curve:
            observed, totals = (
                self._imputed_lists(metric, scored) if metric.k else self._imputed(metric, scored, source)
            )
            result["dr"] = self._with_sample_noise(
                estimators.doubly_robust(*rows, observed, totals), value - observed
            )
        return {name: tally.allowing(unseen) for name, tally in result.items()}

    def _with_sample_noise(self, tally: Tally, value: Floats) -> Tally:
        """Naive Bayes weights carry the noise of the random sample's shares, so the interval must too."""
        log = self.log
        if self.propensities.source != "naive_bayes" or log.random is None:
            return tally
        edges = level_edges(log.subsample.outcome)
        level = level_of(log.rows.outcome, edges)
        means = np.bincount(level, value, len(edges) + 1) / np.maximum(
            np.bincount(level, minlength=len(edges) + 1), 1
        )
        each = means[level_of(log.random.outcome, edges)]
        return replace(tally, borrowed=estimators.naive(each, *units_of(log, log.random)).influence)

    def _model(self, target: Floats) -> OutcomeModel:
        return OutcomeModel.fit(self.log, target, np.maximum(self.chance, self.propensities.floor), self.seed)

    @cached_property
    def _outcomes(self) -> OutcomeModel:
        return self._model(self.log.rows.outcome)

    @cached_property
    def _predicted(self) -> Floats:
        return self._outcomes.predict(self.log.rows)

    @cached_property
    def _drawn(self) -> tuple[Rows, Ints]:
        """The same number of pairs for each unit, drawn evenly, and their units."""
        rows, units, items = self.log.rows, len(self.sizes), len(self.log.items)
        rng, each = np.random.default_rng(self.seed), int(np.clip(DRAWN_PAIRS // units, 1, items))
        unit = np.arange(units, dtype=np.int32).repeat(each)
        item = ((rng.random(units)[:, None] + np.arange(each)) * (items / each)).astype(np.int32).ravel()
        like = np.zeros(units, np.int64)
        if (
            self.log.schema.pairs_recur
            or rows.position is not None
            or rows.context is not None
            or units != len(self.log.users)
        ):
            order = rng.permutation(len(rows))
            like[self.unit[order]] = (
                order  # each drawn pair borrows the slot and context of one of its unit's rows
            )
        drawn = replace(rows.take(like[unit]), item=item)
        return replace(drawn, user=unit) if units == len(self.log.users) else drawn, unit

    def _imputed(self, metric: Metric, scored: Scored, source: Scores) -> tuple[Floats, Floats]:
        loss, rows, (drawn, unit) = POINTWISE[metric.base], self.log.rows, self._drawn
        if source.covers_all_pairs:
            expected, guesses = self._expected(loss), self._outcomes
            observed = in_pieces(expected, self._predicted, scored.score)
            elsewhere = in_pieces(expected, guesses.predict(drawn), source.expected(drawn))
        else:  # with no scores for unobserved pairs, the loss itself is what gets imputed
            guesses = self._model(loss(rows.outcome, scored.score))
            observed, elsewhere = guesses.predict(rows), guesses.predict(drawn)
        return observed, np.bincount(unit, elsewhere) / np.bincount(unit) * self.sizes

    def _expected(self, loss: Loss) -> Loss:
        """The loss of a score, averaged over the outcomes that the model finds likely."""
        low, high = self.log.scale
        if not self.log.schema.has_ratings:
            return lambda mean, score: (
                (p := mean.clip(0, 1)) * loss(p * 0 + 1, score) + (1 - p) * loss(p * 0, score)
            )
        some = slice(None, None, 1 + len(self.log) // 100_000)
        rows = self.log.rows.take(np.arange(len(self.log))[some])
        points = (np.arange(RESIDUAL_POINTS) + 0.5) / RESIDUAL_POINTS
        weights = 1 / np.maximum(self.chance[some], self.propensities.floor)
        residuals = np.quantile(
            rows.outcome - self._outcomes.predict(rows), points, weights=weights, method="inverted_cdf"
        )
        return lambda mean, score: (
            sum((loss((mean + r).clip(low, high), score) for r in residuals), 0 * mean) / len(residuals)
        )

    def _imputed_lists(self, metric: Metric, scored: Scored) -> tuple[Floats, Floats]:
        assert scored.rank is not None
        assert scored.listed is not None
        guesses, items = self._model(scored.relevant.astype(np.float32)), len(self.log.items)
        user, item, rank = (column.to_numpy() for column in scored.listed.select("user", "item", "rank"))
        listed = Rows(user, item, rank).take(item >= 0)
        everywhere = items * guesses.predict(listed).clip(0, 1) * _gain(metric, listed.outcome)
        totals = sums_by(listed.user, everywhere, len(self.log.users))
        observed = items * guesses.predict(self.log.rows).clip(0, 1) * _gain(metric, scored.rank)
        if len(totals) != len(self.sizes):  # the units are rows, not users, so they share the total evenly
            totals = np.full(len(self.sizes), totals.sum() / len(self.sizes))
        return observed, totals


def _gain(metric: Metric, rank: Floats) -> Floats:
    return metrics.discount(rank, metric.k) if metric.base == "dcg" else (rank <= metric.k) / metric.k

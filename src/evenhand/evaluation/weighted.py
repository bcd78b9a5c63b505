"""Estimates for all pairs from a biased log's rows: which estimators are sound for which metric."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evenhand.arrays import Floats, Ints, Mask, sums_by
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

    @cached_property
    def covered(self) -> float:
        """The share of all pairs that the weights stand for. With right chances it is about 1."""
        return float((1 / self.chance).sum() / self.sizes.sum())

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
            # Scaled to stand for all pairs, or in a part of a log the correction would be only partly made.
            chance = self.chance * self.covered
            robust = estimators.doubly_robust(value, chance, self.unit, self.sizes, observed, totals)
            result["dr"] = self._with_sample_noise(robust, value - observed)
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
        """The imputed loss of each row, and each unit's sum of it over all its pairs."""
        loss = POINTWISE[metric.base]
        rows = self.log.rows
        drawn, unit = self._drawn
        if source.covers_all_pairs:
            expected = self._expected(loss, scored.score)
            observed = in_pieces(expected, self._predicted, scored.score)
            elsewhere = in_pieces(expected, self._outcomes.predict(drawn), source.expected(drawn))
        else:  # with no scores for unobserved pairs, the loss itself is what gets imputed
            guesses = self._model(loss(rows.outcome, scored.score))
            observed = guesses.predict(rows)
            elsewhere = guesses.predict(drawn)
        counts = self._like_the_rows(drawn, source)
        sums = np.bincount(unit, elsewhere * counts)
        pairs = np.bincount(unit, counts)
        means = np.where(pairs > 0, sums / np.maximum(pairs, 1), sums.sum() / pairs.sum())
        return observed, means * self.sizes

    def _like_the_rows(self, drawn: Rows, source: Scores) -> Mask:
        """Held-out ratings cannot correct what is imputed for training pairs, whose scores were fitted to them."""
        if not self.log.schema.pairs_recur and not source.trained_on(self._subsample[0]).rows.any():
            is_new = ~source.trained_on(drawn).rows
            if is_new.any():
                return is_new
        return np.ones(len(drawn), bool)

    @cached_property
    def _subsample(self) -> tuple[Rows, Ints]:
        """Enough rows to fit a few numbers on, and their places."""
        some = np.arange(0, len(self.log), 1 + len(self.log) // 100_000)
        return self.log.rows.take(some), some

    def _expected(self, loss: Loss, scores: Floats) -> Loss:
        """From the outcome model's guess and a score, that score's loss over the outcomes that are likely.

        A rating is predicted from both. The guess is learned from the test rows alone, so by itself it would
        take whatever more the judged model knows for an error.
        """
        low, high = self.log.scale
        if not self.log.schema.has_ratings:
            return lambda mean, score: (
                (p := mean.clip(0, 1)) * loss(p * 0 + 1, score) + (1 - p) * loss(p * 0, score)
            )
        rows, some = self._subsample
        weights = 1 / np.maximum(self.chance[some], self.propensities.floor)
        design = np.column_stack([np.ones(len(rows)), self._predicted[some], scores[some]])
        slopes = _regressed(design, rows.outcome, weights)
        points = (np.arange(RESIDUAL_POINTS) + 0.5) / RESIDUAL_POINTS
        residuals = np.quantile(
            rows.outcome - design @ slopes, points, weights=weights, method="inverted_cdf"
        )

        def expected(guess: Floats, score: Floats) -> Floats:
            mean = slopes[0] + slopes[1] * guess + slopes[2] * score
            losses = (loss((mean + one).clip(low, high), score) for one in residuals)
            return sum(losses, 0 * mean) / len(residuals)

        return expected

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


def _regressed(design: Floats, outcome: Floats, weights: Floats) -> Floats:
    """Weighted least squares, whose first column is the constant. The other slopes are held within 0 to 1."""
    from scipy.optimize import lsq_linear

    root = np.sqrt(weights / weights.sum())
    bounds = [-np.inf, 0, 0], [np.inf, 1, 1]
    return lsq_linear(design * root[:, None], outcome * root, bounds, method="bvls").x


def _gain(metric: Metric, rank: Floats) -> Floats:
    return metrics.discount(rank, metric.k) if metric.base == "dcg" else (rank <= metric.k) / metric.k

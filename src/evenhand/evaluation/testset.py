"""Which rows may judge a model, and every sound estimate from them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from evenhand.arrays import Floats, Ints, Mask
from evenhand.data.csr import among
from evenhand.data.log import Log
from evenhand.data.splits import part_of
from evenhand.errors import InputError
from evenhand.evaluation.bylist import FAVOURS_LOGGED_ORDER, LOGGED_ORDER
from evenhand.evaluation.claims import Examination, allowing_for_any_curve, allowing_for_curve
from evenhand.evaluation.intervals import Interval, Tally, units_of
from evenhand.evaluation.metric import UNSCORED, Metric, Scored
from evenhand.evaluation.queries import as_searches, lists_without, unjudged_ahead, unjudged_in_words
from evenhand.evaluation.results import Estimate, Evaluation
from evenhand.evaluation.sources import ModelScores, Scores, TableScores
from evenhand.evaluation.toplists import covered_items, ranks_in
from evenhand.evaluation.weighted import Weighted
from evenhand.io.outcomes import holds_judgements
from evenhand.model.prepared import PreparedLog
from evenhand.propensity import PropensityChoice, effective_size
from evenhand.propensity.weights import GUESSED


@dataclass(frozen=True)
class EvaluationOptions:
    sources: list[Scores]
    estimators: set[str]
    threshold: float
    candidates: str
    propensity: PropensityChoice
    clip: float | None
    seed: int
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


class TestSet:
    """The log's rows or the random sample's, less those that a model was trained on."""

    __test__ = False  # its name is no reason for pytest to collect it

    def __init__(self, options: EvaluationOptions, data: PreparedLog, is_random_sample: bool) -> None:
        self.options, self.data, self.is_random_sample = options, data, is_random_sample
        self.name, log = "random sample" if is_random_sample else "log", data.log.local()
        self.log = replace(log, rows=log.random) if is_random_sample and log.random else log
        overlaps = [source.trained_on(self.log.rows) for source in options.sources]
        used = np.logical_or.reduce([one.rows for one in overlaps])
        self.held_out: bool | None = all(one.is_certain for one in overlaps) or None
        self._all_rows, self._kept = self.log.rows, ~used
        like = ""
        if any(one.by_pair for one in overlaps):
            like = ", or that have the same user and item and no time to show that they are new"
        if used.all():
            self.held_out, self._kept = False, used
            options.note(
                f"The {self.name} holds only rows that the model was trained on{like}, so figures from them "
                "flatter it. Evaluate on new rows, or split the log before fitting."
            )
        elif used.any():
            options.note(
                f"Left out {used.sum():,} rows of the {self.name} that the model was trained on{like}."
            )
            self.log = part_of(self.log, ~used)
        if self.held_out is None:
            self._note_doubts()
        self.scores = [source.score(self._all_rows)[self._kept] for source in options.sources]
        self._weighted: dict[Log, Weighted] = {}

    def _note_doubts(self) -> None:
        """Say why it is not known whether the rows are held out."""
        if all(isinstance(source, ModelScores) for source in self.options.sources):
            self.options.note(
                f"It is not known whether the rows of the {self.name} are held out. If they are training rows, "
                "the figures flatter the model. Rows with the same columns and later times would settle it."
            )
        elif self.is_random_sample and not self.log.anonymous:
            shared = among(self.log.rows.pair_keys(), np.sort(self.data.rows.pair_keys())).sum()
            if shared:
                self.options.note(
                    f"The log also has the user and item of {shared:,} of the {len(self.log):,} random rows. "
                    "If the scores were learned from the log, those rows are not held out."
                )

    @cached_property
    def is_scored(self) -> bool:
        """Whether most of the rows have a score."""
        return all(np.isnan(score).mean() <= 0.5 for score in self.scores)

    @property
    def ranks_all(self) -> bool:
        """Whether lists are chosen from all scored items, rather than from each user's rows."""
        if self._is_by_query:
            return self._counts_unjudged
        if self.log.anonymous and self.log.rows.list is not None:
            return False  # only scores by query say which other results a list had
        if self._is_sample_of_positives:  # it has no negatives to be ranked against
            return True
        if self.options.candidates != "auto":
            return self.options.candidates == "all" and not self.is_random_sample
        listed = all(source.ranks_unobserved for source in self.options.sources)
        return not self.is_random_sample and (
            self.log.schema.has_only_positives or (self.log.schema.has_ratings and listed)
        )

    @property
    def _is_by_query(self) -> bool:
        """Scores for different queries cannot be compared, so then each query is a list, even where there are users."""
        return self.log.rows.list is not None and any(source.is_by_query for source in self.options.sources)

    def _judges_by_query(self, metric: Metric) -> bool:
        if not self._is_by_query:
            return False
        if self.log.schema.has_only_positives:  # they can be ranked only against unjudged results
            return bool(metric.k) and self._counts_unjudged
        return bool(metric.k) or metric.base == "list_auc"

    @cached_property
    def _counts_unjudged(self) -> bool:
        # Among rows that are all relevant, any order would be perfect.
        are_all_relevant = bool((self.log.rows.outcome >= self.options.threshold).all())
        if self.options.candidates == "auto" or self.is_random_sample:
            return are_all_relevant
        return self.options.candidates == "all"

    @cached_property
    def _by_query(self) -> list[Scored]:
        """Each source's order of each query's results."""
        log = as_searches(self.log)
        sides = []
        for source, merit in zip(self.options.sources, self._for_order(self._merits), strict=True):
            scored = Scored.of(log, log.rows, merit, self.options.threshold)
            sides.append(replace(scored, ahead=self._unjudged_ahead(source, merit)))
            if isinstance(source, TableScores) and source.is_by_query:
                self._note_unmatched_queries(source, scored)
        return sides

    def _unjudged_ahead(self, source: Scores, merit: Floats) -> Ints | None:
        none = np.zeros(len(merit), np.int64) if self._counts_unjudged else None
        if not isinstance(source, TableScores) or not source.is_by_query:
            return none
        unjudged = source.unjudged(self._all_rows)
        if unjudged.is_empty():
            return none
        self.options.note(unjudged_in_words(len(unjudged), source.where, are_counted=self._counts_unjudged))
        if not self._counts_unjudged:
            return None
        if not all(one.is_by_query for one in self.options.sources):
            raise InputError(
                f"The unjudged results in {source.where} would count against it, but its rival ranks only the log's "
                "rows. Give the rival as a table of scores by query too, such as `recommend --candidates` writes."
            )
        return unjudged_ahead(self.log.rows, merit, unjudged)

    def _note_unmatched_queries(self, source: TableScores, scored: Scored) -> None:
        if source.unknown_queries:
            self.options.note(
                f"The log lacks {source.unknown_queries:,} of the queries in {source.where}, so those are left out."
            )
        if unanswered := lists_without(scored.rows, scored.score > UNSCORED):
            self.options.note(
                f"In {unanswered:,} of the {self.name}'s queries, no row has a score in {source.where}. "
                "Those queries earn nothing."
            )

    def _note_lists(self, scored: Scored) -> None:
        """Say what the figures of lists leave out."""
        if scored.ahead is not None or self.is_random_sample:
            return
        if holds_judgements(self.log) and (hopeless := lists_without(scored.rows, scored.relevant)):
            self.options.note(
                f"No result is relevant in {hopeless:,} of the log's queries. A query with nothing to find is left "
                "out of ndcg, mrr and recall, where trec_eval counts it as 0."
            )
        if self._is_by_query:
            return
        if self.log.anonymous and self.options.candidates == "all":
            self.options.note("The scores name no queries, so each list is ranked among its logged results.")
        for note in self._dropped_from_users_lists:
            self.options.note(note)

    @cached_property
    def _dropped_from_users_lists(self) -> list[str]:
        if self.log.anonymous:
            return []
        tables = [
            one for one in self.options.sources if isinstance(one, TableScores) and one.ranks_unobserved
        ]
        counts = {table.where: len(table.unjudged(self._all_rows)) for table in tables}
        return [
            unjudged_in_words(count, where, are_counted=False) for where, count in counts.items() if count
        ]

    @property
    def _is_sample_of_positives(self) -> bool:
        return self.is_random_sample and self.data.log.sample_has_only_positives

    @cached_property
    def _with_errors(self) -> tuple[Log, list[Floats]] | None:
        """The rows that have a score and what each source expects of them, unless most have none."""
        expected = [source.expected(self._all_rows)[self._kept] for source in self.options.sources]
        if any(source.uses_own_curve for source in self.options.sources):
            self.options.note("This log does not show its position curve, so errors use the model's own.")
        has = np.logical_and.reduce([~np.isnan(score) for score in expected])
        if has.all():
            return self.log, expected
        enough = has.mean() >= 0.5
        verdict = "errors leave them out" if enough else "that is too many to take errors from"
        self.options.note(
            f"{(~has).sum():,} of the {len(has):,} rows of the {self.name} have no score; {verdict}."
        )
        return (part_of(self.log, has), [score[has] for score in expected]) if enough else None

    @cached_property
    def _merits(self) -> list[Floats]:
        """What each source orders a user's list by."""
        return [
            source.merit(self._all_rows)[self._kept] if source.reorders else score
            for source, score in zip(self.options.sources, self.scores, strict=True)
        ]

    def _for_order(self, scores: list[Floats]) -> list[Floats]:
        """Dropping rows with no score would reward a model for leaving out what it would miss."""
        if missing := max(int(np.isnan(score).sum()) for score in scores):
            self.options.note(
                f"{missing:,} of the {len(self.log):,} rows of the {self.name} have no score, "
                "so they count as not recommended."
            )
        return [np.where(np.isnan(score), UNSCORED, score) for score in scores]

    def protocol(self) -> dict[str, Any]:
        split = {True: "held out", False: "training rows", None: "not known"}[self.held_out]
        sources = {one.propensities.source for one in self._weighted.values()}
        candidates = "all" if self.ranks_all else "logged"
        return {
            "rows": len(self.log),
            "split": split,
            "candidates": candidates,
            "propensities": min(sources, default=None),
        }

    def add_estimates(self, metric: Metric, cohorts: dict[str, Mask], result: Evaluation) -> None:
        sides = list(self._scored(metric))
        if not sides:
            return
        tallies, *rival = (
            self._tallies(metric, *side) for side in zip(sides, self.options.sources, strict=True)
        )
        scored, source = sides[0], self.options.sources[0]
        if metric.k and scored.rank is None:
            self._note_lists(scored)
        if not rival and metric.is_per_list(scored.log) and scored.rows.position is not None:
            ahead = None if scored.ahead is None else np.zeros_like(scored.ahead)
            logged = replace(scored, score=-1.0 * scored.rows.position, ahead=ahead)
            sides.append(logged)
            rival = [self._tallies(metric, logged, source)]
            result.protocol["against"] = LOGGED_ORDER
            if not self.data.examination_by_slot:
                self.options.note(FAVOURS_LOGGED_ORDER)
        for name, tally in tallies.items():
            result.estimates.append(self._estimate(metric, name, metric.interval(tally), scored))
            if rival and name in rival[0]:
                difference = self._with_doubt_of_curve(tally.minus(rival[0][name]), metric, name, sides)
                result.differences.append(self._estimate(metric, name, difference, scored))
        for cohort, users in cohorts.items():
            theirs = users[scored.rows.user]
            if theirs.any():
                # These two compare rows with each other, so they must be worked out afresh.
                afresh = metric.base in ("auc", "calibration")
                own = self._tallies(metric, scored.weighted(theirs), source) if afresh else tallies
                unit, units = units_of(scored.log, scored.rows)
                for name, tally in own.items():
                    within = users if len(tally.top) == len(users) else np.bincount(unit, theirs, units) > 0
                    estimate = self._estimate(
                        metric, name, metric.interval(tally.among(within)), scored, theirs
                    )
                    result.slices.append(replace(estimate, cohort=cohort))

    def _with_doubt_of_curve(
        self, difference: Interval, metric: Metric, estimator: str, sides: list[Scored]
    ) -> Interval:
        """A difference must hold under every position curve that the log allows."""
        position = sides[0].rows.position
        if position is None or estimator not in ("position", "naive") or (curve := self.data.curve) is None:
            return difference

        def difference_under(examination: Examination) -> Interval:
            by_row = np.array(examination)[position]
            own, rival = (metric.tally(replace(side, examination=by_row)) for side in sides)
            return own.minus(rival)

        if estimator == "position":
            return allowing_for_curve(difference, difference_under, curve)
        if metric.is_per_user and not curve.identified and "propensity" not in self.log.columns:
            return allowing_for_any_curve(difference, difference_under, self.log)
        return difference

    def _scored(self, metric: Metric) -> Iterator[Scored]:
        rows, threshold = self.log.rows, self.options.threshold
        if self._judges_by_query(metric):
            yield from self._by_query
        elif metric.k and self.ranks_all and not metric.is_per_list(self.log):
            offered = covered_items(self._all_rows) if self._is_sample_of_positives else None
            for source, score in zip(self.options.sources, self.scores, strict=True):
                listed = source.lists(metric.k, offered, unseen=self.held_out is not False)
                rank = ranks_in(listed, rows.user, rows.item)
                yield replace(Scored.of(self.log, rows, score, threshold), rank=rank, listed=listed)
        elif self.log.schema.has_only_positives and (
            not self.is_random_sample or self._is_sample_of_positives
        ):
            return
        elif not metric.is_error:
            scores = self._for_order(self._merits if metric.is_per_user else self.scores)
            yield from (Scored.of(self.log, rows, score, threshold) for score in scores)
        elif self._with_errors:
            log, scores = self._with_errors
            yield from (Scored.of(log, log.rows, score, threshold) for score in scores)

    def _weights(self, log: Log) -> Weighted:
        if log not in self._weighted:
            options = self.options
            self._weighted[log] = made = Weighted(
                log, self.data.part(log).propensities(options.propensity, options.clip), options.seed
            )
            covered = made.covered
            if made.propensities.evidence == "estimated propensities":
                options.note(GUESSED)
            if made.has_scale and not 0.8 < covered < 1.25:
                options.note(
                    f"The weights stand for {covered:.0%} of all pairs, not 100%: some pairs can never be logged, "
                    "or this is only part of a log. ips and clipped are off by that much; snips and dr allow for it."
                )
        return self._weighted[log]

    def _tallies(self, metric: Metric, scored: Scored, source: Scores) -> dict[str, Tally]:
        wanted = self.options.estimators
        tallies = {"direct" if self.is_random_sample else "naive": metric.tally(scored)}
        if "position" in wanted and scored.rows.position is not None and self.data.examination_by_slot:
            tallies["position"] = metric.tally(
                replace(scored, examination=self.data.examination(scored.rows))
            )
            if self.data.curve and self.data.curve.smoothing:
                self.options.note(self.data.curve.smoothing)
        # A search's results were never meant for other queries, so there are no other pairs to stand for.
        is_search = self.log.anonymous and "list" in self.log.columns and self.options.propensity == "auto"
        if metric.is_per_list(scored.log) or (is_search and "propensity" not in self.log.columns):
            wanted = wanted & {"direct", "naive", "position"}
        sound = not metric.k or (scored.rank is not None and source.ranks_unobserved)
        if sound and not self.is_random_sample and wanted - {"direct", "naive", "position"}:
            tallies |= self._weights(scored.log).tallies(metric, scored, source, wanted)
        return {
            name: tally for name, tally in tallies.items() if name in wanted and not np.isnan(tally.value)
        }

    def _estimate(
        self,
        metric: Metric,
        name: str,
        interval: Interval,
        scored: Scored,
        which: Mask | slice = slice(None),
    ) -> Estimate:
        rows = len(scored.score[which])
        evidence: Any = "random sample" if self.is_random_sample else "biased log"
        size, clipped = float(rows), 0.0
        if name == "position":
            evidence = evidence if self.is_random_sample else "estimated propensities"
            size = float(self.data.examination(scored.rows)[which].sum())  # the rows that were looked at
        elif name not in ("direct", "naive"):
            weighted = self._weights(scored.log)
            chance, floor = weighted.chance[which], weighted.propensities.floor if name == "clipped" else 0
            evidence, clipped = weighted.propensities.evidence, float(np.mean(chance < floor))
            size = effective_size(1 / np.maximum(chance, floor))
        return Estimate(
            interval.value,
            interval.low,
            interval.high,
            str(metric),
            name,
            evidence,
            rows,
            size,
            clipped,
            self.held_out,
        )

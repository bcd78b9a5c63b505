"""How good the lists are, beside those that a user would otherwise make."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from evenhand.arrays import Floats
from evenhand.evaluation.bylist import LOGGED_ORDER
from evenhand.evaluation.claims import Against, Claim
from evenhand.evaluation.intervals import Interval
from evenhand.evaluation.metric import Metric
from evenhand.methods.compose.choice import LikingAndChoice, Merit
from evenhand.model.blueprint import Blueprint
from evenhand.model.model import Model
from evenhand.model.prepared import PreparedLog
from evenhand.progress import listening
from evenhand.rerank.reranking import Reranking
from evenhand.scoring.batch import BatchScorer
from evenhand.selection.choosing import MODEL, Selection
from evenhand.selection.ensembles import Ensemble
from evenhand.selection.entrants import POPULAR
from evenhand.selection.ordering import reference_lifts
from evenhand.selection.refitting import refitted
from evenhand.selection.validation.base import K, Validation
from evenhand.selection.validation.folds import Fold
from evenhand.selection.validation.ranking import RankingValidation
from evenhand.selection.views import Concordance, View

RATING_ALONE = "predicted rating alone"


@dataclass(frozen=True)
class ListComparison:
    """For each way of making lists, a figure as the rows were logged and a debiased one. More is better."""

    logged_metric: str | None
    debiased_metric: str | None
    figures: dict[str, tuple[Interval | None, Interval | None]]
    claims: tuple[Claim, ...]
    goes_by_debiased: bool  # which of the two figures the claims rest on
    grounds: str  # their metric and rows, in words

    @classmethod
    def of(cls, logged: View | None, debiased: View | None, judge: View) -> ListComparison | None:
        """`judge` is the view that the claims go by. None if no held row can tell lists apart."""
        claims = judge.claims()
        if not claims:
            return None
        labels = [label for view in (logged, debiased) if view for label in view.predictions]
        labels.sort(key=lambda label: label == MODEL)
        figures = {label: (_figure(logged, label), _figure(debiased, label)) for label in labels}
        return cls(
            logged_metric=logged.metric if logged else None,
            debiased_metric=debiased.metric if debiased else None,
            figures=figures,
            claims=tuple(claims),
            goes_by_debiased=judge is debiased,
            grounds=f"{judge.metric} on {judge.validation.rows_in_words}",
        )

    @property
    def over_popular(self) -> Interval | None:
        return self._gain("popular")

    @property
    def over_logged_order(self) -> Interval | None:
        """Where the log has lists and no users."""
        return self._gain("logged order")

    def _gain(self, against: Against) -> Interval | None:
        return next((claim.gain for claim in self.claims if claim.against == against), None)

    def to_dict(self) -> dict[str, Any]:
        rows = [
            {"method": name, "logged": logged and asdict(logged), "debiased": debiased and asdict(debiased)}
            for name, (logged, debiased) in self.figures.items()
        ]
        return {
            "logged_metric": self.logged_metric,
            "debiased_metric": self.debiased_metric,
            "figures": rows,
            "grounds": self.grounds,
            "baseline": self.claims[-1].rival_value,
            "over_popular": self.over_popular and asdict(self.over_popular),
            "over_logged_order": self.over_logged_order and asdict(self.over_logged_order),
        }


def _figure(view: View | None, label: str) -> Interval | None:
    return view.figure(label) if view else None


@dataclass(frozen=True)
class ListJudge:
    """Compares the lists of the model that will be saved."""

    selection: Selection
    reranking: Reranking
    picks: Selection | None = None  # of the model of what people pick, if one was fitted
    merit: Merit | None = None  # how that model orders the lists, if it does

    def comparison(self, final: BatchScorer, data: PreparedLog) -> ListComparison | None:
        """`final` is the chosen model, fitted on `data`."""
        validation = self.selection.validation
        if validation.split.converts or (validation.log.anonymous and validation.held.list is None):
            return None
        with listening(None):
            if validation.log.anonymous:
                return self._of_logged_lists()
            if isinstance(validation, RankingValidation):
                return self._from_ranks(validation)
            return self._from_scores(final, data)

    def _from_ranks(self, validation: RankingValidation) -> ListComparison | None:
        """The trials were judged by their lists, so their own predictions serve."""
        if not validation.is_on_sample:
            return _on_catalogue_of_log(validation, self._as_saved(validation, self.selection.orders()))
        by_ndcg = replace(validation, metric=Metric("ndcg", min(K, validation.metric.k)))
        return self._beside_log(View(by_ndcg, self._as_saved(by_ndcg, self.selection.orders())))

    def _from_scores(self, final: BatchScorer, data: PreparedLog) -> ListComparison | None:
        """The trials made no lists, so those are judged by the best evidence that there is."""
        validation = self.selection.validation
        if validation.is_on_sample and self._is_served_differently:
            return self._beside_log(self._sample_in_served_lists())
        if validation.is_on_sample:
            return self._beside_log(self._concordance(final, data))
        if validation.log.schema.has_impressions:
            return self._among_shown()
        if self.picks is None:
            return None
        return _on_catalogue_of_log(self.picks.validation, self._ranks_of_another_fit(self.picks))

    def _beside_log(self, on_sample: View) -> ListComparison | None:
        """The claims go by the random sample. The log's own figures are shown too, if there are any."""
        on_log = None
        if self.picks is not None:
            on_log = _as_logged(self.picks.validation, self._ranks_of_another_fit(self.picks))
        return ListComparison.of(on_log, on_sample, on_sample)

    @property
    def _is_served_differently(self) -> bool:
        """Whether the saved model does more to a list than its trials did: it re-ranks, or counts dislikes."""
        passed_over = self.selection.validation.log.passed_over
        has_dislikes = passed_over is not None and np.isfinite(passed_over.outcome).any()
        return self.reranking.is_active or bool(has_dislikes)

    def _as_saved(self, validation: Validation, predictions: Mapping[str, Floats]) -> dict[str, Floats]:
        """The trials' predictions, with those of `MODEL` made afresh if they are not the saved model's."""
        if not self._is_served_differently:
            return dict(predictions)
        served = []
        for fold in validation.folds:
            scorer = self._with_choice(self._refitted(self.selection.chosen, fold.train), fold)
            served.append(self._as_served(scorer, validation, fold))
        return {**predictions, MODEL: validation.split.gathered(served)}

    def _as_served(self, scorer: BatchScorer, validation: Validation, fold: Fold) -> Floats:
        """Predictions through `recommend`. `scorer` was fitted on the fold's training rows."""
        model = Model.of(fold.train.log, scorer, "", {}, Blueprint([]), used_sample=False, order_only=True)
        return validation.predict_as_served(model.reranked(**self.reranking.given()), fold)

    def _refitted(self, label: str, data: PreparedLog) -> BatchScorer:
        return refitted(self.selection, label, data, is_final=False)

    def _with_choice(self, liking: BatchScorer, fold: Fold) -> BatchScorer:
        if self.picks is None or self.merit is None:
            return liking
        choice = refitted(self.picks, self.picks.chosen, fold.train.with_random(None), is_final=False)
        return LikingAndChoice(liking, choice, self.merit)

    def _of_logged_lists(self) -> ListComparison | None:
        """With no users, each logged list is put in order afresh."""
        validation = replace(self.selection.validation, metric=Metric("ndcg", K), propensity=None)
        if not validation.is_on_sample:
            validation = replace(validation, evidence="biased log")
        orders = {label: _on_one_scale(order, validation) for label, order in self.selection.orders().items()}
        orders = self._as_saved(validation, orders)
        if validation.held.position is not None:
            orders = {LOGGED_ORDER: -1.0 * validation.held.position} | orders
        return _as_logged_and_corrected(validation, orders)

    def _among_shown(self) -> ListComparison | None:
        """Impressions say nothing of what was not shown, so each user's own held rows are put in order."""
        validation = replace(self.selection.validation, metric=Metric("user_auc"))
        if validation.evidence != "logged propensities":  # guessed weights would add only noise
            validation = replace(validation, propensity=None, evidence="biased log")
        return _as_logged_and_corrected(validation, self._as_saved(validation, self.selection.orders()))

    def _sample_in_served_lists(self) -> View:
        """Re-rankers change only the top of a list, so the sample's rows are looked for there."""
        split = self.selection.validation.split
        validation = RankingValidation(split, Metric("ndcg", K), "random sample", assumed_curve=())
        popular = [validation.predict(self._refitted(POPULAR, fold.train), fold) for fold in split.folds]
        return View(validation, self._as_saved(validation, {POPULAR: split.gathered(popular)}))

    def _concordance(self, final: BatchScorer, data: PreparedLog) -> View:
        validation = self.selection.validation
        merits = self.selection.of_each(Ensemble.reference_scores)
        if isinstance(final, LikingAndChoice):
            merits[RATING_ALONE] = merits[MODEL]
            merits[MODEL] = final.rule(merits[MODEL], reference_lifts(validation.split, final.choice, data))
        return Concordance.of(validation, merits)

    def _ranks_of_another_fit(self, picks: Selection) -> dict[str, Floats]:
        """The chosen model is fitted once more, without the rows on which the model of picks was judged."""
        validation = picks.validation
        (fold,) = validation.folds
        ranks = {
            label: picks.predictions[label] for label in picks.entrants.by_label if label in picks.predictions
        }
        train = fold.train.with_random(self.selection.validation.log.random)
        liking = self._refitted(self.selection.chosen, train)
        if self.merit is not None:
            ranks[RATING_ALONE] = validation.predict(liking, fold)
        scorer = self._with_choice(liking, fold)
        if self._is_served_differently:
            return ranks | {MODEL: self._as_served(scorer, validation, fold)}
        return ranks | {MODEL: validation.predict(scorer, fold)}


def _as_logged(validation: Validation, ranks: Mapping[str, Floats]) -> View:
    metric = Metric("ndcg", min(K, validation.metric.k))
    return View(replace(validation, metric=metric, propensity=None, evidence="biased log"), ranks)


def _on_catalogue_of_log(validation: Validation, ranks: Mapping[str, Floats]) -> ListComparison | None:
    """Held-out picks are looked for in lists from the whole catalogue: as they are, and weighted."""
    logged = _as_logged(validation, ranks)
    propensity = validation.split.data.with_random(None).propensities().clipped(validation.held)
    metric = Metric("recall", min(K, validation.metric.k))
    weighted = View(replace(validation, metric=metric, propensity=propensity), ranks)
    # Guessed weights for popularity judge lists no better than none do.
    return ListComparison.of(logged, weighted, logged)


def _as_logged_and_corrected(validation: Validation, orders: Mapping[str, Floats]) -> ListComparison | None:
    best = View(validation, orders)
    if validation.examination is None and validation.propensity is None:
        if validation.is_on_sample:
            return ListComparison.of(None, best, best)
        return ListComparison.of(best, None, best)
    logged = View(replace(validation, assumed_curve=(), propensity=None), orders)
    return ListComparison.of(logged, best, best)


def _on_one_scale(predictions: Floats, validation: Validation) -> Floats:
    """Each prediction as its quantile among its own fit's, since the rows of one list may be in several folds."""
    quantiles = []
    for fold in validation.folds:
        ranks = pl.Series(predictions[fold.test]).rank().to_numpy()
        quantiles.append((ranks - 0.5) / len(ranks))
    return validation.split.gathered(quantiles)

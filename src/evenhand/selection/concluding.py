"""From a selection to a study: the final fit, how its lists compare, and what may be claimed."""

from __future__ import annotations

from dataclasses import replace

from evenhand.data.log import BaseLog
from evenhand.evaluation.claims import Claim
from evenhand.methods.compose.choice import LikingAndChoice
from evenhand.model.blueprint import Blueprint
from evenhand.model.calibrating import calibrated
from evenhand.model.method import learns_from_sample
from evenhand.model.model import Model
from evenhand.model.prepared import PreparedLog
from evenhand.rerank.reranking import Reranking
from evenhand.scoring.batch import BatchScorer
from evenhand.selection.choosing import Selection
from evenhand.selection.lists import ListComparison, ListJudge
from evenhand.selection.notes import notes_on_comparison
from evenhand.selection.ordering import choice_models, merit_for
from evenhand.selection.refitting import blueprint_of, refitted
from evenhand.selection.study import Candidate, Study
from evenhand.selection.views import View


def conclude(
    selection: Selection,
    whole: PreparedLog,
    apart: PreparedLog,
    choice: float | None,
    reranking: Reranking,
    budget: float | None,
) -> Study:
    """Fit what was chosen on all rows, and report on it.

    Args:
        whole: The log as it was given.
        apart: The same without its copies of the random sample's rows.
        choice: How far lists favour what people pick. None if that is to be chosen.
        budget: The seconds that are left for tuning a model of what people pick.
    """
    validation = selection.validation
    scorer = _final_scorer(selection, whole, apart)
    blueprint = blueprint_of(selection, selection.chosen)

    reorders = choice != 0 and whole.log.schema.has_ratings
    picks = choice_models(selection, budget if reorders else 0)
    merit = None
    if picks is not None and reorders:
        picking = refitted(picks, picks.chosen, apart, is_final=True)
        merit = merit_for(selection, picking, apart, choice)
        scorer = LikingAndChoice(scorer, picking, merit)
        blueprint = replace(blueprint, choice=blueprint_of(picks, picks.chosen))
    lists = ListJudge(selection, reranking, picks, merit).comparison(scorer, apart)

    model = _model(selection, scorer, blueprint, whole.log, apart.log)
    by_own_metric = View(validation, selection.predictions).claims()
    gain = next((claim.gain for claim in by_own_metric if claim.against == selection.entrants.rival), None)
    return Study(
        whole.log,
        model,
        selection.chosen,
        _candidates(selection),
        validation.evidence,
        metric=str(validation.metric),
        held_out=validation.summary(),
        gain=gain,
        claims=_claims(by_own_metric, lists, selection.chosen, whole.log, is_reranked=reranking.is_active),
        notes=tuple(notes_on_comparison(selection, model, lists, whole.log, apart.log)),
        lists=lists,
    )


def _learns_from_sample(selection: Selection, log: BaseLog) -> bool:
    return any(
        learns_from_sample(trial.method, log) for trial in selection.ensembles[selection.chosen].shares
    )


def _final_scorer(selection: Selection, whole: PreparedLog, apart: PreparedLog) -> BatchScorer:
    is_calibrated = selection.chosen in selection.calibrated
    learns = _learns_from_sample(selection, apart.log)
    # What was learned from the sample holds only for a fit that has not seen the sample's copies.
    data = apart if learns or is_calibrated else whole
    scorer = refitted(selection, selection.chosen, data, is_final=True)
    if is_calibrated and selection.is_large and not learns:
        return calibrated(scorer, apart)  # the link was fitted to a smaller model's scores
    return scorer


def _model(
    selection: Selection, scorer: BatchScorer, blueprint: Blueprint, whole: BaseLog, apart: BaseLog
) -> Model:
    ensemble = selection.ensembles[selection.chosen]
    leader = ensemble.leader.method
    order_only = any(trial.method.order_only for trial in ensemble.shares)
    if selection.chosen in selection.calibrated:
        leader = leader.changed(calibrate=True)
        order_only = False
    return Model.of(
        whole,
        scorer,
        selection.chosen,
        leader.as_json(),
        blueprint,
        used_sample=_learns_from_sample(selection, apart) or selection.validation.is_on_sample,
        order_only=order_only,
    )


def _candidates(selection: Selection) -> list[Candidate]:
    metric = selection.validation.metric
    return [
        Candidate(label, selection.described(label), metric.interval(tally), selection.gain(label))
        for label, tally in selection.tallies.items()
    ]


def _claims(
    by_own_metric: list[Claim], lists: ListComparison | None, chosen: str, log: BaseLog, *, is_reranked: bool
) -> tuple[Claim, ...]:
    """One claim for each subject and rival. A model is no rival to itself, until its lists are re-ranked."""
    of_scores = [claim for claim in by_own_metric if claim.about == "scores" and claim.against != chosen]
    of_lists = [claim for claim in (lists.claims if lists else ()) if is_reranked or claim.against != chosen]
    if log.schema.has_impressions and of_lists:
        # Knowing who clicks a lot is enough to beat a count of clicks, so only losing to it is news.
        of_scores = [claim for claim in of_scores if claim.against != "popular" or claim.verdict == "worse"]
    return (*of_scores, *of_lists)

"""From a chosen ensemble of trials to one scorer, fitted on other rows than the trials were."""

from evenhand.model.blueprint import Blueprint
from evenhand.model.method import Method, fitted_scorer
from evenhand.model.prepared import PreparedLog
from evenhand.scoring.batch import BatchScorer
from evenhand.scoring.combined import combine
from evenhand.selection.choosing import ModelSelection
from evenhand.selection.entrants import POPULAR
from evenhand.selection.trials import Trial


def refitted(selection: ModelSelection, label: str, data: PreparedLog, *, is_final: bool) -> BatchScorer:
    """Only the final fit may use a checkpoint, or a trial's own fit of the same rows."""
    ensemble, common = selection.ensembles()[label], selection.validation.common
    can_reuse = is_final and common is not None and len(common.log) == len(data.log)
    scorers = {}
    for trial in ensemble.shares:
        method = _final(trial, selection, label) if is_final else trial.method
        is_reused = can_reuse and trial.scorer is not None and method is trial.method
        scorers[trial] = trial.scorer if is_reused and trial.scorer else fitted_scorer(method, data)
    leader = scorers[ensemble.leader]
    if ensemble.link is None and len(scorers) == 1:
        return leader
    details = {**leader.details, "fits": selection.described(ensemble)}
    return combine(list(scorers.values()), list(ensemble.shares.values()), ensemble.link, details)


def blueprint_of(selection: ModelSelection, label: str) -> Blueprint:
    ensemble = selection.ensembles()[label]
    trials = sorted(ensemble.shares, key=lambda trial: trial is not ensemble.leader)
    methods, shares = (
        [_final(trial, selection, label) for trial in trials],
        [ensemble.shares[trial] for trial in trials],
    )
    return Blueprint(methods, shares, ensemble.link, label in selection.calibrated)


def _final(trial: Trial, selection: ModelSelection, label: str) -> Method:
    method = _with_checkpoint(trial.method, selection.entrants.by_label[selection.owners[trial]])
    if label == POPULAR and selection.entrants.listed is None and selection.validation.log.item_profiles:
        return method.changed(**{"features": True} | method.given())  # or all new items would tie
    return method


def _with_checkpoint(trial: Method, named: Method) -> Method:
    checkpoint = named.given().get("checkpoint")
    return trial.changed(checkpoint=checkpoint) if checkpoint else trial

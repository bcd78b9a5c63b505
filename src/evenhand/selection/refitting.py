"""From a chosen ensemble of trials to one scorer, fitted on other rows than the trials were."""

from evenhand.model.blueprint import Blueprint
from evenhand.model.method import Method, fitted_scorer
from evenhand.model.prepared import PreparedLog
from evenhand.scoring.batch import BatchScorer
from evenhand.scoring.combined import combine
from evenhand.selection.choosing import Selection
from evenhand.selection.entrants import POPULAR
from evenhand.selection.trials import Trial


def refitted(selection: Selection, label: str, data: PreparedLog, *, is_final: bool) -> BatchScorer:
    """Only the final fit may use a checkpoint, or a trial's own fit of the same rows."""
    ensemble = selection.ensembles[label]
    common = selection.validation.split.common
    can_reuse = is_final and common is not None and len(common.log) == len(data.log)
    scorers = {}
    for trial in ensemble.shares:
        method = _final_method(trial, selection, label) if is_final else trial.method
        if can_reuse and trial.scorer is not None and method is trial.method:
            scorers[trial] = trial.scorer
        else:
            scorers[trial] = fitted_scorer(method, data)
    leader = scorers[ensemble.leader]
    if ensemble.link is None and len(scorers) == 1:
        return leader
    details = {**leader.details, "fits": selection.described(label)}
    return combine(list(scorers.values()), list(ensemble.shares.values()), ensemble.link, details)


def blueprint_of(selection: Selection, label: str) -> Blueprint:
    ensemble = selection.ensembles[label]
    trials = sorted(ensemble.shares, key=lambda trial: trial is not ensemble.leader)
    methods = [_final_method(trial, selection, label) for trial in trials]
    shares = [ensemble.shares[trial] for trial in trials]
    return Blueprint(methods, shares, ensemble.link, label in selection.calibrated)


def _final_method(trial: Trial, selection: Selection, label: str) -> Method:
    method = trial.method
    named = selection.entrants.by_label[selection.owners[trial]]
    if checkpoint := named.given().get("checkpoint"):
        method = method.changed(checkpoint=checkpoint)
    if label == POPULAR and selection.entrants.is_auto and selection.validation.log.item_profiles:
        method = method.changed(**{"features": True} | method.given())  # or all new items would tie
    return method

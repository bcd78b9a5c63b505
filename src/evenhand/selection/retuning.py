"""A full fit of all that a model has learned from."""

from dataclasses import replace

from evenhand.model.model import Model
from evenhand.model.updating.learning import with_scorer_of
from evenhand.selection.entrants import MethodChoice
from evenhand.selection.fitting import fit
from evenhand.selection.study import Study


def refit(model: Model, method: MethodChoice = "auto") -> Study:
    """Choose the settings afresh, on all rows that the model was fitted on or updated with. Its re-rankers stay."""
    log = model.log_of(model.required_record())
    study = fit(log, method, **model.about.reranking)
    fresh = replace(model, about=study.model.about, blueprint=study.model.blueprint)
    return replace(study, model=with_scorer_of(fresh, log, study.model.scorer))

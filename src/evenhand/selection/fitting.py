"""`fit`: tune the methods that suit a log, compare them with the naive fit, and refit the choice."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from time import monotonic
from typing import Any

import numpy as np

from evenhand.biases.auditing import auditable
from evenhand.cluster.session import on_cluster, on_workers
from evenhand.data.log import BaseLog, Log
from evenhand.data.overlap import apart_from_sample
from evenhand.errors import InputError, listing
from evenhand.evaluation.bylist import FAVOURS_LOGGED_ORDER, LOGGED_ORDER
from evenhand.evaluation.claims import Claim
from evenhand.io.frames import Source
from evenhand.io.reading import as_any_log
from evenhand.methods.compose.choice import LikingAndChoice
from evenhand.methods.factor.naive import Naive
from evenhand.methods.neighbours.neighbours import Neighbours
from evenhand.model.blueprint import Blueprint
from evenhand.model.calibrating import calibrated
from evenhand.model.method import learns_from_sample, plain_fit, refuse_no_clicks
from evenhand.model.model import Model
from evenhand.model.prepared import PreparedLog
from evenhand.rerank.reranking import Reranking
from evenhand.scoring.batch import BatchScorer
from evenhand.selection.choosing import MODEL, ModelSelection
from evenhand.selection.entrants import NEIGHBOURS, Entrants, MethodChoice
from evenhand.selection.folds import holds_out_new_items
from evenhand.selection.lists import ListComparison, ListJudge
from evenhand.selection.ordering import choice_models, given_choice, merit_for, with_plain_choice
from evenhand.selection.refitting import blueprint_of, refitted
from evenhand.selection.study import Candidate, Study
from evenhand.selection.validation import LEAST_HELD_ROWS, Validation
from evenhand.selection.views import View


def fit(
    log: Log | Source,
    method: MethodChoice = "auto",
    *,
    metric: str | None = None,
    budget: float | None = None,
    tune: bool = True,
    cluster: str | None = None,
    seed: int | None = None,
    **settings: Any,
) -> Study:
    """Tune, compare and refit on all the data.

    Args:
        log: A `Log`, or anything that `read` takes.
        method: "auto" to compare all that suit the log; else a method's name or a `Method`, ours or your
            own, or a list of those to choose among.
        metric: What to choose by. By default mse for ratings, log loss for clicks, and recall for positives.
        budget: Seconds after which no more settings are tried. The final fit comes on top.
        tune: If false, make one plain fit and compare nothing.
        cluster: A Ray address, or "local". See `on_cluster`, under which `read` too leaves the rows with the workers.
        seed: For the fits and the splits.
        settings: Used as given. Those left out are tuned. Also the re-rankers' (see
            `Model.reranked`), and for ratings `choice`: from 0 to 1, how far lists favour what people pick.
    """
    given = settings if seed is None else settings | {"seed": seed}
    with on_cluster(cluster):
        data = as_any_log(log)
        return fit_with(
            on_workers(data) if cluster else data, method, given, metric=metric, budget=budget, tune=tune
        )


def fit_with(
    log: BaseLog,
    method: MethodChoice,
    settings: Mapping[str, Any],
    *,
    metric: str | None,
    budget: float | None,
    tune: bool,
) -> Study:
    reranking = Reranking(**{key: value for key, value in settings.items() if key in Reranking.model_fields})
    reranking.floor_groups(log.item_profiles)  # a misspelt category should fail before the work, not after
    refuse_no_clicks(log)
    whole = PreparedLog(log)
    apart = whole.part(apart_from_sample(log))
    if method == "auto" and not tune:
        method = _plain_method(apart.log, settings)
    entrants = Entrants.of(
        method, apart, {key: settings[key] for key in settings if key not in (*reranking.given(), "choice")}
    )
    if not tune and entrants.only is None:
        raise InputError("A plain fit compares nothing, so it cannot choose among several methods. Name one.")
    choice = given_choice(settings.get("choice"), entrants, log)

    started = monotonic()
    validation = _validation(apart, entrants, metric, budget) if tune else None
    if validation is None:
        label = entrants.eligible[0]
        untested = [
            Candidate(one, [], None, None) for one in (entrants.by_label if entrants.listed else [label])
        ]
        why = "The log is too small to hold rows out." if tune else "It was one plain fit."
        model = plain_fit(entrants.by_label[label], PreparedLog(log, curve=whole.fitted_curve))
        if choice:
            model = with_plain_choice(model, PreparedLog(log), choice)
        notes = (why, *_plain_notes(entrants, label, log))
        study = Study(log, model, label, untested, "biased log", metric=None, held_out={}, notes=notes)
    else:
        is_large = len(validation.log) < len(apart.log)
        selection = ModelSelection(entrants, validation, budget, is_large=is_large)
        left = None if budget is None else max(budget - (monotonic() - started), 0)
        study = _compared(whole, apart, selection, choice, reranking, left)
    # A sharded log's rows are gone once the cluster is, so the study keeps what its audit needs.
    audited = auditable(log) if tune else None
    model = study.model.reranked(**reranking.given())
    if (curve := whole.fitted_curve) and curve.smoothing:
        study = replace(study, notes=(*study.notes, curve.smoothing))
    return replace(study, model=model, audited=audited, curve=curve)


def _plain_notes(entrants: Entrants, label: str, log: BaseLog) -> list[str]:
    return Entrants({label: entrants.by_label[label]}, (label,)).feature_notes(log)


def _plain_method(log: BaseLog, settings: Mapping[str, Any]) -> str:
    """For `auto` with nothing compared."""
    wants_factors = bool(settings.keys() & Naive.model_fields.keys() - Neighbours.model_fields.keys())
    if log.schema.has_only_positives and log.schema.has_users and not wants_factors:
        return NEIGHBOURS
    if log.schema.features and not log.schema.has_only_positives:
        return "trees"
    return "ips" if log.random is not None or "propensity" in log.columns else "naive"


def _validation(
    data: PreparedLog, entrants: Entrants, metric: str | None, budget: float | None
) -> Validation | None:
    eligible = [entrants.by_label[label] for label in entrants.eligible]
    converts = {method.converts(data.log) for method in eligible}
    if len(converts) > 1:
        raise InputError(
            "Some of these methods score conversions, and some clicks. Compare each kind by itself."
        )
    order_only = any(method.order_only for method in eligible)
    judged = data.with_random(None) if True in converts else data
    validation = Validation.of(judged, metric, eligible[0].seed, budget, order_only=order_only)
    return validation.of_conversions() if validation and True in converts else validation


def _compared(
    whole: PreparedLog,
    apart: PreparedLog,
    selection: ModelSelection,
    choice: float | None,
    reranking: Reranking,
    budget: float | None,
) -> Study:
    validation, chosen, ensembles = selection.validation, selection.choice(), selection.ensembles()
    candidates = [
        Candidate(
            label,
            selection.described(ensembles[label]),
            validation.metric.interval(tally),
            selection.gain(label),
        )
        for label, tally in selection.tallies.items()
    ]
    methods, is_calibrated = (
        [trial.method for trial in ensembles[chosen].shares],
        chosen in selection.calibrated,
    )
    learned_from_sample = any(learns_from_sample(method, apart.log) for method in methods)
    # What was learned from the sample holds only for a fit that has not seen the sample's copies.
    scorer = refitted(
        selection, chosen, apart if learned_from_sample or is_calibrated else whole, is_final=True
    )
    if is_calibrated and selection.is_large and not learned_from_sample:
        scorer = calibrated(scorer, apart)  # the link was fitted to a smaller model's scores
    scorer, lists, picking = _with_lists(scorer, selection, chosen, apart, choice, reranking, budget)
    leader = ensembles[chosen].leader.method
    model = Model.of(
        whole.log,
        scorer,
        chosen,
        (leader.changed(calibrate=True) if is_calibrated else leader).as_json(),
        replace(blueprint_of(selection, chosen), choice=picking),
        used_sample=learned_from_sample or validation.evidence == "random sample",
        order_only=not is_calibrated and any(method.order_only for method in methods),
    )
    notes = [
        *selection.notes,
        *selection.entrants.feature_notes(whole.log),
        *_overlap_notes(whole.log, apart.log),
    ]
    if (
        holds_out_new_items(validation.data)
        and validation.evidence != "random sample"
        and not whole.log.anonymous
    ):
        notes.append(
            "New items keep coming, so the fits were judged on the log's latest rows, whose items are often new."
        )
    notes += _item_feature_notes(validation.log)
    if lists and LOGGED_ORDER in lists.figures and validation.examination is None:
        notes.append(FAVOURS_LOGGED_ORDER)
    if apart.log.random is not None and len(apart.log.random) < LEAST_HELD_ROWS:
        notes.append(f"A random sample of under {LEAST_HELD_ROWS} rows is too small to judge fits by.")
    is_own_curve = whole.log.schema.has_slots and validation.examination is None and model.scorer.knows_slots
    if is_own_curve and validation.metric.is_error:
        notes.append(
            f"The log does not show its position curve, so {chosen} was judged by the clicks that its own "
            "curve implies. That does not show that its curve or its lists are right."
        )
    predictions = selection.predictions | {MODEL: selection.predictions_of_choosing}
    by_own_metric = View(validation, predictions).claims()
    return Study(
        whole.log,
        model,
        chosen,
        candidates,
        validation.evidence,
        metric=str(validation.metric),
        held_out=validation.summary(),
        gain=next((claim.gain for claim in by_own_metric if claim.against == selection.rival), None),
        claims=_claims(by_own_metric, lists, chosen, whole.log, is_reranked=reranking.is_active),
        notes=tuple(notes),
        lists=lists,
    )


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


def _item_feature_notes(log: Log) -> list[str]:
    """Tastes are learned from the table of items, and not from the same values in the log's rows."""
    rows = log.subsample
    if log.anonymous or rows.context is None or log.item_counts.max() < 2:
        return []
    example = np.zeros(len(log.items), np.int64)
    example[rows.item] = np.arange(len(rows))
    names = [one.name for one in rows.context if one.equals(one[example[rows.item]]) and one.n_unique() > 1]
    note = (
        f"{listing(names, 4)} never changes for an item. To learn who likes which, pass it in a table of "
        "items with --items."
    )
    return [note] if names else []


def _overlap_notes(whole: BaseLog, apart: BaseLog) -> list[str]:
    if whole.random is not None and apart.random is None:
        return ["The random sample holds all rows of the log, so they count once, as the log."]
    if copies := len(whole) - len(apart):
        return [
            f"{copies:,} rows of the log are also in the random sample. No fit was judged on rows that it saw."
        ]
    return []


def _with_lists(
    scorer: BatchScorer,
    selection: ModelSelection,
    label: str,
    data: PreparedLog,
    choice: float | None,
    reranking: Reranking,
    budget: float | None,
) -> tuple[BatchScorer, ListComparison | None, Blueprint | None]:
    """The scorer whose lists are served, how those compare, and the settings of any model of choice.

    `choice` is None if it is to be chosen.
    """
    validation = selection.validation
    schema = data.log.schema
    is_on_log = validation.ranks_catalogue and validation.evidence != "random sample"
    reorders = choice != 0 and schema.has_ratings
    picks = None
    if schema.has_users and not schema.has_impressions and not is_on_log:
        picks = choice_models(selection, budget, tuned=reorders)
    merit = None
    blueprint = None
    if picks is not None and reorders:
        picking = refitted(picks, NEIGHBOURS, data, is_final=True)
        merit = merit_for(selection, picking, data, choice)
        scorer = LikingAndChoice(scorer, picking, merit)
        blueprint = blueprint_of(picks, NEIGHBOURS)
    lists = ListJudge(selection, label, reranking, picks, merit).comparison(scorer, data)
    return scorer, lists, blueprint

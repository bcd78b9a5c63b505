"""`fit`: tune the methods that suit a log, compare them with the naive fit, and refit the choice."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from time import monotonic
from typing import Any

from evenhand.biases.auditing import auditable
from evenhand.cluster.session import on_cluster, on_workers
from evenhand.data.log import BaseLog, Log
from evenhand.data.overlap import apart_from_sample
from evenhand.errors import InputError
from evenhand.io.frames import Source
from evenhand.io.reading import as_any_log
from evenhand.methods.factor.naive import Naive
from evenhand.methods.neighbours.neighbours import Neighbours
from evenhand.methods.sequence.method import Sequence
from evenhand.model.method import plain_fit, refuse_no_clicks
from evenhand.model.prepared import PreparedLog
from evenhand.rerank.reranking import Reranking
from evenhand.selection.choosing import choose
from evenhand.selection.concluding import conclude
from evenhand.selection.entrants import NEIGHBOURS, Entrants, MethodChoice
from evenhand.selection.notes import notes_on_row_features
from evenhand.selection.ordering import given_choice, with_plain_choice
from evenhand.selection.reach import note_on_long_tail, note_on_repeats, note_on_unused_order
from evenhand.selection.searching import search
from evenhand.selection.study import Candidate, Study
from evenhand.selection.validation.base import Validation
from evenhand.selection.validation.planning import validation_for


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
        if cluster:
            data = on_workers(data)
        return fit_with(data, method, given, metric=metric, budget=budget, tune=tune)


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
    of_methods = {key: settings[key] for key in settings if key not in (*reranking.given(), "choice")}
    entrants = Entrants.of(method, apart, of_methods)
    if not tune and entrants.only is None:
        raise InputError("A plain fit compares nothing, so it cannot choose among several methods. Name one.")
    choice = given_choice(settings.get("choice"), entrants, log)

    started = monotonic()
    validation = _validation(apart, entrants, metric, budget) if tune else None
    if validation is None:
        why = "The log is too small to hold rows out." if tune else "It was one plain fit."
        study = _uncompared(whole, entrants, choice, why)
    else:
        is_large = len(validation.log) < len(apart.log)
        selection = choose(search(entrants, validation, budget), is_large=is_large)
        left = None if budget is None else max(budget - (monotonic() - started), 0)
        study = conclude(selection, whole, apart, choice, reranking, left)
    # A sharded log's rows are gone once the cluster is, so the study keeps what its audit needs.
    audited = auditable(log) if tune else None
    model = study.model.reranked(**reranking.given())
    curve = whole.fitted_curve
    notes = [*study.notes, *note_on_repeats(log)]
    if entrants.is_auto:
        notes += note_on_unused_order(log)
    if curve and curve.smoothing:
        notes.append(curve.smoothing)
    if tune and _tried_the_order(study):
        notes += note_on_long_tail(model, log)
    return replace(study, model=model, audited=audited, curve=curve, notes=tuple(notes))


def _tried_the_order(study: Study) -> bool:
    """Whether the sequence method was compared, by itself or as the model of what people pick."""
    labels = [
        *(candidate.method for candidate in study.candidates),
        *(study.lists.figures if study.lists else ()),
    ]
    return Sequence.name in labels


def _uncompared(data: PreparedLog, entrants: Entrants, choice: float | None, why: str) -> Study:
    """One fit of the first method that may be chosen."""
    log = data.log
    label = entrants.eligible[0]
    method = entrants.by_label[label]
    model = plain_fit(method, PreparedLog(log, curve=data.fitted_curve))
    if choice:
        model = with_plain_choice(model, PreparedLog(log), choice)
    shown = [label] if entrants.is_auto else list(entrants.by_label)
    untested = [Candidate(one, [], None, None) for one in shown]
    notes = (why, *notes_on_row_features(Entrants({label: method}, (label,)), log))
    return Study(log, model, label, untested, "biased log", metric=None, held_out={}, notes=notes)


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
    kinds = {method.converts(data.log) for method in eligible}
    if len(kinds) > 1:
        raise InputError(
            "Some of these methods score conversions, and some clicks. Compare each kind by itself."
        )
    (converts,) = kinds
    if converts:
        data = data.with_random(None)
    order_only = any(method.order_only for method in eligible)
    validation = validation_for(data, metric, eligible[0].seed, budget, order_only=order_only)
    if validation is not None and converts:
        return validation.of_conversions()
    return validation

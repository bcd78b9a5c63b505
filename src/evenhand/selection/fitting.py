"""`fit`: tune the methods that suit a log, compare them with the naive fit, and refit the choice."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from evenhand.biases.auditing import auditable
from evenhand.cluster.session import on_cluster, on_workers
from evenhand.data.log import BaseLog, Log
from evenhand.data.overlap import apart_from_sample
from evenhand.errors import InputError
from evenhand.io.frames import Source
from evenhand.io.reading import as_any_log
from evenhand.model.combined import calibrated, combine
from evenhand.model.method import Method, fitted_scorer, learns_from_sample, plain_fit
from evenhand.model.model import Model
from evenhand.model.prepared import PreparedLog
from evenhand.rerank.reranking import Reranking
from evenhand.selection.choosing import ModelSelection
from evenhand.selection.entrants import Entrants, MethodChoice
from evenhand.selection.study import Candidate, Study
from evenhand.selection.validation import Validation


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
        settings: Used as given. Those left out are tuned. Also the re-rankers' (see `Model.reranked`).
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
    whole = PreparedLog(log)
    apart = whole.part(apart_from_sample(log))
    if method == "auto" and not tune:
        method = "ips" if apart.log.random is not None or "propensity" in log.columns else "naive"
    entrants = Entrants.of(
        method, apart, {key: settings[key] for key in settings if key not in reranking.given()}
    )
    if not tune and entrants.only is None:
        raise InputError("A plain fit compares nothing, so it cannot choose among several methods. Name one.")

    validation = _validation(apart, entrants, metric, budget) if tune else None
    if validation is None:
        label = entrants.eligible[0]
        untested = [
            Candidate(one, [], None, None) for one in (entrants.by_label if entrants.listed else [label])
        ]
        why = "The log is too small to hold rows out." if tune else "It was one plain fit."
        model = plain_fit(entrants.by_label[label], PreparedLog(log, curve=whole.fitted_curve))
        study = Study(log, model, label, untested, "biased log", None, {}, None, (why,))
    else:
        is_large = len(validation.log) < len(apart.log)
        study = _compared(whole, apart, ModelSelection(entrants, validation, budget, is_large=is_large))
    # A sharded log's rows are gone once the cluster is, so the study keeps what its audit needs.
    audited = auditable(log) if tune else None
    model = study.model.reranked(**reranking.given())
    return replace(study, model=model, audited=audited, curve=whole.fitted_curve)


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


def _compared(whole: PreparedLog, apart: PreparedLog, selection: ModelSelection) -> Study:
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
    model = _refit(whole, apart, selection, chosen)
    notes = [*selection.notes, *_overlap_notes(whole.log, apart.log)]
    is_own_curve = whole.log.schema.has_slots and validation.examination is None and model.scorer.knows_slots
    if is_own_curve and validation.metric.is_error:
        notes.append(
            f"The log does not show its position curve, so {chosen} was judged by the clicks that its own "
            "curve implies. That does not show that its curve or its lists are right."
        )
    figures = str(validation.metric), validation.summary(), selection.gain_of_choosing(), tuple(notes)
    return Study(whole.log, model, chosen, candidates, validation.evidence, *figures)


def _overlap_notes(whole: BaseLog, apart: BaseLog) -> list[str]:
    if whole.random is not None and apart.random is None:
        return ["The random sample holds all rows of the log, so they count once, as the log."]
    if copies := len(whole) - len(apart):
        return [
            f"{copies:,} rows of the log are also in the random sample. No fit was judged on rows that it saw."
        ]
    return []


def _refit(whole: PreparedLog, apart: PreparedLog, selection: ModelSelection, label: str) -> Model:
    validation, ensemble = selection.validation, selection.ensembles()[label]
    is_calibrated = label in selection.calibrated
    learned_from_sample = any(learns_from_sample(trial.method, apart.log) for trial in ensemble.shares)
    # What was learned from the sample holds only for a fit that has not seen the sample's copies.
    data = apart if learned_from_sample or is_calibrated else whole
    can_reuse = validation.common is not None and len(validation.common.train.log) == len(data.log)
    scorers = []
    for trial in ensemble.shares:
        method = _with_checkpoint(trial.method, selection.entrants.by_label[selection.owners[trial]])
        scorers.append(
            trial.scorer
            if can_reuse and trial.scorer and method is trial.method
            else fitted_scorer(method, data)
        )
    leader, scorer = ensemble.leader.method, scorers[list(ensemble.shares).index(ensemble.leader)]
    if ensemble.link is not None or len(scorers) > 1:
        details = {**scorer.details, "fits": selection.described(ensemble)}
        scorer = combine(scorers, list(ensemble.shares.values()), ensemble.link, details)
        if is_calibrated and selection.is_large and not learned_from_sample:
            scorer = calibrated(scorer, data)  # the link was fitted to a smaller model's scores
    return Model.of(
        whole.log,
        scorer,
        label,
        (leader.changed(calibrate=True) if is_calibrated else leader).as_json(),
        used_sample=learned_from_sample or validation.evidence == "random sample",
        order_only=not is_calibrated and any(trial.method.order_only for trial in ensemble.shares),
    )


def _with_checkpoint(trial: Method, named: Method) -> Method:
    """A trial's settings, with the checkpoint that only the final fit may use."""
    checkpoint = named.given().get("checkpoint")
    return trial.changed(checkpoint=checkpoint) if checkpoint else trial

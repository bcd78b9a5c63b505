"""`fit`: tune the methods that suit a log, compare them with the naive fit, and refit the choice."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from evenhand.biases.auditing import MOST_GATHERED
from evenhand.cluster.session import on_cluster, on_workers
from evenhand.data.log import Log
from evenhand.data.overlap import apart_from_sample
from evenhand.data.splits import some_users
from evenhand.errors import unknown_name
from evenhand.io.reading import as_log
from evenhand.io.table import Source
from evenhand.methods.factor.calibrated import recalibrated
from evenhand.methods.factor.method import FactorMethod
from evenhand.methods.factor.scorer import FactorScorer
from evenhand.model.method import Method
from evenhand.model.model import Model
from evenhand.model.registry import method_class, suitable
from evenhand.propensity.position import has_slots
from evenhand.rerank.reranking import Reranking
from evenhand.selection.choosing import ModelSelection
from evenhand.selection.ensembles import Ensemble
from evenhand.selection.study import Candidate, Study
from evenhand.selection.validation import Validation


def fit(
    log: Log | Source,
    method: str | Method = "auto",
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
        method: "auto" to compare all that suit the log; else a method's name, or a `Method`.
        metric: What to choose by. By default mse for ratings, log loss for clicks, and recall for positives.
        budget: Seconds after which no more settings are tried. The final fit comes on top.
        tune: If false, make one plain fit and compare nothing.
        cluster: A Ray address, or "local". See `on_cluster`, under which `read` too leaves the rows with the workers.
        seed: For the fits and the splits.
        settings: Used as given. Those left out are tuned. Also the re-rankers' (see `Model.reranked`).
    """
    given = settings if seed is None else settings | {"seed": seed}
    with on_cluster(cluster):
        data = as_log(log, may_be_sharded=True)
        return fit_with(
            on_workers(data) if cluster else data, method, given, metric=metric, budget=budget, tune=tune
        )


def fit_with(
    log: Log,
    method: str | Method,
    settings: Mapping[str, Any],
    *,
    metric: str | None,
    budget: float | None,
    tune: bool,
) -> Study:
    reranking = Reranking(**{key: value for key, value in settings.items() if key in Reranking.model_fields})
    reranking.floor_groups(log.item_profiles)  # a misspelt category should fail before the work, not after
    study = _study(
        log,
        method,
        {key: settings[key] for key in settings if key not in reranking.given()},
        metric,
        budget,
        tune,
    )
    # A sharded log's rows are gone once the cluster is, so the study keeps what its audit needs.
    kept = some_users(log, 0, MOST_GATHERED) if log.is_sharded and tune else log
    return replace(study, log=log, audited=kept, model=study.model.reranked(**reranking.given()))


def _study(
    whole: Log,
    method: str | Method,
    settings: Mapping[str, Any],
    metric: str | None,
    budget: float | None,
    tune: bool,
) -> Study:
    log = apart_from_sample(whole)
    if method == "auto" and not tune:
        method = "ips" if log.random is not None or log.rows.propensity is not None else "naive"
    named = method if isinstance(method, Method) else None if method == "auto" else method_class(method)()
    methods = _entrants(log, named and named.changed(**settings), settings)
    converts = named is not None and named.converts(log)
    order_only = named is not None and named.order_only
    judged = log.with_random(None) if converts else log
    validation = (
        Validation.of(judged, metric, methods[0].seed, budget, order_only=order_only) if tune else None
    )
    validation = validation and (validation.of_conversions() if converts else validation)
    if validation is None:
        only = methods[-1] if named else methods[0]
        untested = [Candidate(one.name, [], None, None) for one in (methods if named else [only])]
        why = "The log is too small to hold rows out." if tune else "It was one plain fit."
        return Study(whole, only.fit(whole), only.name, untested, "biased log", None, {}, None, (why,))
    selection = ModelSelection(
        methods, validation, named.name if named else None, budget, is_large=len(validation.log) < len(log)
    )
    chosen, ensembles = selection.choice(), selection.ensembles()
    candidates = [
        Candidate(
            name,
            selection.described(ensembles[name]),
            validation.metric.interval(tally),
            selection.gain(name),
        )
        for name, tally in selection.tallies.items()
    ]
    model = _refit(whole, log, selection, chosen, ensembles[chosen], methods[-1])
    notes = [*selection.notes, *_overlap_notes(whole, log)]
    if has_slots(log) and validation.seen is None and model.scorer.knows_slots and validation.metric.is_error:
        notes.append(
            f"The log does not show its position curve, so {chosen} was judged by the clicks that its own "
            "curve implies. That does not show that its curve or its lists are right."
        )
    figures = str(validation.metric), validation.summary(), selection.gain_of_choosing(), tuple(notes)
    return Study(whole, model, chosen, candidates, validation.evidence, *figures)


def _overlap_notes(whole: Log, apart: Log) -> list[str]:
    if whole.random is not None and apart.random is None:
        return ["The random sample holds all rows of the log, so they count once, as the log."]
    if copies := len(whole) - len(apart):
        return [
            f"{copies:,} rows of the log are also in the random sample. No fit was judged on rows that it saw."
        ]
    return []


def _entrants(log: Log, named: Method | None, settings: Mapping[str, Any]) -> list[Method]:
    """The naive fit, then its rivals. Each takes those of the given settings that it has."""
    if named:
        named.check(log)
    classes = [method_class(name) for name in ["naive", *([] if named else suitable(log))]]
    known = {key: None for kind in classes for key in kind.model_fields}
    for key in () if named else settings:
        if key not in known:
            raise unknown_name("setting", key, known)
    given = named.given() if named else settings
    # These mean something else to the named method than to the naive fit beside it.
    own = (
        ()
        if not named or named.name == "naive"
        else ("position", "social", "conformity")
        if isinstance(named, FactorMethod)
        else given.keys() - {"seed", "features"}
    )
    methods = [
        kind(**{key: value for key, value in given.items() if key in kind.model_fields and key not in own})
        for kind in classes
        if kind is classes[0] or kind.takes_loss(given.get("loss"))
    ]
    return [*methods, named] if named and named.name != "naive" else methods


def _finally(method: Method, named: Method) -> Method:
    """A trial's settings, with the checkpoint that only the final fit may use."""
    checkpoint = named.given().get("checkpoint")
    return (
        method.changed(checkpoint=checkpoint)
        if checkpoint and "checkpoint" in type(method).model_fields
        else method
    )


def _refit(
    whole: Log, apart: Log, selection: ModelSelection, name: str, ensemble: Ensemble, named: Method
) -> Model:
    validation = selection.validation
    learned_from_sample = any(trial.method.uses_sample(apart) for trial in ensemble.shares)
    # What was learned from the sample holds only for a fit that has not seen the sample's copies.
    log = apart if learned_from_sample or name in selection.calibrated else whole
    can_reuse = validation.common is not None and len(validation.common) == len(log)
    scorers = {
        trial: (trial.scorer if can_reuse else None) or _finally(trial.method, named).trained(log)
        for trial in ensemble.shares
    }
    scorer, leader = scorers[ensemble.leader], ensemble.leader.method
    if ensemble.link is not None:
        details = scorer.details | {"fits": selection.described(ensemble)}
        scorer = FactorScorer.joined(
            list(scorers.values()), list(ensemble.shares.values()), ensemble.link, details
        )
        if name in selection.calibrated and selection.is_large and not learned_from_sample:
            scorer = recalibrated(scorer, log)  # the link was fitted to a smaller model's scores
    return Model.of(
        whole,
        scorer,
        name,
        leader.model_dump(mode="json"),
        used_sample=learned_from_sample or validation.evidence == "random sample",
        order_only=leader.order_only and name not in selection.calibrated,
    )

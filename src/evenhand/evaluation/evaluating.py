"""`evaluate`: from what the user asked for to its estimates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np

from evenhand.arrays import Floats, Mask
from evenhand.data.log import BaseLog, Log
from evenhand.data.schema import Schema
from evenhand.errors import InputError, listing, unknown_name
from evenhand.evaluation.metric import Metric
from evenhand.evaluation.policy import policy_value
from evenhand.evaluation.results import Evaluation
from evenhand.evaluation.scorefile import read_score_file
from evenhand.evaluation.scoreids import UnreadQueryError
from evenhand.evaluation.sources import Scores, TableScores, scores_for, widened
from evenhand.evaluation.testset import EvaluationOptions, TestSet
from evenhand.io.frames import Source
from evenhand.io.outcomes import holds_judgements
from evenhand.io.reader import Reader
from evenhand.io.reading import as_log
from evenhand.io.roles import Roles
from evenhand.model.model import Model
from evenhand.model.newcomers import with_profiles_of
from evenhand.model.prepared import PreparedLog
from evenhand.propensity import PropensityChoice

ESTIMATORS = ("direct", "naive", "ips", "snips", "clipped", "dr", "position")
LIST_METRICS = [Metric.named(name) for name in ("ndcg@10", "mrr", "list_auc")]  # of logs with no users


def evaluate(
    model: Model | Source | None = None,
    log: Log | Source | None = None,
    *,
    policy: Source | None = None,
    metrics: str | Sequence[str] | None = None,
    estimators: str | Sequence[str] | None = None,
    against: Model | Source | None = None,
    score_column: str | None = None,
    by: str | None = None,
    relevant: float | None = None,
    candidates: Literal["auto", "all", "logged"] = "auto",
    propensity: PropensityChoice = "auto",
    clip: float | None = None,
    seed: int = 0,
) -> Evaluation:
    """What a model is worth on all pairs, or what a policy would earn, judged from a biased log.

    Args:
        model: A `Model`, or any model's table of scores: user or query or both, item and score. Or a TREC run.
        log: The rows to judge by. Those that a `Model` was trained on are left out or marked.
        policy: In place of a model: a table of item and probability, perhaps by list or user and position.
        metrics: Such as "mae", "auc" or "ndcg@5". By default, the usual ones for the kind of log.
        estimators: By default, all that are sound for each metric.
        against: A rival model, table or policy, for paired differences.
        score_column: The table's column of scores, if that is in doubt.
        by: A column of the user table, to give results for each cohort too.
        relevant: The least outcome that counts as relevant. By default 4 of 5 stars, a click, or a grade of 1.
        candidates: What a list is chosen from: "all" scored items, as in trec_eval, or its "logged" rows.
        propensity: The source of propensities.
        clip: The floor of the clipped estimator.
        seed: For the outcome model.
    """
    if log is None or (model is None) == (policy is None):
        raise InputError("Pass a log, and either a model, a table of scores, or a policy.")
    table = None if isinstance(log, BaseLog) else log
    known = schema_of(model, against)
    log = as_log(log, known)
    if policy is not None:
        if metrics or by or isinstance(against, Model):
            raise InputError(
                "A policy has one metric, its value, and its rival is another policy. Leave out metrics and by."
            )
        return policy_value(policy, against, log, _estimators(estimators), seed)
    if candidates not in ("auto", "all", "logged"):
        raise unknown_name("choice of candidates", candidates, ("auto", "all", "logged"))
    try:
        data, sources = _sources(model, against, log, score_column)
    except UnreadQueryError as error:
        if table is None:
            raise
        log = Reader(Roles({"list": error.column}, known=known)).read(table)
        data, sources = _sources(model, against, log, score_column)
    log = data.log.local()
    files = [one.file for one in sources if isinstance(one, TableScores)]
    threshold = _least_relevant(log) if relevant is None else relevant
    options = EvaluationOptions(
        sources, _estimators(estimators), threshold, candidates, propensity, clip, seed
    )
    test_sets = _test_sets(options, data)
    cohorts = _cohorts(log, by)

    result = Evaluation(
        [], {"threshold": threshold, "seed": seed, "by": by}, options.notes, provenance=log.provenance
    )
    if holds_judgements(log):
        result.protocol["has_judgements"] = True
    if files:
        result.protocol["score_columns"] = [file.column for file in files]
    for metric in _metrics(log, metrics, test_sets):
        found = len(result.estimates)
        for test_set in test_sets:
            test_set.add_estimates(metric, cohorts, result)
        if metrics and len(result.estimates) == found:
            raise InputError(
                f"These rows and estimators cannot give {metric}. {' '.join(options.notes)}".strip()
            )
    if not result.estimates:
        raise InputError(f"Nothing could be estimated. {' '.join(options.notes)}")
    result.protocol.update({test_set.name: test_set.protocol() for test_set in test_sets})
    options.notes.extend(file.in_words() for file in files)
    return result


def _sources(
    model: Model | Source | None, against: Model | Source | None, log: Log, score_column: str | None
) -> tuple[PreparedLog, list[Scores]]:
    """The log as they are judged by it, and the scores of the model and of any rival."""
    given = [
        with_profiles_of(one, log)
        if isinstance(one, Model)
        else read_score_file(one, log, score_column, must_have_named=one is model)
        for one in (model, against)
        if one is not None
    ]
    log = log if isinstance(given[0], Model) else widened(log, given[0].pairs)
    if isinstance(given[0], Model) and given[0].details.get("target") == "conversion":
        if log.rows.conversion is None:
            raise InputError("This model scores conversions. Name that column with --column conversion=NAME.")
        log = log.conversions()
    if unread := [name for name in getattr(schema_of(*given), "features", ()) if name in log.schema.unused]:
        raise InputError(
            f"The model uses the features {listing(unread)}, but the log was read without them. "
            f"Read it with columns={{'feature': {unread!r}}}."
        )
    data = PreparedLog(log)
    return data, [scores_for(one, data) for one in given]


def _least_relevant(log: Log) -> float:
    """As in trec_eval, a judgement is relevant from grade 1, whichever grades happen to occur."""
    if log.schema.has_ratings and holds_judgements(log):
        return 1.0
    return log.schema.least_relevant


def schema_of(*sources: object) -> Schema | None:
    """What to read a log through: the first model's schema, with the features that any of these models uses."""
    models = [one for one in sources if isinstance(one, Model)]
    features = {
        name: kind for one in models if one.scorer.uses_context for name, kind in one.schema.features.items()
    }
    return models[0].schema.changed(features=features) if models else None


def _test_sets(options: EvaluationOptions, data: PreparedLog) -> list[TestSet]:
    test_sets = [TestSet(options, data, is_random_sample=True)] if data.log.random else []
    test_sets.append(TestSet(options, data, is_random_sample=False))
    scored = [test_set for test_set in test_sets if test_set.is_scored]
    # A table of just the log's rows says nothing of the sample's, and the reverse. Lists are judged by both.
    kept = [test_set for test_set in test_sets if test_set.is_scored or test_set.ranks_all or not scored]
    for test_set in test_sets:
        if test_set not in kept:
            options.note(f"Most rows of the {test_set.name} have no score, so it is not used.")
    return kept


def _estimators(given: str | Sequence[str] | None) -> set[str]:
    names = [given] if isinstance(given, str) else list(given or ESTIMATORS)
    for name in names:
        if name.lower() not in ESTIMATORS:
            raise unknown_name("estimator", name, ESTIMATORS)
    return {name.lower() for name in names}


def _metrics(log: Log, metrics: str | Sequence[str] | None, test_sets: Sequence[TestSet]) -> list[Metric]:
    scores = np.concatenate([score for test_set in test_sets for score in test_set.scores])
    on_scale, options = _is_on_scale(scores[~np.isnan(scores)], log), test_sets[0].options
    doubt = next(filter(None, (source.scale_doubt for source in options.sources)), None)
    if metrics:
        chosen = list(dict.fromkeys(map(Metric.named, [metrics] if isinstance(metrics, str) else metrics)))
        for metric in chosen:
            metric.check(log)
            if metric.is_error and doubt:
                others = "ndcg@10" if log.schema.has_only_positives else "auc or ndcg@10"
                raise InputError(f"{doubt} So {metric} would mean nothing. Use {others}.")
            if metric.base == "log_loss" and not on_scale:
                raise InputError("Log loss needs probabilities, but some scores lie outside 0 to 1. Use auc.")
        return chosen
    if (doubt or not on_scale) and not log.schema.has_only_positives:
        on_scale, doubt = False, doubt or "The scores are not on the outcome's scale."
        options.note(f"{doubt} So only their order is judged.")
    usual = [Metric.named(name) for name in log.schema.kind.reported_metrics]
    if log.anonymous:
        usual = [one for one in usual if not one.is_per_user]
        if any(source.is_by_query for source in options.sources):
            usual = LIST_METRICS + usual  # the first leads the summary, and a run is meant to order its lists
        elif "list" in log.columns and not log.schema.has_only_positives:
            usual += LIST_METRICS
    return [one for one in usual if on_scale or not one.is_error]


def _is_on_scale(scores: Floats, log: Log) -> bool:
    low, high = log.scale
    if not log.schema.has_ratings:
        return bool(((scores >= low) & (scores <= high)).all())
    are_chances = len(scores) > 0 and scores.min() >= 0 and scores.max() <= 1 and low >= 0 and high >= 3
    return not are_chances and bool((np.abs(scores - (low + high) / 2) <= 1.5 * (high - low)).all())


def _cohorts(log: Log, by: str | None) -> dict[str, Mask]:
    if by is None:
        return {}
    if log.user_profiles is None:
        raise InputError("Cohorts come from the user table. Pass it with --users.")
    return log.user_profiles.groups(by)

"""`evaluate`: from what the user asked for to a plan, and its results."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from evenhand.arrays import Floats, Mask
from evenhand.data.log import Log
from evenhand.data.profiles import FeatureType
from evenhand.data.reader import Reader
from evenhand.data.reading import as_log
from evenhand.data.roles import Roles
from evenhand.data.table import Source
from evenhand.errors import InputError, listing, unknown_name
from evenhand.evaluation.bench import Bench, Plan
from evenhand.evaluation.measures import Measure, default_threshold
from evenhand.evaluation.policy import policy_value
from evenhand.evaluation.results import Evaluation
from evenhand.evaluation.scorefile import ScoreFile, read_score_file
from evenhand.evaluation.sources import scores_for, widened
from evenhand.model.model import Model
from evenhand.propensity import PropensityChoice

ESTIMATORS = ("direct", "naive", "ips", "snips", "clipped", "dr", "position")
_DEFAULT_METRICS = {
    "ratings": ("mae", "mse", "auc", "ndcg@5"),
    "impressions": ("log_loss", "calibration", "auc", "user_auc", "ndcg@5"),
    "positives": ("precision@10", "recall@10", "ndcg@10"),
}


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
        model: A `Model`, or a table of user, item and score from any model.
        log: The rows to judge by. Those that a `Model` was trained on are left out or marked.
        policy: In place of a model: a table of item and probability, perhaps by list or user and position.
        metrics: Such as "mae", "auc" or "ndcg@5". By default, the usual ones for the kind of log.
        estimators: By default, all that are sound for each metric.
        against: A rival model, table or policy, for paired differences.
        score_column: The table's column of scores, if that is in doubt.
        by: A column of the user table, to give results for each cohort too.
        relevant: The least outcome that counts as relevant. By default 4 of 5 stars, or a click.
        candidates: What a list is chosen from: "all" scored items, or the user's "logged" rows.
        propensity: The source of propensities.
        clip: The floor of the clipped estimator.
        seed: For the outcome model.
    """
    if log is None or (model is None) == (policy is None):
        raise InputError("Pass a log, and either a model, a table of scores, or a policy.")
    if not isinstance(log, Log):
        log = Reader(Roles(feature_types=features_of(model, against))).read(log)
    log = as_log(log)
    if policy is not None:
        if metrics or by or isinstance(against, Model):
            raise InputError(
                "A policy has one metric, its value, and its rival is another policy. Leave out metrics and by."
            )
        return policy_value(policy, against, log, _estimators(estimators), seed)
    if candidates not in ("auto", "all", "logged"):
        raise unknown_name("choice of candidates", candidates, ("auto", "all", "logged"))
    given = [
        one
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
    if unread := [name for name in features_of(*given) if name in log.unused]:
        raise InputError(
            f"The model uses the features {listing(unread)}, but the log was read without them. "
            f"Read it with columns={{'feature': {unread!r}}}."
        )
    sources = [scores_for(one, log) for one in given]
    files = [one for one in given if isinstance(one, ScoreFile)]
    threshold = default_threshold(log) if relevant is None else relevant
    plan = Plan(sources, _estimators(estimators), threshold, candidates, propensity, clip, seed)
    benches = _benches(plan, log)
    cohorts = _cohorts(log, by)

    result = Evaluation([], {"threshold": threshold, "seed": seed, "by": by}, plan.notes)
    if files:
        result.protocol["score_columns"] = [file.column for file in files]
    for measure in _measures(log, metrics, benches):
        found = len(result.estimates)
        for bench in benches:
            bench.add_estimates(measure, cohorts, result)
        if metrics and len(result.estimates) == found:
            raise InputError(
                f"These rows and estimators cannot give {measure}. {' '.join(plan.notes)}".strip()
            )
    if not result.estimates:
        raise InputError(f"Nothing could be estimated. {' '.join(plan.notes)}")
    result.protocol.update({bench.name: bench.protocol() for bench in benches})
    plan.notes.extend(file.in_words() for file in files)
    return result


def features_of(*sources: Any) -> dict[str, FeatureType]:
    """The columns of a log that any model among these uses, with their types."""
    models = [one for one in sources if isinstance(one, Model) and one.scorer.uses_context]
    return {name: kind for model in models for name, kind in model.about.features.items()}


def _benches(plan: Plan, log: Log) -> list[Bench]:
    benches = [Bench(plan, log, is_sample) for is_sample in (True, False) if log.random or not is_sample]
    scored = [bench for bench in benches if bench.is_scored]
    # A table of just the log's rows says nothing of the sample's, and the reverse. Lists are judged by both.
    kept = [bench for bench in benches if bench.is_scored or bench.ranks_all or not scored]
    for bench in benches:
        if bench not in kept:
            plan.note(f"Most rows of the {bench.name} have no score, so it is not used.")
    return kept


def _estimators(given: str | Sequence[str] | None) -> set[str]:
    names = [given] if isinstance(given, str) else list(given or ESTIMATORS)
    for name in names:
        if name.lower() not in ESTIMATORS:
            raise unknown_name("estimator", name, ESTIMATORS)
    return {name.lower() for name in names}


def _measures(log: Log, metrics: str | Sequence[str] | None, benches: Sequence[Bench]) -> list[Measure]:
    scores = np.concatenate([score for bench in benches for score in bench.scores])
    on_scale, plan = _is_on_scale(scores[~np.isnan(scores)], log), benches[0].plan
    doubt = next(filter(None, (source.scale_doubt for source in plan.sources)), None)
    if metrics:
        measures = list(dict.fromkeys(map(Measure.named, [metrics] if isinstance(metrics, str) else metrics)))
        for measure in measures:
            measure.check(log)
            if measure.is_error and doubt:
                raise InputError(f"{doubt} So {measure} would mean nothing. Use auc or ndcg@10.")
            if measure.base == "log_loss" and not on_scale:
                raise InputError("Log loss needs probabilities, but some scores lie outside 0 to 1. Use auc.")
        return measures
    if (doubt or not on_scale) and log.feedback != "positives":
        on_scale, doubt = False, doubt or "The scores are not on the outcome's scale."
        plan.note(f"{doubt} So only their order is judged.")
    usual = map(Measure.named, _DEFAULT_METRICS[log.feedback])
    return [
        one for one in usual if (on_scale or not one.is_error) and not (log.anonymous and one.is_per_user)
    ]


def _is_on_scale(scores: Floats, log: Log) -> bool:
    low, high = log.scale
    if log.feedback != "ratings":
        return bool(((scores >= low) & (scores <= high)).all())
    are_chances = len(scores) > 0 and scores.min() >= 0 and scores.max() <= 1 and low >= 0 and high >= 3
    return not are_chances and bool((np.abs(scores - (low + high) / 2) <= 1.5 * (high - low)).all())


def _cohorts(log: Log, by: str | None) -> dict[str, Mask]:
    if by is None:
        return {}
    if log.user_profiles is None:
        raise InputError("Cohorts come from the user table. Pass it with --users.")
    return log.user_profiles.groups(by)

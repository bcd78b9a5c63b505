"""`fit`: tune the methods that suit a log, compare them with the naive fit, and refit the choice."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from evenhand.data.log import Log
from evenhand.data.reading import as_log
from evenhand.data.table import Source
from evenhand.errors import unknown_name
from evenhand.evaluation.intervals import Interval, Tally
from evenhand.factor.scorer import FactorScorer
from evenhand.model.method import Method
from evenhand.model.model import Model
from evenhand.progress import track
from evenhand.study.blends import Blend, Rule, average_of, best_of, unflattered
from evenhand.study.judge import Judge
from evenhand.study.methods import method_class, suitable
from evenhand.study.study import Candidate, Study
from evenhand.study.trials import Trial


def fit(
    log: Log | Source,
    method: str | Method = "auto",
    *,
    metric: str | None = None,
    seed: int | None = None,
    **settings: Any,
) -> Study:
    """Tune, compare and refit on all the data.

    Args:
        log: A `Log`, or anything that `read` takes.
        method: "auto" to compare all that suit the log; else a method's name, or a `Method`.
        metric: What to choose by. By default mse for ratings, log loss for clicks, and recall for positives.
        seed: For the fits and the splits.
        settings: Used as given. Those left out are tuned.
    """
    return fit_with(
        as_log(log), method, settings if seed is None else settings | {"seed": seed}, metric=metric
    )


def fit_with(log: Log, method: str | Method, settings: Mapping[str, Any], *, metric: str | None) -> Study:
    named = method if isinstance(method, Method) else None if method == "auto" else method_class(method)()
    methods = _entrants(log, named and named.changed(**settings), settings)
    judge = Judge.of(log, metric, methods[0].seed)
    if judge is None:
        only = methods[-1] if named else methods[0]
        untested = [
            Candidate(one.name, [_described(one, 1.0)], None, None) for one in (methods if named else [only])
        ]
        return Study(log, only.fit(log), only.name, untested, "biased log", None, {}, None)

    plans = [trial for one in methods for trial in one.trials(judge.log)]
    trials = [Trial.run(plan, judge) for plan in track(plans, "Comparing")]
    choose = average_of if judge.log is log else best_of  # a large log is fitted only once
    rules = {one.name: choose([t for t in trials if t.method.name == one.name], judge) for one in methods}
    tallies = {name: judge.tally(unflattered(rule, judge)) for name, rule in rules.items()}
    everything = np.ones(len(judge.held), bool)
    blends = {name: rule(everything) for name, rule in rules.items()}

    def pick(rows: Any) -> str:
        return named.name if named else min(rules, key=lambda name: judge.cost(tallies[name], rows))

    overall: Rule = lambda rows: rules[pick(rows)](rows)  # noqa: E731
    chosen = pick(everything)
    candidates = [
        Candidate(name, _fits(blends[name]), tally.interval(), _gain(judge, tally, tallies["naive"]))
        for name, tally in tallies.items()
    ]
    gain = _gain(judge, judge.tally(unflattered(overall, judge)), tallies["naive"])
    model = _refit(log, judge, chosen, blends[chosen])
    return Study(log, model, chosen, candidates, judge.evidence, str(judge.measure), judge.summary(), gain)


def _entrants(log: Log, named: Method | None, settings: Mapping[str, Any]) -> list[Method]:
    """The naive fit, then its rivals. Each takes those of the given settings that it has."""
    classes = [method_class(name) for name in ["naive", *([] if named else suitable(log))]]
    known = {key: None for kind in classes for key in kind.model_fields}
    for key in () if named else settings:
        if key not in known:
            raise unknown_name("setting", key, known)
    given = named.given() if named else settings
    methods = [
        kind(**{key: value for key, value in given.items() if key in kind.model_fields}) for kind in classes
    ]
    if named and named.name != "naive":
        methods.append(named)
    for one in methods:
        one.check(log)
    return methods


def _gain(judge: Judge, tally: Tally, naive: Tally) -> Interval | None:
    if tally is naive:
        return None
    return naive.minus(tally) if judge.measure.is_error else tally.minus(naive)


def _described(method: Method, share: float) -> dict[str, Any]:
    return {"method": method.name, "share": share, "settings": method.given()}


def _fits(blend: Blend) -> list[dict[str, Any]]:
    total = sum(blend.shares.values())
    return [_described(trial.method, share / total) for trial, share in blend.shares.items()]


def _refit(log: Log, judge: Judge, name: str, blend: Blend) -> Model:
    scorers = {
        trial: trial.scorer if trial.scorer and judge.log is log else trial.method.train(log)
        for trial in blend.shares
    }
    scorer, settings = scorers[blend.leader], blend.leader.method.model_dump(mode="json")
    if blend.link is not None:
        details = scorer.details | {"fits": _fits(blend)}
        scorer = FactorScorer.joined(list(scorers.values()), list(blend.shares.values()), blend.link, details)
    used_sample = judge.evidence == "random sample" or any(t.method.uses_sample(log) for t in blend.shares)
    return Model.of(log, scorer, name, settings, used_sample)

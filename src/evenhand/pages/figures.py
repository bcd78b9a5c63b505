"""Which charts each kind of result gets."""

from collections.abc import Iterator

import numpy as np

from evenhand.biases.auditing import Audit
from evenhand.biases.lists import ListAudit
from evenhand.biases.sampling import unit_of
from evenhand.evaluation.intervals import Interval
from evenhand.evaluation.results import Estimate, Evaluation
from evenhand.group.plans import Plan
from evenhand.pages.charts import Chart, bars, intervals, lines
from evenhand.selection.choosing import MODEL
from evenhand.selection.lists import ListComparison
from evenhand.selection.study import Study
from evenhand.summaries.terms import EVIDENCE, metric_explained

MOST_BARS = 12


def of_study(study: Study) -> Iterator[Chart]:
    if named := {one.method: one.estimate for one in study.candidates if one.estimate}:
        caption = f"{metric_explained(study.metric or 'mse')} It was measured on {EVIDENCE[study.evidence]}."
        yield intervals("The methods", caption, named, study.chosen, apart="popular")
    if lists := study.lists:
        yield from _of_list_comparison(lists, is_confounded=study.is_confounded)


def _of_list_comparison(lists: ListComparison, *, is_confounded: bool) -> Iterator[Chart]:
    """The chart that the claims go by comes first."""
    sides = [1, 0] if lists.goes_by_debiased else [0, 1]
    for side in sides:
        metric = (lists.logged_metric, lists.debiased_metric)[side]
        if metric is None:
            continue
        caption = metric_explained(metric)
        if side == 0:
            caption += " This favours what people were already shown."
        if is_confounded:
            caption += " The log does not show how much the slots matter, so a lead here may be only theirs."
        elif side == sides[0]:
            caption += f" The verdict goes by this chart: {lists.grounds}."
        title = ("Lists, judged by the log as it is", "Lists, judged with less bias")[side]
        named = {name: one for name, both in lists.figures.items() if (one := both[side])}
        yield intervals(title, caption, named, MODEL)


def of_audit(audit: Audit) -> Iterator[Chart]:
    if "fair" in (shares := audit["selection"].evidence):
        series = {"the log": shares["log"], "a fair sample": shares["fair"]}
        labels = [f"{round(level, 2):,g} {unit_of(audit.log)}" for level in shares["levels"]]
        labels = [label.removesuffix("s") if label.startswith("1 ") else label for label in labels]
        if not audit.log.schema.has_ratings:
            labels = ["clicked" if level else "not clicked" for level in shares["levels"]]
        yield bars("The log beside a fair sample", "The share of rows with each outcome.", labels, series)
    if tail := audit["popularity"].evidence.get("tail"):
        even = np.linspace(0, 1, len(tail))
        curves = {"this log": (even, tail), "if all were equal": (even, even)}
        names, caption = (
            ("items, most popular first", "share of the log"),
            "How much of the log the most popular items hold.",
        )
        yield lines("Popular items", caption, curves, names, (".0%", ".0%"), (len(tail) // 5, len(tail) // 2))
    if (curve := audit.curve) and curve.identified:
        known = np.flatnonzero(~np.isnan(curve.seen))
        shown = (
            known[np.unique(np.geomspace(1, len(known), MOST_BARS).round().astype(int)) - 1]
            if len(known) > MOST_BARS
            else known
        )
        named = {
            f"position {curve.slots[n]}": Interval(curve.seen[n], curve.low[n], min(curve.high[n], 2))
            for n in shown
        }
        caption = f"The clicks that one item gets in each position, as a share of those in position {curve.slots[0]}."
        yield intervals("Position", caption, named, style=".0%")


def of_lists(lists: ListAudit) -> Iterator[Chart]:
    tail, score = ([point[key] for point in lists.trade_off] for key in ("long_tail_share", "score"))
    if np.isfinite(score).any() and np.ptp(tail) > 0.01:
        dials = ", ".join(f"{point['popularity']:g}" for point in lists.trade_off)
        caption = f"How the mean score falls as lists favour less known items, with --popularity at {dials}."
        names = "slots for less known items", "mean predicted score"
        yield lines(
            "The cost of variety",
            caption,
            {"dial": (tail, score)},
            names,
            (".0%", ""),
            (0, -1),
            from_zero=False,
        )
    if largest := sorted(lists.by_category, key=lambda row: -row["catalogue_share"])[:MOST_BARS]:
        keys = {"catalogue": "catalogue_share", "log": "log_share", "lists": "exposure"}
        series = {name: [row[key] for row in largest] for name, key in keys.items()}
        yield bars(
            "Categories",
            "Each one's share of the items, of the log and of the lists.",
            [row["category"] for row in largest],
            series,
        )


def of_evaluation(result: Evaluation) -> Iterator[Chart]:
    for metric in dict.fromkeys(one.metric for one in result.estimates):
        own, best = [one for one in result.estimates if one.metric == metric], result.get(metric)
        labels = [_estimate_label(one) for one in own]
        caption = f"{metric_explained(metric)} Go by the estimate with a tick."
        yield intervals(metric, caption, dict(zip(labels, own, strict=True)), labels[own.index(best)])


def _estimate_label(one: Estimate) -> str:
    if one.held_out is False:
        return f"{one.estimator}, training {'rows' if one.source == 'log' else 'sample'}"
    return f"{one.estimator}, random rows" if one.source == "random sample" else one.estimator


def of_plan(plan: Plan) -> Iterator[Chart]:
    series = {"this list": plan.satisfaction.tolist(), "the best on average": plan.under_average.tolist()}
    caption = "How good the list is for each member. 100% is the list that they would pick alone."
    yield bars("Satisfaction", caption, plan.preferences.names, series)

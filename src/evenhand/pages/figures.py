"""Which charts each kind of result gets."""

from collections.abc import Iterator

import numpy as np

from evenhand.biases.auditing import Audit
from evenhand.biases.lists import ListAudit
from evenhand.evaluation.metric import Metric
from evenhand.group.plans import Plan
from evenhand.pages.charts import Chart, bars, intervals, lines
from evenhand.propensity import propensities
from evenhand.propensity.weights import in_words
from evenhand.selection.lists import MODEL
from evenhand.selection.study import Study

MOST_BARS = 12
WEIGHT_EDGES = (0.25, 0.5, 1, 2, 4, 8)


def of_study(study: Study) -> Iterator[Chart]:
    if named := {one.method: one.estimate for one in study.candidates if one.estimate}:
        better = "Less" if Metric.named(study.metric or "mse").is_error else "More"
        caption = f"{study.metric} on rows that played no part in the choice, with 95% intervals. {better} is better."
        yield intervals("Candidates", caption, named, study.chosen)
    if lists := study.lists:
        for side, title in enumerate(("Lists, as logged", "Lists, debiased")):
            if named := {name: one for name, both in lists.figures.items() if (one := both[side])}:
                metric = (lists.logged_metric, lists.debiased_metric)[side]
                yield intervals(
                    title, f"{metric} on held-out rows, with 95% intervals. More is better.", named, MODEL
                )


def of_audit(audit: Audit) -> Iterator[Chart]:
    if "fair" in (shares := audit["selection"].evidence):
        series = {"log": shares["log"], "fair sample": shares["fair"]}
        labels = [f"{level:.3g}" for level in shares["levels"]]
        yield bars("The log against a fair sample", "The share of each outcome.", labels, series)
    if tail := audit["popularity"].evidence.get("tail"):
        even = np.linspace(0, 1, len(tail))
        curves = {"this log": (even, tail), "all equal": (even, even)}
        names = "items, most popular first", "share of interactions"
        yield lines(
            "The long tail", "How much of the log the most popular items hold.", curves, names, (".0%", ".0%")
        )
    if (curve := audit.curve) and curve.identified:
        caption = "The chance that a slot is looked at, relative to the top one, with its 95% band."
        points = {"seen": (curve.slots - curve.slots[0] + 1, curve.seen)}
        yield lines(
            "Position",
            caption,
            points,
            ("slot", "seen"),
            ("g", ".0%"),
            (curve.low, np.minimum(curve.high, 2)),
        )
    chances = propensities(audit.log)
    counts = np.bincount(
        np.searchsorted(WEIGHT_EDGES, chances.inverse()(audit.log.subsample)), minlength=len(WEIGHT_EDGES) + 1
    )
    labels = [*(f"up to {edge:g}" for edge in WEIGHT_EDGES), f"over {WEIGHT_EDGES[-1]}"]
    yield bars(
        "Weights",
        f"The share of rows by weight. {in_words(chances.summary())}",
        labels,
        {"rows": counts / counts.sum()},
    )


def of_lists(lists: ListAudit) -> Iterator[Chart]:
    tail, score = ([point[key] for point in lists.trade_off] for key in ("long_tail_share", "score"))
    if np.isfinite(score).any():
        dials = ", ".join(f"{point['popularity']:g}" for point in lists.trade_off)
        caption = f"What the long tail costs in predicted score, with --popularity at {dials}."
        names = "share of slots in the long tail", "mean score"
        yield lines(
            "The re-ranker's trade-off",
            caption,
            {"dial": (tail, score)},
            names,
            (".0%", ".3g"),
            from_zero=False,
        )
    if largest := sorted(lists.by_category, key=lambda row: -row["catalogue_share"])[:MOST_BARS]:
        keys = {"catalogue": "catalogue_share", "log": "log_share", "recommended": "exposure"}
        series = {name: [row[key] for row in largest] for name, key in keys.items()}
        yield bars(
            "Exposure by category", "Each category's share.", [row["category"] for row in largest], series
        )


def of_plan(plan: Plan) -> Iterator[Chart]:
    series = {"this list": plan.satisfaction.tolist(), "plain average": plan.under_average.tolist()}
    yield bars("Satisfaction", "100% is a member's own best list.", plan.preferences.names, series)

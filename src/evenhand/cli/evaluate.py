from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from evenhand.addresses import shown
from evenhand.cli import options as o
from evenhand.cli.tables import Tables
from evenhand.cli.terminal import deliver, remark, say, show_json, show_table
from evenhand.errors import InputError

if TYPE_CHECKING:
    from evenhand.evaluation.results import Estimate

Propensity = Annotated[str, Option(metavar="SOURCE", help="logged, naive_bayes, logistic or popularity.")]
Clip = Annotated[
    float | None, Option(min=0, max=1, metavar="P", help="The least propensity. By default, chosen.")
]


def evaluate(
    tables: Tables,
    model: Annotated[Path | None, Option(metavar="FOLDER", help="An Evenhand model.")] = None,
    scores: Annotated[
        Path | None,
        Option(metavar="FILE", help="Any model's user or query, item, and score or rank. Or a TREC run."),
    ] = None,
    policy: Annotated[Path | None, Option(metavar="FILE", help="A policy's item and probability.")] = None,
    against: Annotated[
        Path | None, Option(metavar="PATH", help="A rival model, file of scores or policy.")
    ] = None,
    metric: Annotated[
        list[str] | None, Option(metavar="NAME", help="Such as mae, auc or ndcg@5. Repeatable.")
    ] = None,
    estimator: Annotated[
        list[str] | None, Option(metavar="NAME", help="By default, all that are sound.")
    ] = None,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Also slice by this column of the user table.")
    ] = None,
    relevant: Annotated[float | None, Option(metavar="X", help="The least outcome that is relevant.")] = None,
    candidates: Annotated[
        str, Option(metavar="WHICH", help="Rank 'all' items, or the 'logged' ones.")
    ] = "auto",
    propensity: Propensity = "auto",
    clip: Clip = None,
    seed: o.Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Estimate what a model, a file of scores or a policy is really worth."""
    from evenhand.evaluation.evaluating import evaluate as estimate
    from evenhand.evaluation.evaluating import schema_of
    from evenhand.evaluation.scoreids import UnreadQueryError
    from evenhand.model.loading import load
    from evenhand.model.storage.folder import MANIFEST
    from evenhand.summaries.evaluations import of_evaluation
    from evenhand.summaries.terms import ESTIMATORS, INTERVAL, metric_explained

    if sum(given is not None for given in (model, scores, policy)) != 1:
        raise InputError("Pass exactly one of --model, --scores and --policy.")
    judged = load(model) if model else scores
    rival = load(against) if against and (against / MANIFEST).exists() else against
    roles = o.assignments(tables.columns, "--column")
    tables = tables.without_role("score")
    chosen: dict[str, Any] = {
        "policy": policy,
        "metrics": metric,
        "estimators": estimator,
        "against": rival,
        "score_column": dict(roles).get("score"),
        "by": by,
        "relevant": relevant,
        "candidates": candidates,
        "propensity": propensity,
        "clip": clip,
        "seed": seed,
    }
    data = tables.read(schema_of(judged, rival))
    try:
        result = estimate(judged, data, **chosen)
    except UnreadQueryError as error:
        tables = replace(tables, columns=[*(tables.columns or ()), f"list={error.column}"])
        data = tables.read(schema_of(judged, rival))
        result = estimate(judged, data, **chosen)
    if as_json:
        show_json({"log": data.summary(), "summary": of_evaluation(result).to_dict()} | result.to_dict())
    else:
        say(f"{of_evaluation(result)}\n")
        say("\n".join([*dict.fromkeys(metric_explained(one.metric) for one in result.estimates), INTERVAL]))
        say(
            " ".join(
                dict.fromkeys(f"{one.estimator} is {ESTIMATORS[one.estimator]}." for one in result.estimates)
            )
            + "\n"
        )
        _show(result.estimates, best=[result.get(one.metric) for one in result.estimates])
        for title, estimates in (
            (f"Minus {shown(against) if against else result.protocol.get('against')}", result.differences),
            (f"By {by}", result.slices),
        ):
            if estimates:
                say(f"\n{title}:")
                _show(estimates, best=[])
    for note in result.notes:
        remark(note)


def _show(estimates: Sequence[Estimate], best: Sequence[Estimate]) -> None:
    def row(one: Estimate) -> list[Any]:
        evidence = f"{one.grounds}, TRAINING ROWS" if one.held_out is False else one.grounds
        figures: list[Any] = [one.metric, one.estimator, one, f"{one.effective_sample_size:,.0f}", evidence]
        if sliced:
            figures.insert(0, one.cohort)
        if best:
            figures.append("<- go by this" if one in best else "")
        return figures

    sliced = estimates[0].cohort is not None
    headers = ["metric", "estimator", "value (95% interval)", "effective rows", "evidence"]
    if sliced:
        headers.insert(0, "cohort")
    if best:
        headers.append("")
    show_table(headers, map(row, estimates))


def weights(
    tables: Tables,
    out: o.OutTable = None,
    propensity: Propensity = "auto",
    clip: Clip = None,
    as_json: o.Json = False,
) -> None:
    """Add propensity and weight columns to a log, for your own trainer."""
    from evenhand.propensity import propensities
    from evenhand.propensity.table import weighted_rows
    from evenhand.propensity.weights import GUESSED, in_words

    data = tables.read()
    chances = propensities(data, propensity, clip)  # type: ignore[arg-type]
    rows = weighted_rows(data, chances, tables.source)
    # A trainer reads the roles and the features, so only the unused columns are text for people.
    added = ("propensity", "weight", *(["outcome"] if data.schema.events else []))
    free_text = {f"{name}_given" if name in added else name for name in data.schema.unused}
    exact = set(rows.columns) - free_text
    deliver([rows], out, as_json, "weights", {"propensities": chances.summary()}, exact)
    remark(in_words(chances.summary()))
    if chances.evidence == "estimated propensities":
        remark(GUESSED)

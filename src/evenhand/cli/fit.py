from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from evenhand.cli import options as o
from evenhand.cli import plugins
from evenhand.cli.tables import Tables
from evenhand.cli.terminal import remark, say, show_json, show_table, write_report
from evenhand.io.model_files import REPORT

if TYPE_CHECKING:
    from evenhand.selection.study import Study


def fit(
    tables: Tables,
    out: Annotated[Path, Option(metavar="MODEL", help="The folder to save the model in.")],
    method: Annotated[str, Option(metavar="NAME", help="A method, or auto to compare them.")] = "auto",
    settings: o.Settings = None,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="What to choose by, such as mae or ndcg@5.")
    ] = None,
    budget: Annotated[
        float | None, Option(min=0, metavar="SECONDS", help="Stop trying settings after this long.")
    ] = None,
    popularity: o.Popularity = None,
    floors: o.Floors = None,
    floors_by: o.FloorsBy = None,
    report: Annotated[
        Path | None, Option(metavar="FILE", help="The report; by default, in the model's folder.")
    ] = None,
    plain: Annotated[bool, Option("--plain", help="One fit, with no tuning, comparison or report.")] = False,
    cluster: o.Cluster = None,
    seed: o.Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Train a debiased model, and compare it with the naive fit."""
    from evenhand.cluster.session import on_cluster
    from evenhand.model.storage.folder import check_target
    from evenhand.selection.fitting import fit_with
    from evenhand.summaries.studies import of_study

    out = out.expanduser()  # Saving does this, and the report must land in the same folder.
    check_target(out)
    o.check_report(report)
    given = {"seed": seed} | o.settings(settings) | o.reranking(popularity, floors, floors_by)
    with on_cluster(cluster):
        data = tables.read()
        study = fit_with(data, method, given, metric=metric, budget=budget, tune=not plain)
    study.model.save(out)
    summary = of_study(study, out, plugins.given)
    write_report(study, report or (None if plain else out / REPORT), summary=summary)
    if as_json:
        return show_json(study.to_dict() | {"summary": summary.to_dict(), "out": str(out)})
    remark(f"Saved the model in {out}.")
    say(str(summary))
    return show_study(study)


def show_study(study: Study) -> None:
    """The detail, after the summary."""
    from evenhand.summaries.terms import EVIDENCE, INTERVAL, method_in_words, metric_explained

    if study.metric:
        say(f"\n{metric_explained(study.metric)} It was measured on {EVIDENCE[study.evidence]}. {INTERVAL}")
        rows = [
            (c.method + " (chosen)" * (c.method == study.chosen), c.estimate, method_in_words(c.method))
            for c in study.candidates
        ]
        show_table(["method", study.metric, "what it is"], rows)
    if lists := study.lists:
        views = {
            0: (lists.logged_metric, "by the log as it is"),
            1: (lists.debiased_metric, "with less bias"),
        }
        shown = {side: (metric, how) for side, (metric, how) in views.items() if metric}
        say("\n" + " ".join(dict.fromkeys(metric_explained(metric) for metric, _ in shown.values())))
        headers = ["lists", *(f"{metric}, {how}" for metric, how in shown.values())]
        show_table(headers, [(name, *(both[side] for side in shown)) for name, both in lists.figures.items()])
        say(f"The verdict on lists goes by {lists.grounds}.")
    if study.notes:
        say("\n" + "\n".join(study.notes))

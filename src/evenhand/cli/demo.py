from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from evenhand.cli import options as o
from evenhand.cli.fit import show_study
from evenhand.cli.terminal import remark, say, show_json, show_table, write_report


def demo(
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the log, the model and a report here.")
    ] = None,
    seed: o.Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Simulate a biased log, debias it, and check against the truth."""
    from evenhand import worlds
    from evenhand.data.provenance import Provenance, unused
    from evenhand.methods.factor.naive import Naive
    from evenhand.model.storage.folder import check_target
    from evenhand.pages.reporting import Simulation
    from evenhand.selection.fitting import fit
    from evenhand.summaries.studies import of_study

    world = worlds.make("ratings", seed)
    world.tables.pop("social")
    if out is not None:
        check_target(out / "model")
        world.write(out)
    log = replace(world.log(), provenance=Provenance("a simulated log", _arguments(out) if out else ()))
    about = (
        f"It has {len(log):,} ratings by people who mostly rate what they like. Its mean is "
        f"{log.rows.outcome.mean():.2f} stars, and the true mean is {world.truth.mean():.2f}."
    )
    remark(f"This log is simulated. {about}")
    study = fit(log, seed=seed)
    models = {"naive": Naive(seed=seed).fit(log), study.chosen: study.model}
    truth = {name: world.grade(model.score(world.test)["score"]) for name, model in models.items()}
    labels = {study.chosen: "the chosen model", "naive": "the log at face value"}
    grades = {labels[name]: (error**0.5, lift) for name in truth for error, lift in [truth[name].values()]}
    summary = of_study(study, out and out / "model")
    if out is None:
        summary = replace(
            summary,
            advice="Keep the log, the model and a report.",
            command=f"evenhand demo --out {unused('demo')}",
        )
    else:
        study.model.save(out / "model")
        write_report(study, out / "report.html", summary=summary, simulation=Simulation(about, grades))
    if as_json:
        return show_json(study.to_dict() | {"truth": truth})
    say(str(summary))
    show_study(study)
    say("\nAgainst the truth, which no fit saw:")
    headers = ["model", "typical error, in stars", "its top 5, from chance (0%) to perfect"]
    show_table(headers, [(name, f"{error:.2f}", f"{lift:.0%}") for name, (error, lift) in grades.items()])
    say("\nFor user 0:")
    best = study.model.recommend([0], k=5).select("rank", "item", "score")
    show_table([*best.columns, "true stars"], [(*row, int(world.truth[0, row[1]])) for row in best.rows()])
    return say(f"\nThe files are in {out}.") if out else None


def _arguments(folder: Path) -> tuple[str, ...]:
    options = (
        word for name in ("random", "users", "items") for word in (f"--{name}", str(folder / f"{name}.csv"))
    )
    return (str(folder / "log.csv"), *options)

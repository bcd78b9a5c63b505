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
    from evenhand.methods.factor.naive import Naive
    from evenhand.model.folder import check_target
    from evenhand.selection.fitting import fit

    world = worlds.make("ratings", seed)
    world.tables.pop("social")
    if out is not None:
        check_target(out / "model")
        world.write(out)
    log = world.log()
    remark(
        f"Simulated {len(log):,} ratings by people who mostly rate what they like. The log's mean is "
        f"{log.rows.outcome.mean():.2f} stars; the true mean is {world.truth.mean():.2f}."
    )
    study = fit(log, seed=seed)
    models = {"naive": Naive(seed=seed).fit(log), study.chosen: study.model}
    truth = {name: world.grade(model.score(world.test)["score"]) for name, model in models.items()}
    if out is not None:
        study.model.save(out / "model")
        write_report(study, out / "report.html")
    if as_json:
        return show_json(study.to_dict() | {"truth": truth})
    show_study(study)
    say("\nAgainst the truth, which no fit saw:")
    show_table(
        ["method", "mse", "lift of the top 5 (1 is perfect)"], [(n, *g.values()) for n, g in truth.items()]
    )
    say("\nFor user 0:")
    best = study.model.recommend([0], k=5).select("rank", "item", "score")
    show_table([*best.columns, "true stars"], [(*row, int(world.truth[0, row[1]])) for row in best.rows()])
    return say(f"\nThe files are in {out}." if out else "\nNext: evenhand fit YOUR_LOG.csv --out model")

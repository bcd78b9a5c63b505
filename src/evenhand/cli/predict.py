from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from evenhand.cli import options as o
from evenhand.cli.terminal import deliver, remark, show_json

if TYPE_CHECKING:
    import polars as pl

    from evenhand.model.model import Model


def score(
    model: o.ModelFolder,
    pairs: Annotated[Path, Argument(metavar="PAIRS", help="A table of users and items.")],
    users: o.Users = None,
    items: o.Items = None,
    out: o.OutTable = None,
    as_json: o.Json = False,
) -> None:
    """Score pairs of a user and an item."""
    from evenhand.model.loading import load_to_answer

    deliver([load_to_answer(model).score(pairs, users=users, items=items)], out, as_json, "scores")


def recommend(
    model: o.ModelFolder,
    ids: Annotated[
        list[str] | None, Option("--for", metavar="ID", help="A user. By default, every user.")
    ] = None,
    k: o.Length = 10,
    context: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="A feature of the occasion.")
    ] = None,
    candidates: Annotated[
        Path | None, Option(metavar="FILE", help="Choose only among these items or pairs.")
    ] = None,
    exclude: Annotated[Path | None, Option(metavar="FILE", help="Leave out these items or pairs.")] = None,
    where: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=VALUE", help="Only such items. Also < <= > >= and !=. Repeatable."),
    ] = None,
    history: Annotated[
        list[str] | None,
        Option(metavar="ITEM", help="An item just picked, oldest first. It needs no user. Repeatable."),
    ] = None,
    histories: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Rows of many visitors. Each gets a list from their own, which are not learned.",
        ),
    ] = None,
    include_seen: Annotated[
        bool, Option("--include-seen", help="Also offer what was rated or clicked.")
    ] = False,
    cluster: o.Cluster = None,
    explore: o.Explore = 0.0,
    seed: Annotated[int | None, Option(min=0, metavar="N", help="For --explore. By default, fresh.")] = None,
    popularity: o.Popularity = None,
    floors: o.Floors = None,
    floors_by: o.FloorsBy = None,
    users: o.Users = None,
    items: o.Items = None,
    out: o.OutTable = None,
    as_json: o.Json = False,
) -> None:
    """List each user's best items."""
    from evenhand.cluster.session import on_cluster
    from evenhand.model.loading import load_to_answer

    loaded = load_to_answer(model).with_newcomers(users=users, items=items)
    batches = loaded.recommend_batches(
        ids or None,
        k,
        candidates=candidates,
        exclude=exclude,
        where=o.conditions(where),
        history=history or None,
        histories=histories,
        include_seen=include_seen,
        context=dict(o.assignments(context, "--context")),
        explore=explore,
        seed=seed,
        **o.reranking(popularity, floors, floors_by),
    )
    with on_cluster(cluster):
        deliver((_with_titles(loaded, batch) for batch in batches), out, as_json, "recommendations")


def _with_titles(model: Model, batch: pl.DataFrame) -> pl.DataFrame:
    titles = model.titles(batch["item"])
    return batch if titles is None else batch.with_columns(titles)


def export(
    model: o.ModelFolder,
    out: Annotated[Path, Option(metavar="FILE", help="Ends in .onnx, or in .parquet for the factors.")],
    as_json: o.Json = False,
) -> None:
    """Write the serving part as ONNX, or the factors for a vector index."""
    from evenhand.model.loading import load_to_answer
    from evenhand.model.storage import exporting

    files = exporting.export(load_to_answer(model), out)
    show_json({"files": files}) if as_json else remark(f"Wrote {' and '.join(map(str, files))}.")

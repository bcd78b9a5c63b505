"""`export`: a model for systems that do not run Evenhand."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from evenhand.errors import InputError
from evenhand.io.writing import replacing, write_table
from evenhand.methods.factor.scorer import FactorScorer
from evenhand.model.model import Model

VERSION = 1


def export(model: Model, path: str | PathLike[str]) -> list[Path]:
    """Write `.parquet` (the factors) or `.onnx` (the serving part, and its vocabularies beside it)."""
    path = Path(path)
    if path.suffix == ".parquet":
        write_table(_factors(model), path)
        return [path]
    if path.suffix != ".onnx":
        raise InputError(f"Name a file that ends in .onnx, or in .parquet for the factors, not {path.name}.")
    from evenhand.methods.neural.pytorch.onnx import ClickGraph, FactorGraph, write_graph

    scorer: Any = model.scorer
    words = {"version": VERSION, "users": model.users.ids.to_list(), "items": model.items.ids.to_list()}
    _, beside = exported_files(path)
    with replacing(path) as graph, replacing(beside, like=[path]) as vocabulary:
        if isinstance(scorer, FactorScorer):
            write_graph(FactorGraph(scorer.vectors, scorer.link), graph)
        elif model.about.features and scorer.layout.of_owner("context"):
            write_graph(ClickGraph(scorer), graph, scorer.context_slots(None))
            words["context"] = [
                placed.model_dump(mode="json") for placed in scorer.layout.of_owner("context")
            ]
        else:
            write_graph(ClickGraph(scorer), graph)
        vocabulary.write_text(json.dumps(words))
    return [path, beside]


def exported_files(path: Path) -> list[Path]:
    return [path, path.with_suffix(".vocabulary.json")] if path.suffix == ".onnx" else [path]


def _factors(model: Model) -> pl.DataFrame:
    """The greater the dot product of a user's and an item's vector, the higher the score."""
    if not isinstance(model.scorer, FactorScorer):
        raise InputError("A click model's score is no dot product, so it has no factors. Export it as .onnx.")
    sides = zip(("user", "item"), (model.users, model.items), model.scorer.vectors, strict=True)
    return pl.concat(
        pl.DataFrame({"kind": kind, "id": ids.text, "vector": table[:-1]}) for kind, ids, table in sides
    )

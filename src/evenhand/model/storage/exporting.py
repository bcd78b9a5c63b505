"""`export`: a model for systems that do not run Evenhand."""

import json
import shutil
import warnings
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from evenhand.errors import DataWarning, InputError
from evenhand.io.writing import replacing, write_table
from evenhand.model.parts import ModelParts
from evenhand.scoring.capabilities import ExportsOnnx, HasFactors, require

VERSION = 1
_ONLY_LIKING = (
    "The export predicts ratings. This model's lists also count what people choose, so the export's order differs "
    "from that of recommend. For a model whose lists match it, fit with --set choice=0."
)
_ONLY_SCORES = "This model's lists also count dislikes or collected clicks, which the export leaves out."


def export(model: ModelParts, path: str | PathLike[str]) -> list[Path]:
    """Write `.parquet` (the factors) or `.onnx` (the serving part, and its vocabularies beside it)."""
    path = Path(path)
    if model.scorer.reorders:
        warnings.warn(
            _ONLY_LIKING if model.scorer.kind == "liking and choice" else _ONLY_SCORES, DataWarning, 2
        )
    if path.suffix == ".parquet":
        write_table(_factors(model), path, audience=model.audience)
        return [path]
    if path.suffix != ".onnx":
        raise InputError(f"Name a file that ends in .onnx, or in .parquet for the factors, not {path.name}.")
    scorer = require(model.scorer, ExportsOnnx)
    words = {"version": VERSION, "users": model.users.ids.to_list(), "items": model.items.ids.to_list()}
    _, vocabulary, data = exported_files(path)
    with replacing(path, audience=model.audience) as graph, TemporaryDirectory(dir=graph.parent) as folder:
        # Under its own name, which the graph uses to find its data.
        extra = scorer.write_onnx(Path(folder, path.name))
        with replacing(vocabulary, like=[path], audience=model.audience) as draft:
            draft.write_text(json.dumps(words | extra))
        if has_data := Path(folder, data.name).exists():
            with replacing(data, like=[path], audience=model.audience) as draft:
                _move(Path(folder, data.name), draft)
        _move(Path(folder, path.name), graph)
    return [path, vocabulary, data] if has_data else [path, vocabulary]


def _move(file: Path, draft: Path) -> None:
    shutil.copymode(draft, file)  # a draft is private until it is whole
    file.replace(draft)


def exported_files(path: Path) -> list[Path]:
    """All that an export may write."""
    beside = [path.with_suffix(".vocabulary.json"), path.with_name(f"{path.name}.data")]
    return [path, *beside] if path.suffix == ".onnx" else [path]


def _factors(model: ModelParts) -> pl.DataFrame:
    """The greater the dot product of a user's and an item's vector, the higher the score."""
    tables = require(model.scorer, HasFactors).factor_tables()
    sides = zip(("user", "item"), (model.users, model.items), tables, strict=True)
    return pl.concat(
        pl.DataFrame({"kind": kind, "id": ids.text, "vector": table}) for kind, ids, table in sides
    )

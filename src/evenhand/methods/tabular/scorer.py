"""Scores from a fitted estimator."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.kernels.solver.grid import Side
from evenhand.methods.tabular import storing
from evenhand.methods.tabular.design import Design
from evenhand.scoring.batch import BatchScorer, Queries
from evenhand.scoring.link import Link
from evenhand.scoring.registry import own_code
from evenhand.scoring.saving import restored_fields, saved_fields
from evenhand.scoring.scorer import State

SCORED_AT_ONCE = 65_536  # bounds the memory of the dense matrix


@dataclass(frozen=True, eq=False)
class EstimatorScorer(BatchScorer):
    """It does not claim `drops_ids`, since an estimator may keep training rows, as support vectors are kept."""

    kind: ClassVar[str] = "estimator"

    estimator: Any
    design: Design
    class_values: Floats  # the outcome that each class stands for; empty for a regressor
    link: Link  # keeps a regressor's predictions on the scale

    def __post_init__(self) -> None:
        object.__setattr__(self, "uses_context", self.design.encoders[-1].size > 0)

    def raw(self, queries: Queries, items: Ints) -> Floats:
        predictions = np.empty(len(items))
        for start in range(0, len(items), SCORED_AT_ONCE):
            rows = np.arange(start, min(start + SCORED_AT_ONCE, len(items)))
            some = queries.take(rows)
            matrix = self.design.matrix(some.users, items[rows], some.context)
            if len(self.class_values):
                predictions[rows] = self.estimator.predict_proba(matrix) @ self.class_values
            else:
                predictions[rows] = self.estimator.predict(matrix)
        return predictions

    def score_pairs(self, queries: Queries, items: Ints) -> Floats:
        raw = self.raw(queries, items)
        return raw if len(self.class_values) else self.link(raw)

    @property
    def reads_histories(self) -> bool:
        return False

    @property
    def ignores_history(self) -> bool:
        return True

    def reindexed(self, side: Side, old: Ints, features: pl.DataFrame | None) -> Self:
        return replace(self, design=self.design.reindexed(side, old, features))

    def state(self) -> State:
        spec, arrays = saved_fields(self, without=["estimator"])
        arrays["estimator"] = np.frombuffer(storing.to_bytes(self.estimator), np.uint8)
        return spec, arrays

    @classmethod
    def restore(cls, spec: dict[str, Any], arrays: dict[str, Any]) -> Self:
        own = restored_fields(cls, spec, arrays, without=["estimator"])
        estimator = storing.from_bytes(arrays["estimator"].tobytes(), own_code().classes, own["design"].width)
        return cls(estimator, **own)

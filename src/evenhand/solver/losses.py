"""Losses of an observed row. Each gives the solver a parabola: quadratic·f² − 2·linear·f."""

from __future__ import annotations

from typing import Annotated, ClassVar, Literal, TypeAlias

import numpy as np
from pydantic import BaseModel, Field

from evenhand.arrays import Floats
from evenhand.data.log import Rows


def sigmoid(logits: Floats) -> Floats:
    return 1 / (1 + np.exp(-np.clip(logits, -80, 80)))


def logit(chance: Floats | float) -> Floats:
    held = np.clip(chance, 1e-6, 1 - 1e-6)
    return np.log(held / (1 - held))


class SquaredLoss(BaseModel, frozen=True):
    """(f − y)², with y in standard units, so that no setting depends on the rating scale."""

    kind: Literal["squared"] = "squared"
    is_likelihood: ClassVar[bool] = False
    centre: float = 0.0
    unit: float = 1.0
    label: float | None = None  # stands for every row's outcome, where rows are all positives

    def raw(self, outcome: Floats) -> Floats:
        return (outcome - self.centre) / self.unit

    def parabola(self, rows: Rows, scores: Floats) -> tuple[Floats, Floats]:
        ones = np.ones(len(rows), np.float32)
        return ones, self.raw(rows.outcome if self.label is None else ones * self.label)


class LogLoss(BaseModel, frozen=True):
    """−log P(y), where P(click) = seen(position) · σ(centre + f)."""

    kind: Literal["log"] = "log"
    is_likelihood: ClassVar[bool] = True
    unit: ClassVar[float] = 1.0
    centre: float = 0.0
    seen: tuple[float, ...] = ()

    def raw(self, outcome: Floats) -> Floats:
        return logit(outcome) - self.centre

    def parabola(self, rows: Rows, scores: Floats) -> tuple[Floats, Floats]:
        liked = sigmoid(np.clip(scores + self.centre, -14, 14))
        seen = (
            np.array(self.seen, np.float32)[rows.position] if self.seen and rows.position is not None else 1
        )
        doubt = (1 - liked) / (1 - seen * liked)
        slope = (rows.outcome - seen * liked) * doubt
        # Fisher's curvature, with a floor that keeps one row from asking for a step of over 6 logits.
        curvature = np.maximum(seen * liked * (1 - liked) * doubt, np.abs(slope) / 6)
        return curvature, curvature * scores + slope


Loss: TypeAlias = Annotated[SquaredLoss | LogLoss, Field(discriminator="kind")]

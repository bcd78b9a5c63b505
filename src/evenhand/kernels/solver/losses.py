"""Losses of an observed row. Each gives the solver a parabola: quadratic·f² − 2·linear·f."""

from __future__ import annotations

from functools import lru_cache
from typing import Annotated, ClassVar, Literal, TypeAlias

import numpy as np
from pydantic import BaseModel, Field

from evenhand.arrays import Floats, Ints
from evenhand.data.levels import level_edges, level_of
from evenhand.data.rows import Rows

LONGEST_STEP = 6  # curvature has a floor, so that no single row asks for a longer step in f
ORDINAL_GRID = np.linspace(-24, 24, 3073)


def sigmoid(logits: Floats) -> Floats:
    return 1 / (1 + np.exp(-np.clip(logits, -80, 80)))


def logit(chance: Floats | float) -> Floats:
    held = np.clip(chance, 1e-6, 1 - 1e-6)
    return np.log(held / (1 - held))


def examination_at(curve: tuple[float, ...], rows: Rows) -> Floats | float:
    return np.array(curve, np.float32)[rows.position] if curve and rows.position is not None else 1.0


class SquaredLoss(BaseModel, frozen=True):
    """(f − y)², with y in standard units, so that no setting depends on the rating scale."""

    kind: Literal["squared"] = "squared"
    is_likelihood: ClassVar[bool] = False
    centre: float = 0.0
    unit: float = 1.0
    label: float | None = None  # stands for every row's outcome, where rows are all positives
    examination: tuple[
        float, ...
    ] = ()  # a click counts for 1 / examination(position), which is unbiased for its relevance

    def raw(self, outcome: Floats) -> Floats:
        return (outcome - self.centre) / self.unit

    def parabola(self, rows: Rows, scores: Floats) -> tuple[Floats, Floats]:
        ones = np.ones(len(rows), np.float32)
        return ones, self.raw(
            rows.outcome / examination_at(self.examination, rows) if self.label is None else ones * self.label
        )


class LogLoss(BaseModel, frozen=True):
    """−log P(y), where P(click) = examination(position) · σ(centre + f)."""

    kind: Literal["log"] = "log"
    is_likelihood: ClassVar[bool] = True
    unit: ClassVar[float] = 1.0
    centre: float = 0.0
    examination: tuple[float, ...] = ()

    def raw(self, outcome: Floats) -> Floats:
        return logit(outcome) - self.centre

    def parabola(self, rows: Rows, scores: Floats) -> tuple[Floats, Floats]:
        liked = sigmoid(np.clip(scores + self.centre, -14, 14))
        examination = examination_at(self.examination, rows)
        doubt = (1 - liked) / (1 - examination * liked)
        slope = (rows.outcome - examination * liked) * doubt
        curvature = np.maximum(examination * liked * (1 - liked) * doubt, np.abs(slope) / LONGEST_STEP)
        return curvature, curvature * scores + slope


class OrdinalLoss(BaseModel, frozen=True):
    """−log P(y), where P(level k) ∝ exp(base_k + k·f).

    If people rate some levels more readily than others, only `base` changes. So f is the same as it
    would be on a fair sample, with no weights and none of their variance.
    """

    kind: Literal["ordinal"] = "ordinal"
    is_likelihood: ClassVar[bool] = True
    centre: ClassVar[float] = 0.0
    unit: ClassVar[float] = 1.0
    values: tuple[float, ...]  # the outcome that each level stands for
    edges: tuple[float, ...]
    base: tuple[float, ...]

    @classmethod
    def of(cls, outcome: Floats, weight: Floats) -> OrdinalLoss:
        edges = level_edges(outcome)
        level = level_of(outcome, edges)
        mass = np.bincount(level, weight)
        values = np.bincount(level, weight * outcome) / mass
        return cls(values=tuple(values), edges=tuple(edges), base=tuple(np.log(mass / mass.sum())))

    @property
    def steps(self) -> Floats:
        """The levels, spread over the same range however many there are."""
        return np.linspace(-2, 2, len(self.values))

    def chances(self, scores: Floats) -> Floats:
        logits = np.array(self.base) + scores[:, None] * self.steps
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def raw(self, outcome: Floats) -> Floats:
        return np.interp(outcome, self.chances(ORDINAL_GRID) @ self.values, ORDINAL_GRID)

    def parabola(self, rows: Rows, scores: Floats) -> tuple[Floats, Floats]:
        mean, variance, steps = _ordinal_tables(self)
        cell = _cells(scores)
        slope = steps[level_of(rows.outcome, np.array(self.edges, np.float32))] - mean[cell]
        curvature = np.maximum(variance[cell], np.abs(slope) / LONGEST_STEP)
        return curvature, curvature * scores + slope

    def refitted(self, outcome: Floats, scores: Floats, weight: Floats) -> OrdinalLoss:
        """With the base at which each level is expected as often as it occurs."""
        mass = np.bincount(_cells(scores), weight, len(ORDINAL_GRID))
        grid, mass = ORDINAL_GRID[mass > 0], mass[mass > 0]
        counts = np.bincount(level_of(outcome, np.array(self.edges)), weight, len(self.values)) + 1e-3
        fitted = self
        for _ in range(10):
            base = fitted.base + np.log(counts / (mass @ fitted.chances(grid) + 1e-3))
            fitted = fitted.model_copy(update={"base": tuple(map(float, base - base.max()))})
        return fitted


def _cells(scores: Floats) -> Ints:
    reach, last = float(ORDINAL_GRID[-1]), len(ORDINAL_GRID) - 1
    return np.clip((scores + reach) * (last / reach / 2) + 0.5, 0, last).astype(np.intp)


@lru_cache(maxsize=8)
def _ordinal_tables(loss: OrdinalLoss) -> tuple[Floats, ...]:
    """The level's mean and variance along the grid, so that a row costs two look-ups."""
    chances = loss.chances(ORDINAL_GRID)
    mean = chances @ loss.steps
    variance = np.maximum(chances @ loss.steps**2 - mean**2, 1e-6)
    return tuple(table.astype(np.float32) for table in (mean, variance, loss.steps))


Loss: TypeAlias = Annotated[SquaredLoss | LogLoss | OrdinalLoss, Field(discriminator="kind")]

"""Scores from one factorisation, or from several joined into one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.data.lists import Lists
from evenhand.data.log import Rows
from evenhand.factor.factors import Factors, Recipe
from evenhand.model.link import Link
from evenhand.model.scorer import Scorer
from evenhand.solver.grid import ITEMS, SIDES, USERS, Side
from evenhand.solver.sweep import products
from evenhand.solver.topk import Catalogue


@dataclass(frozen=True, eq=False)
class FactorScorer(Scorer):
    """link(offset + Σ share · part), where a part is p·q + b_u + b_i + c in its loss's own units."""

    kind: ClassVar[str] = "factors"

    parts: tuple[Factors, ...]
    shares: tuple[float, ...]
    link: Link
    details: dict[str, Any] = field(default_factory=dict)
    offset: float = 0.0

    @classmethod
    def joined(
        cls, scorers: Sequence[Any], shares: Sequence[float], link: Link, details: dict[str, Any]
    ) -> FactorScorer:
        """Factor models average by setting their factors side by side."""
        parts = tuple(part for scorer in scorers for part in scorer.parts)
        scaled = tuple(
            float(share * own) for scorer, share in zip(scorers, shares, strict=True) for own in scorer.shares
        )
        return cls(parts, scaled, link, details, float(np.dot(shares, [scorer.offset for scorer in scorers])))

    @cached_property
    def vectors(self) -> tuple[Floats, Floats]:
        """For users and for items, whose dot product is the raw score. The last two columns are the biases."""
        columns: tuple[list[Floats], list[Floats]] = [], []
        biases = [np.zeros(len(self.parts[0].table(side)), np.float32) for side in SIDES]
        for part, share in zip(self.parts, self.shares, strict=True):
            factors, loss = part.recipe.factors, part.recipe.loss
            live = np.flatnonzero(part.table(ITEMS)[:, :factors].any(axis=0))
            for side in SIDES:
                columns[side].append(
                    part.table(side)[:, : 1 + live.max(initial=-1)] * (share * loss.unit) ** 0.5
                )
                biases[side] += share * loss.unit * part.table(side)[:, factors + side]
            biases[USERS] += share * loss.centre
        biases[USERS] += self.offset
        users = np.column_stack([*columns[USERS], biases[USERS], np.ones_like(biases[USERS])])
        return users, np.column_stack([*columns[ITEMS], np.ones_like(biases[ITEMS]), biases[ITEMS]])

    @cached_property
    def _catalogue(self) -> Catalogue:
        return Catalogue.of(self.vectors[ITEMS], np.arange(len(self.vectors[ITEMS]) - 1))

    def raw(self, user: Ints, item: Ints) -> Floats:
        return products(*self.vectors, user, item)

    def score(self, user: Ints, item: Ints, context: pl.DataFrame | None = None) -> Floats:
        return self.link(self.raw(user, item))

    def score_all(self, users: Ints) -> Floats:
        return self.link(self.vectors[USERS][users] @ self.vectors[ITEMS][:-1].T)

    def top(
        self, users: Ints, k: int, offered: Ints | None, barred: Lists, context: pl.DataFrame | None = None
    ) -> tuple[Ints, Floats]:
        catalogue = self._catalogue if offered is None else Catalogue.of(self.vectors[ITEMS], offered)
        items, raw = catalogue.top(self.vectors[USERS][users], k, barred.starts, barred.items)
        return items, self.link(np.where(items >= 0, raw, 0))

    def inherent(self, user: Ints, item: Ints) -> Floats:
        if not any("social" in part.arrays for part in self.parts):
            return super().inherent(user, item)
        social = sum(
            share * part.social_share(user, item) for part, share in zip(self.parts, self.shares, strict=True)
        )
        return self.link(self.raw(user, item) - social)

    def item_vectors(self) -> Floats:
        tastes = self.vectors[ITEMS][:-1, :-2]
        return tastes if tastes.shape[1] else np.zeros((len(tastes), 1), np.float32)

    def reindexed(self, side: Side, old: Ints, features: pl.DataFrame | None) -> FactorScorer:
        return replace(self, parts=tuple(part.reindexed(side, old, features) for part in self.parts))

    def folded_in(self, rows: Rows, features: pl.DataFrame | None) -> FactorScorer:
        return replace(self, parts=tuple(part.folded_in(rows, features) for part in self.parts))

    def deviation(self, user: int, rated: Ints, items: Ints) -> Floats:
        # The parts learned from the same rows, so their errors add up rather than cancel.
        spread = sum(
            share * part.deviation(user, rated, items)
            for part, share in zip(self.parts, self.shares, strict=True)
        )
        raw = self.raw(np.full(len(items), user), items)
        return (self.link(raw + spread) - self.link(raw - spread)) / 2

    def state(self) -> tuple[dict[str, Any], dict[str, Floats]]:
        spec = {
            "parts": [part.recipe.model_dump(mode="json") for part in self.parts],
            "shares": list(self.shares),
            "offset": self.offset,
            "link": self.link.model_dump(mode="json"),
            "details": self.details,
        }
        return spec, {
            f"{n}.{name}": array for n, part in enumerate(self.parts) for name, array in part.arrays.items()
        }

    @classmethod
    def restore(cls, spec: dict[str, Any], arrays: dict[str, Floats]) -> FactorScorer:
        parts = tuple(
            Factors(
                Recipe.model_validate(recipe),
                {name.partition(".")[2]: array for name, array in arrays.items() if name.startswith(f"{n}.")},
            )
            for n, recipe in enumerate(spec["parts"])
        )
        return cls(
            parts, tuple(spec["shares"]), Link.model_validate(spec["link"]), spec["details"], spec["offset"]
        )

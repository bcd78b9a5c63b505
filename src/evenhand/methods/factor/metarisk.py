"""The risk that AutoDebias learns, as a function of its parameters, and the chain rule back to them.

    weight of a row      w = exp(user + item + label + position + label × position)
    weight of any pair   a = exp(level + user + item), times exp(observed) if the pair was observed
    imputed label        m = one value if unobserved, else one for each label; always within the scale

A user's or an item's term is its own small offset, plus a slope on the log of its count.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from evenhand.arrays import Floats, Ints, sums_by
from evenhand.data.levels import level_edges, level_of
from evenhand.data.log import Log
from evenhand.data.rows import Rows
from evenhand.kernels.solver.adjoint import Terms, scattered
from evenhand.kernels.solver.grid import SIDE_NAMES
from evenhand.kernels.solver.losses import logit, sigmoid
from evenhand.kernels.solver.sweep import products
from evenhand.propensity.logistic import offsets
from evenhand.scoring.calibration import on_unit_scale, rising_fit

Parameters: TypeAlias = dict[str, Floats]
PER_ID = ("weight_user", "weight_item", "pairs_user", "pairs_item")


@dataclass(frozen=True)
class MetaRisk:
    codes: dict[str, Ints]  # each row's user, item, label and position
    counts: dict[str, Floats]  # each user's and item's centred log count
    label_values: Floats
    bounds: tuple[float, float]  # of an imputed label, in the model's raw units
    ridges: list[Floats]
    repeats: Ints  # for each row, how many rows its pair has

    @classmethod
    def of(cls, log: Log, bounds: tuple[float, float], ridges: list[Floats]) -> MetaRisk:
        rows = log.rows
        outcome = np.ones(len(rows)) if log.schema.has_only_positives else rows.outcome
        label = level_of(outcome, level_edges(outcome)).astype(np.intp)
        position = rows.slot_codes().astype(np.intp)
        codes = {
            "user": rows.user.astype(np.intp),
            "item": rows.item.astype(np.intp),
            "label": label,
            "position": position,
            "label_position": label * (position.max() + 1) + position,
        }
        counts = {"user": offsets(log.user_counts), "item": offsets(log.item_counts)}
        values = np.bincount(label, outcome) / np.bincount(label)
        _, pair, repeats = np.unique(rows.pair_keys(), return_inverse=True, return_counts=True)
        return cls(codes, counts, values, bounds, ridges, repeats[pair])

    def start(self, pair_weight: float, label: float) -> Parameters:
        """Plain rows, and the same weight and label for every pair."""
        sizes = {
            name: len(self.counts[name]) if name in self.counts else code.max() + 1
            for name, code in self.codes.items()
        }
        sizes["label_position"] = sizes["label"] * sizes["position"]
        place = logit(np.clip((label - self.bounds[0]) / (self.bounds[1] - self.bounds[0] or 1), 0.1, 0.9))
        return {
            **{f"weight_{name}": np.zeros(size) for name, size in sizes.items()},
            **{f"pairs_{name}": np.zeros(sizes[name]) for name in SIDE_NAMES},
            **{f"{kind}_{name}_slope": np.zeros(1) for kind in ("weight", "pairs") for name in SIDE_NAMES},
            "pairs_level": np.array([np.log(pair_weight)]),
            "pairs_observed": np.zeros(1),
            "imputed": np.full(sizes["label"] + 1, place),  # the last is for unobserved pairs
            "ridge": np.zeros(2),  # of the factors, and of the biases
        }

    def weights(self, at: Parameters) -> Floats:
        cells = np.add.outer(at["weight_label"], at["weight_position"]).ravel() + at["weight_label_position"]
        weights = np.exp(cells).take(self.codes["label_position"])
        for name in SIDE_NAMES:
            weights *= np.exp(self._term(at, "weight", name)).take(self.codes[name])
        return weights

    def imputed(self, at: Parameters) -> Floats:
        return self.bounds[0] + (self.bounds[1] - self.bounds[0]) * sigmoid(at["imputed"])

    def terms(self, at: Parameters, parabola: tuple[Floats, Floats]) -> Terms:
        weight, (everywhere, pair), imputed = self.weights(at), self._pairs(at), self.imputed(at)
        observed, dtype = np.exp(at["pairs_observed"][0]), parabola[0].dtype
        quadratic = weight * parabola[0] + pair * (observed - 1)
        linear = weight * parabola[1] + pair * (observed * imputed - imputed[-1]).take(self.codes["label"])
        factor, bias = np.exp(at["ridge"])
        ridges = [ridge * np.append(np.full(len(ridge) - 1, factor), bias) for ridge in self.ridges]
        return Terms(
            quadratic.astype(dtype),
            linear.astype(dtype),
            [a.astype(dtype) for a in everywhere],
            float(imputed[-1]),
            ridges,
        )

    def gradient(
        self, at: Parameters, parabola: tuple[Floats, Floats], terms: Terms, by: Terms
    ) -> Parameters:
        """From a loss's gradient `by` the terms, its gradient by the parameters."""
        (everywhere, pair), imputed, label = self._pairs(at), self.imputed(at), self.codes["label"]
        observed = np.exp(at["pairs_observed"][0])
        result: Parameters = {}
        by_weight = self.weights(at) * (by.quadratic * parabola[0] + by.linear * parabola[1])
        curved, pulled = pair * by.quadratic, pair * by.linear
        by_pair = curved * (observed - 1) + pulled * (observed * imputed - imputed[-1]).take(label)
        for name in (*SIDE_NAMES, "label_position"):
            result[f"weight_{name}"] = sums_by(self.codes[name], by_weight, len(at[f"weight_{name}"]))
        cells = result["weight_label_position"].reshape(len(self.label_values), -1)
        result["weight_label"], result["weight_position"] = cells.sum(axis=1), cells.sum(axis=0)
        for side, name in enumerate(SIDE_NAMES):
            own = sums_by(self.codes[name], by_pair, len(everywhere[side]))
            result[f"pairs_{name}"] = own + by.everywhere[side] * everywhere[side]
            for kind in ("weight", "pairs"):
                result[f"{kind}_{name}_slope"] = np.array([result[f"{kind}_{name}"] @ self.counts[name]])
        by_label = np.bincount(label, pulled)
        by_imputed = np.append(by_label * observed, by.label - by_label.sum())
        place = sigmoid(at["imputed"])
        by_ridge = by.ridges[0] * terms.ridges[0] + by.ridges[1] * terms.ridges[1]
        return result | {
            "pairs_level": np.array([result["pairs_user"].sum()]),
            "pairs_observed": np.array([observed * (curved.sum() + by_label @ imputed[:-1])]),
            "imputed": by_imputed * (self.bounds[1] - self.bounds[0]) * place * (1 - place),
            "ridge": np.array([by_ridge[:-1].sum(), by_ridge[-1]]),
        }

    def _term(self, at: Parameters, kind: str, name: str) -> Floats:
        own = at[f"{kind}_{name}"]
        return own + at[f"{kind}_{name}_slope"] * self.counts[name] if name in self.counts else own

    def _pairs(self, at: Parameters) -> tuple[list[Floats], Floats]:
        """The two sides' all-pairs weights, and each observed row's share of their product.

        A pair's term is replaced once. If each of its repeats replaced it, its weight could fall below 0.
        """
        users, items = (
            np.exp(at["pairs_level"] + self._term(at, "pairs", "user")),
            np.exp(self._term(at, "pairs", "item")),
        )
        product = users.take(self.codes["user"]) * items.take(self.codes["item"])
        return [users, items], product / self.repeats


@dataclass(frozen=True)
class SampleLoss:
    """Cross-entropy of σ(level + slope · f) against the outcome's place on its scale.

    The level and slope are fitted, so that learning goes to what no calibration could mend.
    """

    slope: float
    level: float
    scale: tuple[float, float]

    @classmethod
    def fit(cls, tables: list[Floats], rows: Rows, scale: tuple[float, float]) -> SampleLoss:
        raw = products(tables[0], tables[1], rows.user, rows.item)
        spread = float(raw.std()) + 1e-9
        slopes, level = rising_fit(raw[:, None] / spread, on_unit_scale(rows.outcome, scale), np.eye(1))
        return cls(max(float(slopes[0]), 0.01) / spread, level, scale)

    def value(self, tables: list[Floats], rows: Rows) -> float:
        logits = self._logits(tables, rows)
        return float(np.mean(np.logaddexp(0, logits) - on_unit_scale(rows.outcome, self.scale) * logits))

    def gradient(self, tables: list[Floats], rows: Rows) -> tuple[Floats, Floats]:
        users, items = tables
        by_score = (
            self.slope
            * (sigmoid(self._logits(tables, rows)) - on_unit_scale(rows.outcome, self.scale))
            / len(rows)
        )
        by_users = scattered(rows.user, by_score, rows.item, items, len(users))
        return by_users, scattered(rows.item, by_score, rows.user, users, len(items))

    def _logits(self, tables: list[Floats], rows: Rows) -> Floats:
        return self.level + self.slope * products(tables[0], tables[1], rows.user, rows.item).astype(
            np.float64
        )


class Adam:
    """With one step size for a whole array, so that an id with a faint gradient moves little."""

    def __init__(self) -> None:
        self.count, self.mean, self.square = 0, dict[str, Floats](), dict[str, Floats]()

    def step(self, at: Parameters, gradient: Parameters, rates: dict[str, float]) -> Parameters:
        self.count += 1
        moved = {}
        for name, slope in gradient.items():
            size = np.mean(slope**2) if name in PER_ID else slope**2
            self.mean[name] = 0.7 * self.mean.get(name, 0) + 0.3 * slope
            self.square[name] = 0.95 * self.square.get(name, 0) + 0.05 * size
            direction = (
                self.mean[name]
                / (1 - 0.7**self.count)
                / (np.sqrt(self.square[name] / (1 - 0.95**self.count)) + 1e-20)
            )
            moved[name] = (0.9 if name in PER_ID else 1) * at[name] - rates[name] * direction.clip(-3, 3)
        return moved

"""A method as a user would write it, from public names alone."""

from dataclasses import dataclass

import numpy as np

import evenhand as eh


@dataclass
class TasteScorer(eh.Scorer):
    """An item's own mean, plus what the items in the user's history say of it."""

    means: np.ndarray
    lifts: np.ndarray
    scale: list[float]

    needs_only_history = True

    def score(self, query, items):
        lift = self.lifts[query.history][:, items].sum(axis=0) / (len(query.history) + 1)
        return np.clip(self.means[items] + lift, *self.scale)


@eh.register
class Taste(eh.Method):
    reads = ("ratings",)

    shrinkage: float = 10.0

    def fit_scorer(self, data):
        rows, weights, shape = data.rows, data.weights(), data.log.shape
        level = np.average(rows.outcome, weights=weights)
        mass, total, chosen = np.zeros((3, *shape))
        mass[rows.user, rows.item], chosen[rows.user, rows.item] = weights, 1
        total[rows.user, rows.item] = weights * (rows.outcome - level)
        means = total.sum(axis=0) / (mass.sum(axis=0) + self.shrinkage)
        lifts = chosen.T @ (total - mass * means) / (chosen.T @ mass + self.shrinkage)
        return TasteScorer(level + means, 5 * lifts, list(data.log.scale))

    def variants(self, log):
        return [{"shrinkage": 3.0}]

    @classmethod
    def suits(cls, data):
        return False  # only when it is named

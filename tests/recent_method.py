"""The recency-weighted item-kNN of docs/extending.md, as a plugin."""

from dataclasses import dataclass

import numpy as np

import evenhand as eh


@dataclass
class RecentScorer(eh.Scorer):
    similarity: np.ndarray
    decay: float

    needs_only_history = True

    def score(self, query, items):
        steps_back = np.arange(len(query.history))[::-1]
        return self.decay**steps_back @ self.similarity[query.history][:, items]


@eh.register
class Recent(eh.Method):
    order_only = True

    decay: float = 0.5

    def fit_scorer(self, data):
        picked = np.zeros(data.log.shape)
        np.maximum.at(picked, (data.rows.user, data.rows.item), data.rows.outcome > 0)
        unit = picked / np.maximum(np.linalg.norm(picked, axis=0), 1)
        return RecentScorer(unit.T @ unit, self.decay)

    @classmethod
    def suits(cls, data):
        return False  # only when it is named

"""The classic rules, and two published fair ones as baselines."""

import numpy as np
from pydantic import Field

from evenhand.arrays import Ints
from evenhand.group.conflict import camps
from evenhand.group.rule import Occasion, Rule, best


class Average(Rule):
    """The highest mean score, weighted if the members have weights."""

    def pick(self, occasion: Occasion) -> Ints:
        return best(occasion.mean(occasion.scores), occasion.length)


class Normalised(Rule):
    """The average, with each member's scores stretched to the same range."""

    def pick(self, occasion: Occasion) -> Ints:
        return best(occasion.mean(occasion.scaled), occasion.length)


class LeastMisery(Rule):
    """The highest minimum."""

    def pick(self, occasion: Occasion) -> Ints:
        return best(occasion.scores.min(axis=0), occasion.length, occasion.mean(occasion.scores))


class Floor(Rule):
    """The average among items that clear everyone's floor; then the others."""

    floor: float = Field(default=0.3, ge=0, le=1, description="As a share of each member's range.")

    def pick(self, occasion: Occasion) -> Ints:
        clears = occasion.scaled.min(axis=0) >= self.floor
        return best(clears.astype(float), occasion.length, occasion.mean(occasion.scores))


class Turns(Rule):
    """Each member in turn takes their best item that is left. Whoever has waited longest starts."""

    def parties(self, occasion: Occasion) -> list[Ints]:
        waited = np.zeros(len(occasion.scores)) if occasion.waited is None else occasion.waited
        return list(np.argsort(-waited, kind="stable")[:, None])

    def pick(self, occasion: Occasion) -> Ints:
        parties, scaled, picks = self.parties(occasion), occasion.scaled, list[int]()
        wishes = [
            iter(best(scaled[party].mean(axis=0), occasion.length, scaled.mean(axis=0))) for party in parties
        ]
        votes, seats = np.array([occasion.weights[party].sum() for party in parties]), np.zeros(len(parties))
        while len(picks) < occasion.length:
            turn = int(np.argmax(votes / (2 * seats + 1)))  # Sainte-Laguë
            seats[turn] += 1
            picks.append(next(item for item in wishes[turn] if item not in picks))
        return np.array(picks)


class Camps(Turns):
    """Camps of like taste get slots in proportion to their size."""

    def parties(self, occasion: Occasion) -> list[Ints]:
        return camps(occasion.scores)


class GFAR(Rule):
    """Greedily raise the chance that each member finds something relevant (Kaya, Bridge and Tintarev 2020)."""

    top: int = Field(default=20, ge=2, description="How many of a member's best items may be relevant.")

    def pick(self, occasion: Occasion) -> Ints:
        chance, top = np.zeros(occasion.scores.shape), min(self.top, occasion.scores.shape[1])
        for row, scores in zip(chance, occasion.scores, strict=True):
            row[best(scores, top)] = np.arange(top)[::-1] / max(top * (top - 1) / 2, 1)
        unmet, picks, nudge = occasion.weights.astype(float), [], 1e-12 * occasion.scaled.mean(axis=0)
        for _ in range(occasion.length):
            picks.append(item := int(np.argmax(unmet @ chance + nudge)))
            unmet, nudge[item] = unmet * (1 - chance[:, item]), -np.inf
        return np.array(picks)


class FuzzDA(Rule):
    """EP-FuzzDA: count an item's worth only up to each member's due share (Maleček and Peška 2021)."""

    def pick(self, occasion: Occasion) -> Ints:
        worth, shares = occasion.scaled, occasion.weights[:, None] / occasion.weights.sum()
        totals, had, picks = worth.sum(axis=0), np.zeros((len(worth), 1)), list[int]()
        for _ in range(occasion.length):
            merit = np.minimum(worth, np.maximum(shares * (had.sum() + totals) - had, 0)).sum(axis=0)
            merit[picks] = -np.inf
            picks.append(int(merit.argmax()))
            had += worth[:, picks[-1:]]
        return np.array(picks)

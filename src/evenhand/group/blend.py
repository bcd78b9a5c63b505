"""The three-stage blend: gather candidates, rank them, then mend the list.

It is not the default, because it can prefer a worse item: (3, 3, 3, 3, 3, 3) outscores (3, 3, 3, 3, 3, 5).
"""

import numpy as np
from pydantic import Field

from evenhand.arrays import Floats, Ints
from evenhand.group.classic import Average
from evenhand.group.conflict import HARMONY, similarity
from evenhand.group.rule import Occasion, Rule, best

LEANING = 0.15  # moved from the minimum to the mean in the first three slots, and back in the last two
LIKED = 0.6  # of a member's range


class Blend(Rule):
    """α·mean + β·min − γ·std."""

    alpha: float = Field(default=0.4, ge=0, description="The weight of the mean.")
    beta: float = Field(default=0.4, ge=0, description="The weight of the minimum.")
    gamma: float = Field(
        default=0.2, ge=0, description="The cost of disagreement. Below 0 it would reward it."
    )
    top: int = Field(default=30, ge=1, description="Each member's best items that are candidates.")
    diversity: float = Field(
        default=0.2, ge=0, description="In the last two slots, the worth of being unlike the rest."
    )
    approval: bool = Field(
        default=False, description="Also multiply by the share of members who like the item."
    )
    spread: float = Field(
        default=0.3, ge=0, description="The widest gap in satisfaction that is left unmended."
    )

    def pick(self, occasion: Occasion) -> Ints:
        scores, length = occasion.scores, occasion.length
        if similarity(scores).min() >= HARMONY:
            return Average().pick(occasion)
        own = [best(row, min(max(self.top, length), len(row))) for row in scores]
        pool = np.unique(own)
        table, scaled, picks = scores[:, pool], occasion.scaled[:, pool], list[int]()
        for slot in range(length):
            late = slot >= max(3, length - 2)
            merit = self.merit(occasion, table, scaled, LEANING if slot < 3 else -LEANING if late else 0.0)
            if late:
                unlike = np.abs(scaled[:, :, None] - scaled[:, None, picks]).mean(axis=0).min(axis=1)
                merit += self.diversity * np.ptp(table) * unlike
            merit[picks] = -np.inf
            picks.append(int(merit.argmax()))
        return self._mended(occasion, pool[picks], own)

    def merit(self, occasion: Occasion, table: Floats, scaled: Floats, leaning: float = 0.0) -> Floats:
        lean = float(np.clip(leaning, -self.alpha, self.beta))
        merit = (self.alpha + lean) * occasion.mean(table) + (self.beta - lean) * table.min(axis=0)
        merit -= self.gamma * table.std(axis=0)
        return (merit - merit.min()) * (1 + (scaled >= LIKED).mean(axis=0)) / 2 if self.approval else merit

    def _mended(self, occasion: Occasion, picks: Ints, own: list[Ints]) -> Ints:
        """While someone has no hit or lags too far, give them a slot from the end, if that helps the worst off."""
        for slot in range(len(picks) - 1, max(0, len(picks) - 1 - len(own)), -1):
            satisfied, hits = (
                occasion.satisfaction(picks),
                np.array([np.isin(picks, mine).any() for mine in own]),
            )
            if hits.all() and np.ptp(satisfied) <= self.spread:
                break
            worst = int(np.argmin(satisfied + hits))
            for item in own[worst][~np.isin(own[worst], picks)][:1]:
                trial = np.where(np.arange(len(picks)) == slot, item, picks)
                if not hits[worst] or occasion.satisfaction(trial).min() > satisfied.min():
                    picks = trial
        return picks


class Cautious(Blend):
    """The blend with more weight on the minimum."""

    alpha: float = Field(default=0.2, ge=0, description="The weight of the mean.")
    beta: float = Field(default=0.6, ge=0, description="The weight of the minimum.")

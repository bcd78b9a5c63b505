"""Ways to choose among trials. Each looks at some held-out rows, and is judged on the others."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from evenhand.arrays import Floats, Mask
from evenhand.model.link import Link
from evenhand.study.judge import Judge
from evenhand.study.trials import Trial

AVERAGING_STEPS = 4


@dataclass(frozen=True)
class Blend:
    """One trial as it is, or link(Σ share · raw score) of several."""

    shares: dict[Trial, float]
    link: Link | None = None

    @property
    def leader(self) -> Trial:
        return max(self.shares, key=self.shares.__getitem__)

    def predictions(self) -> Floats:
        if self.link is None:
            return self.leader.predictions
        return self.link(
            np.sum([share * np.asarray(trial.raw) for trial, share in self.shares.items()], axis=0)
        )


Rule: TypeAlias = Callable[[Mask], Blend]


def best_of(trials: Sequence[Trial], judge: Judge) -> Rule:
    return lambda rows: Blend({min(trials, key=lambda trial: judge.cost(trial.tally, rows)): 1.0})


def average_of(trials: Sequence[Trial], judge: Judge) -> Rule:
    """Start from the best, and add whichever trial helps the average most (Caruana et al. 2004)."""

    def blend(members: list[Trial]) -> Blend:
        shares = {trial: count / len(members) for trial, count in Counter(members).items()}
        return Blend(shares, members[0].link if len(shares) > 1 else None)

    def rule(rows: Mask) -> Blend:
        members = [best_of(trials, judge)(rows).leader]
        alike = [trial for trial in trials if trial.link is not None and trial.link == members[0].link]
        for _ in range(AVERAGING_STEPS - 1 if alike else 0):
            costs = [judge.cost(judge.tally(blend([*members, trial]).predictions()), rows) for trial in alike]
            members.append(alike[int(np.argmin(costs))])
        return blend(members)

    return rule


def unflattered(rule: Rule, judge: Judge) -> Floats:
    """For each held-out row, the prediction of what the rule chooses without that row's panel."""
    predictions = np.empty(len(judge.held))
    for panel in judge.panels:
        predictions[panel] = rule(~panel if len(judge.panels) > 1 else panel).predictions()[panel]
    return predictions

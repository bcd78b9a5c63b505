"""Ways to choose among trials. Each looks at some held-out rows, and is judged on the others."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from evenhand.arrays import Floats, Mask
from evenhand.model import calibration
from evenhand.model.link import Link
from evenhand.study.judge import Judge
from evenhand.study.trials import Trial

AVERAGING_STEPS = 6
LIKELY = 0.68  # one standard error ahead
CLEARLY = 0.95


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


def average_of(trials: Sequence[Trial], judge: Judge, most: int) -> Rule:
    """Start from the best trial, and add whichever helps the average most (Caruana et al. 2004).

    The first trial has the default settings, and stays unless that average is likely better.
    """

    def blend(members: list[Trial]) -> Blend:
        shares = {trial: count / len(members) for trial, count in Counter(members).items()}
        return Blend(shares, members[0].link if len(shares) > 1 else None)

    def rule(rows: Mask) -> Blend:
        members = [min(trials, key=lambda trial: judge.cost(trial.tally, rows))]
        alike = [trial for trial in trials if trial.link is not None and trial.link == members[0].link]
        for _ in range(AVERAGING_STEPS - 1 if len(alike) > 1 and most > 1 else 0):
            allowed = alike if len(set(members)) < most else list(dict.fromkeys(members))
            costs = [
                judge.cost(judge.tally(blend([*members, trial]).predictions()), rows) for trial in allowed
            ]
            members.append(allowed[int(np.argmin(costs))])
        better = judge.beats(judge.tally(blend(members).predictions()), trials[0].tally, rows, LIKELY)
        return blend(members if better else [trials[0]])

    return rule


def stack_of(trials: Sequence[Trial], judge: Judge, most: int) -> Rule:
    """Fit the trials' shares, and then the link, to the random sample."""
    raw, scale = np.column_stack([np.asarray(trial.raw) for trial in trials]), judge.log.scale

    target = judge.held.outcome / (1 if judge.seen is None else judge.seen)

    def rule(rows: Mask) -> Blend:
        seen, outcome, kept = raw[rows], target[rows], np.arange(len(trials))
        while True:  # drop the least useful, one at a time
            shares = calibration.shares(seen[:, kept], outcome, scale)
            part = shares * seen[:, kept].std(axis=0)
            if not part.any():
                kept, shares = kept[:1], np.ones(1)
            if len(kept) == 1 or (len(kept) <= most and part.all()):
                break
            kept = kept[part > 0] if not part.all() else np.delete(kept, part.argmin())
        link = calibration.calibrated(seen[:, kept] @ shares, outcome, scale)
        return Blend({trials[n]: float(share) for n, share in zip(kept.tolist(), shares, strict=True)}, link)

    return rule


def unflattered(rule: Rule, judge: Judge) -> Floats:
    """For each held-out row, the prediction of what the rule chooses without that row's panel."""
    predictions = np.empty(len(judge.held))
    for panel in judge.panels:
        predictions[panel] = rule(~panel if len(judge.panels) > 1 else panel).predictions()[panel]
    return predictions

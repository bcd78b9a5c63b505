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
from evenhand.selection.trials import Trial
from evenhand.selection.validation import Validation

AVERAGING_STEPS = 6
LIKELY = 0.68  # one standard error ahead
CLEARLY = 0.95


@dataclass(frozen=True)
class Ensemble:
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


Rule: TypeAlias = Callable[[Mask], Ensemble]


def average_of(trials: Sequence[Trial], validation: Validation, most: int) -> Rule:
    """Start from the best trial, and add whichever helps the average most (Caruana et al. 2004).

    The first trial has the default settings, and stays unless that average is likely better.
    """

    def ensemble(members: list[Trial]) -> Ensemble:
        shares = {trial: count / len(members) for trial, count in Counter(members).items()}
        return Ensemble(shares, members[0].link if len(shares) > 1 else None)

    def rule(rows: Mask) -> Ensemble:
        members = [min(trials, key=lambda trial: validation.cost(trial.tally, rows))]
        alike = [trial for trial in trials if trial.link is not None and trial.link == members[0].link]
        for _ in range(AVERAGING_STEPS - 1 if len(alike) > 1 and most > 1 else 0):
            allowed = alike if len(set(members)) < most else list(dict.fromkeys(members))
            costs = [
                validation.cost(validation.tally(ensemble([*members, trial]).predictions()), rows)
                for trial in allowed
            ]
            members.append(allowed[int(np.argmin(costs))])
        better = validation.beats(
            validation.tally(ensemble(members).predictions()), trials[0].tally, rows, LIKELY
        )
        return ensemble(members if better else [trials[0]])

    return rule


def stack_of(trials: Sequence[Trial], validation: Validation, most: int) -> Rule:
    """Fit the trials' shares, and then the link, to the random sample."""
    raw, scale = np.column_stack([np.asarray(trial.raw) for trial in trials]), validation.log.scale

    target = validation.held.outcome / (1 if validation.seen is None else validation.seen)

    def rule(rows: Mask) -> Ensemble:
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
        return Ensemble(
            {trials[n]: float(share) for n, share in zip(kept.tolist(), shares, strict=True)}, link
        )

    return rule


def out_of_fold(rule: Rule, validation: Validation) -> Floats:
    """For each held-out row, the prediction of what the rule chooses without that row's panel."""
    predictions = np.empty(len(validation.held))
    for panel in validation.outer_folds:
        predictions[panel] = rule(~panel if len(validation.outer_folds) > 1 else panel).predictions()[panel]
    return predictions

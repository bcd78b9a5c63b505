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

AVERAGING_STEPS = 6  # so shares are sixths; finer ones would fit the held rows' noise
LIKELY = 0.68  # one standard error ahead
CLEARLY = 0.95  # two standard errors ahead


@dataclass(frozen=True)
class Ensemble:
    """link(Σ share · raw score) of some trials. With no link, Σ share · prediction."""

    shares: dict[Trial, float]
    link: Link | None = None

    @property
    def leader(self) -> Trial:
        return max(self.shares, key=self.shares.__getitem__)

    def predictions(self) -> Floats:
        if self.link is None:
            return np.sum([share * trial.predictions for trial, share in self.shares.items()], axis=0)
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
        is_joined = len(shares) > 1 and all(trial.link == members[0].link for trial in shares)
        return Ensemble(shares, members[0].link if is_joined else None)

    def rule(rows: Mask) -> Ensemble:
        members = [min(trials, key=lambda trial: validation.cost(trial.tally, rows))]
        # Fits with different links could be joined into no one fit, and would lose what that can do.
        links = (None, members[0].link)
        alike = [trial for trial in trials if members[0].link is None or trial.link in links]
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

    target = validation.held.outcome / (1 if validation.examination is None else validation.examination)

    def rule(rows: Mask) -> Ensemble:
        known, outcome, kept = raw[rows], target[rows], np.arange(len(trials))
        while True:  # drop the least useful, one at a time
            shares = calibration.shares(known[:, kept], outcome, scale)
            part = shares * known[:, kept].std(axis=0)
            if not part.any():
                kept, shares = kept[:1], np.ones(1)
            if len(kept) == 1 or (len(kept) <= most and part.all()):
                break
            kept = kept[part > 0] if not part.all() else np.delete(kept, part.argmin())
        link = calibration.calibrated(known[:, kept] @ shares, outcome, scale)
        return Ensemble(
            {trials[n]: float(share) for n, share in zip(kept.tolist(), shares, strict=True)}, link
        )

    return rule


def out_of_fold(rule: Rule, validation: Validation) -> Floats:
    """For each held-out row, the prediction of what the rule chooses without that row's outer fold."""
    predictions = np.empty(len(validation.held))
    for fold in validation.outer_folds:
        predictions[fold] = rule(~fold if len(validation.outer_folds) > 1 else fold).predictions()[fold]
    return predictions

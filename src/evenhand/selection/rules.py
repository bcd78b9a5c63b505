"""Rules that choose an ensemble of trials. Each looks at some held-out rows, and is judged on the others."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeAlias

import numpy as np

from evenhand.arrays import Floats, Ints, Mask
from evenhand.evaluation.intervals import Tally
from evenhand.scoring import calibration
from evenhand.selection.ensembles import Ensemble, Mixer
from evenhand.selection.trials import Trial
from evenhand.selection.validation.base import CLEARLY, LIKELY, Validation

AVERAGING_STEPS = 6  # so shares are sixths; finer ones would fit the held rows' noise
# Held-out logged rows reward a model for copying how the log was collected. A gap this small may be just that.
CLOSE = 0.05
HEDGES = (0.5, 0.4, 0.3, 0.2, 0.1)

Rule: TypeAlias = Callable[[Mask], Ensemble]


def average_of(
    trials: Sequence[Trial], needed: Sequence[Trial], validation: Validation, most: int, mixer: Mixer
) -> Rule:
    """Start from the best of the `needed` trials, and add whichever helps the average most (Caruana et al. 2004).

    The first trial has the default settings, and stays unless that average is likely better.
    """
    distinct = list(dict.fromkeys(trials))

    @cache
    def tally_of_counts(counts: tuple[int, ...]) -> Tally:
        parts = {trial: count for trial, count in zip(distinct, counts, strict=True) if count}
        return validation.tally(mixer.mixed(parts).predictions())

    def tally_of(members: list[Trial]) -> Tally:
        return tally_of_counts(tuple(members.count(trial) for trial in distinct))

    def grown(leader: Trial, rows: Mask) -> list[Trial]:
        """A trial that is added twice has twice the share."""
        members = [leader]
        alike = [trial for trial in trials if mixer.can_join(trial, leader)]
        if len(alike) <= 1 or most <= 1:
            return members
        while len(members) < AVERAGING_STEPS:
            allowed = alike if len(set(members)) < most else list(dict.fromkeys(members))
            added = min(allowed, key=lambda trial: validation.cost(tally_of([*members, trial]), rows))
            members.append(added)
        return members

    def rule(rows: Mask) -> Ensemble:
        leader = _best(needed, validation, rows)
        members = grown(leader, rows)
        if mixer.gains_by_luck and not validation.beats(tally_of(members), leader.tally, LIKELY, rows):
            members = [leader]
        if not validation.beats(tally_of(members), trials[0].tally, LIKELY, rows):
            members = [trials[0]]
        return mixer.mixed(Counter(members))

    return _remembered(rule)


def hedged(rule: Rule, smooth: Sequence[Trial], validation: Validation, mixer: Mixer) -> Rule:
    """Give a smooth model as large a share as leaves the figure close to the rule's own.

    It is the first of them, with the default settings, unless another is clearly better.
    """

    def cost(ensemble: Ensemble, rows: Mask) -> float:
        return validation.cost(validation.tally(ensemble.predictions()), rows)

    def hedging(rows: Mask) -> Ensemble:
        best = rule(rows)
        least_cost = cost(best, rows)
        hedge = _best(smooth, validation, rows)
        if not validation.beats(hedge.tally, smooth[0].tally, CLEARLY, rows):
            hedge = smooth[0]
        others = best.parts()
        own_part = others.pop(hedge, 0)
        for share in HEDGES:
            if share <= own_part:
                break
            scaled = {trial: part * (1 - share) / sum(others.values()) for trial, part in others.items()}
            mixed = mixer.mixed(scaled | {hedge: share})
            if cost(mixed, rows) <= least_cost + CLOSE * abs(least_cost):
                return mixed
        return best

    return _remembered(hedging)


def stack_of(trials: Sequence[Trial], needed: Sequence[Trial], validation: Validation, most: int) -> Rule:
    """Fit the trials' shares, and then the link, to the random sample. One of the `needed` always has a share."""
    all_raw = np.column_stack([trial.scores.raw for trial in trials])
    scale = validation.log.scale
    examination = 1 if validation.examination is None else validation.examination
    all_outcomes = validation.held.outcome / examination

    def rule(rows: Mask) -> Ensemble:
        raw = all_raw[rows]
        outcomes = all_outcomes[rows]
        kept, shares = _useful_columns(raw, outcomes, scale, most)
        if not any(trials[index] in needed for index in kept.tolist()):
            added = _best(needed, validation, rows)
            added_share = (raw[:, kept] @ shares).std() / AVERAGING_STEPS / added.spread
            kept = np.append(kept, trials.index(added))
            shares = np.append(shares, added_share or 1.0)
        link = calibration.calibrated(raw[:, kept] @ shares, outcomes, scale)
        members = [trials[index] for index in kept.tolist()]
        return Ensemble(dict(zip(members, shares.tolist(), strict=True)), link)

    return _remembered(rule)


def out_of_fold(rule: Rule, validation: Validation, of: Callable[[Ensemble], Floats] | None = None) -> Floats:
    """For each held row, the prediction of what the rule chooses without that row's outer fold.

    With `of`, it is what that function gives for the chosen ensemble.
    """

    def chosen_on(rows: Mask) -> Floats:
        ensemble = rule(rows)
        return ensemble.predictions() if of is None else of(ensemble)

    first, *others = validation.split.outer_folds
    if not others:
        return chosen_on(first)
    values = np.array(chosen_on(~first), np.float64)
    for fold in others:
        values[fold] = chosen_on(~fold)[fold]
    return values


def _useful_columns(
    raw: Floats, outcomes: Floats, scale: tuple[float, float], most: int
) -> tuple[Ints, Floats]:
    """At most `most` columns and their shares. The least useful are dropped, one at a time."""
    kept = np.arange(raw.shape[1])
    while True:
        shares = calibration.shares(raw[:, kept], outcomes, scale)
        parts = shares * raw[:, kept].std(axis=0)
        if not parts.any():
            return kept[:1], np.ones(1)
        if len(kept) == 1 or (len(kept) <= most and parts.all()):
            return kept, shares
        kept = np.delete(kept, parts.argmin()) if parts.all() else kept[parts > 0]


def _best(trials: Sequence[Trial], validation: Validation, rows: Mask) -> Trial:
    return min(trials, key=lambda trial: validation.cost(trial.tally, rows))


def _remembered(rule: Rule) -> Rule:
    """A rule is asked again and again about the same few sets of rows."""
    known: dict[bytes, Ensemble] = {}

    def remembering(rows: Mask) -> Ensemble:
        key = rows.tobytes()
        if key not in known:
            known[key] = rule(rows)
        return known[key]

    return remembering

"""Ways to choose among trials. Each looks at some held-out rows, and is judged on the others."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any, TypeAlias

import numpy as np

from evenhand.arrays import Floats, Mask
from evenhand.evaluation.intervals import Tally
from evenhand.scoring import calibration
from evenhand.scoring.link import Link
from evenhand.selection.pool import Pool
from evenhand.selection.trials import Trial
from evenhand.selection.validation import Validation

AVERAGING_STEPS = 6  # so shares are sixths; finer ones would fit the held rows' noise
LIKELY = 0.68  # one standard error ahead
CLEARLY = 0.95  # two standard errors ahead
# Held-out logged rows reward a model for copying how the log was collected. A gap this small may be just that.
CLOSE = 0.05
HEDGES = (0.5, 0.4, 0.3, 0.2, 0.1)


@dataclass(frozen=True)
class Ensemble:
    """link(Σ share · raw score) of some trials. With no link, Σ share · prediction."""

    shares: dict[Trial, float]
    link: Link | None = None
    pool: Pool | None = None  # where lists are judged; the predictions are then ranks

    @property
    def leader(self) -> Trial:
        return max(self.shares, key=self.parts().__getitem__)

    def parts(self) -> dict[Trial, float]:
        """Each trial's share of the scores' spread."""
        sizes = {
            trial: share * (1.0 if self.link is None else trial.spread)
            for trial, share in self.shares.items()
        }
        return {trial: size / (sum(sizes.values()) or 1.0) for trial, size in sizes.items()}

    def predictions(self) -> Floats:
        if self.link is None:
            return np.sum([share * trial.predictions for trial, share in self.shares.items()], axis=0)
        raw = reduce(np.add, (np.float32(share) * trial.raw for trial, share in self.shares.items()))
        return self.link(raw) if self.pool is None else self.pool.ranks(raw)

    def reference_scores(self) -> Floats:
        """A row for each held row: the score of its own item, and then those of its reference items."""
        total: Any = 0.0
        for trial, share in self.shares.items():
            assert trial.references is not None
            total += share * (trial.references.scores if self.link is None else trial.references.raw)
        return total if self.link is None else self.link(total)

    def orders(self) -> Floats:
        return np.sum([share * trial.raw for trial, share in self.shares.items()], axis=0)


Rule: TypeAlias = Callable[[Mask], Ensemble]


def average_of(
    trials: Sequence[Trial], needed: Sequence[Trial], validation: Validation, most: int, pool: Pool | None
) -> Rule:
    """Start from the best of the `needed` trials, and add whichever helps the average most (Caruana et al. 2004).

    The first trial has the default settings, and stays unless that average is likely better.
    """

    @cache
    def tally(members: frozenset[tuple[Trial, int]]) -> Tally:
        return validation.tally(
            _mixed(dict(sorted(members, key=lambda one: trials.index(one[0]))), pool).predictions()
        )

    def tally_of(members: list[Trial]) -> Tally:
        return tally(frozenset(Counter(members).items()))

    def rule(rows: Mask) -> Ensemble:
        members = [min(needed, key=lambda trial: validation.cost(trial.tally, rows))]
        # Fits with different links could be joined into no one fit, and would lose what that can do.
        links = (None, members[0].link)
        alike = [trial for trial in trials if pool or members[0].link is None or trial.link in links]
        for _ in range(AVERAGING_STEPS - 1 if len(alike) > 1 and most > 1 else 0):
            allowed = alike if len(set(members)) < most else list(dict.fromkeys(members))
            members.append(min(allowed, key=lambda trial: validation.cost(tally_of([*members, trial]), rows)))
        if pool and not validation.beats(tally_of(members), members[0].tally, rows, LIKELY):
            members = members[
                :1
            ]  # a figure of lists moves in steps, so some mixture always gains a little by luck
        is_better = validation.beats(tally_of(members), trials[0].tally, rows, LIKELY)
        return _mixed(Counter(members if is_better else [trials[0]]), pool)

    return rule


def hedged(rule: Rule, smooth: Sequence[Trial], validation: Validation, pool: Pool) -> Rule:
    """Give a smooth model as large a share as leaves the figure close to the rule's own.

    It is the first of them, with the default settings, unless another is clearly better.
    """

    def hedging(rows: Mask) -> Ensemble:
        best = rule(rows)
        bar, parts = validation.cost(validation.tally(best.predictions()), rows), best.parts()
        plain = min(smooth, key=lambda trial: validation.cost(trial.tally, rows))
        plain = plain if validation.beats(plain.tally, smooth[0].tally, rows, CLEARLY) else smooth[0]
        others = {trial: part for trial, part in parts.items() if trial is not plain}
        for share in (share for share in HEDGES if share > parts.get(plain, 0)):
            scaled = {trial: part * (1 - share) / sum(others.values()) for trial, part in others.items()}
            mixed = _mixed(scaled | {plain: share}, pool)
            if validation.cost(validation.tally(mixed.predictions()), rows) <= bar + CLOSE * abs(bar):
                return mixed
        return best

    return hedging


def _mixed(parts: Mapping[Trial, float], pool: Pool | None) -> Ensemble:
    """An average with these parts. Lists have no common scale, so there each trial's spread is evened out first."""
    sizes = {trial: part / (trial.spread if pool else 1) for trial, part in parts.items()}
    shares = {trial: size / sum(sizes.values()) for trial, size in sizes.items()}
    first, *others = shares
    if not others:
        return Ensemble(shares)
    if pool:
        return Ensemble(
            shares, Link.saturating(10 * sum(share * trial.spread for trial, share in shares.items())), pool
        )
    return Ensemble(shares, first.link if all(trial.link == first.link for trial in others) else None)


def stack_of(trials: Sequence[Trial], needed: Sequence[Trial], validation: Validation, most: int) -> Rule:
    """Fit the trials' shares, and then the link, to the random sample. One of the `needed` always has a share."""
    raw, scale = np.column_stack([trial.raw for trial in trials]), validation.log.scale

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
        if not any(trials[n] in needed for n in kept.tolist()):
            added = trials.index(min(needed, key=lambda trial: validation.cost(trial.tally, rows)))
            share = (known[:, kept] @ shares).std() / AVERAGING_STEPS / trials[added].spread
            kept, shares = np.append(kept, added), np.append(shares, share or 1.0)
        link = calibration.calibrated(known[:, kept] @ shares, outcome, scale)
        return Ensemble(
            {trials[n]: float(share) for n, share in zip(kept.tolist(), shares, strict=True)}, link
        )

    return rule


def out_of_fold(
    rule: Rule, validation: Validation, of: Callable[[Ensemble], Floats] = Ensemble.predictions
) -> Floats:
    """For each held-out row, the prediction of what the rule chooses without that row's outer fold."""
    first, *others = validation.outer_folds
    if not others:
        return of(rule(first))
    predictions = np.array(of(rule(~first)), np.float64)
    for fold in others:
        predictions[fold] = of(rule(~fold))[fold]
    return predictions

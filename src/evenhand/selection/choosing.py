"""Run the trials, and choose among the methods without being fooled by noise."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import zip_longest
from time import monotonic
from typing import Any

import numpy as np

from evenhand.arrays import Floats, Mask
from evenhand.evaluation.intervals import Interval, Tally
from evenhand.executor import Threads, cluster, in_waves
from evenhand.methods.neural.method import ClickMethod
from evenhand.model.method import Method, learns_from_sample
from evenhand.progress import track
from evenhand.selection.ensembles import (
    CLEARLY,
    LIKELY,
    Ensemble,
    Rule,
    average_of,
    hedged,
    out_of_fold,
    stack_of,
)
from evenhand.selection.entrants import POPULAR, Entrants
from evenhand.selection.pool import Pool
from evenhand.selection.trials import Trial
from evenhand.selection.validation import Validation

AVERAGE = "average"
MODEL = "this model"  # the label of whatever was chosen
MOST_AVERAGED = 4  # more would slow scoring, and gain less than the intervals can show
MOST_AVERAGED_IF_LARGE = 2  # each is another fit of the whole log
MOST_MIXED = 3
HOPELESS = 0.02  # of the best loss on clicks. Other settings seldom make up for more, or add to an average
TRIALS_WITH_SAMPLE = 2  # in `auto`; a method that learns from the sample is fitted once for each fold


class ModelSelection:
    """Each entrant's tuned result, their average, and the choice among them."""

    def __init__(
        self, entrants: Entrants, validation: Validation, budget: float | None, *, is_large: bool
    ) -> None:
        self.entrants, self.validation, self.is_large = entrants, validation, is_large
        self.notes: list[str] = []
        if is_large:
            self.notes.append(
                f"The comparison used {len(validation.log):,} rows, so its errors are those of smaller fits."
            )
        self.owners: dict[Trial, str] = {}
        self.pool: Pool | None = None
        entries = self._run(budget)
        validation = self.validation
        self.rival = entrants.rival
        self.eligible = [label for label in entrants.eligible if label in entries]
        averaged = [label for label in entrants.averaged if label in entries]
        # The first trial is the average's default, so it must be one that may be chosen.
        averaged.sort(key=lambda label: label not in self.eligible)
        joinable = [trial for label in averaged for trial in entries[label] if self._can_average(trial)]
        if len(averaged) > 1 and len(set(joinable)) > 1:
            entries[AVERAGE] = list(dict.fromkeys(joinable))
            self.eligible.append(AVERAGE)
        calibrating = {AVERAGE, *(label for label, method in entrants.by_label.items() if method.calibrate)}
        self.calibrated = calibrating if self._calibrates else set()
        self.rules = {label: self._rule(label, trials) for label, trials in entries.items()}
        # With no unbiased rows, the best lists on the log are mixed with those of a smooth model.
        smooth = [trial for trial in entries.get(AVERAGE, ()) if entrants.hedges_with(trial.method)]
        self.hedges = bool(self.pool and smooth and validation.evidence == "biased log")
        if self.pool and self.hedges:
            self.rules[AVERAGE] = _remembered(hedged(self.rules[AVERAGE], smooth, validation, self.pool))
        self.predictions = {label: out_of_fold(rule, validation) for label, rule in self.rules.items()}
        shown = sorted(entries, key=lambda label: label == POPULAR and label not in self.eligible)
        self.tallies = {label: validation.tally(self.predictions[label]) for label in shown}
        self._all_rows = np.ones(len(validation.held), bool)

    @property
    def _calibrates(self) -> bool:
        return self.validation.evidence == "random sample" and not self.validation.ranks_catalogue

    def choice(self, rows: Mask | None = None) -> str:
        """The rival, unless the average is likely better; then that, unless one method is clearly better."""
        validation, tallies, rows = self.validation, self.tallies, self._all_rows if rows is None else rows
        best = min(self.eligible, key=lambda label: validation.cost(tallies[label], rows))
        if (
            self.hedges
        ):  # the average is close to the best by construction, but it must be better than no model
            return min((POPULAR, AVERAGE), key=lambda label: validation.cost(tallies[label], rows))
        default = self.rival
        # A gain under guessed weights, or none, is weaker evidence than its interval shows.
        doubt = CLEARLY if validation.evidence in ("estimated propensities", "biased log") else LIKELY
        if self.rival not in self.eligible:
            if self.entrants.listed is not None:
                return best  # the caller's list has no default to fall back on
            default, doubt = self.eligible[0], LIKELY  # the simplest that uses the named features
        is_better = AVERAGE in tallies and validation.beats(tallies[AVERAGE], tallies[default], rows, doubt)
        incumbent = AVERAGE if is_better else default
        return best if validation.beats(tallies[best], tallies[incumbent], rows, CLEARLY) else incumbent

    def ensembles(self) -> dict[str, Ensemble]:
        return {label: rule(self._all_rows) for label, rule in self.rules.items()}

    def gain(self, label: str) -> Interval | None:
        return (
            None
            if label == self.rival
            else self.validation.gain(self.tallies[label], self.tallies[self.rival])
        )

    def rule_of_choosing(self, rows: Mask) -> Ensemble:
        """The ensemble of the method that these rows would choose."""
        return self.rules[self.choice(rows)](rows)

    @cached_property
    def predictions_of_choosing(self) -> Floats:
        """On each outer fold, those of the method that the other folds would choose."""
        return out_of_fold(self.rule_of_choosing, self.validation)

    def of_each(self, of: Callable[[Ensemble], Floats]) -> dict[str, Floats]:
        """What `of` gives out of fold for each candidate, and under `MODEL` for the choice among them."""
        rules = self.rules | {MODEL: self.rule_of_choosing}
        return {label: out_of_fold(rule, self.validation, of) for label, rule in rules.items()}

    def orders(self) -> dict[str, Floats]:
        """What each candidate orders the held rows by.

        Predictions will do, unless they hold each model's own idea of the slot in which a row was shown.
        """
        if self.validation.uses_own_curves:
            return self.of_each(Ensemble.orders)
        return self.predictions | {MODEL: self.predictions_of_choosing}

    def described(self, ensemble: Ensemble) -> list[dict[str, Any]]:
        """Each member's method, settings, and share of the scores' spread, the largest first."""
        parts = sorted(ensemble.parts().items(), key=lambda one: one[1], reverse=True)
        return [
            {"method": self.owners[trial], "share": part, "settings": _given(trial.method)}
            for trial, part in parts
        ]

    def _can_average(self, trial: Trial) -> bool:
        is_asked = self.entrants.listed is not None and self.entrants.only is None
        return is_asked or self.pool is not None or trial.method.averaged_unasked

    def _rule(self, label: str, trials: list[Trial]) -> Rule:
        most = MOST_AVERAGED_IF_LARGE if self.is_large else MOST_AVERAGED
        if (self.is_large and label != AVERAGE) or not all(map(self._can_average, trials)):
            most = 1
        needed = [
            trial for trial in trials if self.owners[trial] not in self.entrants.in_averages_only
        ] or trials
        if label in self.calibrated:
            return _remembered(stack_of(trials, needed, self.validation, most))
        # Each member of a list's average is searched by itself, so it costs more than one of a joined fit.
        return _remembered(
            average_of(
                trials, needed, self.validation, min(most, MOST_MIXED) if self.pool else most, self.pool
            )
        )

    def _run(self, budget: float | None) -> dict[str, list[Trial]]:
        """Every method's defaults come before any variant, so that a short budget still compares them."""
        by_label = self.entrants.by_label
        rounds = zip_longest(
            *([(label, one) for one in self._settings_of(by_label[label])] for label in by_label)
        )
        wanted = [entry for turn in rounds for entry in turn if entry]
        distinct: list[Method] = []
        for _, method in wanted:
            if not any(method.equals(other) for other in distinct):
                distinct.append(method)

        if self._drops_hopeless:
            distinct.sort(key=lambda method: isinstance(method, ClickMethod))
        # Whatever the budget, the rivals run, and so does the first method that may be chosen.
        musts = {self.entrants.rival, self.entrants.eligible[0], POPULAR}
        firsts = [method for label, method in wanted[: len(by_label)] if label in musts]
        required = 1 + max(n for n, one in enumerate(distinct) if any(map(one.equals, firsts)))
        started = monotonic()
        trials = list(in_waves(Trial.run, distinct[:1], "Fitting the baseline", self.validation))
        waiting, done = distinct[1:], distinct[:1]
        executor = cluster() or Threads(1)
        shared = [executor.share(value) for value in (self.validation, trials[0].starts)]
        for _ in track(range(-(-len(waiting) // executor.count)), "Comparing"):
            if len(trials) >= required and budget is not None and monotonic() - started >= budget:
                break
            while waiting and len(trials) >= required and self._is_hopeless(waiting[0], trials):
                del waiting[0]
            wave, waiting = waiting[: executor.count], waiting[executor.count :]
            trials += executor.map(Trial.run, wave, *shared)
            done += wave
        if waiting:
            self.notes.append(f"The time budget left {len(waiting)} of {len(distinct)} settings untried.")

        if self.validation.ranks_catalogue:
            tops = [trial.top for trial in trials if trial.top]
            self.validation = self.validation.sharpened(max(trial.tally.value for trial in trials))
            self.pool, tally = Pool.of(tops, self.validation), self.validation.tally
            trials = [
                replace(trial, tally=tally(trial.predictions), raw=self.pool.table(top), top=None)
                for trial, top in zip(trials, tops, strict=True)
            ]

        entries: dict[str, list[Trial]] = {}
        for label, method in wanted:
            for trial in (trial for one, trial in zip(done, trials, strict=True) if one.equals(method)):
                self.owners.setdefault(trial, label)
                entries.setdefault(label, []).append(trial)
        return entries

    @property
    def _drops_hopeless(self) -> bool:
        return self.entrants.listed is None and self.validation.log.schema.has_impressions

    def _is_hopeless(self, method: Method, trials: list[Trial]) -> bool:
        """Whether the trials so far show that this one is not worth its time."""
        if not self._drops_hopeless:
            return False
        validation, rows = self.validation, np.ones(len(self.validation.held), bool)

        def best(wanted: Callable[[Method], bool]) -> Tally | None:
            tallies = (one.tally for one in trials if wanted(one.method))
            return min(tallies, key=lambda tally: validation.cost(tally, rows), default=None)

        def beats(one: Tally | None, other: Tally | None, level: float) -> bool:
            return one is not None and other is not None and validation.beats(one, other, rows, level)

        leader = best(lambda one: not isinstance(one, ClickMethod))
        if not isinstance(method, ClickMethod):
            own = best(lambda one: one.name == method.name)
            # The rival is tuned in full, or gains over it would be flattered. Calibration may change the order.
            if own is None or leader is None or method.name == self.entrants.rival or self._calibrates:
                return False
            return abs(own.value / leader.value - 1) > HOPELESS and beats(leader, own, CLEARLY)
        network, why = best(lambda one: isinstance(one, ClickMethod)), None
        # With no users, all that a network can add to a linear ranker is what trees can: curves and crosses.
        trees, linear = best(lambda one: one.name == "trees"), best(lambda one: one.name == "linear")
        if validation.log.anonymous and trees and not beats(trees, linear, CLEARLY):
            why = "decision trees found nothing that a weighted sum of the features misses"
        elif network and not beats(network, leader, LIKELY):
            why = "another did no better than the simpler models"
        if why:
            self.notes.append(f"The neural network {method.name} was not tried, since {why}.")
        return why is not None

    def _settings_of(self, method: Method) -> Iterator[Method]:
        log = self.validation.log
        for number, trial in enumerate(method.trials(log)):
            # Calibration is the rule's job, so one fit serves every fold of the sample.
            plain = trial.uncalibrated() if self.validation.evidence == "random sample" else trial
            most = (
                TRIALS_WITH_SAMPLE
                if learns_from_sample(plain, log) and self._calibrates
                else method.trials_in_auto
            )
            if self.entrants.listed or number < most:
                yield plain


def _remembered(rule: Rule) -> Rule:
    known: dict[bytes, Ensemble] = {}
    return lambda rows: known.get(key := rows.tobytes()) or known.setdefault(key, rule(rows))


def _given(method: Method) -> dict[str, Any]:
    return {key: value for key, value in method.as_json(only_given=True).items() if key != "calibrate"}

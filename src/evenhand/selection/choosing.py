"""Build each entrant's ensemble from its trials, and choose among them without being fooled by noise."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from evenhand.arrays import Floats, Mask
from evenhand.evaluation.intervals import Interval, Tally
from evenhand.selection.ensembles import Ensemble, Mixer, ready_to_mix
from evenhand.selection.entrants import AVERAGE, POPULAR, Entrants
from evenhand.selection.rules import Rule, average_of, hedged, out_of_fold, stack_of
from evenhand.selection.searching import Search
from evenhand.selection.trials import Trial
from evenhand.selection.validation.base import CLEARLY, LIKELY, Validation

MODEL = "this model"  # the label of whatever was chosen
MOST_AVERAGED_IF_LARGE = 2  # each is another fit of the whole log


@dataclass(frozen=True)
class Selection:
    """Each candidate's tuned result, and the choice among them. The candidates are the entrants and their average."""

    entrants: Entrants
    validation: Validation
    chosen: str
    ensembles: dict[str, Ensemble]  # of each candidate, tuned on all held rows
    tallies: dict[str, Tally]  # of each candidate's out-of-fold predictions, in the order to show them in
    rules: dict[str, Rule]  # of each candidate, and under `MODEL` of the choice among them
    predictions: dict[str, Floats]  # of each rule, out of fold
    calibrated: set[str]  # the candidates whose link was fitted to the random sample
    owners: dict[Trial, str]
    is_large: bool  # whether the trials saw only some of the log's users
    notes: list[str]

    def gain(self, label: str) -> Interval | None:
        """Over the rival."""
        rival = self.entrants.rival
        if label == rival:
            return None
        return self.validation.gain(self.tallies[label], self.tallies[rival])

    def of_each(self, of: Callable[[Ensemble], Floats]) -> dict[str, Floats]:
        """What `of` gives out of fold for each candidate, and under `MODEL` for the choice among them."""
        return {label: out_of_fold(rule, self.validation, of) for label, rule in self.rules.items()}

    def orders(self) -> dict[str, Floats]:
        """What each candidate orders the held rows by.

        Predictions will do, unless they hold each model's own idea of the slot in which a row was shown.
        """
        if self.validation.uses_own_curves:
            return self.of_each(Ensemble.orders)
        return dict(self.predictions)

    def described(self, label: str) -> list[dict[str, Any]]:
        """Each member's method, settings, and share of the scores' spread, the largest first."""
        parts = self.ensembles[label].parts()
        members = []
        for trial in sorted(parts, key=parts.__getitem__, reverse=True):
            settings = trial.method.as_json(only_given=True)
            settings.pop("calibrate", None)
            members.append({"method": self.owners[trial], "share": parts[trial], "settings": settings})
        return members


def choose(search: Search, *, is_large: bool = False) -> Selection:
    """Tune each candidate on the search's trials, and choose one. Nothing is fitted here."""
    search, mixer = ready_to_mix(search)
    entrants = search.entrants
    validation = search.validation
    trials = search.by_label()
    eligible = [label for label in entrants.eligible if label in trials]
    if members := _trials_of_average(trials, entrants, mixer):
        trials[AVERAGE] = members
        eligible.append(AVERAGE)

    calibrated = _calibrated_labels(search)
    rules = {
        label: _rule(label, own, search, mixer, is_calibrated=label in calibrated, is_large=is_large)
        for label, own in trials.items()
    }
    # With no unbiased rows, the best lists on the log are mixed with those of a smooth model.
    smooth = [trial for trial in members if trial.method.is_smooth()]
    is_hedged = bool(smooth) and mixer.hedges and entrants.is_auto and validation.evidence == "biased log"
    leader = min(search.trials, key=lambda trial: validation.cost(trial.tally))
    is_hedged = is_hedged and leader.method.needs_hedge
    if is_hedged:
        rules[AVERAGE] = hedged(rules[AVERAGE], smooth, validation, mixer)

    predictions = {label: out_of_fold(rule, validation) for label, rule in rules.items()}
    shown = sorted(rules, key=lambda label: label == POPULAR and label not in eligible)
    tallies = {label: validation.tally(predictions[label]) for label in shown}

    preferred = [label for label in eligible if label != AVERAGE and _is_preferred(label, search)]

    def winner(rows: Mask) -> str:
        best = best_of(rows)
        for label in preferred:
            if not validation.beats(tallies[best], tallies[label], CLEARLY, rows):
                return label
        return best

    def best_of(rows: Mask) -> str:
        if is_hedged:
            # The average is close to the best by construction, but it must be better than no model.
            return min((POPULAR, AVERAGE), key=lambda label: validation.cost(tallies[label], rows))
        return _winner(tallies, eligible, search, rows)

    def rule_of_winner(rows: Mask) -> Ensemble:
        return rules[winner(rows)](rows)

    all_rows = np.ones(len(validation.held), bool)
    ensembles = {label: rule(all_rows) for label, rule in rules.items()}
    return Selection(
        entrants,
        validation,
        chosen=_plainest_name(winner(all_rows), ensembles, eligible),
        ensembles=ensembles,
        tallies=tallies,
        rules=rules | {MODEL: rule_of_winner},
        predictions=predictions | {MODEL: out_of_fold(rule_of_winner, validation)},
        calibrated=calibrated,
        owners=search.owners(),
        is_large=is_large,
        notes=search.notes,
    )


def _plainest_name(label: str, ensembles: Mapping[str, Ensemble], eligible: list[str]) -> str:
    """An average that came out as one method's own single fit goes by that method's name."""
    own = ensembles[label]
    if label != AVERAGE or own.link is not None or len(own.shares) > 1:
        return label
    return next(other for other in eligible if ensembles[other] == own)


def _is_preferred(label: str, search: Search) -> bool:
    return search.entrants.is_auto and search.entrants.by_label[label].is_preferred(search.validation.log)


def _winner(tallies: Mapping[str, Tally], eligible: list[str], search: Search, rows: Mask) -> str:
    """The rival, unless the average is likely better; then that, unless one method is clearly better."""
    validation = search.validation
    best = min(eligible, key=lambda label: validation.cost(tallies[label], rows))
    incumbent = search.entrants.rival
    level = LIKELY
    if incumbent not in eligible:
        if not search.entrants.is_auto:
            return best  # the caller's list has no default to fall back on
        incumbent = eligible[0]  # the simplest that uses the named features
    elif validation.evidence in ("estimated propensities", "biased log"):
        level = CLEARLY  # a gain under guessed weights, or none, is weaker evidence than its interval shows
    if AVERAGE in tallies and validation.beats(tallies[AVERAGE], tallies[incumbent], level, rows):
        incumbent = AVERAGE
    if validation.beats(tallies[best], tallies[incumbent], CLEARLY, rows):
        return best
    return incumbent


def _trials_of_average(trials: Mapping[str, list[Trial]], entrants: Entrants, mixer: Mixer) -> list[Trial]:
    """Those that the average across methods may draw on. There are none if it would have nothing to mix."""
    labels = [label for label in entrants.averaged if label in trials]
    # The first trial is the average's default, so it must be one that may be chosen.
    labels.sort(key=lambda label: label not in entrants.eligible)
    offered = dict.fromkeys(trial for label in labels for trial in trials[label])
    members = [trial for trial in offered if _can_average(trial, entrants, mixer)]
    return members if len(labels) > 1 and len(members) > 1 else []


def _can_average(trial: Trial, entrants: Entrants, mixer: Mixer) -> bool:
    is_asked = not entrants.is_auto and entrants.only is None
    return is_asked or mixer.averages_unasked(trial)


def _calibrated_labels(search: Search) -> set[str]:
    if not search.validation.calibrates:
        return set()
    return {AVERAGE, *(label for label, method in search.entrants.by_label.items() if method.calibrate)}


def _rule(
    label: str, trials: list[Trial], search: Search, mixer: Mixer, *, is_calibrated: bool, is_large: bool
) -> Rule:
    """How one candidate is tuned: which of its trials it averages, and with which shares."""
    entrants = search.entrants
    most = mixer.most_members
    if is_large:
        most = MOST_AVERAGED_IF_LARGE if label == AVERAGE else 1
    if not all(_can_average(trial, entrants, mixer) for trial in trials):
        most = 1
    owners = search.owners()
    needed = [trial for trial in trials if owners[trial] not in entrants.in_averages_only] or trials
    if is_calibrated:
        return stack_of(trials, needed, search.validation, most)
    return average_of(trials, needed, search.validation, most, mixer)

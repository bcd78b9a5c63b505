"""Run the trials: each entrant's settings, in order, for as long as they are worth the time."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from time import monotonic

from evenhand.evaluation.intervals import Tally
from evenhand.executor import Threads, cluster, in_waves
from evenhand.model.method import Method, learns_from_sample
from evenhand.progress import track
from evenhand.selection.entrants import POPULAR, Entrants
from evenhand.selection.trials import Trial, run_trial
from evenhand.selection.validation.base import CLEARLY, LIKELY, Validation

HOPELESS = 0.02  # of the best loss on clicks. Other settings seldom make up for more, or add to an average
TRIALS_WITH_SAMPLE = 2  # in `auto`; a method that learns from the sample is fitted once for each fold


@dataclass(frozen=True)
class Search:
    """The trials that were run. Entrants that asked for the same settings share a trial."""

    entrants: Entrants
    validation: Validation
    trials: list[Trial]  # in the order in which they ran
    entries: list[tuple[str, int]]  # an entrant's label and an index into `trials`, with the defaults first
    notes: list[str]  # on what was left untried

    def by_label(self) -> dict[str, list[Trial]]:
        trials: dict[str, list[Trial]] = {}
        for label, index in self.entries:
            trials.setdefault(label, []).append(self.trials[index])
        return trials

    def owners(self) -> dict[Trial, str]:
        """For each trial, the label of the first entrant that asked for it."""
        owners: dict[Trial, str] = {}
        for label, index in self.entries:
            owners.setdefault(self.trials[index], label)
        return owners


def search(entrants: Entrants, validation: Validation, budget: float | None) -> Search:
    """Try the entrants' settings. After `budget` seconds, only those that a comparison needs are still run."""
    wanted = _wanted(entrants, validation)
    queue = _distinct([method for _, method in wanted])
    prunes = entrants.is_auto and validation.log.schema.has_impressions
    if prunes:
        queue.sort(key=lambda method: method.is_costly)
    required = _count_required(queue, wanted, entrants)
    deadline = math.inf if budget is None else monotonic() + budget

    # The first trial runs alone, since the others start from its factors.
    tried = queue[:1]
    waiting = queue[1:]
    trials = list(in_waves(run_trial, tried, "Fitting the baseline", validation))
    executor = cluster() or Threads(1)
    shared = [executor.share(validation), executor.share(trials[0].starts)]
    notes = []
    for _ in track(range(math.ceil(len(waiting) / executor.count)), "Comparing"):
        may_stop = len(trials) >= required
        if may_stop and monotonic() >= deadline:
            break
        if may_stop and prunes:
            waiting, reasons = _from_next_hopeful(waiting, Leaderboard(validation, trials), entrants.rival)
            notes += reasons
        wave = waiting[: executor.count]
        waiting = waiting[executor.count :]
        trials += executor.map(run_trial, wave, *shared)
        tried += wave
    if waiting:
        notes.append(f"The time budget left {len(waiting)} of {len(queue)} settings untried.")

    # A trial from a cluster holds a copy of its method, which may not equal the original.
    entries = [
        (label, index) for label, method in wanted for index, one in enumerate(tried) if one.equals(method)
    ]
    return Search(entrants, validation, trials, entries, notes)


@dataclass(frozen=True)
class Leaderboard:
    """The `Standings` of the trials so far. A kind of method stands where its best trial does."""

    validation: Validation
    trials: Sequence[Trial]

    def has_tried(self, kind: type[Method]) -> bool:
        return self._best_of(kind) is not None

    def clearly_beats(self, kind: type[Method], other: type[Method]) -> bool:
        return self._beats(self._best_of(kind), self._best_of(other), CLEARLY)

    def likely_beats_cheap_methods(self, kind: type[Method]) -> bool:
        return self._beats(self._best_of(kind), self._best_cheap(), LIKELY)

    def is_far_behind(self, method: Method) -> bool:
        """Whether its best settings so far trail by more than other settings could make up."""
        own = self._best(lambda one: one.name == method.name)
        leader = self._best_cheap()
        if own is None or leader is None:
            return False
        return abs(own.value / leader.value - 1) > HOPELESS and self._beats(leader, own, CLEARLY)

    def _best_of(self, kind: type[Method]) -> Tally | None:
        return self._best(lambda method: isinstance(method, kind))

    def _best_cheap(self) -> Tally | None:
        return self._best(lambda method: not method.is_costly)

    def _best(self, is_wanted: Callable[[Method], bool]) -> Tally | None:
        tallies = [trial.tally for trial in self.trials if is_wanted(trial.method)]
        return min(tallies, key=self.validation.cost, default=None)

    def _beats(self, tally: Tally | None, other: Tally | None, level: float) -> bool:
        return tally is not None and other is not None and self.validation.beats(tally, other, level)


def _from_next_hopeful(
    waiting: list[Method], board: Leaderboard, rival: str
) -> tuple[list[Method], list[str]]:
    """The queue from its first method that is still worth a try, and notes on those that were passed over."""
    notes = []
    for index, method in enumerate(waiting):
        if note := method.reason_to_skip(board.validation.log, board):
            notes.append(note)
        elif not _is_hopeless(method, board, rival):
            return waiting[index:], notes
    return [], notes


def _is_hopeless(method: Method, board: Leaderboard, rival: str) -> bool:
    # The rival is tuned in full, or gains over it would be flattered. Calibration may change the order.
    if method.name == rival or board.validation.calibrates:
        return False
    return not method.is_costly and board.is_far_behind(method)


def _wanted(entrants: Entrants, validation: Validation) -> list[tuple[str, Method]]:
    """Every entrant's defaults come before any variant, so that a short budget still compares them."""
    by_entrant = []
    for label, method in entrants.by_label.items():
        settings = _settings_to_try(method, validation, is_auto=entrants.is_auto)
        by_entrant.append([(label, one) for one in settings])
    return [entry for one_each in zip_longest(*by_entrant) for entry in one_each if entry]


def _settings_to_try(method: Method, validation: Validation, *, is_auto: bool) -> list[Method]:
    kept = []
    for number, variant in enumerate(method.trials(validation.log)):
        # Calibration is the ensemble's job, so one fit serves every fold of the sample.
        plain = variant.uncalibrated() if validation.is_on_sample else variant
        most = method.trials_in_auto
        if validation.calibrates and learns_from_sample(plain, validation.log):
            most = TRIALS_WITH_SAMPLE
        if not is_auto or number < most:
            kept.append(plain)
    return kept


def _distinct(methods: Sequence[Method]) -> list[Method]:
    distinct: list[Method] = []
    for method in methods:
        if not any(method.equals(other) for other in distinct):
            distinct.append(method)
    return distinct


def _count_required(queue: list[Method], wanted: list[tuple[str, Method]], entrants: Entrants) -> int:
    """Whatever the budget, the queue runs as far as the rivals and the first method that may be chosen."""
    labels = {entrants.rival, entrants.eligible[0], POPULAR}
    defaults = [method for label, method in wanted[: len(entrants.by_label)] if label in labels]
    return 1 + max(index for index, method in enumerate(queue) if any(map(method.equals, defaults)))

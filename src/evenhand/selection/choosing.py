"""Run the trials, and choose among the methods without being fooled by noise."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from time import monotonic
from typing import Any

import numpy as np

from evenhand.arrays import Mask
from evenhand.evaluation.intervals import Interval
from evenhand.executor import in_waves
from evenhand.methods.factor.autodebias import AutoDebias
from evenhand.methods.factor.calibrated import Calibrated
from evenhand.model.method import Method
from evenhand.selection.ensembles import CLEARLY, LIKELY, Ensemble, Rule, average_of, out_of_fold, stack_of
from evenhand.selection.trials import Trial
from evenhand.selection.validation import Validation

MOST_AVERAGED = 4
MOST_AVERAGED_IF_LARGE = 2  # each is another fit of the whole log


class ModelSelection:
    def __init__(
        self,
        methods: Sequence[Method],
        validation: Validation,
        forced: str | None,
        budget: float | None,
        *,
        is_large: bool,
    ) -> None:
        self.validation, self.forced, self.is_large = validation, forced, is_large
        self.notes: list[str] = []
        if is_large:
            self.notes.append(
                f"The comparison used {len(validation.log):,} rows, so its errors are those of smaller fits."
            )
        self.owners: dict[Trial, str] = {}
        entries = self._run(methods, budget)
        on_sample = validation.evidence == "random sample"
        self.calibrated = {
            one.name for one in methods if on_sample and isinstance(one, Calibrated | AutoDebias)
        }
        if not forced and len(entries) > 1:
            joinable = [trial for trial in self.owners if trial.raw is not None]
            if len(joinable) > 1:
                entries["average"] = joinable
                self.calibrated |= {"average"} if on_sample else set()
        most = MOST_AVERAGED_IF_LARGE if is_large else MOST_AVERAGED
        self.rules: dict[str, Rule] = {}
        for name, trials in entries.items():
            own = 1 if is_large and name != "average" else most
            self.rules[name] = _remembered(
                (stack_of if name in self.calibrated else average_of)(trials, validation, own)
            )
        self.tallies = {
            name: validation.tally(out_of_fold(rule, validation)) for name, rule in self.rules.items()
        }
        self._all_rows = np.ones(len(validation.held), bool)

    def choice(self, rows: Mask | None = None) -> str:
        """The naive fit, unless the average is likely better; then that, unless one method is clearly better."""
        if self.forced:
            return self.forced
        validation, tallies, rows = self.validation, self.tallies, self._all_rows if rows is None else rows
        # A gain under guessed weights, or none, is weaker evidence than its interval shows.
        doubt = CLEARLY if validation.evidence in ("estimated propensities", "biased log") else LIKELY
        better = "average" in tallies and validation.beats(tallies["average"], tallies["naive"], rows, doubt)
        incumbent = "average" if better else "naive"
        best = min(tallies, key=lambda name: validation.cost(tallies[name], rows))
        return best if validation.beats(tallies[best], tallies[incumbent], rows, CLEARLY) else incumbent

    def ensembles(self) -> dict[str, Ensemble]:
        return {name: rule(self._all_rows) for name, rule in self.rules.items()}

    def gain(self, name: str) -> Interval | None:
        return None if name == "naive" else self.validation.gain(self.tallies[name], self.tallies["naive"])

    def gain_of_choosing(self) -> Interval:
        """Over the naive fit. On each panel it counts the method that the other outer folds would choose."""
        predictions = out_of_fold(lambda rows: self.rules[self.choice(rows)](rows), self.validation)
        return self.validation.gain(self.validation.tally(predictions), self.tallies["naive"])

    def described(self, ensemble: Ensemble) -> list[dict[str, Any]]:
        sizes = {
            t: share * (1.0 if t.raw is None else float(t.raw.std()) or 1.0)
            for t, share in ensemble.shares.items()
        }
        total = sum(sizes.values()) or 1.0
        return [
            {
                "method": self.owners[trial],
                "share": sizes[trial] / total,
                "settings": trial.method.model_dump(mode="json", exclude_unset=True),
            }
            for trial in sorted(sizes, key=sizes.__getitem__, reverse=True)
        ]

    def _run(self, methods: Sequence[Method], budget: float | None) -> dict[str, list[Trial]]:
        """Every method's defaults come before any variant, so that a short budget still compares them."""
        rounds = zip_longest(*([(one.name, plan) for plan in self._plans(one)] for one in methods))
        plans = [plan for turn in rounds for plan in turn if plan]
        distinct = list({_key(plan): plan for _, plan in plans}.values())
        started, required = monotonic(), 1 + bool(self.forced and self.forced != "naive")
        trials = list(in_waves(Trial.run, distinct[:1], "Fitting the baseline", self.validation))
        others = in_waves(Trial.run, distinct[1:], "Comparing", self.validation, trials[0].starts)
        while len(trials) < required or budget is None or monotonic() - started < budget:
            if (trial := next(others, None)) is None:
                break
            trials.append(trial)
        if len(trials) < len(distinct):
            self.notes.append(
                f"The time budget left {len(distinct) - len(trials)} of {len(distinct)} settings untried."
            )
        done = {_key(trial.method): trial for trial in trials}
        entries: dict[str, list[Trial]] = {}
        for name, plan in plans:
            if trial := done.get(_key(plan)):
                self.owners.setdefault(trial, name)
                entries.setdefault(name, []).append(trial)
        return entries

    def _plans(self, method: Method) -> Iterator[Method]:
        log = self.validation.log
        for number, plan in enumerate(method.trials(log)):
            # Calibration is the rule's job, so one fit serves every fold of the sample.
            base = (
                plan.uncalibrated()
                if isinstance(plan, Calibrated) and self.validation.evidence == "random sample"
                else plan
            )
            if self.forced or number < (2 if base.uses_sample(log) else method.trials_in_auto):
                yield base


def _remembered(rule: Rule) -> Rule:
    known: dict[bytes, Ensemble] = {}
    return lambda rows: known.get(key := rows.tobytes()) or known.setdefault(key, rule(rows))


def _key(method: Method) -> str:
    return f"{method.name} {method.model_dump_json()}"

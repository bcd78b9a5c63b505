"""Run the trials, and choose among the methods without being fooled by noise."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from time import monotonic
from typing import Any

import numpy as np

from evenhand.arrays import Mask
from evenhand.data.log import Log
from evenhand.evaluation.intervals import Interval
from evenhand.factor.autodebias import AutoDebias
from evenhand.factor.calibrated import Calibrated
from evenhand.model.method import Method
from evenhand.model.scorer import Scorer
from evenhand.progress import track
from evenhand.study.blends import CLEARLY, LIKELY, Blend, Rule, average_of, stack_of, unflattered
from evenhand.study.judge import Judge
from evenhand.study.trials import Trial

MOST_AVERAGED = 4
MOST_AVERAGED_IF_LARGE = 2  # each is another fit of the whole log


class Contest:
    def __init__(
        self,
        methods: Sequence[Method],
        judge: Judge,
        forced: str | None,
        budget: float | None,
        *,
        is_large: bool,
    ) -> None:
        self.judge, self.forced = judge, forced
        self.notes: list[str] = []
        self.owners: dict[Trial, str] = {}
        entries = self._run(methods, budget)
        on_sample = judge.evidence == "random sample"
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
                (stack_of if name in self.calibrated else average_of)(trials, judge, own)
            )
        self.tallies = {name: judge.tally(unflattered(rule, judge)) for name, rule in self.rules.items()}
        self._all_rows = np.ones(len(judge.held), bool)

    def choice(self, rows: Mask | None = None) -> str:
        """The naive fit, unless the average is likely better; then that, unless one method is clearly better."""
        if self.forced:
            return self.forced
        judge, tallies, rows = self.judge, self.tallies, self._all_rows if rows is None else rows
        # A gain under guessed weights is weaker evidence than its interval shows.
        doubt = CLEARLY if judge.evidence == "estimated propensities" else LIKELY
        better = "average" in tallies and judge.beats(tallies["average"], tallies["naive"], rows, doubt)
        incumbent = "average" if better else "naive"
        best = min(tallies, key=lambda name: judge.cost(tallies[name], rows))
        return best if judge.beats(tallies[best], tallies[incumbent], rows, CLEARLY) else incumbent

    def blends(self) -> dict[str, Blend]:
        return {name: rule(self._all_rows) for name, rule in self.rules.items()}

    def gain(self, name: str) -> Interval | None:
        return None if name == "naive" else self.judge.gain(self.tallies[name], self.tallies["naive"])

    def gain_of_choosing(self) -> Interval:
        """Over the naive fit. On each panel it counts the method that the other panels would choose."""
        predictions = unflattered(lambda rows: self.rules[self.choice(rows)](rows), self.judge)
        return self.judge.gain(self.judge.tally(predictions), self.tallies["naive"])

    def described(self, blend: Blend) -> list[dict[str, Any]]:
        sizes = {
            t: share * (1.0 if t.raw is None else float(t.raw.std()) or 1.0)
            for t, share in blend.shares.items()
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
        started, skipped = monotonic(), 0
        entries: dict[str, list[Trial]] = {}
        done: dict[str, Trial] = {}
        starts: dict[Log, Scorer] = {}
        for name, plan in track(plans, "Comparing"):
            key = f"{plan.name} {plan.model_dump_json()}"
            required = name in ("naive", self.forced) and name not in entries
            if key not in done and not required and budget is not None and monotonic() - started > budget:
                skipped += 1
                continue
            if key not in done:
                done[key] = Trial.run(plan, self.judge, starts)
                self.owners[done[key]] = name
            entries.setdefault(name, []).append(done[key])
        if skipped:
            self.notes.append(f"The time budget left {skipped} of {len(plans)} settings untried.")
        return entries

    def _plans(self, method: Method) -> Iterator[Method]:
        log = self.judge.log
        for number, plan in enumerate(method.trials(log)):
            # Calibration is the rule's job, so one fit serves every fold of the sample.
            base = (
                plan.uncalibrated()
                if isinstance(plan, Calibrated) and self.judge.evidence == "random sample"
                else plan
            )
            if self.forced or number < (2 if base.uses_sample(log) else method.trials_in_auto):
                yield base


def _remembered(rule: Rule) -> Rule:
    known: dict[bytes, Blend] = {}
    return lambda rows: known.get(key := rows.tobytes()) or known.setdefault(key, rule(rows))

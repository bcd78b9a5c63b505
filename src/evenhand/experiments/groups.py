"""Compare the group rules on synthetic groups of each kind, in each view that the data allows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.data.csr import CSRIndex
from evenhand.data.log import Log
from evenhand.data.rows import Rows
from evenhand.data.splits import split
from evenhand.errors import InputError
from evenhand.group.conflict import similarity
from evenhand.group.predictions import appeal
from evenhand.group.preferences import discounts
from evenhand.group.rule import Occasion
from evenhand.group.rules import RULES
from evenhand.model.model import Model
from evenhand.model.visitors import as_guests
from evenhand.progress import track
from evenhand.selection.fitting import fit

KINDS = ("random", "low-conflict", "high-conflict", "cold-start")
CONSIDERED = 60  # users among whom each further member is chosen
NEWCOMER_RATINGS = 2
LEAST_RATINGS = 5
Chooser = Callable[[Occasion], Ints]


@dataclass(frozen=True)
class GroupExperiment:
    """A model of most of a log, the rest of that log, and perhaps the truth."""

    train: Log
    liked: CSRIndex
    model: Model
    truth: Floats | None

    @classmethod
    def of(cls, log: Log, truth: Floats | None = None, seed: int = 0) -> GroupExperiment:
        train, test = split(log, "user", seed=seed)
        liked = test.rows.take(test.rows.outcome >= log.schema.least_relevant)
        return cls(
            train, CSRIndex.of(liked.user, liked.item, len(log.users)), fit(train, seed=seed).model, truth
        )

    def draw(self, kind: str, size: int, rng: np.random.Generator) -> Ints:
        active = np.flatnonzero(self.train.user_counts >= LEAST_RATINGS)
        if len(active) < size:
            raise InputError(f"The log has only {len(active)} users with {LEAST_RATINGS} rows or more.")
        pool = rng.choice(active, min(max(CONSIDERED, size), len(active)), replace=False).astype(np.int32)
        if kind in ("random", "cold-start"):
            return pool[:size]
        agreement, chosen = (
            similarity(self.model.score_table(pool)) * (1 if kind == "low-conflict" else -1),
            [0],
        )
        while len(chosen) < size:
            fit = agreement[chosen].mean(axis=0)
            fit[chosen] = -np.inf
            chosen.append(int(fit.argmax()))
        return pool[chosen]

    def outcomes(
        self, members: Ints, cold: bool, choosers: Mapping[str, Chooser], k: int
    ) -> Iterator[tuple[str, str, float, float]]:
        """Rule, view, mean and least satisfaction. If `cold`, the rules know two ratings of the first member."""
        model, offered = self.model, np.ones(len(self.train.items), bool)
        offered[model.history.seen.take(members).items] = False
        if not offered.any():
            return
        known = appeal(model, model.queries(members))[:, offered]
        given, ones = known.copy(), np.ones(len(members))
        if cold:
            rows = self.train.rows.take(np.flatnonzero(self.train.rows.user == members[0])[:NEWCOMER_RATINGS])
            guest = as_guests(model, members[:1], replace(rows, user=np.zeros_like(rows.user)), Rows.empty())
            given[0] = appeal(model, guest)[0, offered]
        views = {"predicted": known} | (
            {} if self.truth is None else {"truth": self.truth[members][:, offered]}
        )
        judges = {view: Occasion(table, k, ones) for view, table in views.items()}
        liked, relevant = self.liked.take(members), np.zeros((len(members), len(offered)), bool)
        relevant[liked.owners, liked.items] = True
        relevant = relevant[:, offered][relevant[:, offered].any(axis=1)]
        occasion = Occasion(given, k, ones)
        for name, choose in choosers.items():
            picks = choose(occasion)
            results = {view: judge.satisfaction(picks) for view, judge in judges.items()}
            if len(relevant):
                ideal = np.cumsum(discounts(len(picks)))[np.minimum(relevant.sum(axis=1), len(picks)) - 1]
                results["held-out"] = relevant[:, picks] @ discounts(len(picks)) / ideal
            yield from ((name, view, float(each.mean()), float(each.min())) for view, each in results.items())

    def compare(
        self, groups: Sequence[tuple[str, Ints]], k: int = 10, rivals: Mapping[str, Chooser] | None = None
    ) -> pl.DataFrame:
        """Mean and worst-off satisfaction by kind of group, size, view and rule."""
        choosers = {name: rule().pick for name, rule in RULES.items()} | dict(rivals or {})
        records = [
            (kind, len(members), *outcome)
            for kind, members in track(groups, "Comparing rules")
            for outcome in self.outcomes(members, kind == "cold-start", choosers, k)
        ]
        frame = pl.DataFrame(records, ["kind", "size", "rule", "view", "mean", "worst"], orient="row")
        return frame.group_by("kind", "size", "view", "rule", maintain_order=True).agg(
            pl.mean("mean", "worst"), groups=pl.len()
        )

    def synthetic(self, sizes: Sequence[int], count: int, seed: int = 0) -> list[tuple[str, Ints]]:
        rng = np.random.default_rng(seed)
        return [(kind, self.draw(kind, size, rng)) for kind in KINDS for size in sizes for _ in range(count)]

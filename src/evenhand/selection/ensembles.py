"""Averages of trials, and the two ways to make them: of predicted outcomes, and of lists."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, ClassVar, Protocol

import numpy as np

from evenhand.arrays import Floats
from evenhand.scoring.link import Link
from evenhand.selection.pool import Pool
from evenhand.selection.searching import Search
from evenhand.selection.trials import Trial
from evenhand.selection.validation.ranking import RankingValidation


@dataclass(frozen=True)
class Ensemble:
    """link(Σ share · raw score) of some trials. With no link, Σ share · prediction."""

    shares: dict[Trial, float]
    link: Link | None = None

    @property
    def leader(self) -> Trial:
        return max(self.shares, key=self.parts().__getitem__)

    def parts(self) -> dict[Trial, float]:
        """Each trial's share of the scores' spread."""
        sizes = self.shares
        if self.link is not None:
            sizes = {trial: share * trial.spread for trial, share in sizes.items()}
        total = sum(sizes.values()) or 1.0
        return {trial: size / total for trial, size in sizes.items()}

    def predictions(self) -> Floats:
        if self.link is None:
            return np.sum([share * trial.scores.predictions for trial, share in self.shares.items()], axis=0)
        return self.link(self._raw())

    def reference_scores(self) -> Floats:
        """A row for each held row: the score of its own item, and then those of its reference items."""
        total: Any = 0.0
        for trial, share in self.shares.items():
            references = trial.scores.references
            assert references is not None
            total += share * (references.scores if self.link is None else references.raw)
        return total if self.link is None else self.link(total)

    def orders(self) -> Floats:
        return np.sum([share * trial.scores.raw for trial, share in self.shares.items()], axis=0)

    def _raw(self) -> Floats:
        return reduce(np.add, (np.float32(share) * trial.scores.raw for trial, share in self.shares.items()))


@dataclass(frozen=True)
class ListEnsemble(Ensemble):
    """Its predictions are ranks among the pooled items."""

    pool: Pool = field(kw_only=True)

    def predictions(self) -> Floats:
        return self.pool.ranks(self._raw())


class Mixer(Protocol):
    """How trials are averaged, which depends on what they predict."""

    most_members: ClassVar[int]
    gains_by_luck: ClassVar[bool]  # whether an average must prove that it beats its best member
    hedges: ClassVar[bool]  # whether, with no unbiased rows, an average gives a smooth model a share

    def mixed(self, parts: Mapping[Trial, float]) -> Ensemble:
        """An average in which the trials have these parts."""

    def can_join(self, trial: Trial, leader: Trial) -> bool:
        """Whether the trial may be added to an average that starts with `leader`."""

    def averages_unasked(self, trial: Trial) -> bool:
        """Whether the trial may be in an average although the caller did not list its method."""


@dataclass(frozen=True)
class ScoreMixer:
    most_members: ClassVar[int] = 4  # more would slow scoring, and gain less than the intervals can show
    gains_by_luck: ClassVar[bool] = False
    hedges: ClassVar[bool] = False

    def mixed(self, parts: Mapping[Trial, float]) -> Ensemble:
        shares = _summing_to_one(parts)
        first, *others = shares
        if others and all(trial.link == first.link for trial in others):
            return Ensemble(shares, first.link)
        return Ensemble(shares)

    def can_join(self, trial: Trial, leader: Trial) -> bool:
        """Fits with different links could be joined into no one fit, and would lose what that can do."""
        return leader.link is None or trial.link in (None, leader.link)

    def averages_unasked(self, trial: Trial) -> bool:
        return trial.method.averaged_unasked


@dataclass(frozen=True)
class ListMixer:
    pool: Pool

    most_members: ClassVar[int] = 3  # each is searched by itself, so it costs more than one of a joined fit
    gains_by_luck: ClassVar[bool] = True  # a figure of lists moves in steps, so some mixture always gains
    hedges: ClassVar[bool] = True

    def mixed(self, parts: Mapping[Trial, float]) -> Ensemble:
        """Lists have no common scale, so each trial's spread is evened out first."""
        shares = _summing_to_one({trial: part / trial.spread for trial, part in parts.items()})
        if len(shares) == 1:
            return Ensemble(shares)
        spread = sum(share * trial.spread for trial, share in shares.items())
        return ListEnsemble(shares, Link.saturating(10 * spread), pool=self.pool)

    def can_join(self, trial: Trial, leader: Trial) -> bool:
        return True

    def averages_unasked(self, trial: Trial) -> bool:
        return True


def ready_to_mix(search: Search) -> tuple[Search, Mixer]:
    """The search with its trials' raw scores on the same pairs, and the mixer that suits them."""
    validation = search.validation
    if not isinstance(validation, RankingValidation):
        return search, ScoreMixer()
    validation = validation.with_ndcg_if_saturated(max(trial.tally.value for trial in search.trials))
    pool = Pool.of([trial.scores for trial in search.trials], validation)
    trials = [
        replace(trial, scores=pool.rescored(trial.scores), tally=validation.tally(trial.scores.predictions))
        for trial in search.trials
    ]
    return replace(search, validation=validation, trials=trials), ListMixer(pool)


def _summing_to_one(sizes: Mapping[Trial, float]) -> dict[Trial, float]:
    total = sum(sizes.values())
    return {trial: size / total for trial, size in sizes.items()}

"""What a model was trained on: to leave seen items out, and to tell trained rows from held-out ones."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenhand.arrays import Ints, Mask
from evenhand.data.lists import Lists, among
from evenhand.data.log import Log, Rows, scrambled


def fingerprints(rows: Rows, *, timed: bool) -> Ints:
    """Of impressions. The outcome is left out: dropping rows by their outcome would bias what remains."""
    keys = scrambled(rows.pair_keys())
    return scrambled(keys ^ rows.time.view(np.uint64)) if timed and rows.time is not None else keys


@dataclass(frozen=True)
class History:
    seen: Lists  # rated, or for impressions clicked
    asked: Lists  # the same, from the random sample
    logged: Ints  # sorted fingerprints of the impressions
    sampled: Ints  # the same of the random sample, if the fit looked at it
    user_counts: Ints
    item_counts: Ints
    timed: bool

    @classmethod
    def of(cls, log: Log, used_sample: bool) -> History:
        def lists(rows: Rows) -> Lists:
            if log.feedback == "impressions" or log.anonymous:
                rows = rows.take((rows.outcome > 0) & (not log.anonymous))
            return Lists.of(rows.user, rows.item, len(log.users))

        nothing = log.rows.take(np.arange(0))
        sample = log.random or nothing
        impressions = log.rows if log.feedback == "impressions" or log.anonymous else nothing
        timed = bool(impressions) and impressions.time is not None
        used = sample if used_sample else nothing
        return cls(
            lists(log.rows),
            lists(sample),
            np.sort(fingerprints(impressions, timed=timed)),
            np.sort(fingerprints(used, timed=timed)),
            log.user_counts,
            log.item_counts,
            timed,
        )

    @cached_property
    def popularity(self) -> Ints:
        """How many users rated or clicked each item. With no users, how often it was shown."""
        return (
            np.bincount(self.seen.items, minlength=len(self.item_counts))
            if len(self.seen.items)
            else self.item_counts
        )

    def barred(self, users: Ints) -> Lists:
        seen = self.seen.take(users)
        return seen.merged(self.asked.take(users)) if len(self.asked.items) else seen

    def in_log(self, rows: Rows) -> Mask:
        """Which rows, given in the model's codes, were in the training log."""
        if not len(self.logged):
            return self.seen.holds(rows.user, rows.item)
        return among(fingerprints(rows, timed=self.timed), self.logged)

    def in_sample(self, rows: Rows) -> Mask:
        return among(fingerprints(rows, timed=self.timed), self.sampled)

    def arrays(self) -> dict[str, Ints]:
        lists = {
            f"{name}.{part}": array
            for name in ("seen", "asked")
            for part, array in vars(getattr(self, name)).items()
        }
        plain = {name: getattr(self, name) for name in ("logged", "sampled", "user_counts", "item_counts")}
        return lists | plain | {"timed": np.array([self.timed])}

    @classmethod
    def restore(cls, arrays: dict[str, Ints]) -> History:
        seen, asked = (Lists(arrays[f"{name}.starts"], arrays[f"{name}.items"]) for name in ("seen", "asked"))
        counts = arrays["user_counts"], arrays["item_counts"]
        return cls(seen, asked, arrays["logged"], arrays["sampled"], *counts, bool(arrays["timed"][0]))

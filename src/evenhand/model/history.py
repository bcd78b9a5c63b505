"""What a model was trained on: to leave seen items out, and to tell trained rows from held-out ones."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenhand.arrays import Floats, Ints
from evenhand.data.csr import CSRIndex
from evenhand.data.log import Log, Rows, scrambled

_ARRAYS = ("logged", "sampled", "user_counts", "item_counts", "shown", "period")


def fingerprints(rows: Rows, *, timed: bool) -> Ints:
    """Of impressions. The outcome is left out: dropping rows by their outcome would bias what remains."""
    keys = scrambled(rows.pair_keys())
    return scrambled(keys ^ rows.time.view(np.uint64)) if timed and rows.time is not None else keys


def outcome_prints(pair_prints: Ints, outcome: Floats) -> Ints:
    """A pair's fingerprint, with its last bit telling whether the row was clicked."""
    return (pair_prints & ~np.uint64(1)) | (outcome > 0)


@dataclass(frozen=True)
class History:
    seen: CSRIndex  # rated, or for impressions clicked
    asked: CSRIndex  # the same, from the random sample
    logged: Ints  # sorted fingerprints of the impressions
    sampled: Ints  # the same of the random sample, if the fit looked at it
    user_counts: Ints
    item_counts: Ints
    timed: bool
    # If the fingerprints hold times, these recognise the same impressions by another clock.
    shown: Ints  # sorted `outcome_prints`
    period: Floats  # the first and the last time

    @classmethod
    def of(cls, log: Log, used_sample: bool) -> History:
        height, anonymous = len(log.users), log.anonymous
        repeats = log.feedback == "impressions" or anonymous
        timed = repeats and log.rows.time is not None

        def lists(rows: Rows) -> CSRIndex:
            kept = (rows.outcome > 0) & (not anonymous) if repeats else slice(None)
            return CSRIndex.of(rows.user[kept], rows.item[kept], height)

        def prints(rows: Rows) -> Ints:
            return fingerprints(rows, timed=timed)

        nothing = log.rows.take(np.arange(0))
        sample, seen = log.random or nothing, log.each_part(lists)
        logged = np.concatenate(log.each_part(prints)) if repeats else prints(nothing)
        used = sample if used_sample else nothing
        shown, period = prints(nothing), np.zeros(2)
        if timed:
            shown = np.sort(np.concatenate([*log.each_part(_shown), _shown(used)]))
            ends = np.array(log.each_part(_period))
            period = np.array([ends[:, 0].min(), ends[:, 1].max()])
        return cls(
            CSRIndex(
                np.sum([part.starts for part in seen], axis=0),
                np.concatenate([part.items for part in seen]) if len(seen) > 1 else seen[0].items,
            ),
            lists(sample),
            np.sort(logged),
            np.sort(prints(used)),
            log.user_counts,
            log.item_counts,
            timed,
            shown,
            period,
        )

    @cached_property
    def popularity(self) -> Ints:
        """How many users rated or clicked each item. With no users, how often it was shown."""
        return (
            np.bincount(self.seen.items, minlength=len(self.item_counts))
            if len(self.seen.items)
            else self.item_counts
        )

    def barred(self, users: Ints) -> CSRIndex:
        seen = self.seen.take(users)
        return seen.merged(self.asked.take(users)) if len(self.asked.items) else seen

    def arrays(self) -> dict[str, Ints]:
        lists = {
            f"{name}.{part}": array
            for name in ("seen", "asked")
            for part, array in vars(getattr(self, name)).items()
        }
        plain = {name: getattr(self, name) for name in _ARRAYS}
        return lists | plain | {"timed": np.array([self.timed])}

    @classmethod
    def restore(cls, arrays: dict[str, Ints]) -> History:
        seen, asked = (
            CSRIndex(arrays[f"{name}.starts"], arrays[f"{name}.items"]) for name in ("seen", "asked")
        )
        return cls(seen, asked, timed=bool(arrays["timed"][0]), **{name: arrays[name] for name in _ARRAYS})


def _shown(rows: Rows) -> Ints:
    return outcome_prints(fingerprints(rows, timed=False), rows.outcome)


def _period(rows: Rows) -> tuple[float, float]:
    times = np.asarray(rows.time)
    return np.nanmin(times, initial=np.inf), np.nanmax(times, initial=-np.inf)

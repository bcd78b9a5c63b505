"""What the sequence model learns from: each user's picks in order, and the weight of each as a target."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenhand.arrays import Floats, Ints, Mask
from evenhand.data.csr import CSRIndex
from evenhand.data.rows import Rows
from evenhand.data.sessions import users_are_sessions
from evenhand.methods.neighbours.picks import pick_weights
from evenhand.model.history import seen_in
from evenhand.model.prepared import PreparedLog
from evenhand.model.record import Record
from evenhand.model.stored_histories import is_in_history
from evenhand.scoring.histories import Histories

MOST_HELD = 3000  # examples, which are plenty for a dozen weights
HELD_SHARE = 0.1
MOST_HELD_OF_A_USER = 5


@dataclass(frozen=True, eq=False)
class Examples:
    """Every pick but a user's first is an example, and is known by its place among all picks."""

    histories: Histories  # with each pick's weight as its outcome

    @classmethod
    def of(cls, data: PreparedLog) -> Examples:
        log = data.log.local()
        rows = Record.of(log).rows
        rows = rows.take(is_in_history(rows, log.schema, seen_in(log)))
        weights = pick_weights(rows, log.schema)
        if "propensity" in log.columns or log.schema.has_slots:
            weights = weights * data.propensities().inverse()(rows)
        return cls.among(rows, weights, len(log.users))

    @classmethod
    def among(cls, rows: Rows, weights: Floats, users: int) -> Examples:
        scaled = (weights / (weights.mean() if len(weights) else 1)).astype(np.float32)
        return cls(Histories.of(Rows(rows.user, rows.item, scaled, time=rows.time), users))

    @cached_property
    def users(self) -> Ints:
        return CSRIndex(self.histories.starts, self.histories.items).owners

    @cached_property
    def earlier(self) -> Ints:
        """For each pick, how many its user had made before."""
        return (np.arange(len(self.users)) - self.histories.starts[self.users]).astype(np.int32)

    def places(self, among: Mask | None = None) -> Ints:
        """Of all examples, or of those among these picks."""
        is_example = self.earlier > 0
        return np.flatnonzero(is_example if among is None else is_example & among)

    def before(self, places: Ints, most: int) -> Histories:
        """For each of these examples, the history so far, or its last `most` picks."""
        counts = np.minimum(self.earlier[places], most)
        starts = np.append(0, np.cumsum(counts))
        entries = np.repeat(places - starts[1:], counts) + np.arange(starts[-1])
        whole = self.histories
        return Histories(starts, whole.items[entries], whole.outcomes[entries], whole.times[entries])

    def without(self, is_held: Mask) -> Histories:
        whole = self.histories
        is_kept = ~is_held
        starts = np.append(0, np.cumsum(is_kept))[whole.starts]
        return Histories(starts, whole.items[is_kept], whole.outcomes[is_kept], whole.times[is_kept])

    def held_out(self, seed: int) -> Mask:
        """Picks like those that the model will be asked for: the latest sessions, or else users' last picks."""
        wanted = min(MOST_HELD, int(HELD_SHARE * len(self.places())))
        counts = np.diff(self.histories.starts)
        if users_are_sessions(self.histories.rows()):
            return self._of_latest_sessions(wanted)
        later = counts[self.users] - 1 - self.earlier
        places = self.places(later < MOST_HELD_OF_A_USER)
        # Everybody's last pick goes before anybody's last but one.
        turn = later[places] + np.random.default_rng(seed).random(len(places))
        is_held = np.zeros(len(later), bool)
        is_held[places[np.argsort(turn)[:wanted]]] = True
        return is_held

    def _of_latest_sessions(self, wanted: int) -> Mask:
        starts = self.histories.starts
        counts = np.diff(starts)
        sessions = np.flatnonzero(counts)
        sessions = sessions[np.argsort(-self.histories.times[starts[sessions]], kind="stable")]
        is_held = np.zeros(len(counts), bool)
        is_held[sessions[np.cumsum(counts[sessions] - 1) <= wanted]] = True
        return is_held[self.users]

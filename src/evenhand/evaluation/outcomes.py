"""The outcome model of the doubly robust estimators. No row is predicted by a fit that saw it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from evenhand.arrays import Floats, Ints
from evenhand.data.log import Log
from evenhand.data.rows import Rows
from evenhand.executor import in_pieces
from evenhand.kernels.solver.losses import SquaredLoss
from evenhand.kernels.solver.risk import Risk
from evenhand.kernels.solver.solver import Solver
from evenhand.kernels.solver.sweep import blank_table, products
from evenhand.progress import listening

FOLDS = 2  # the fewest that cross-fitting allows, since each is another fit
FACTORS = 14  # with the two biases, one row of 16 lanes
MOST_ROWS = 1_500_000  # of a fold
SWEEPS = 10  # a rough fit will do: its errors cost variance, not bias
# Added to the seed. With `split`'s own draws, its test rows would all fall in one fold and leave the other empty.
STREAM = 2**41


@dataclass(frozen=True)
class OutcomeModel:
    """level[slot] + users[u] · items[i], once for each fold."""

    log: Log
    seed: int
    levels: list[Floats]
    tables: list[tuple[Floats, Floats]]

    @classmethod
    def fit(cls, log: Log, target: Floats, chance: Floats | None, seed: int) -> OutcomeModel:
        """Least squares on `target`, with weights 1 / chance."""
        model = cls(log, seed, [], [])
        fold, slot = model.folds(log.rows), log.rows.slot_codes()
        weight = np.ones(len(log)) if chance is None else 1 / chance
        slots = len(log.schema.slots) or 1
        for number in range(FOLDS):
            used = np.flatnonzero(fold != number)  # a random mask is several times slower to index by
            used = used[:: 1 + len(used) // MOST_ROWS]
            sums, mass = (
                np.bincount(slot[used], part, slots) for part in (weight[used] * target[used], weight[used])
            )
            level = np.where(mass > 0, sums, sums.sum()) / np.maximum(
                np.where(mass > 0, mass, mass.sum()), 1e-30
            )
            rest = (target[used] - level[slot[used]]).astype(np.float32)
            rows = Rows(
                log.rows.user[used],
                log.rows.item[used],
                rest,
                propensity=(1 / weight[used]).astype(np.float32),
            )
            model.levels.append(level)
            model.tables.append(_factorised(replace(log, rows=rows), seed))
        return model

    def folds(self, rows: Rows) -> Ints:
        """A rating's fold belongs to its pair, observed or not. Each impression is a draw of its own."""
        if self.log.schema.pairs_recur:
            return np.random.default_rng(self.seed).integers(FOLDS, size=len(rows))
        seed = self.seed + STREAM
        return in_pieces(
            lambda user, item: (Rows(user, item, user).hashed_uniforms(seed) * FOLDS).astype(np.int8),
            rows.user,
            rows.item,
        )

    def predict(self, rows: Rows) -> Floats:
        return in_pieces(self._predicted, self.folds(rows), rows.slot_codes(), rows.user, rows.item)

    def _predicted(self, fold: Ints, slot: Ints, user: Ints, item: Ints) -> Floats:
        result = np.empty(len(fold))
        for number, (level, tables) in enumerate(zip(self.levels, self.tables, strict=True)):
            mine = np.flatnonzero(fold == number)
            result[mine] = level[slot[mine]] + products(*tables, user[mine], item[mine])
        return result


def _factorised(log: Log, seed: int) -> tuple[Floats, Floats]:
    factors = 0 if log.anonymous else FACTORS
    if not len(log) or not log.rows.outcome.any():
        return blank_table(len(log.users), factors, 0), blank_table(len(log.items), factors, 1)
    assert log.subsample.propensity is not None
    mean, unit = float(np.mean(1 / log.subsample.propensity)), float(log.rows.outcome.std()) or 1.0
    risk = Risk(SquaredLoss(unit=unit), lambda rows: 1 / (np.asarray(rows.propensity) * mean))
    users, items = (matrix for _, matrix in log.encoded_profiles())
    with listening(None):
        tables = Solver(log, risk, factors=factors, features=(users, items), seed=seed).run(SWEEPS).tables
    return tables[0] * unit, tables[1]

"""What another policy would have earned for each slot shown, from logged impressions.

With w = π(item | round, slot) / p, and r̂ a cross-fitted model of the reward r:

    ips = mean(w·r)    snips = Σ w·r / Σ w    direct = mean(Σ_items π·r̂)    dr = direct + mean(w·(r − r̂))

The policy is a sparse matrix with a row for each of its lists and slots, never rounds × actions.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints, Mask
from evenhand.data.log import Log
from evenhand.data.pairs import read_pairs
from evenhand.data.table import Source
from evenhand.errors import InputError
from evenhand.evaluation import estimators
from evenhand.evaluation.intervals import Interval, Tally, units_of
from evenhand.evaluation.outcomes import OutcomeModel
from evenhand.evaluation.results import Estimate, Evaluation
from evenhand.propensity import effective_size
from evenhand.solver.sweep import products

ROUNDING = 0.01


@dataclass(frozen=True)
class Policy:
    matrix: Any  # decisions × items. The last column is for items that the log lacks
    decision: Ints  # the matrix row that governs each row of the log, or −1

    @classmethod
    def read(cls, source: Source, log: Log) -> Policy:
        from scipy.sparse import csr_array

        roles = {"needs": ("item", "probability"), "may_have": ("list", "user", "position")}
        pairs = read_pairs(source, "the policy", dict(log.columns), **roles)
        chance = pairs.numbers("probability")
        pairs.refuse("probability", ~((chance >= 0) & (chance <= 1)), "A probability lies between 0 and 1.")
        rows, own, logged = (
            log.rows,
            {"all": np.zeros(len(chance), np.int8)},
            {"all": np.zeros(len(log), np.int8)},
        )
        for role in ("list", "user", "position"):
            if role not in pairs.frame.columns or (role == "user" and "list" in own):
                continue
            if role not in log.columns:
                raise InputError(
                    f"The policy has a {role} column and the log has none. Name the log's, or drop it."
                )
            if role == "position":
                own[role], logged[role] = pairs.numbers(role), np.asarray(log.slots, float)[rows.position]
                known = np.isin(own[role], np.asarray(log.slots))
                pairs.refuse(role, ~known, "The log has no such position. Number them as the log does.")
            else:
                vocabulary = (log.users if role == "user" else log.lists or log.users).extended(pairs[role])
                own[role], logged[role] = vocabulary.encode(pairs[role]), getattr(rows, role)
        decisions = pl.DataFrame(own).unique(maintain_order=True).with_row_index("row")

        def decision_of(keys: dict[str, Any]) -> Ints:
            found = pl.DataFrame(keys).join(decisions, list(keys), "left", maintain_order="left")
            return found["row"].cast(pl.Int32).fill_null(-1).to_numpy()

        row, item = decision_of(own), log.items.encode(pairs["item"])
        total = np.bincount(row, chance)[row]
        why = "With the others of its list and position it must add up to 1. Mend the policy."
        pairs.refuse("probability", np.abs(total - 1) > ROUNDING, why)
        shape = len(decisions), len(log.items) + 1
        return cls(
            csr_array((chance, (row, np.where(item < 0, shape[1] - 1, item))), shape), decision_of(logged)
        )


def policy_value(source: Source, log: Log, wanted: set[str], seed: int) -> Evaluation:
    if log.rows.propensity is None:
        raise InputError(
            "A policy's value needs the chance with which each row was shown. Name that column with "
            "--column propensity=NAME, or collect such a log with: evenhand serve --explore 0.1"
        )
    policy, notes = Policy.read(source, log), []
    governed = policy.decision >= 0
    if not governed.any():
        raise InputError("The policy covers no row of the log. Check that both use the same ids.")
    if not governed.all():
        notes.append(
            f"Left out {(~governed).sum():,} rows whose list, user or position the policy does not cover."
        )
        log = log.take(governed)
    rows, decision = log.rows, policy.decision[governed]
    weight = np.asarray(policy.matrix[decision, rows.item]) / rows.propensity
    reward, (unit, units) = rows.outcome.astype(np.float64), units_of(log, rows)
    slot = rows.slot_codes()
    shown = np.zeros((len(log.items) + 1, int(slot.max()) + 1), bool)
    shown[rows.item, slot] = True
    situations, situation = np.unique(decision.astype(np.int64) * shown.shape[1] + slot, return_inverse=True)
    supported = _supported(policy.matrix[situations // shown.shape[1]], situations % shown.shape[1], shown)
    reach = supported.sum(axis=1)[situation]
    unsupported = max(0.0, round(float(np.mean(policy.matrix.sum(axis=1)[decision] - reach)), 9))

    tallies = {
        "naive": estimators.naive(reward, unit, units),
        "ips": estimators.naive(weight * reward, unit, units),
        "snips": Tally.of(unit, units, weight * reward * reach.mean(), weight),
    }
    if wanted & {"direct", "dr"}:
        model = OutcomeModel.fit(log, reward, None, seed)
        expected = _expected_reward(model, supported, situation, slot)
        tallies["direct"] = estimators.naive(expected, unit, units)
        tallies["dr"] = estimators.naive(expected + weight * (reward - model.predict(rows)), unit, units)

    estimates = []
    for name in (name for name in tallies if name in wanted):
        interval = tallies[name].interval()
        if name == "direct":  # its own spread leaves out the reward model's error, which dr's shows
            interval = Interval(
                interval.value, *(interval.value + side * _half(tallies["dr"]) for side in (-1, 1))
            )
        if name != "naive":
            interval = _opened(interval, unsupported, log.scale)
        size = float(len(log)) if name == "naive" else effective_size(weight)
        evidence: Any = "biased log" if name == "naive" else "logged propensities"
        estimates.append(
            Estimate(interval.value, interval.low, interval.high, "value", name, evidence, len(log), size)
        )
    notes += _cautions(
        unsupported, estimators.naive(weight, unit, units).interval(0.999), float(reach.mean())
    )
    protocol = {"seed": seed, "rows": len(log), "slots": shown.shape[1], "mean_weight": float(weight.mean())}
    return Evaluation(estimates, protocol, notes, unsupported_share=unsupported)


def _supported(matrix: Any, slot: Ints, shown: Mask) -> Any:
    """The policy without its picks that the log never showed in that slot."""
    matrix.data = matrix.data * shown[matrix.indices, slot.repeat(np.diff(matrix.indptr))]
    return matrix[:, :-1]


def _expected_reward(model: OutcomeModel, policy: Any, situation: Ints, slot: Ints) -> Floats:
    """The model is linear in the item, so the policy's mean item stands for all that it might pick."""
    rows, fold, expected = model.log.rows, model.folds(model.log.rows), np.empty(len(slot))
    for number, (level, (users, items)) in enumerate(zip(model.levels, model.tables, strict=True)):
        mine = np.flatnonzero(fold == number)
        typical = (policy @ items).astype(np.float32)
        base = level[slot[mine]] * policy.sum(axis=1)[situation[mine]]
        expected[mine] = base + products(users, typical, rows.user[mine], situation[mine])
    return expected


def _half(tally: Tally) -> float:
    return tally.interval().high - tally.value


def _opened(interval: Interval, unsupported: float, scale: tuple[float, float]) -> Interval:
    """Unsupported picks could earn anything on the scale. The value counts them at its bottom."""
    least, most = (unsupported * end for end in scale)
    if unsupported > 1 - ROUNDING or np.isnan(interval.value):
        return Interval(np.nan, *scale)
    return Interval(interval.value + least, interval.low + least, interval.high + most)


def _cautions(unsupported: float, mean_weight: Interval, reach: float) -> list[str]:
    notes = []
    if unsupported:
        notes.append(
            f"{unsupported:.2%} of the policy is unsupported: the log never showed those items in those slots. "
            "The values count them as earning the least, and the intervals allow for the most."
        )
    if not mean_weight.low - ROUNDING <= reach <= mean_weight.high + ROUNDING:
        notes.append(
            f"The weights average {mean_weight.value:.2f} where {reach:.2f} is expected. Either the propensities "
            "are wrong, or the logging policy never makes some of these picks for these users. Do not rely on ips."
        )
    return notes

"""One sweep as a differentiable function of the risk, with no autodiff library.

A half-step sets F = ∂risk/∂rows to zero. For a loss L of the result, solving A·λ = ∂L/∂rows with the
same row matrices A gives dL/dθ = −λ·∂F/∂θ for any part θ of the risk. It is exact where the solves are.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evenhand.arrays import Floats, Ints
from evenhand.data.rows import Rows
from evenhand.executor import threads
from evenhand.kernels.solver.grid import ITEMS, SIDES, USERS, Block, Side
from evenhand.kernels.solver.half import Half
from evenhand.kernels.solver.risk import AllPairs
from evenhand.kernels.solver.solver import Solver
from evenhand.kernels.solver.sweep import WeightedBlock, products, sweep


@dataclass
class Terms:
    """The parts of a risk, or the gradient of a loss with respect to them."""

    quadratic: Floats  # for each observed row
    linear: Floats
    everywhere: list[Floats]  # the all-pairs weights of the users and of the items
    label: float
    ridges: list[Floats]  # for each side, over its free columns


class TrialSweep:
    """Solves the users and then the items of `halves`, in place."""

    def __init__(self, rows: Rows, halves: list[Half], steps: int, tolerance: float) -> None:
        self.rows, self.halves, self.steps, self.tolerance = rows, halves, steps, tolerance
        # The outcome's place carries each row's number, so that blocks can pick out their coefficients.
        numbered = Rows(rows.user, rows.item, np.arange(len(rows), dtype=np.int32))
        self.whole = [Block.of(numbered, side, slice(0, len(halves[side].table))) for side in SIDES]
        self.blocks = [block.split() for block in self.whole]

    @classmethod
    def of(cls, solver: Solver) -> TrialSweep:
        """Five steps solve a row well enough for a useful gradient."""
        return cls(solver.log.local().rows, solver.halves, steps=5, tolerance=1e-4)

    def forward(self, terms: Terms) -> None:
        self.terms, self.items_before = terms, self.halves[ITEMS].table.copy()
        self.weighted = [threads().map(_with, side, terms) for side in self.blocks]
        self.half_steps = []
        all_pairs = AllPairs.constant(
            terms.everywhere[USERS], terms.everywhere[ITEMS], terms.label, self.items_before.dtype
        )
        for side, own in zip(SIDES, self.halves, strict=True):
            others = self.halves[USERS].table if side == ITEMS else self.items_before
            step = own.half_step(side, others, terms.ridges[side])
            self.half_steps.append(
                replace(step, steps=self.steps, tolerance=self.tolerance).with_all_pairs(all_pairs)
            )
            own.mass = sweep(threads(), self.weighted[side], self.half_steps[side]).mass

    def backward(self, by_users: Floats, by_items: Floats) -> Terms:
        """From a loss's gradient with respect to the two tables, its gradient with respect to the terms."""
        terms = self.terms
        zeros = [np.zeros_like(part) for part in (terms.quadratic, terms.linear, *terms.everywhere)]
        gradient = Terms(zeros[0], zeros[1], zeros[2:], 0.0, [np.empty(0), np.empty(0)])
        adjoint, scores, pushes, crossed = self._back_through(ITEMS, by_items, gradient)
        # The items were solved against the new users, so the loss also reaches the users through them.
        users, items = (half.table for half in self.halves)
        paths = (terms.quadratic * scores - terms.linear, adjoint), (terms.quadratic * pushes, items)
        through = np.add(*threads().map(lambda path: self._summed(*path), paths))
        everywhere = users @ (crossed + crossed.T) - terms.label * (terms.everywhere[ITEMS] @ adjoint)
        self._back_through(
            USERS, by_users - through - terms.everywhere[USERS][:, None] * everywhere, gradient
        )
        return gradient

    def _back_through(
        self, side: Side, wanted: Floats, gradient: Terms
    ) -> tuple[Floats, Floats, Floats, Floats]:
        terms, own, step = self.terms, self.halves[side], self.half_steps[side]
        adjoint = np.zeros_like(own.table)
        silent = [replace(block, linear=np.zeros_like(block.quadratic)) for block in self.weighted[side]]
        sweep(threads(), silent, replace(step, table=adjoint, pull=wanted))

        codes = self.rows.user, self.rows.item
        scores, pushes = (
            products(left, step.others, codes[side], codes[1 - side]) for left in (own.table, adjoint)
        )
        by_mass = -(adjoint * own.table) @ step.growth
        gradient.quadratic += by_mass.take(codes[side]) - pushes * scores
        gradient.linear += pushes

        mine, theirs = terms.everywhere[side], terms.everywhere[1 - side]
        crossed, my_sum, their_sum = (own.table.T * mine) @ adjoint, mine @ adjoint, theirs @ step.others
        assert step.gram is not None
        misfit = own.table @ step.gram - terms.label * their_sum
        gradient.everywhere[side] += by_mass * theirs.sum() - _dots(adjoint, misfit)
        gradient.everywhere[1 - side] += by_mass @ mine - _dots(
            step.others @ crossed - terms.label * my_sum, step.others
        )
        gradient.label += float(my_sum @ their_sum)
        gradient.ridges[side] = -(adjoint[:, own.free] * own.prior_precision * own.deviations()).sum(axis=0)
        return adjoint, scores, pushes, crossed

    def _summed(self, values: Floats, items: Floats) -> Floats:
        """For each user, Σ value · item row over their observed rows."""
        from scipy.sparse import csr_array

        block = self.whole[USERS]
        shape = len(block.starts) - 1, len(items)
        return (
            csr_array((values.take(block.details["outcome"]), block.neighbours, block.starts), shape) @ items
        )


def scattered(codes: Ints, values: Floats, others: Ints, table: Floats, height: int) -> Any:
    """Row `codes[j]` of the result gains values[j] · table[others[j]]."""
    from scipy.sparse import coo_array

    return coo_array((values.astype(table.dtype), (codes, others)), (height, len(table))) @ table


def _with(block: Block, terms: Terms) -> WeightedBlock:
    numbers = block.details["outcome"]
    return WeightedBlock(block, terms.quadratic.take(numbers), terms.linear.take(numbers))


def _dots(left: Floats, right: Floats) -> Floats:
    return np.einsum("ij,ij->i", left, right)

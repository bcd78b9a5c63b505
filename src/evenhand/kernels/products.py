"""A matrix F of features times a narrow table. The table's rows fit in registers, which beats SciPy's product."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np

from evenhand.arrays import Floats, Ints
from evenhand.executor import threads
from evenhand.kernels.compiling import kernel
from evenhand.kernels.memory import LANES, aligned_zeros, for_kernel, width_token
from evenhand.kernels.vectors import load, store, zeros

PARTS = 4
LEAST_SHARED = 200_000  # entries; with fewer, handing parts to threads costs more than it saves
# For weights W: F'W, the same with F's entries squared, and the function from a table T to F'(W ∘ FT).
Weighted = tuple[Floats, Floats, Callable[[Floats], Floats]]


@dataclass(frozen=True)
class Sparse:
    starts: Ints
    columns: Ints
    values: Floats
    width: int

    @classmethod
    def of(cls, matrix: Any) -> Sparse:
        """From a SciPy matrix in compressed rows."""
        parts = zip(
            (matrix.indptr, matrix.indices, matrix.data), (np.int64, np.int32, np.float32), strict=True
        )
        starts, columns, values = (for_kernel(part, kind) for part, kind in parts)
        return cls(starts, columns, values, matrix.shape[1])

    def times(self, table: Floats) -> Floats:
        wide = _padded(table)
        result = aligned_zeros((len(self.starts) - 1, wide.shape[1]))
        threads().map(lambda rows: self._run(_times, rows, wide, result[rows]), self._parts)
        return result[:, : table.shape[1]]

    def transposed_times(self, table: Floats) -> Floats:
        return self._summed(_transposed_times, _padded(table))[:, : table.shape[1]]

    def weighted(self, weight: Floats) -> Weighted:
        squares, wide, used = replace(self, values=self.values**2), _padded(weight), slice(weight.shape[1])
        sums = (one.transposed_times(wide)[:, used] for one in (self, squares))
        return next(sums), next(sums), lambda table: self._summed(_gram_times, wide, _padded(table))[:, used]

    @property
    def _parts(self) -> list[slice]:
        """Runs of rows. They depend on the matrix alone, so that no sum depends on the threads."""
        height, count = len(self.starts) - 1, PARTS if len(self.values) > LEAST_SHARED else 1
        return [slice(height * n // count, height * (n + 1) // count) for n in range(count)]

    def _summed(self, work: Any, by_row: Floats, *others: Floats) -> Floats:
        def part(rows: slice) -> Floats:
            result = aligned_zeros((self.width, by_row.shape[1]))
            self._run(work, rows, by_row[rows], *others, result)
            return result

        return reduce(iadd, threads().map(part, self._parts))

    def _run(self, work: Any, rows: slice, *tables: Floats) -> None:
        work(self.starts[rows.start :], self.columns, self.values, *tables, width_token(tables[0].shape[1]))


@dataclass(frozen=True)
class Dense:
    matrix: Floats

    def times(self, table: Floats) -> Floats:
        return self.matrix @ table

    def transposed_times(self, table: Floats) -> Floats:
        return self.matrix.T @ table

    def weighted(self, weight: Floats) -> Weighted:
        sums, squares = self.matrix.T @ weight, (self.matrix**2).T @ weight
        return sums, squares, lambda table: self.matrix.T @ (weight * (self.matrix @ table))


def _padded(table: Floats) -> Floats:
    if not table.shape[1] % LANES:
        return for_kernel(table, np.float32)
    result = aligned_zeros((len(table), -(-table.shape[1] // LANES) * LANES))
    result[:, : table.shape[1]] = table
    return result


@kernel()
def _times(starts: Ints, columns: Ints, values: Floats, dense: Floats, result: Floats, width: Any) -> None:
    for row in range(len(result)):
        total = zeros(dense, width)
        for entry in range(starts[row], starts[row + 1]):
            total += load(dense, columns[entry], width) * values[entry]
        store(result, row, total)


@kernel()
def _transposed_times(
    starts: Ints, columns: Ints, values: Floats, dense: Floats, result: Floats, width: Any
) -> None:
    for row in range(len(dense)):
        own = load(dense, row, width)
        for entry in range(starts[row], starts[row + 1]):
            store(result, columns[entry], load(result, columns[entry], width) + own * values[entry])


@kernel()
def _gram_times(
    starts: Ints, columns: Ints, values: Floats, weight: Floats, dense: Floats, result: Floats, width: Any
) -> None:
    for row in range(len(weight)):
        total = zeros(dense, width)
        for entry in range(starts[row], starts[row + 1]):
            total += load(dense, columns[entry], width) * values[entry]
        total = total * load(weight, row, width)
        for entry in range(starts[row], starts[row + 1]):
            store(result, columns[entry], load(result, columns[entry], width) + total * values[entry])

"""Who is linked to whom."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from evenhand.arrays import Floats, Ints, Mask
from evenhand.data.csr import among, pair_keys


@dataclass(frozen=True, eq=False)
class Graph:
    """Distinct directed links between user codes, in sorted order, with no self-links."""

    source: Ints
    target: Ints
    weight: Floats
    left_out: str = "nothing"

    def in_words(self, rows: Ints) -> str:
        """`rows` is each user's number of rows in the log."""
        forth, back = pair_keys(self.source, self.target), pair_keys(self.target, self.source)
        linked = np.bincount(np.concatenate([self.source, self.target]), minlength=len(rows)) > 0
        return (
            f"The graph has {len(self):,} links, {(~among(back, forth)).sum():,} of them one-way, and "
            f"{(linked & (rows == 0)).sum():,} linked people with no rows in the log. Left out: {self.left_out}."
        )

    def __len__(self) -> int:
        return len(self.source)

    def within(self, kept: Mask) -> Graph:
        """The links between these users, who are coded afresh."""
        code, inside = np.cumsum(kept, dtype=np.int32) - 1, kept[self.source] & kept[self.target]
        return Graph(code[self.source[inside]], code[self.target[inside]], self.weight[inside])

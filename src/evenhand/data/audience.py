"""Who may read some rows, so that no file that is made from them is open to anybody else."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Audience:
    """Everybody, or one group, or neither: then only the owner."""

    everybody: bool = False
    group: int | None = None

    def __and__(self, other: Audience) -> Audience:
        """Those who are in both."""
        if self.everybody:
            return other
        if other.everybody or self == other:
            return self
        return PRIVATE


PUBLIC = Audience(everybody=True)
PRIVATE = Audience()

"""What the audit says about one bias."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np

from evenhand.evaluation.intervals import Interval

LARGE = 2.5  # times the negligible size


@dataclass(frozen=True)
class Finding:
    """`found` if the size's interval lies above the negligible size, `absent` if below, and else `unknown`."""

    bias: str
    status: Literal["found", "absent", "unknown"]
    sentence: str
    command: str = ""  # what addresses the bias
    collect: str | None = None  # what would settle an unknown
    measure: str | None = None
    size: Interval | None = None
    negligible: float | None = None
    evidence: dict[str, Any] = field(default_factory=dict, repr=False)  # for the report's charts
    true_mean: tuple[float, float] | None = None  # the range that a log of ratings with no sample allows
    applies: bool = True  # whether such a bias can be in this kind of log at all

    @property
    def magnitude(self) -> str | None:
        """Of a bias that was found: "small", "large", or "of unknown size" if only its direction shows."""
        if self.status != "found":
            return None
        if self.size is None:
            return "of unknown size"
        return "large" if abs(self.size.value) >= LARGE * (self.negligible or 0) else "small"

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != "evidence"} | {
            "magnitude": self.magnitude
        }


@dataclass(frozen=True)
class Question:
    bias: str

    def unknown(self, why: str, collect: str, *, applies: bool = True) -> Finding:
        return Finding(self.bias, "unknown", why, collect=collect, applies=applies)

    def measured(
        self,
        measure: str,
        size: Interval,
        negligible: float,
        *,
        found: str,
        absent: str,
        rows: int,
        of: str = "rows",
        **evidence: Any,
    ) -> Finding:
        """`rows` is how many the size rests on, from which follows how many would settle it."""
        if not np.isfinite([size.value, size.low, size.high]).all():
            return self.unknown("The log is too small to measure this.", f"A few thousand {of}.")
        status: Any = "found" if size.low > negligible else "absent" if size.high < negligible else "unknown"
        collect = None
        if status == "unknown":
            reach, margin = (size.high - size.low) / 2, max(abs(size.value - negligible), negligible / 2)
            needed = float(f"{2 * rows * max((reach / margin) ** 2, 1):.1g}")
            collect = f"About {needed:,.0f} {of}; there are {rows:,}."
        sentence = {"found": found, "absent": absent}.get(
            status, f"There are too few {of} to tell whether this is large enough to matter."
        )
        return Finding(self.bias, status, sentence, "", collect, measure, size, negligible, evidence)


def weakest(*sizes: tuple[Interval, float]) -> int:
    """Of sizes with their negligible ones, which is least clearly above it."""
    return int(np.argmin([np.nan_to_num(size.low / negligible, nan=-np.inf) for size, negligible in sizes]))


def root(squared: Interval) -> Interval:
    return Interval(*(float(np.sqrt(max(end, 0))) for end in (squared.value, squared.low, squared.high)))

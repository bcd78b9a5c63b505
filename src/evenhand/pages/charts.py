"""Charts as plain data, with every place given as a percentage. The template draws them in HTML and SVG.

Labels stay real text at any width, and there is no script to load or to fail.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from evenhand.evaluation.intervals import Interval


@dataclass(frozen=True)
class Chart:
    kind: str
    title: str
    caption: str
    marks: list[dict[str, Any]]
    legend: Sequence[str] = ()
    axes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Axis:
    ticks: Any
    style: str

    @classmethod
    def over(cls, values: Any, style: str = "g") -> Axis:
        """Round steps that enclose the values."""
        finite = np.asarray(values, float)[np.isfinite(values)]
        low, high = (finite.min(), finite.max()) if len(finite) else (0, 1)
        rough = (high - low or abs(high) or 1) / 4
        step = min(
            size for size in np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(rough)) if size >= rough
        )
        first = np.floor(low / step + 1e-9)
        return cls(np.arange(first, max(np.ceil(high / step - 1e-9), first + 1) + 1) * step, style)

    def place(self, value: float) -> float:
        return round(
            float(np.clip(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 0, 100)), 2
        )

    @property
    def labels(self) -> list[str]:
        return [format(round(tick, 10) + 0.0, self.style) for tick in self.ticks]


def bars(
    title: str, caption: str, labels: Sequence[str], series: Mapping[str, Sequence[float]], style: str = ".0%"
) -> Chart:
    longest = (
        max((value for values in series.values() for value in values if np.isfinite(value)), default=0) or 1
    )
    marks = [
        {
            "label": label,
            "bars": [
                (round(100 * float(np.nan_to_num(v[n])) / longest, 2), format(v[n], style))
                for v in series.values()
            ],
        }
        for n, label in enumerate(labels)
    ]
    return Chart("bars", title, caption, marks, list(series) if len(series) > 1 else ())


def intervals(title: str, caption: str, named: Mapping[str, Interval], chosen: str) -> Chart:
    axis = Axis.over([end for one in named.values() for end in (one.low, one.high)])
    marks = [
        {"label": name, "text": f"{one.value:#.3g}", "chosen": name == chosen}
        | {key: axis.place(np.nan_to_num(end)) for key, end in vars(one).items()}
        for name, one in named.items()
    ]
    return Chart("intervals", title, caption, marks, axes={"x": axis.labels})


def lines(
    title: str,
    caption: str,
    series: Mapping[str, tuple[Any, Any]],
    names: tuple[str, str],
    styles: tuple[str, str] = ("g", "g"),
    band: tuple[Any, Any] | None = None,
    from_zero: bool = True,
) -> Chart:
    """`band` is the low and high edge around the first series."""
    heights = np.concatenate([*(y for _, y in series.values()), *(band or ()), [0] * from_zero])
    across, up = (
        Axis.over(np.concatenate([x for x, _ in series.values()]), styles[0]),
        Axis.over(heights, styles[1]),
    )

    def points(xs: Any, ys: Any) -> list[tuple[float, float]]:
        return [
            (across.place(x), 100 - up.place(y))
            for x, y in zip(xs, ys, strict=True)
            if np.isfinite([x, y]).all()
        ]

    marks = [{"points": points(*line)} for line in series.values()]
    if band:
        xs = next(iter(series.values()))[0]
        marks[0]["band"] = points(xs, band[0]) + points(xs, band[1])[::-1]
    axes = {"x": across.labels, "y": up.labels[::-1], "x_name": names[0], "y_name": names[1]}
    return Chart("lines", title, caption, marks, list(series) if len(series) > 1 else (), axes)

from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from evenhand.data.csr import WeightedCSR
from evenhand.data.log import BaseLog
from evenhand.data.rows import Rows
from evenhand.errors import InputError
from evenhand.methods.neighbours import graphs
from evenhand.methods.neighbours.content import content_of
from evenhand.methods.neighbours.picks import has_times, picks_among, picks_of
from evenhand.methods.neighbours.scorer import NeighbourScorer
from evenhand.model.method import Method
from evenhand.model.prepared import PreparedLog
from evenhand.model.registry import register
from evenhand.scoring.link import Link

MOST_PICKS = 10_000_000  # the weights of a larger log are learned from some of its users
LEAST_COVERED = 0.3  # EASE is tried if the items that it can afford hold this share of the picks
HALF_LIVES = (5.0, 20.0)


@register
class Neighbours(Method):
    """Recommend what is often picked with a user's own picks: every rating, click or positive is one.

    `filter` is a degree-normalised graph filter, which scales to any catalogue. `ease` regresses each of the
    4,000 most popular items on the others. `sequence` counts what is picked soon after, and needs times.
    """

    order_only: ClassVar[bool] = True
    priority: ClassVar[int] = 8

    weights: Literal["filter", "ease", "sequence"] = Field(
        default="filter", description="The rule for the weights."
    )
    neighbours: int = Field(default=300, ge=1, le=10_000, description="The most weights kept for each item.")
    tilt: float = Field(
        default=0.3, ge=0, le=1, description="How far filter and sequence favour popular items."
    )
    smoothing: float = Field(default=5.0, ge=0, description="For filter: picks added to each item's count.")
    ridge: float = Field(default=6.0, gt=0, description="For ease, in units of a typical pick's popularity.")
    window: float = Field(
        default=10.0, ge=1, description="For sequence: the distance in picks that halves a weight."
    )
    half_life: float | None = Field(
        default=None, gt=0, description="With times: the number of later picks that halves a pick's weight."
    )
    rows: Literal["log", "sample", "both"] = Field(
        default="log", description="Whose picks count: the log's, the random sample's, or both."
    )
    features: bool = Field(default=True, description="Judge items that nobody has picked by their features.")

    def fit_scorer(self, data: PreparedLog) -> NeighbourScorer:
        log, items = data.log, len(data.log.items)
        on_sample = self.uses_sample(log)
        picks = data.remembered(("picks", self.rows), lambda: self._picks(log), on_sample=on_sample)
        key = "edges", *self.model_dump(exclude={"half_life", "calibrate", "features"}).values()

        def learn() -> graphs.Edges:
            return self._edges(_some_users(picks, self.seed), items)

        # The weights are large, so they are kept only where trials of other half-lives will want them.
        edges = data.remembered(key, learn, on_sample=on_sample) if has_times(log) else learn()
        counts = graphs.popularity(picks, items)
        link = Link.saturating(items / max(len(picks.items) / np.count_nonzero(np.diff(picks.starts)), 1))
        half_life = self.half_life if has_times(log) else None
        content = content_of(data, picks, self.rows, self.seed) if self.features else None
        shares = counts / counts.sum()
        return NeighbourScorer(edges, shares, picks, half_life, log.schema, link, items, content=content)

    def _picks(self, log: BaseLog) -> WeightedCSR:
        if self.rows == "log" or log.random is None:
            return picks_of(log)
        rows = log.random if self.rows == "sample" else Rows.joined([log.gathered().rows, log.random])
        return picks_among(rows, log.schema, len(log.users))

    def _edges(self, picks: WeightedCSR, items: int) -> graphs.Edges:
        if self.weights == "ease":
            return graphs.ease(picks, items, self.ridge, self.neighbours)
        if self.weights == "sequence":
            return graphs.sequence(picks, items, self.tilt, self.neighbours, self.window)
        return graphs.graph_filter(picks, items, self.tilt, self.neighbours, self.smoothing)

    @classmethod
    def suits(cls, data: PreparedLog) -> bool:
        return data.log.schema.has_users

    def is_smooth(self) -> bool:
        return self.weights == "filter"

    def check(self, data: PreparedLog) -> None:
        log = data.log
        if not log.schema.has_users:
            raise InputError(
                "neighbours needs to know whose each row is. Name that column with --column user=NAME."
            )
        if log.schema.has_impressions and not log.subsample.outcome.any():
            raise InputError(
                "neighbours learns from clicks, and this log has none. Check the outcome column."
            )
        if (self.weights == "sequence" or self.half_life) and not has_times(log):
            raise InputError(
                "neighbours needs times that differ for a sequence or a half_life. "
                "Name their column with --column time=NAME."
            )
        if self.rows != "log" and log.random is None:
            raise InputError(
                f"neighbours needs a random sample for rows={self.rows}. Pass one with --random."
            )

    def uses_sample(self, log: BaseLog) -> bool:
        return self.rows != "log" and log.random is not None

    def runs_on_shards(self) -> bool:
        return True

    def variants(self, log: BaseLog) -> list[dict[str, Any]]:
        counts, is_timed = np.sort(log.item_counts), has_times(log)
        rules: list[dict[str, Any]] = [{}]
        if counts[-graphs.MOST_DENSE_ITEMS :].sum() >= LEAST_COVERED * len(log):
            rules += [{"weights": "ease", "ridge": ridge} for ridge in (6.0, 20.0, 2.0)]
        rules += [{"smoothing": 0.0}, {"smoothing": 20.0}, {"tilt": 0.1}, {"tilt": 0.45}]
        if is_timed:
            rules += [{"weights": "sequence", "window": window} for window in (10.0, 3.0)]
        if log.random is not None and log.schema.has_only_positives:
            rules += [
                {"rows": "both"},
                {"rows": "sample"},
                {"rows": "sample", "weights": "ease", "ridge": 20.0},
            ]
        return [
            rule | {"half_life": life} for life in (None, *(HALF_LIVES if is_timed else ())) for rule in rules
        ]


def _some_users(picks: WeightedCSR, seed: int) -> WeightedCSR:
    if len(picks.items) <= MOST_PICKS:
        return picks
    draws = np.random.default_rng(seed).random(len(picks))
    return picks.take(np.flatnonzero(draws < MOST_PICKS / len(picks.items)))

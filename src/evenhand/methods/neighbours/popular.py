from functools import partial
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from evenhand.arrays import Floats, sums_by
from evenhand.data.csr import WeightedCSR
from evenhand.data.log import BaseLog
from evenhand.data.rows import Rows
from evenhand.data.schema import Schema
from evenhand.errors import InputError
from evenhand.methods.neighbours.content import content_of
from evenhand.methods.neighbours.graphs import Edges
from evenhand.methods.neighbours.picks import has_times, pick_weights, picks_of
from evenhand.methods.neighbours.scorer import NeighbourScorer
from evenhand.model.method import Method
from evenhand.model.prepared import PreparedLog
from evenhand.model.registry import register
from evenhand.scoring.link import Link

LINK_POINTS = 33
TIEBREAK = 1e-3  # of the plain counts, to order the items that are neither recent nor in the sample


@register
class Popular(Method):
    """The same list for everyone: the items that were rated, clicked or picked most. It is always a rival.

    For ratings and clicks, the score is the mean outcome of items that are as popular.
    """

    priority: ClassVar[int] = 5

    recent: float | None = Field(
        default=None,
        gt=0,
        le=1,
        description="With times: the share of the log's rows after which a pick counts half.",
    )
    on_sample: bool = Field(
        default=False, description="Count the random sample's picks in place of the log's."
    )
    features: bool = Field(
        default=False, description="Judge items that nobody has picked by their features, as neighbours does."
    )

    def fit_scorer(self, data: PreparedLog) -> NeighbourScorer:
        log, items = data.log, len(data.log.items)
        count = partial(picks_by_item, schema=log.schema, items=items)
        counts = np.sum(log.each_part(count), axis=0)
        if self.on_sample and log.random is not None:
            counts = count(log.random) + TIEBREAK * counts / (counts.max() or 1)
        elif self.recent and log.subsample.time is not None and has_times(log):
            moments = np.nanquantile(log.subsample.time, np.linspace(0, 1, 1001))
            counts = (
                np.sum(log.each_part(partial(count, fading=(moments, self.recent))), axis=0)
                + TIEBREAK * counts
            )
        shares = counts / counts.sum() if counts.any() else np.full(items, 1 / items)
        edges = Edges(_empty(items), np.zeros(items, np.float32))
        link = _link(shares * items, counts.sum() / items, data)
        picks = data.remembered(("picks", "log"), lambda: picks_of(log), on_sample=False)  # for `similar`
        content = content_of(data, picks, "log", self.seed) if self.features else None
        return NeighbourScorer(edges, shares, picks, None, log.schema, link, items, content=content)

    def check(self, data: PreparedLog) -> None:
        if self.recent and not has_times(data.log):
            raise InputError(
                "popular needs times that differ for recent. Name their column with --column time=NAME."
            )
        if self.on_sample and data.log.random is None:
            raise InputError("popular needs a random sample for on_sample. Pass one with --random.")

    def uses_sample(self, log: BaseLog) -> bool:
        return self.on_sample and log.random is not None

    def runs_on_shards(self) -> bool:
        return True

    def variants(self, log: BaseLog) -> list[dict[str, Any]]:
        if not log.schema.has_only_positives:
            return []
        recent: list[dict[str, Any]] = [{"recent": 0.2}, {"recent": 0.03}] if has_times(log) else []
        return recent if log.random is None else [{"on_sample": True}, *recent]


def picks_by_item(
    rows: Rows, schema: Schema, items: int, fading: tuple[Floats, float] | None = None
) -> Floats:
    """`fading` has the times at even steps through the log, and the share of it that halves a pick."""
    weight = pick_weights(rows, schema)
    if fading is not None and rows.time is not None:
        age = 1 - np.searchsorted(fading[0], np.nan_to_num(rows.time, nan=-np.inf)) / len(fading[0])
        weight = weight * 0.5 ** (age / fading[1])
    return sums_by(rows.item, weight, items)


def _empty(rows: int) -> WeightedCSR:
    return WeightedCSR(np.zeros(rows + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32))


def _link(lifts: Floats, mean_count: float, data: PreparedLog) -> Link:
    """A line in the log of the lift, which may not fall, or the list would turn round."""
    log, rows = data.log, data.log.subsample
    if log.schema.has_only_positives:
        return Link.saturating(float(lifts.max()))
    outcome = rows.outcome / data.examination(rows)
    # A row's own pick is left out, or among rare items a click would seem to predict itself.
    own = pick_weights(rows, log.schema) / (mean_count or 1)
    fame = np.log1p(np.maximum(lifts[rows.item] - own, 0))
    slope = max(float(np.mean((fame - fame.mean()) * outcome) / (fame.var() + 1e-12)), 0.0)
    knots = np.linspace(0, np.log1p(lifts.max()), LINK_POINTS)
    level = outcome.mean()
    return Link.through(np.expm1(knots), level + slope * (knots - fame.mean()), *log.scale, level)

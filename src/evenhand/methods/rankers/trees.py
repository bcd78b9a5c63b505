from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import Field

from evenhand.arrays import Floats
from evenhand.data.log import BaseLog
from evenhand.methods.rankers.method import Ranker
from evenhand.model.registry import register

if TYPE_CHECKING:
    from evenhand.kernels.ranking.loss import ListLoss
    from evenhand.methods.rankers.features import FeatureModel
    from evenhand.methods.rankers.training import Training

HELD_SHARE = 0.15  # of the rows, which say when to stop
MOST_HELD_ROWS = 100_000
LINEAR_ROWS = 200_000  # enough for the slopes of numbers, since the trees mend what those miss


@register
class Trees(Ranker):
    """`linear`, with boosted trees on top of it for as long as they help on held-out lists."""

    priority: ClassVar[int] = 7

    trees: int = Field(default=80, ge=1, le=10_000, description="The most trees.")
    depth: int = Field(default=6, ge=1, le=8, description="The questions that each tree asks.")
    rate: float = Field(default=0.3, gt=0, le=1, description="The share of each tree's step that is taken.")

    def fit_features(
        self, training: Training, loss: ListLoss, *, learns_curve: bool
    ) -> tuple[FeatureModel, Floats, Floats]:
        from evenhand.kernels.ranking.trees import boost

        taught = loss.lists_within(len(loss) - min(HELD_SHARE * len(loss), MOST_HELD_ROWS))
        has_only_numbers = not any(encoded.sparse for encoded in training.encoded)
        first = min(taught, loss.lists_within(LINEAR_ROWS)) if has_only_numbers else taught
        model, curve = training.linear(loss.lists(0, first)[1], self.caution, learns_curve=learns_curve)
        scores, bins = training.scored(model)
        if len(bins) and loss.starts[taught] < len(loss):
            seen = (
                replace(loss, examination=np.exp(curve, dtype=np.float32)[training.rows.slot_codes()])
                if learns_curve
                else loss
            )
            model = replace(
                model, forest=boost(bins, seen, scores, taught, self.trees, self.depth, self.rate)
            )
            model.forest.add_to(scores, bins)
        if not len(model.forest):  # then no rows need be held out
            model, curve = training.linear(loss, self.caution, learns_curve=learns_curve)
            scores = training.scored(model)[0]
        return model, scores, curve

    def variants(self, log: BaseLog) -> list[dict[str, Any]]:
        return [{"depth": 4, "rate": 0.15, "trees": 300}, *super().variants(log)]

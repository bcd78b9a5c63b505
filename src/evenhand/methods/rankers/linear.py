from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

from evenhand.arrays import Floats
from evenhand.data.log import BaseLog
from evenhand.methods.rankers.method import Ranker
from evenhand.model.registry import register

if TYPE_CHECKING:
    from evenhand.kernels.ranking.loss import ListLoss
    from evenhand.methods.rankers.features import FeatureModel
    from evenhand.methods.rankers.training import Training


@register
class Linear(Ranker):
    """Rank by a weighted sum of the features of the user, the item and the row. It needs few clicks."""

    priority: ClassVar[int] = 6

    def fit_features(
        self, training: Training, loss: ListLoss, *, learns_curve: bool
    ) -> tuple[FeatureModel, Floats, Floats]:
        model, curve = training.linear(loss, self.caution, learns_curve=learns_curve)
        return model, training.scored(model)[0], curve

    def variants(self, log: BaseLog) -> list[dict[str, Any]]:
        return [{"caution": 0.15}, {"caution": 5.0}, *super().variants(log)]

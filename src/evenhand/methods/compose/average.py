from collections.abc import Sequence
from typing import Any

from pydantic import Field, InstanceOf, field_serializer

from evenhand.data.log import BaseLog
from evenhand.errors import InputError
from evenhand.model.method import Method, fitted_scorer, learns_from_sample
from evenhand.model.prepared import PreparedLog
from evenhand.scoring.combined import combine
from evenhand.scoring.scorer import Scorer


class Average(Method):
    """The mean score of any methods, as in `Average([Ordinal(), Mine()])`. `evenhand.fit` finds shares itself."""

    methods: tuple[InstanceOf[Method], ...] = Field(min_length=1, description="What to average.")
    shares: tuple[float, ...] = Field(
        default=(), description="One for each method. By default they are equal."
    )

    def __init__(self, methods: Sequence[Method], **settings: Any) -> None:
        settings["methods"] = methods
        super().__init__(**settings)
        if self.shares and (len(self.shares) != len(methods) or min(self.shares) < 0 or not sum(self.shares)):
            raise InputError(f"Give {len(methods)} shares from 0 up, one for each method, or leave them out.")

    @field_serializer("methods", when_used="json")
    def _described(self, methods: Sequence[Method]) -> list[dict[str, Any]]:
        return [method.described() for method in methods]

    def fit_scorer(self, data: PreparedLog) -> Scorer:
        shares = self.shares or [1.0] * len(self.methods)
        scorers = [fitted_scorer(method, data) for method in self.methods]
        return combine(scorers, [share / sum(shares) for share in shares], None, {})

    def check(self, data: PreparedLog) -> None:
        for method in self.methods:
            method.check(data)
            if method.order_only and not method.calibrate and not data.log.schema.has_only_positives:
                raise InputError(
                    f"The scores of {method.name} only put items in order, so their average would mean nothing. "
                    "Give it calibrate=True and a random sample."
                )

    def uses_row_features(self) -> bool:
        return any(method.uses_row_features() for method in self.methods)

    def uses_sample(self, log: BaseLog) -> bool:
        return any(learns_from_sample(method, log) for method in self.methods)

    def runs_on_shards(self) -> bool:
        return True

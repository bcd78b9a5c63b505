from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from evenhand.data.log import BaseLog
from evenhand.data.rows import Rows
from evenhand.kernels.solver.risk import Risk
from evenhand.methods.factor.method import FactorMethod
from evenhand.methods.factor.scorer import FactorScorer
from evenhand.model.prepared import PreparedLog
from evenhand.model.registry import register


@register
class Pooled(FactorMethod):
    """Train on the log and the random sample together."""

    needs_sample: ClassVar[bool] = True
    priority: ClassVar[int] = 70

    sample_weight: float = Field(default=1.0, gt=0, description="How many logged rows a random one is worth.")

    def factorise(self, data: PreparedLog) -> FactorScorer:
        log = data.log.local()
        assert log.random is not None
        sample = log.random.take(log.random.outcome > 0) if log.schema.has_only_positives else log.random
        if log.rows.position is not None:
            sample = replace(sample, position=sample.slot_codes())
        rows = Rows.joined([log.rows, sample])
        rows = replace(rows, random=np.arange(len(rows)) >= len(log))
        return super().factorise(data.part(replace(log, rows=rows)).starting_from(data.start))

    def risk(self, data: PreparedLog) -> Risk:
        extra = np.float32(self.sample_weight - 1)
        mean = 1 + extra * np.asarray(data.log.subsample.random).mean(dtype=np.float32)
        return self.weighted_risk(data, lambda rows: (1 + extra * np.asarray(rows.random)) / mean)

    def runs_on_shards(self) -> bool:
        return False

    def variants(self, log: BaseLog) -> list[dict[str, Any]]:
        return [{"sample_weight": 5.0}]

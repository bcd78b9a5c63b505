from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from evenhand.data.log import Log, Rows
from evenhand.kernels.solver.risk import Risk
from evenhand.methods.factor.method import FactorMethod


class Pooled(FactorMethod):
    """Train on the log and the random sample together."""

    name: ClassVar[str] = "pooled"
    needs_sample: ClassVar[bool] = True

    sample_weight: float = Field(default=1.0, gt=0, description="How many logged rows a random one is worth.")

    def needs_all_rows(self) -> bool:
        return True

    def prepared(self, log: Log) -> Log:
        assert log.random is not None
        sample = log.random.take(log.random.outcome > 0) if log.feedback == "positives" else log.random
        if log.rows.position is not None:
            sample = replace(sample, position=sample.slot_codes())
        rows = Rows.joined([log.rows, sample])
        return replace(log, rows=replace(rows, pooled=np.arange(len(rows)) >= len(log)))

    def risk(self, log: Log) -> Risk:
        extra = np.float32(self.sample_weight - 1)
        mean = 1 + extra * np.asarray(log.subsample.pooled).mean(dtype=np.float32)
        return self.weighted_risk(log, lambda rows: (1 + extra * np.asarray(rows.pooled)) / mean)

    def variants(self, log: Log) -> list[dict[str, Any]]:
        return [{"sample_weight": 5.0}]

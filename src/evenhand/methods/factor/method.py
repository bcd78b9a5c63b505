"""What all factor methods share. A method itself only states its risk."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace
from typing import Any, Literal

from pydantic import Field

from evenhand.data.log import BaseLog
from evenhand.kernels.graph.node2vec import Node2Vec
from evenhand.kernels.solver.risk import Risk
from evenhand.methods.factor.fitting import Factorisation
from evenhand.methods.factor.risks import Weight, observed_risk
from evenhand.methods.factor.scorer import FactorScorer
from evenhand.model.method import Method
from evenhand.model.prepared import PreparedLog
from evenhand.propensity.conformity import without_conformity

# With fewer rows, a learned ridge may drop weak factors that a fixed one makes use of, so both are tried.
FIXED_RIDGE_ROWS = 50_000
# With the two biases, these fill rows of 128 and 256 lanes. A log that wants the widest wants less ridge too.
WIDER = ({"factors": 126, "caution": 2.5}, {"factors": 126}, {"factors": 254, "caution": 0.6})
MOST_TUNED_NUMBERS = 50_000_000  # 200 MB of factors


class FactorMethod(Method):
    factors: int = Field(
        default=30, ge=0, le=512, description="The most factors. Those that do not help fade away."
    )
    iterations: int = Field(default=15, ge=1, le=10_000, description="Sweeps over the users and the items.")
    regularization: float | None = Field(
        default=None, gt=0, description="A fixed ridge. Left out, it is learned."
    )
    caution: float = Field(default=1.0, gt=0, description="Scales the learned ridge.")
    loss: Literal["auto", "squared", "log", "ordinal"] = Field(
        default="auto", description="By default, log loss for clicks."
    )
    features: bool = Field(default=True, description="Use the user and item tables.")
    social: bool = Field(default=True, description="Use the graph's embedding as features of the users.")
    conformity: bool = Field(
        default=False, description="Take out what raters copied from the item's mean so far."
    )
    position: bool = Field(default=True, description="Correct clicks for the slot in which they were shown.")

    @abstractmethod
    def risk(self, data: PreparedLog) -> Risk:
        """What to minimise. `weighted_risk` gives the usual one."""

    def weighted_risk(self, data: PreparedLog, weight: Weight | None = None) -> Risk:
        """The observed rows under these weights. Positives are also set against all other pairs."""
        examination = data.examination_by_slot if self.position else ()
        return observed_risk(data.log, self.loss, weight, examination)

    def fit_scorer(self, data: PreparedLog) -> FactorScorer:
        if not self.conformity:
            return self.factorise(data)
        corrected, share = without_conformity(data.log.local())
        scorer = self.factorise(data.part(corrected).starting_from(data.start))
        return replace(scorer, details={**scorer.details, "conformity": share})

    def factorise(self, data: PreparedLog) -> FactorScorer:
        """Minimise the risk."""
        return self.solve(data, self.risk(data)).scorer()

    def solve(self, data: PreparedLog, risk: Risk) -> Factorisation:
        embedder = self.embedder() if self.social and data.log.social else None
        return Factorisation.of(self, data, risk, None if embedder is None else data.embedding(embedder))

    def embedder(self) -> Node2Vec | None:
        """How to embed the graph. Circles of friends show in fewer dimensions and steps than links need."""
        return Node2Vec(dimensions=32, walks=10, length=30, seed=self.seed)

    def runs_on_shards(self) -> bool:
        return not self.conformity

    def variants(self, log: BaseLog) -> list[dict[str, Any]]:
        if self.regularization is not None or "caution" in self.model_fields_set:
            return []
        if log.schema.has_only_positives or self.order_only:
            # No ridge can be learned from positives, so unused factors do not fade and the width must be tuned.
            affordable = [one for one in WIDER if one["factors"] * sum(log.shape) <= MOST_TUNED_NUMBERS]
            wider = [one for one in affordable if one["factors"] < min(log.shape) / 4]
            return [{"caution": 2.5}, *wider, {"caution": 0.4}]
        fixed = (3.0, 5.0, 8.0) if len(log) < FIXED_RIDGE_ROWS else ()
        return [{"caution": 0.7}, {"caution": 1.4}, *({"regularization": ridge} for ridge in fixed)]

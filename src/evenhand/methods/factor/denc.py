from dataclasses import replace
from typing import Any, ClassVar, Literal

from pydantic import Field

from evenhand.data.log import BaseLog
from evenhand.data.schema import Feedback
from evenhand.errors import InputError
from evenhand.kernels.graph.node2vec import Node2Vec
from evenhand.kernels.solver.risk import Risk
from evenhand.methods.factor.balancing import Balancing
from evenhand.methods.factor.method import FactorMethod
from evenhand.methods.factor.risks import with_lowest_everywhere
from evenhand.model.prepared import PreparedLog
from evenhand.model.registry import register
from evenhand.propensity.exposure import exposure
from evenhand.propensity.weights import Propensities


@register
class DENC(FactorMethod):
    """Remove the confounding of friends, who shape both what one meets and how one rates it (Li, Wang and Xu).

    It has four parts, and each can be switched off: the graph's embedding (`node2vec`), the exposure
    model (`exposure`), Wasserstein balancing (`balance`) and the social term (`social`). The source
    minimises their sum; here they are fitted block by block. `Model.explain` splits a score into its
    inherent and social shares.
    """

    reads: ClassVar[tuple[Feedback, ...]] = ("ratings", "positives")
    priority: ClassVar[int] = 60
    trials_in_auto: ClassVar[int] = 3

    calibrate: bool = Field(default=True, description="Map the scores to the outcomes of the random sample.")
    node2vec: bool = Field(default=True, description="Embed the graph. Without that there is no social term.")
    p: float = Field(default=1.0, ge=0.01, le=100, description="Above 1, walks seldom turn back.")
    q: float = Field(
        default=1.0, ge=0.01, le=100, description="Above 1, walks stay near; below 1, they roam."
    )
    directed: bool = Field(default=False, description="Walk links only from user to friend.")
    exposure: float = Field(
        default=0.0, ge=0, le=1, description="Weights are 1 / exposure to this power. Tuning tries them."
    )
    balance: float = Field(default=0.1, ge=0, le=1, description="The weight of Wasserstein balancing.")
    social: bool = Field(default=True, description="The social term: the embedding predicts each user's row.")
    imputation: float = Field(default=0.2, ge=0, description="With a random sample, the weight of all pairs.")
    loss: Literal["squared"] = Field(default="squared", description="The all-pairs term needs squared loss.")
    count_power: float = Field(
        default=0.5, ge=0, le=1, description="A pair's weight grows with its counts to this power."
    )

    def risk(self, data: PreparedLog) -> Risk:
        log, weight = data.log, None
        if self.exposure:
            embedder = self.embedder()
            chance = exposure(log.local(), None if embedder is None else data.embedding(embedder))
            weight = Propensities.of("exposure", "estimated propensities", chance, log).inverse(self.exposure)
        risk = self.weighted_risk(data, weight)
        # Imputing shifts the scale, which only a random sample can shift back.
        if data.has_random_sample and self.imputation > 0 and log.schema.has_ratings:
            risk = with_lowest_everywhere(risk, log, self.imputation, self.count_power)
        return (
            replace(risk, penalty=Balancing(log.subsample, self.balance, self.seed)) if self.balance else risk
        )

    def embedder(self) -> Node2Vec | None:
        usual = super().embedder() if self.node2vec else None
        return usual and usual.changed(p=self.p, q=self.q, directed=self.directed)

    @classmethod
    def suits(cls, data: PreparedLog) -> bool:
        return super().suits(data) and bool(data.log.social)

    def check(self, data: PreparedLog) -> None:
        super().check(data)
        if data.log.social is None:
            raise InputError("denc needs to know who is friends with whom. Pass the links with --social.")

    def uses_sample(self, log: BaseLog) -> bool:
        return log.random is not None and self.exposure > 0

    def runs_on_shards(self) -> bool:
        return super().runs_on_shards() and not self.exposure

    def variants(self, log: BaseLog) -> list[dict[str, Any]]:
        others = (
            [{"imputation": 0.1, "caution": 0.8}, {"imputation": 1.0}] if log.random else [{"caution": 0.7}]
        )
        return [*({"balance": 0.0} | other for other in others), {"balance": 0.0}, {"exposure": 0.25}]

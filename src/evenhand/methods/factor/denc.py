from dataclasses import replace
from typing import Any, ClassVar

from pydantic import Field

from evenhand.data.log import Feedback, Log
from evenhand.errors import InputError
from evenhand.kernels.graph.node2vec import Node2Vec
from evenhand.kernels.solver.risk import Risk
from evenhand.kernels.solver.solver import Solver
from evenhand.methods.factor.balancing import Balancing
from evenhand.methods.factor.calibrated import Calibrated
from evenhand.methods.factor.imputed import Imputation
from evenhand.model.scorer import Scorer
from evenhand.propensity.exposure import exposure
from evenhand.propensity.weights import Propensities


class Deconfounding(Imputation):
    """The fit behind `DENC`, before calibration."""

    name: ClassVar[str] = "denc"

    node2vec: bool = Field(default=True, description="Embed the graph. Without that there is no social term.")
    p: float = Field(default=1.0, ge=0.01, le=100, description="Above 1, walks seldom turn back.")
    q: float = Field(
        default=1.0, ge=0.01, le=100, description="Above 1, walks stay near; below 1, they roam."
    )
    directed: bool = Field(default=False, description="Walk links only from user to friend.")
    exposure: float = Field(default=0.25, ge=0, le=1, description="Weights are 1 / exposure to this power.")
    balance: float = Field(default=0.1, ge=0, le=1, description="The weight of Wasserstein balancing.")
    social: bool = Field(default=True, description="The social term: the embedding predicts each user's row.")
    imputation: float = Field(default=0.2, ge=0, description="With a random sample, the weight of all pairs.")

    def risk(self, log: Log) -> Risk:
        weight = None
        if self.exposure:
            chance = exposure(log, self.embedded(log) if self.node2vec else None)
            weight = Propensities.of("exposure", "estimated propensities", chance, log).inverse(self.exposure)
        risk = self.weighted_risk(log, weight)
        # Imputing shifts the scale, which only a random sample can shift back.
        imputes = log.random is not None and self.imputation > 0 and log.feedback == "ratings"
        return replace(risk, all_pairs=self.lowest_everywhere(log, risk)) if imputes else risk

    def solved(self, log: Log, risk: Risk, near: Scorer | None = None, between: Any = None) -> Solver:
        return super().solved(log, risk, near, Balancing(self.balance, self.seed) if self.balance else None)

    def needs_all_rows(self) -> bool:
        return self.conformity or self.exposure > 0

    def walker(self) -> Node2Vec:
        return super().walker().changed(p=self.p, q=self.q, directed=self.directed)

    def uses_graph(self, log: Log) -> bool:
        return self.node2vec and super().uses_graph(log)

    def uses_sample(self, log: Log) -> bool:
        return log.random is not None and self.exposure > 0


class DENC(Deconfounding, Calibrated):
    """Remove the confounding of friends, who shape both what one meets and how one rates it (Li, Wang and Xu).

    It has four parts, and each can be switched off: the graph's embedding (`node2vec`), the exposure
    model (`exposure`), Wasserstein balancing (`balance`) and the social term (`social`). The source
    minimises their sum; here they are fitted block by block. `Model.explain` splits a score into its
    inherent and social shares.
    """

    reads: ClassVar[tuple[Feedback, ...]] = ("ratings", "positives")
    needs_sample: ClassVar[bool] = False
    trials_in_auto: ClassVar[int] = 3

    def check(self, log: Log) -> None:
        super().check(log)
        if log.social is None:
            raise InputError("denc needs to know who is friends with whom. Pass the links with --social.")

    def uncalibrated(self) -> Deconfounding:
        return Deconfounding(**self.given())

    def uses_sample(self, log: Log) -> bool:
        return log.random is not None

    def variants(self, log: Log) -> list[dict[str, Any]]:
        plain = {"exposure": 0.0, "balance": 0.0}
        imputing = (
            [plain | {"imputation": 0.1, "caution": 0.8}, plain | {"imputation": 1.0}]
            if log.random
            else [plain | {"caution": 0.7}]
        )
        return [plain, *imputing, {"exposure": 0.5}]

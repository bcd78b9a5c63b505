"""A way of turning a log into a model."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, ClassVar, Self, get_args

from pydantic import Field

from evenhand.data.log import Feedback, Log
from evenhand.data.overlap import apart_from_sample
from evenhand.errors import InputError
from evenhand.io.reading import as_log
from evenhand.io.table import Source
from evenhand.kernels.solver.grid import release
from evenhand.model.model import Model
from evenhand.model.scorer import Scorer
from evenhand.settings import Settings


class Method(Settings):
    """Settings, and how to train with them. Subclasses write `train`, and may offer `variants` to tune."""

    name: ClassVar[str]
    reads: ClassVar[tuple[Feedback, ...]] = ("ratings", "impressions", "positives")
    trials_in_auto: ClassVar[int] = 100
    needs_sample: ClassVar[bool] = False
    order_only: ClassVar[bool] = False  # whether its scores are no estimates of the outcome

    seed: int = Field(default=0, ge=0, lt=2**32)

    def fit(self, log: Log | Source) -> Model:
        """One plain fit with these settings. `evenhand.fit` also tunes them."""
        log = as_log(log, may_be_sharded=True)
        uses_sample = self.uses_sample(log)
        training = apart_from_sample(log) if uses_sample else log
        self.check(training)
        scorer, settings = self.trained(training), self.model_dump(mode="json")
        return Model.of(log, scorer, self.name, settings, used_sample=uses_sample, order_only=self.order_only)

    def trained(self, log: Log) -> Scorer:
        scorer = log.in_one_place(self.train) if self.needs_all_rows() else self.train(log)
        release(log)
        return scorer

    def needs_all_rows(self) -> bool:
        """Whether training reads rows other than through the solver. On a cluster, one worker then does it."""
        return False

    @abstractmethod
    def train(self, log: Log, near: Scorer | None = None) -> Scorer:
        """`near` is another fit of the same rows, which may serve as a warm start."""

    def check(self, log: Log) -> None:
        """Raise an InputError if the log lacks something that the method needs."""
        if log.feedback not in self.reads:
            raise InputError(
                f"{self.name} is for {' or '.join(self.reads)}, but this log holds {log.feedback}. "
                "Leave the method out to have one chosen."
            )
        if self.needs_sample and log.random is None:
            raise InputError(
                f"{self.name} needs a random sample: outcomes of a few hundred pairs that nobody chose. Pass one "
                "with --random, or collect one with: evenhand recommend MODEL --explore 0.1. ips works without."
            )

    @classmethod
    def takes_loss(cls, loss: str | None) -> bool:
        return (
            loss is None
            or "loss" not in cls.model_fields
            or loss in get_args(cls.model_fields["loss"].annotation)
        )

    def uses_sample(self, log: Log) -> bool:
        """Whether training looks at the random sample."""
        return self.needs_sample

    def converts(self, log: Log) -> bool:
        """Whether its scores are of the conversion after a click, rather than of the log's outcome."""
        return False

    def variants(self, log: Log) -> list[dict[str, Any]]:
        """Other settings that are worth a try on this log."""
        return []

    def trials(self, log: Log) -> list[Self]:
        """This method, then each variant that leaves the given settings as they are."""
        given = self.given()
        varied = (self.changed(**variant | given) for variant in self.variants(log))
        return list({trial.model_dump_json(): trial for trial in (self, *varied)}.values())

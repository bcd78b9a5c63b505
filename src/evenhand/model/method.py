"""A way of turning a log into a model: settings, and one function to write."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, ClassVar, Protocol, Self, get_args

from pydantic import Field

from evenhand.data.log import BaseLog, Log, ShardedLog
from evenhand.data.overlap import apart_from_sample
from evenhand.data.schema import Feedback
from evenhand.errors import InputError
from evenhand.io.frames import Source
from evenhand.io.reading import as_any_log
from evenhand.model.blueprint import Blueprint
from evenhand.model.calibrating import calibrated
from evenhand.model.model import Model
from evenhand.model.prepared import PreparedLog
from evenhand.model.registry import DEFINED_METHODS, method_class
from evenhand.scoring.batch import BatchScorer, in_batches
from evenhand.scoring.scorer import Scorer
from evenhand.settings import Settings


class Standings(Protocol):
    """How the methods that `auto` has tried so far compare. A kind of method stands where its best fit does."""

    def has_tried(self, kind: type[Method]) -> bool: ...

    def clearly_beats(self, kind: type[Method], other: type[Method]) -> bool: ...

    def likely_beats_cheap_methods(self, kind: type[Method]) -> bool: ...


class Method(Settings):
    """Settings, and how to fit with them. A subclass declares its settings as fields, and writes `fit_scorer`."""

    name: ClassVar[str]  # by default, the class's own in lower case
    reads: ClassVar[tuple[Feedback, ...]] = ("ratings", "impressions", "positives")
    needs_sample: ClassVar[bool] = False
    order_only: ClassVar[bool] = False  # whether its scores are no estimates of the outcome
    priority: ClassVar[int] = 100  # under a time budget, `auto` tries the lowest first
    is_costly: ClassVar[bool] = False  # if so, on impressions `auto` tries it after all the others
    trials_in_auto: ClassVar[int] = 100  # the most settings that `auto` tries
    averaged_unasked: ClassVar[bool] = True  # whether it joins averages without being listed by the caller
    needs_hedge: ClassVar[bool] = True  # whether, where it leads on a biased log, a smooth model gets a share

    seed: int = Field(default=0, ge=0, lt=2**32, description="For whatever the fit draws at random.")
    calibrate: bool = Field(
        default=False, description="Map the scores to the outcomes of the random sample, if there is one."
    )

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.name = vars(cls).get("name", cls.__name__.lower())
        DEFINED_METHODS[cls.name] = cls
        if isinstance(cls.reads, str) or not set(cls.reads) <= set(get_args(Feedback)):
            raise InputError(f"{cls.__name__}.reads must be a tuple of some of {get_args(Feedback)}.")

    def fit(self, log: Log | Source) -> Model:
        """One plain fit with these settings. `evenhand.fit` also tunes them."""
        return plain_fit(self, PreparedLog(as_any_log(log)))

    @abstractmethod
    def fit_scorer(self, data: PreparedLog) -> Scorer:
        """Learn from `data`. It holds the random sample only if `uses_sample` says so."""

    def variants(self, log: BaseLog) -> list[dict[str, Any]]:
        """Other settings that are worth a try on this log. `evenhand.fit` chooses among them."""
        return []

    @classmethod
    def suits(cls, data: PreparedLog) -> bool:
        """Whether `auto` should try it on this log, once it is registered. By default, wherever it can run."""
        return data.log.feedback in cls.reads and (_has_negatives(data.log) or not cls.needs_sample)

    def reason_to_skip(self, log: BaseLog, standings: Standings) -> str | None:
        """A note for the study, if the fits so far show that `auto` need not try it. Asked only on impressions."""
        return None

    def is_smooth(self) -> bool:
        """Whether it is too smooth to learn much of how the log was collected. If so, `auto` hedges lists with it."""
        return False

    def is_preferred(self, log: BaseLog) -> bool:
        """Whether it has a merit on this log that the metric cannot see. If so, only a clear gain replaces it."""
        return False

    def check(self, data: PreparedLog) -> None:
        """Raise an InputError if the log lacks something that the method needs."""
        if data.log.feedback not in self.reads:
            raise InputError(
                f"{self.name} is for {' or '.join(self.reads)}, but this log holds {data.log.feedback}. "
                "Leave the method out to have one chosen."
            )
        if self.needs_sample and data.log.sample_has_only_positives:
            raise InputError(
                f"{self.name} needs a random sample that has the dislikes too. Leave the method out to have one chosen."
            )
        if self.needs_sample and data.log.random is None:
            raise InputError(
                f"{self.name} needs a random sample: outcomes of a few hundred pairs that nobody chose. Pass one "
                "with --random, or collect one with: evenhand recommend MODEL --explore 0.1. ips works without."
            )

    def uses_sample(self, log: BaseLog) -> bool:
        """Whether `fit_scorer` learns from the random sample. If so, it is judged on other parts of it."""
        return self.needs_sample

    def uses_row_features(self) -> bool:
        """Whether its scores depend on the log's named features. Where there are some, `auto` insists on that."""
        return False

    def runs_on_shards(self) -> bool:
        """Whether `fit_scorer` can do without `data.rows`. If not, on a cluster one worker gathers them."""
        return False

    def converts(self, log: BaseLog) -> bool:
        """Whether its scores are of the conversion after a click, rather than of the log's outcome."""
        return False

    def fitted(self, data: PreparedLog) -> BatchScorer:
        """`fit_scorer` as `fit` calls it. A method that learns from the sample leaves out the log's copies of it."""
        return fitted_scorer(
            self, data.part(apart_from_sample(data.log)) if learns_from_sample(self, data.log) else data
        )

    def described(self) -> dict[str, Any]:
        return {"method": self.name, "settings": self.as_json(only_given=True)}

    def uncalibrated(self) -> Method:
        return self.changed(calibrate=False) if self.calibrate else self

    def trials(self, log: BaseLog) -> list[Self]:
        """This method, then each variant that leaves the given settings as they are."""
        trials = [self]
        for variant in self.variants(log):
            if not any((trial := self.changed(**variant | self.given())).equals(one) for one in trials):
                trials.append(trial)
        return trials


def _has_negatives(log: BaseLog) -> bool:
    return log.random is not None and not log.sample_has_only_positives


def as_method(given: object) -> Method:
    """From a method or its name."""
    if isinstance(given, str):
        return method_class(given)()
    if isinstance(given, Method):
        return given
    if isinstance(given, type) and issubclass(given, Method):
        raise InputError(f"Pass a method, not its class: {given.__name__}().")
    hint = " Wrap an estimator as evenhand.Estimator(estimator)." if hasattr(given, "fit") else ""
    raise InputError(f"A method is a name or an evenhand.Method, not {type(given).__name__}.{hint}")


def learns_from_sample(method: Method, log: BaseLog) -> bool:
    return log.random is not None and (method.calibrate or method.uses_sample(log))


def fitted_scorer(method: Method, data: PreparedLog) -> BatchScorer:
    """The method's scorer, calibrated if it asks for that, wherever the log's rows are."""
    log = data.log
    if isinstance(log, ShardedLog) and not method.runs_on_shards():
        curve = data.fitted_curve
        return log.in_one_place(lambda local: fitted_scorer(method, PreparedLog(local, curve=curve)))
    # A method that does not own up to the sample must not see it, or it would be judged on what it learned.
    scorer = in_batches(method.fit_scorer(data if method.uses_sample(log) else data.with_random(None)))
    return calibrated(scorer, data) if method.calibrate else scorer


def refuse_no_clicks(log: BaseLog) -> None:
    if log.schema.has_impressions and not any(log.each_part(lambda rows: bool(rows.outcome.any()))):
        cure = "Check that it is the right column" if log.schema.threshold is None else "Lower --threshold"
        raise InputError(
            "There is no click in the column "
            f"{log.columns.get('outcome') or log.columns.get('event')!r}, so nothing can be learned. {cure}."
        )


def plain_fit(method: Method, data: PreparedLog) -> Model:
    refuse_no_clicks(data.log)
    log, used_sample = data.log, learns_from_sample(method, data.log)
    training = data.part(apart_from_sample(log)) if used_sample else data
    method.check(training)
    scorer = fitted_scorer(method, training)
    del data, training  # the solver's copy of the rows is larger than the log
    order_only = method.order_only and not (method.calibrate and used_sample)
    return Model.of(
        log,
        scorer,
        method.name,
        method.as_json(),
        Blueprint([method]),
        used_sample=used_sample,
        order_only=order_only,
    )

from typing import ClassVar

from pydantic import Field

from evenhand.data.log import BaseLog
from evenhand.errors import InputError
from evenhand.executor import cluster
from evenhand.methods.neighbours.picks import has_times
from evenhand.model.method import Method
from evenhand.model.prepared import PreparedLog
from evenhand.model.registry import register
from evenhand.scoring.batch import BatchScorer


@register
class Sequence(Method):
    """Recommend what comes next, from the order of a user's latest picks: every rating, click or positive is one.

    It joins item embeddings, counts of what follows what, and a rule for repeats. With no times, the rows
    are taken in the order of the log.
    """

    order_only: ClassVar[bool] = True
    priority: ClassVar[int] = 9
    needs_hedge: ClassVar[bool] = False  # it is smooth itself, and a model with no order would blur its lists

    factors: int | None = Field(
        default=None, ge=2, le=1024, description="The vectors' width. By default 128, or 64 for many items."
    )
    steps: int = Field(
        default=16, ge=1, le=200, description="How many of a user's latest picks make the query."
    )
    epochs: int | None = Field(
        default=None,
        ge=1,
        description="Passes over the log. By default from 2 to 10, and more for a small log.",
    )
    negatives: int = Field(default=512, ge=1, le=65_536, description="Items that each target is set against.")
    temperature: float = Field(default=0.1, ge=0.05, le=1, description="What cosines are divided by.")
    features: bool = Field(default=True, description="Judge items that nobody has picked by their features.")

    def fit_scorer(self, data: PreparedLog) -> BatchScorer:
        from evenhand.methods.sequence.fitting import fitted  # it loads Numba

        return fitted(data, self)

    @classmethod
    def suits(cls, data: PreparedLog) -> bool:
        if cluster() is not None:  # such a model keeps no rows, and so no user's order
            return False
        log = data.log
        return log.schema.has_users and has_times(log) and log.user_counts.max() > 1

    def is_preferred(self, log: BaseLog) -> bool:
        """Lists are judged on new items, and no other method knows how likely a repeat is."""
        return log.has_many_repeats

    def check(self, data: PreparedLog) -> None:
        if not data.log.schema.has_users:
            raise InputError(
                "sequence needs to know whose each row is. Name the column of users or sessions with "
                "--column user=NAME."
            )

"""What a scorer may offer besides scores. A scorer has a capability if it has that capability's method."""

from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.data.rows import Rows
from evenhand.errors import InputError
from evenhand.kernels.solver.grid import Side


@runtime_checkable
class HasItemVectors(Protocol):
    def item_vectors(self) -> Floats:
        """One row for each item. Items that point the same way are alike."""


@runtime_checkable
class FindsSimilar(Protocol):
    def similarities(self, item: int) -> Floats:
        """How like this item each item is, from 0 to 1. It is used in place of item vectors."""


@runtime_checkable
class HasFactors(Protocol):
    def factor_tables(self) -> tuple[Floats, Floats]:
        """A row for each user and for each item. The greater their dot product, the higher the score."""


@runtime_checkable
class FoldsIn(Protocol):
    def folded_in(self, rows: Rows, features: pl.DataFrame | None) -> Any:
        """A scorer in which the users of these rows are fitted afresh to them."""


@runtime_checkable
class Learns(Protocol):
    def learned(self, side: Side, rows: Rows, counts: Ints) -> Any:
        """A scorer whose users (side 0) or items also know these rows. `counts` are each one's rows so far."""


@runtime_checkable
class HasUncertainty(Protocol):
    def deviation(self, user: int, rated: Ints, items: Ints) -> Floats:
        """The standard deviation of this user's score for each of the items."""


@runtime_checkable
class HasSocialPart(Protocol):
    def inherent(self, user: Ints, item: Ints) -> Floats:
        """The score, without the part of the user's taste that the graph predicts."""


@runtime_checkable
class HasHabits(Protocol):
    def habits(self, users: Ints) -> Floats:
        """The logit that each user adds to every click."""


@runtime_checkable
class ExportsOnnx(Protocol):
    def write_onnx(self, path: Path) -> dict[str, Any]:
        """Write the graph, with any external data as NAME.onnx.data. Return what its vocabulary file needs besides
        the ids.
        """


ONNX_OPSET = 18
MOST_ONNX_BYTES = 2_000_000_000  # of tensors in one file, whose format ends at 2 GiB

_IF_MISSING: dict[type, str] = {
    HasItemVectors: "This model has no item vectors to compare. Give its scorer an item_vectors method.",
    HasFactors: "This model's score is no dot product, so it has no factors. Fit a factor model, as with "
    "--method wmf for positives, or export a click model as .onnx.",
    FoldsIn: "This model cannot fold in a user. Pass the user's features, or fit again. A scorer of your own can, "
    "if it sets needs_only_history.",
    HasUncertainty: "This model does not state its uncertainty. Factor models do.",
    HasSocialPart: "This model did not use a social graph. Fit one with --social and --method denc.",
    HasHabits: "Only OrDA and centred click models separate habit. Fit one with --method orda.",
    ExportsOnnx: "This model cannot be written as ONNX. Fit a single factor model, as with --method wmf, "
    "or a click model.",
}


def require(scorer: Any, capability: type) -> Any:
    """The scorer, if it offers this capability."""
    if not scorer.offers(capability):
        raise InputError(_IF_MISSING[capability])
    return scorer

"""The stored guests, as the model being served sees them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from evenhand.data.csr import CSRIndex
from evenhand.data.rows import Rows
from evenhand.data.vocabulary import Vocabulary
from evenhand.model.capabilities import FoldsIn
from evenhand.model.model import Model
from evenhand.model.newcomers import only_users, with_rows
from evenhand.serve.scales import Scale
from evenhand.serve.store import GuestRow

_COLUMNS = {"user": str, "item": str, "rating": float, "feedback": str, "low": float, "high": float}


def guest_ratings(model: Model, stored: Sequence[GuestRow]) -> pl.DataFrame:
    """User, item and rating on the model's scale, for the items that it knows. `teaches` marks rows to fold in."""
    rows = pl.DataFrame(stored, _COLUMNS, orient="row")
    rows = rows.filter(model.items.encode(rows["item"]) >= 0)
    target, rating = Scale.of(model), rows["rating"].to_numpy().copy()
    for scale, part in rows.with_row_index().group_by(Scale._fields):
        rating[part["index"]] = Scale(*scale).translated(part["rating"].to_numpy(), target)

    # A guest who was shown explored lists is in the next model's log, perhaps without one click.
    # Their ratings say more than that model knows, until it has as many of their items.
    known_items = np.diff(model.history.seen.take(model.users.encode(rows["user"])).starts)
    teaches = known_items < rows.select(pl.len().over("user")).to_series().to_numpy()
    teaches &= model.scorer.offers(FoldsIn)
    if target.feedback == "positives":
        teaches &= rating > 0
    return rows.select("user", "item").with_columns(rating=rating, teaches=teaches)


def guest_model(model: Model, ratings: pl.DataFrame) -> Model:
    """A model of the guests alone, which offers none of them what they rated."""
    users = Vocabulary.of([ratings["user"]])
    user, item = users.encode(ratings["user"]), model.items.encode(ratings["item"])
    rows = Rows(user, item, ratings["rating"].to_numpy().astype(np.float32))
    folded = with_rows(only_users(model, users), rows.take(ratings["teaches"].to_numpy()))
    rated = folded.history.asked.merged(CSRIndex.of(user, item, len(users)))
    return replace(folded, history=replace(folded.history, asked=rated))

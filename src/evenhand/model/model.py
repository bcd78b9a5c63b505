"""A fitted model, in the user's own ids."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel

from evenhand.arrays import Ints, Kind, Mask
from evenhand.data.feature_types import FeatureType, feature_types
from evenhand.data.log import Feedback, Log
from evenhand.data.profiles import Profiles
from evenhand.data.vocabulary import Vocabulary, id_column
from evenhand.errors import InputError
from evenhand.io.frames import Frame, to_kind
from evenhand.io.pairs import Pairs, id_list, read_pairs
from evenhand.io.table import Source
from evenhand.model import folder
from evenhand.model.history import History
from evenhand.model.scorer import Scorer
from evenhand.rerank.reranking import Reranking


class About(BaseModel, frozen=True):
    """How a model came to be."""

    method: str
    settings: dict[str, Any]
    feedback: Feedback
    scale: tuple[float, float]
    columns: dict[str, str]
    features: dict[str, FeatureType] = {}  # the log's own
    slots: tuple[int, ...] = ()  # the positions as the log wrote them
    order_only: bool = False  # whether the scores are no estimates of the outcome
    kind: Kind = "polars"
    reranking: dict[str, Any] = {}


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Scores and recommendations. In every result, `fallback` marks a user or item with no history."""

    about: About
    scorer: Scorer
    users: Vocabulary
    items: Vocabulary
    history: History
    user_profiles: Profiles | None = None
    item_profiles: Profiles | None = None

    @classmethod
    def of(
        cls,
        log: Log,
        scorer: Scorer,
        method: str,
        settings: dict[str, Any],
        *,
        used_sample: bool,
        order_only: bool,
    ) -> Model:
        about = About(
            method=method,
            settings=settings,
            feedback=log.feedback,
            scale=log.scale,
            columns=dict(log.columns),
            features=feature_types(log.rows.context),
            slots=() if log.slots is None else tuple(log.slots.tolist()),
            order_only=order_only,
            kind=log.kind,
        )
        history = History.of(log, used_sample)
        return cls(about, scorer, log.users, log.items, history, log.user_profiles, log.item_profiles)

    def __repr__(self) -> str:
        return f"Model({self.about.method}, {len(self.users):,} users, {len(self.items):,} items)"

    @property
    def details(self) -> dict[str, Any]:
        """What training found out, such as the propensities' effective sample size."""
        return self.scorer.details

    def score(self, pairs: Source, *, users: Source | None = None, items: Source | None = None) -> Frame:
        """The columns user, item, score and fallback for a table of pairs, in the order and under the index given.

        `users` and `items` are feature tables for ids that the model has not met.
        """
        asked = self.read_pairs(pairs, "the pairs")
        return asked.beside(self.with_newcomers(users=users, items=items).score_pairs(asked))

    def recommend(self, users: Any = None, k: int = 10, **options: Any) -> Frame:
        """The columns user, rank, item, score and fallback. With no ids, for every user.

        Args:
            users: One id or several.
            k: The most items for each user. Fewer come back if fewer are left.
            candidates: Item ids to choose among, or a table of item and perhaps user and features.
            exclude: Item ids to leave out, or a table of item and perhaps user.
            include_seen: Also offer what the user has rated or clicked.
            context: Values for the log's own features, such as {"device": "phone"}.
            popularity: From 0 to 1: how far to favour little-known items.
            floors: Each category's least share of the slots, or one fraction of its share of the catalogue.
            floors_by: The item table's column for floors, such as a provider, if not the category.
            explore: The share of slots to fill at random. It adds the columns list, propensity and random.
            seed: For that. By default each call draws afresh.
        """
        return to_kind(pl.concat(self.recommend_batches(users, k, **options)), self.about.kind)

    def recommend_batches(self, users: Any = None, k: int = 10, **options: Any) -> Iterator[pl.DataFrame]:
        """`recommend` as Polars frames of bounded size."""
        from evenhand.model.ranking import ListRequest

        return ListRequest.of(self, k, **options).batches(users)

    def reranked(self, **settings: Any) -> Model:
        """The same model, whose lists are re-ranked by default. It takes `popularity`, `floors` and `floors_by`."""
        return replace(self, about=self.about.model_copy(update={"reranking": Reranking(**settings).given()}))

    def similar(self, items: Any, k: int = 10) -> Frame:
        """The columns item, rank, similar and similarity (the cosine of the items' vectors)."""
        from evenhand.model.similarity import similar_items

        return to_kind(similar_items(self, id_column("item", id_list(items)), k), self.about.kind)

    def with_newcomers(self, *, users: Source | None = None, items: Source | None = None) -> Model:
        """A model that also knows the new ids in these feature tables. Known ids stay as they are."""
        from evenhand.model.newcomers import with_profiles

        return with_profiles(self, users, items)

    def fold_in(self, rows: Source, *, alone: bool = False) -> Model:
        """A model in which the users of this small log are fitted to it, with the items held still.

        A known user's row is replaced, so pass their whole history. With `alone`, the result knows
        only these users, which is much cheaper for a large model.
        """
        from evenhand.model.newcomers import fold_in

        return fold_in(self, rows, alone)

    def uncertainty(self, pairs: Source) -> Frame:
        """`score`, with the score's standard deviation from how little is known of the user."""
        asked = self.read_pairs(pairs, "the pairs")
        user, item = self.users.encode(asked["user"]), self.items.encode(asked["item"])
        deviation, order = np.empty(len(user)), np.argsort(user, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(user[order])) + 1) if len(user) else ():
            rated = self.history.seen.take(user[rows[:1]]).items
            deviation[rows] = self.scorer.deviation(user[rows[0]], rated, item[rows])
        return asked.beside(self.score_pairs(asked).with_columns(deviation=deviation))

    def explain(self, pairs: Source) -> Frame:
        """`score`, split into the columns inherent and social: what the user's place in the graph adds."""
        asked = self.read_pairs(pairs, "the pairs")
        inherent = self.scorer.inherent(self.users.encode(asked["user"]), self.items.encode(asked["item"]))
        return asked.beside(
            self.score_pairs(asked).with_columns(inherent=inherent, social=pl.col("score") - inherent)
        )

    def habits(self) -> Frame:
        """The columns user and habit: the logit that a user adds to every click, with 0 as the average."""
        habit = self.scorer.habits(np.arange(len(self.users), dtype=np.int32))
        return to_kind(pl.DataFrame({"user": self.users.ids, "habit": habit}), self.about.kind)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as a folder. An older model there is replaced in one step; nothing else is."""
        from evenhand.model.saving import as_saved

        folder.write(Path(path).expanduser(), as_saved(self))

    def returning(self, kind: Kind) -> Model:
        """The same model, giving its lists as this kind of frame."""
        return replace(self, about=self.about.model_copy(update={"kind": kind}))

    def read_pairs(self, source: Source, what: str, *, needs_user: bool = True) -> Pairs:
        needs = ("user", "item") if needs_user and "user" in self.about.columns else ("item",)
        return read_pairs(
            source, what, self.about.columns, needs=needs, may_have=("user",), keep=list(self.about.features)
        )

    def score_pairs(self, pairs: Pairs) -> pl.DataFrame:
        user, item = self.users.encode(pairs["user"]), self.items.encode(pairs["item"])
        score = self.scorer.score(user, item, pairs.context(self.about.features))
        return pl.DataFrame([pairs["user"], pairs["item"]]).with_columns(
            score=score, fallback=self.is_cold(user, item)
        )

    def is_cold(self, user: Ints, item: Ints) -> Mask:
        history = self.history
        return (user < 0) | (item < 0) | (history.user_counts[user] == 0) | (history.item_counts[item] == 0)

    def titles(self, items: pl.Series) -> pl.Series | None:
        """The items' titles, if the item table had some."""
        if self.item_profiles is None or self.item_profiles.title is None:
            return None
        codes = pl.Series(self.items.encode(items))
        return (
            self.item_profiles.frame[self.item_profiles.title]
            .gather(codes.set(codes < 0, None))
            .alias("title")
        )


def check_k(k: int) -> int:
    if isinstance(k, bool) or not isinstance(k, int | np.integer) or k < 1:
        raise InputError(f"k is the length of a list, so it must be a whole number from 1 up, not {k!r}.")
    return int(k)

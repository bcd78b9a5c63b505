"""A fitted model, in the user's own ids."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from evenhand.arrays import Kind
from evenhand.data.csr import grouped
from evenhand.data.log import BaseLog, Log
from evenhand.data.vocabulary import id_column
from evenhand.errors import DataWarning, InputError
from evenhand.io.access import note_source, noted_audience, noting_sources
from evenhand.io.frames import Frame, Source, to_kind
from evenhand.io.pairs import id_list
from evenhand.io.reader import Reader
from evenhand.io.reading import choices
from evenhand.io.roles import Roles
from evenhand.io.table import is_empty
from evenhand.model import newcomers
from evenhand.model.blueprint import Blueprint
from evenhand.model.drift import Drift
from evenhand.model.hashes import RowHashes
from evenhand.model.history import History
from evenhand.model.parts import About, ModelParts
from evenhand.model.ranking import ListRequest
from evenhand.model.record import Record
from evenhand.model.storage import folder
from evenhand.model.storage.saving import as_saved
from evenhand.model.updating.appending import Overlap
from evenhand.model.updating.folding import folded_in
from evenhand.model.updating.forgetting import without_ids
from evenhand.model.updating.update import updated
from evenhand.rerank.reranking import Reranking
from evenhand.scoring.batch import BatchScorer
from evenhand.scoring.capabilities import HasHabits, HasSocialPart, HasUncertainty, require
from evenhand.scoring.reordering import LessDisliked
from evenhand.settings import naming_unknown_options

_ORDER_IS_LOST = (
    "A model that was fitted on a cluster keeps no rows, so its scorer gets each user's stored history without "
    "its order, outcomes and times. If it reads those, fit it on one machine."
)


class Model(ModelParts):
    """Scores and recommendations. In every result, `fallback` marks a user or item with no history."""

    @classmethod
    def of(
        cls,
        log: BaseLog,
        scorer: BatchScorer,
        method: str,
        settings: dict[str, Any],
        blueprint: Blueprint,
        *,
        used_sample: bool,
        order_only: bool,
    ) -> Model:
        about = About(
            method=method,
            settings=settings,
            order_only=order_only,
            kind=log.kind,
            used_sample=used_sample,
            tuned_rows=len(log),
            refitted_rows=len(log),
        )
        record = Record.of(log) if isinstance(log, Log) else None
        if record is None and scorer.reads_histories:
            warnings.warn(_ORDER_IS_LOST, DataWarning, stacklevel=2)
        return cls(
            about=about,
            schema=log.schema,
            scorer=LessDisliked.around(scorer, log),
            users=log.users,
            items=log.items,
            history=History.of(log),
            user_profiles=log.user_profiles,
            item_profiles=log.item_profiles,
            blueprint=blueprint,
            record=record,
            hashes=None if record else RowHashes.of_shards(log, used_sample=used_sample),
            audience=log.provenance.audience,
        )

    def __repr__(self) -> str:
        return f"Model({self.about.method}, {len(self.users):,} users, {len(self.items):,} items)"

    @property
    def details(self) -> dict[str, Any]:
        """What training found out, such as the propensities' effective sample size."""
        return dict(self.scorer.details)

    def score(self, pairs: Source, *, users: Source | None = None, items: Source | None = None) -> Frame:
        """The columns user, item, score and fallback for a table of pairs, in the order and under the index given.

        If the table has a column of lists or queries, the result has it too, as list.
        `users` and `items` are feature tables for ids that the model has not met.
        """
        asked = self.read_pairs(pairs, "the pairs")
        model = newcomers.with_items_in(self.with_newcomers(users=users, items=items), asked)
        return asked.beside(model.score_pairs(asked))

    @naming_unknown_options
    def recommend(
        self,
        users: Any = None,
        k: int = 10,
        *,
        candidates: Source | Iterable[Any] | None = None,
        exclude: Source | Iterable[Any] | None = None,
        where: Mapping[str, Any] | None = None,
        history: Iterable[Any] | int | None = None,
        histories: Log | Source | None = None,
        items: Source | None = None,
        include_seen: bool = False,
        context: Mapping[str, Any] | None = None,
        popularity: float | None = None,
        floors: float | Mapping[str, float] | None = None,
        floors_by: str | None = None,
        explore: float = 0.0,
        seed: int | None = None,
    ) -> Frame:
        """The columns user, rank, item, score and fallback. With no ids, for every user.

        Args:
            users: One id or several.
            k: The most items for each user. Fewer come back if fewer are left.
            candidates: Item ids to choose among, or a table of item and perhaps user and features. In a table
                with a column of queries or lists, each of those gets a list of its own, and the result has that column.
            exclude: Item ids to leave out, or a table of item and perhaps user.
            where: The wanted values of columns of the item table, such as {"genres": "Comedy", "price": "<20"}.
            history: Items just picked, oldest first. They inform the list and stay out of it. It needs no user.
            histories: A table of user or session, item, and perhaps time and outcome. Each of its users gets a list
                from those rows, which take the place of any stored ones. The model learns nothing from them.
            items: A table of features for items that the model has not met.
            include_seen: Also offer what the user has rated or clicked.
            context: Values for the log's own features, such as {"device": "phone"}.
            popularity: From 0 to 1: how far to favour little-known items.
            floors: Each category's least share of the slots, or one fraction of its share of the catalogue.
            floors_by: The item table's column for floors, such as a provider, if not the category.
            explore: The share of slots to fill at random. It adds the columns list, propensity and random.
            seed: For that. By default each call draws afresh.
        """
        first, *others = self.recommend_batches(
            users,
            k,
            candidates=candidates,
            exclude=exclude,
            where=where,
            history=history,
            histories=histories,
            items=items,
            include_seen=include_seen,
            context=context,
            popularity=popularity,
            floors=floors,
            floors_by=floors_by,
            explore=explore,
            seed=seed,
        )
        return to_kind(pl.concat([first, *others]) if others else first, self.about.kind)

    @naming_unknown_options
    def recommend_batches(
        self,
        users: Any = None,
        k: int = 10,
        *,
        candidates: Source | Iterable[Any] | None = None,
        exclude: Source | Iterable[Any] | None = None,
        where: Mapping[str, Any] | None = None,
        history: Iterable[Any] | int | None = None,
        histories: Log | Source | None = None,
        items: Source | None = None,
        include_seen: bool = False,
        context: Mapping[str, Any] | None = None,
        popularity: float | None = None,
        floors: float | Mapping[str, float] | None = None,
        floors_by: str | None = None,
        explore: float = 0.0,
        seed: int | None = None,
    ) -> Iterator[pl.DataFrame]:
        """`recommend` as Polars frames of bounded size."""
        model = self if items is None else self.with_newcomers(items=items)
        request = ListRequest.of(
            model,
            k,
            candidates=candidates,
            exclude=exclude,
            where=where,
            history=history,
            histories=histories,
            include_seen=include_seen,
            context=context,
            popularity=popularity,
            floors=floors,
            floors_by=floors_by,
            explore=explore,
            seed=seed,
        )
        return request.batches(users)

    def reranked(self, **settings: Any) -> Model:
        """The same model, whose lists are re-ranked by default. It takes `popularity`, `floors` and `floors_by`."""
        return replace(self, about=self.about.model_copy(update={"reranking": Reranking(**settings).given()}))

    def similar(self, items: Any, k: int = 10) -> Frame:
        """The columns item, rank, similar and similarity (the cosine of the items' users, or of their vectors)."""
        from evenhand.model.similarity import similar_items  # it loads Numba

        return to_kind(similar_items(self, id_column("item", id_list(items)), k), self.about.kind)

    def with_newcomers(self, *, users: Source | None = None, items: Source | None = None) -> Model:
        """A model that also knows the new ids in these feature tables. Known ids stay as they are."""
        with noting_sources():
            return _as_private_as_sources(newcomers.with_profiles(self, users, items))

    def fold_in(self, rows: Log | Source, *, alone: bool = False) -> Model:
        """A model in which the users of this small log are fitted to it, with the items held still.

        The rows are read as the training log was: by its column names, threshold and positions.
        A known user's row is replaced, so pass their whole history. With `alone`, the result knows
        only these users, which is much cheaper for a large model.
        """
        log = rows if isinstance(rows, Log) else self.read_log(rows)
        with noting_sources():
            note_source(log.provenance.audience)
            return _as_private_as_sources(folded_in(self, log, alone=alone))

    @noting_sources()
    def update(
        self,
        rows: Log | Source | None = None,
        *,
        random: Source | None = None,
        users: Source | None = None,
        items: Source | None = None,
        social: Source | None = None,
        unrated: float | str | Sequence[float | str] | None = None,
        overlap: Overlap | None = None,
        method: Any = None,
    ) -> Model:
        """A model that also knows these rows, fitted with the settings that were chosen for this one.

        Rows that it has already count once. The result's `drift` says what was found.

        Args:
            rows: They are read as the training log was, and may also be clicks on its lists.
            random: More rows for the random sample.
            users: Features that replace what it knew of these users.
            items: The same for items.
            social: More links.
            unrated: As for `read`.
            overlap: For rows with no list and no time: whether they "add" to its rows of the same user and
                item, or "replace" those, as an export that grows does. By default they add, or it asks.
            method: Needed only if a saved model cannot set up its own again, as with an `Estimator`.
        """
        self.required_record()
        roles = Roles(known=self.schema, **choices(None, unrated, ()))
        reader = Reader(roles, random=random, users=users, items=items, social=social, adds=True)
        model = replace(self, blueprint=Blueprint([method])) if method else self
        if isinstance(rows, BaseLog):
            if any(table is not None for table in (random, users, items, social)):
                raise InputError("A Log holds its own side tables. Pass them to read, and not to update.")
            batch = rows.local()
        elif rows is None or is_empty(rows):
            batch = reader.read_side_tables()
        else:
            batch = reader.read(rows)
        note_source(batch.provenance.audience)
        return _as_private_as_sources(updated(model, batch, overlap))

    def forget(self, users: Any = (), items: Any = ()) -> Model:
        """A model without these users and items: their ids, rows, features, links and factors.

        A small model is fitted again at once. In a large one, what their rows taught of other ids stays until the
        next refit, and a warning says so. Ids that it does not know are passed over.
        """
        model, forgotten = without_ids(self, id_list(users), id_list(items))
        for note in forgotten.notes:
            warnings.warn(note, DataWarning, stacklevel=2)
        return model

    @property
    def drift(self) -> Drift | None:
        """What the last `update` found, and in `full_fit_due` whether to choose the settings afresh."""
        return self.about.drift

    def training_log(self) -> Log:
        """All rows that it was fitted on or updated with, but for collected clicks that its log could not hold."""
        return self.log_of(self.required_record())

    def uncertainty(self, pairs: Source) -> Frame:
        """`score`, with the score's standard deviation from how little is known of the user."""
        asked = self.read_pairs(pairs, "the pairs")
        user, item = self.users.encode(asked["user"]), self.items.encode(asked["item"])
        scorer, deviation = require(self.scorer, HasUncertainty), np.empty(len(user))
        for rows in grouped(user):
            rated = self.history.seen.take(user[rows[:1]]).items
            deviation[rows] = scorer.deviation(user[rows[0]], rated, item[rows])
        return asked.beside(self.score_pairs(asked).with_columns(deviation=deviation))

    def explain(self, pairs: Source) -> Frame:
        """`score`, split into the columns inherent and social: what the user's place in the graph adds."""
        asked = self.read_pairs(pairs, "the pairs")
        user, item = self.users.encode(asked["user"]), self.items.encode(asked["item"])
        inherent = require(self.scorer, HasSocialPart).inherent(user, item)
        return asked.beside(
            self.score_pairs(asked).with_columns(inherent=inherent, social=pl.col("score") - inherent)
        )

    def habits(self) -> Frame:
        """The columns user and habit: the logit that a user adds to every click, with 0 as the average."""
        habit = require(self.scorer, HasHabits).habits(np.arange(len(self.users), dtype=np.int32))
        return to_kind(pl.DataFrame({"user": self.users.ids, "habit": habit}), self.about.kind)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as a folder. An older model there is replaced in one step; nothing else is."""
        folder.write(Path(path).expanduser(), as_saved(self))

    def returning(self, kind: Kind) -> Model:
        """The same model, giving its lists as this kind of frame."""
        return replace(self, about=self.about.model_copy(update={"kind": kind}))


def _as_private_as_sources(model: Model) -> Model:
    audience = model.audience & noted_audience()
    return model if audience == model.audience else replace(model, audience=audience)

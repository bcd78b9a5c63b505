"""The model being served, kept up to date with its folder."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl
from fastapi import HTTPException

from evenhand.data.titles import TitleSearch
from evenhand.data.vocabulary import id_text
from evenhand.errors import InputError, unknown_name
from evenhand.io.model_files import MANIFEST
from evenhand.model.loading import load_to_answer
from evenhand.model.model import Model
from evenhand.model.parts import ModelParts
from evenhand.model.ranking import ListRequest
from evenhand.model.stored_histories import outcome_of_a_pick
from evenhand.model.updating.folding import check_rows
from evenhand.scoring.capabilities import FoldsIn, require
from evenhand.serve.activity import Activities, Activity
from evenhand.serve.schemas import Options
from evenhand.serve.visits import NO_VISIT, Visit, guest_ratings, queries_of

WARM_UP = 16  # users; enough to load the top-k kernel
KEPT_REQUESTS = 64
logger = logging.getLogger("uvicorn.error")


class ServedModel:
    """A model with its ids and titles as Python lists, so that a response needs no frame."""

    def __init__(
        self, model: Model, activities: Activities, settings: dict[str, Any], saved_at: float
    ) -> None:
        self.saved_at, titles = saved_at, model.titles(model.items.ids)
        self.model, self.activities = model.returning("polars"), activities
        self.item_ids, self.titles = model.items.ids.to_list(), None if titles is None else titles.to_list()
        self.plain = ListRequest.of(self.model, 1, **settings)
        # It holds no reference to self, so a replaced model, and any id that was forgotten, is freed at once.
        self.request = lru_cache(KEPT_REQUESTS)(partial(_request, self.plain))
        self._visits = WeakKeyDictionary[Activity, Visit]()
        self._warm_up()

    def visit(self, user: str | int | None) -> Visit:
        activity = None if user is None else self.activities.by_user.get(id_text(user))
        if activity is None:
            return NO_VISIT
        if activity not in self._visits:
            self._visits[activity] = Visit.of(self.model, id_text(user), activity)
        return self._visits[activity]

    def clicks(self, user: str | int | None) -> tuple[str, ...]:
        self.activities.catch_up()
        return () if user is None else self.activities.by_user.get(id_text(user), Activity()).clicks

    def guest_ratings(self, users: Sequence[str]) -> pl.DataFrame:
        """User, item and rating, of those who are guests. A rating that should not teach the model is NaN."""
        self.activities.catch_up()
        rows = [
            (user, id_text(self.item_ids[item]), rating)
            for user in users
            if (activity := self.activities.by_user.get(user))
            for item, rating in zip(
                *guest_ratings(self.model, self.model.user_codes([user]), activity), strict=True
            )
        ]
        return pl.DataFrame(rows, {"user": str, "item": str, "rating": float}, orient="row")

    @cached_property
    def search(self) -> TitleSearch:
        items, titles = self.model.items, self.model.titles(self.model.items.ids)
        return TitleSearch(
            items.ids,
            items.text if titles is None else titles.fill_null(items.text),
            self.model.history.popularity,
        )

    def read_guest(self, user: Any, ratings: pl.DataFrame) -> list[float]:
        """Check a guest's ratings, and give them as the model's own outcomes."""
        self.activities.catch_up()
        is_guest = self.activities.by_user.get(id_text(user), Activity()).ratings
        if self.model.users.encode([user])[0] >= 0 and not is_guest:
            raise InputError(
                f"The model already knows the user {id_text(user)!r}. Give the guest another name."
            )
        if (unknown := self.model.items.encode(ratings["item"]) < 0).any():
            raise InputError(f"The model does not know the item {ratings['item'].filter(unknown)[0]!r}.")
        threshold, given = self.model.schema.threshold, ratings["rating"]
        # The page sends a click model noes and yeses. Anything else is on the scale of the model's own log.
        if threshold is not None and not given.is_in([0.0, 1.0]).all():
            given = (given >= threshold).cast(pl.Float64)
        check_rows(self.model, self.model.read_log(ratings.select("user", "item", outcome=given)))
        require(self.model.scorer, FoldsIn)
        return given.to_list()

    def _warm_up(self) -> None:
        """So that no request waits for a compiler."""
        visit = NO_VISIT.plus([0], outcome_of_a_pick(self.model.schema))
        codes = np.resize(np.array([-1, 0], np.int32), WARM_UP)
        self.plain.found([""] * WARM_UP, queries_of(self.model, codes, [visit] * WARM_UP))


def check_features(model: ModelParts, rows: Sequence[Any]) -> None:
    """A misspelt feature would count as unknown, and no reply would show it."""
    known = [*model.schema.features, *model.schema.item_features]
    if unknown := {name for row in rows for name in getattr(row, "model_extra", ())}.difference(known):
        if not known:
            raise InputError(f"This model has no features, so it cannot use {min(unknown)!r}.")
        raise unknown_name("feature", min(unknown), known)


def _request(plain: ListRequest, options: str) -> ListRequest:
    """`options` is JSON, so that equal requests share their filter and one pass over the items."""
    given = Options.model_validate_json(options)
    check_features(plain.model, given.candidates or ())
    request = ListRequest.of(plain.model, 1, **given.given())
    return replace(request, explore=plain.explore, rng=plain.rng)


class ModelHolder:
    """`current` is swapped in one step, so a request sees the old model or the new one, never a gap."""

    def __init__(self, path: Path | None, activities: Activities, settings: dict[str, Any]) -> None:
        self.path, self.activities, self.settings, self.error = path, activities, settings, ""
        self.current: ServedModel | None = None
        self._stamp = self._stamp_now()
        if path is not None:
            self._load(path)

    def served(self) -> ServedModel:
        if self.current is None:
            raise HTTPException(409, "No model is being served. Start with: evenhand serve MODEL")
        return self.current

    def refresh(self) -> bool:
        """Load the model if its folder has changed. A broken one leaves the old in place."""
        if self.path is None or (stamp := self._stamp_now()) == self._stamp:
            return False
        (manifest, _), self._stamp = self._stamp, stamp
        if manifest == stamp[0] and not self.error:  # a new model is still being written
            return False
        try:
            self._load(self.path)
        except Exception as error:  # whatever is wrong with it, the service must go on
            self.error = "the model's folder changed and could not be loaded"
            logger.warning("Kept the old model. %s", error)
        return True

    def _load(self, path: Path) -> None:
        model, saved_at = load_to_answer(path), (path.expanduser() / MANIFEST).stat().st_mtime
        self.current, self.error = ServedModel(model, self.activities, self.settings, saved_at), ""

    def _stamp_now(self) -> tuple[Any, Any]:
        """Of the manifest, and of the other files. A folder that is being copied may get its manifest first."""
        try:
            files = (
                [] if self.path is None else [file for file in self.path.iterdir() if file.suffix != ".html"]
            )
            stamps = {file.name: ((facts := file.stat()).st_mtime_ns, facts.st_size) for file in files}
        except OSError:
            return None, None
        return stamps.pop(MANIFEST, None), stamps

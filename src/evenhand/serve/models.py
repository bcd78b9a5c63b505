"""The model being served, kept up to date with its folder, and the guests folded into it."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import polars as pl

from evenhand.data.vocabulary import id_text
from evenhand.errors import InputError
from evenhand.model.loading import load
from evenhand.model.model import Model
from evenhand.model.ranking import ListRequest
from evenhand.serve.guests import guest_model, guest_ratings
from evenhand.serve.store import Store

WARM_UP = 16  # users; enough to load the top-k kernel
logger = logging.getLogger("uvicorn.error")


@dataclass(frozen=True, eq=False)
class ServedModel:
    """A model with its ids and titles as Python lists, so that a response needs no frame."""

    model: Model
    item_ids: list[Any]
    titles: list[str | None] | None
    request: ListRequest
    guests: ServedModel | None = None
    guest_ratings: pl.DataFrame | None = None

    @classmethod
    def of(cls, model: Model, options: dict[str, Any]) -> ServedModel:
        titles, request = model.titles(model.items.ids), ListRequest.of(model, 1, **options)
        request.found(
            [""] * WARM_UP, np.full(WARM_UP, -1, np.int32)
        )  # so that no request waits for a compiler
        return cls(
            model.returning("polars"),
            model.items.ids.to_list(),
            None if titles is None else titles.to_list(),
            request,
        )

    def serving(self, user: Any) -> ServedModel:
        return self.guests if self.guests and self.guests.model.users.encode([user])[0] >= 0 else self

    @cached_property
    def catalogue(self) -> pl.DataFrame:
        """Item and title, the best known first."""
        model = self.model
        titles = model.titles(model.items.ids)
        title = model.items.text if titles is None else titles.fill_null(model.items.text)
        return pl.DataFrame({"item": model.items.ids, "title": title})[
            np.argsort(-model.history.popularity, kind="stable")
        ]

    def read_guest(self, user: Any, ratings: pl.DataFrame) -> list[float]:
        """Check a guest's ratings, and give them as the model's own outcomes."""
        if self.model.users.encode([user])[0] >= 0:
            raise InputError(
                f"The model already knows the user {id_text(user)!r}. Give the guest another name."
            )
        if (unknown := self.model.items.encode(ratings["item"]) < 0).any():
            raise InputError(f"The model does not know the item {ratings['item'].filter(unknown)[0]!r}.")
        threshold, given = self.model.schema.threshold, ratings["rating"]
        # The page sends a click model noes and yeses. Anything else is on the scale of the model's own log.
        if threshold is not None and not given.is_in([0.0, 1.0]).all():
            given = (given >= threshold).cast(pl.Float64)
        self.model.fold_in(ratings.select("user", "item", outcome=given), alone=True)
        return given.to_list()


class ModelHolder:
    """`current` is swapped in one step, so a request sees the old model or the new one, never a gap."""

    def __init__(self, path: Path | None, store: Store, options: dict[str, Any]) -> None:
        self.path, self.store, self.options, self.error = path, store, options, ""
        self._lock, self._stamp = Lock(), self._stamp_now()
        self.current = None if path is None else self._with_guests(ServedModel.of(load(path), options))

    def refresh(self) -> bool:
        """Load the model if its folder has changed. A broken one leaves the old in place."""
        if self.path is None or (stamp := self._stamp_now()) == self._stamp:
            return False
        self._stamp = stamp
        try:
            fresh = ServedModel.of(load(self.path), self.options)
            with self._lock:
                self.current, self.error = self._with_guests(fresh), ""
        except Exception as error:  # whatever is wrong with it, the service must go on
            self.error = "the model's folder changed and could not be loaded"
            logger.warning("Kept the old model. %s", error)
        return True

    def refresh_guests(self) -> None:
        with self._lock:
            self.current = self.current and self._with_guests(self.current)

    def _with_guests(self, served: ServedModel) -> ServedModel:
        ratings = guest_ratings(served.model, self.store.guests())
        guests = ServedModel.of(guest_model(served.model, ratings), self.options) if len(ratings) else None
        return replace(served, guests=guests, guest_ratings=ratings)

    def _stamp_now(self) -> Any:
        """Of every file, since a folder that is being copied may be whole only after its manifest arrives."""
        try:
            return self.path and sorted(
                (f.name, f.stat().st_mtime_ns, f.stat().st_size)
                for f in self.path.iterdir()
                if f.suffix != ".html"
            )
        except OSError:
            return None

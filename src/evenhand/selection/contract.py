"""`check_method`: what every method promises, tried on small simulated logs of each kind that it reads."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from evenhand import worlds
from evenhand.data.log import Log
from evenhand.data.schema import Feedback
from evenhand.errors import DataWarning
from evenhand.group.planning import plan
from evenhand.io.frames import Source
from evenhand.io.reading import read
from evenhand.model.loading import load
from evenhand.model.method import Method, as_method
from evenhand.model.model import Model
from evenhand.model.visitors import visiting
from evenhand.scoring.batch import QueryByQuery
from evenhand.scoring.scorer import Scorer
from evenhand.scoring.wrapper import Wrapper

USERS = (0, 7, 21)
HISTORY = [5, 1, 5, 3]
STRANGER, UNHEARD_OF = "a stranger", "unheard of"


def check_method(method: Method, **loading: Any) -> None:
    """Raise an AssertionError that names the first promise which this method breaks.

    Scores are finite, on the outcome's scale, and the same in any company and from the same seed. Lists
    agree with them. Newcomers get a fallback, saving changes nothing, and a group can be planned for.
    A history may come in any order, and with repeats. If the scorer sets `needs_only_history`, a visitor who
    brings a user's rows gets that user's scores.
    `loading` holds any arguments that `load` needs.
    """
    method = as_method(method)
    for feedback in method.reads:
        for promise, holds in _promises(method, example_log(feedback), loading):
            if not holds:
                raise AssertionError(f"On {feedback}, {method.name} breaks the promise that {promise}.")


def _promises(method: Method, log: Log, loading: dict[str, Any]) -> Iterator[tuple[str, bool]]:
    model = method.fit(log)
    yield "scores lie on the outcome's scale, unless order_only is set", _is_on_scale(model, log)
    yield "a pair's score does not depend on what else is asked", _is_independent(model, log)
    yield "a list holds the best of the unseen items", _lists_are_best(model, log)
    yield "an unknown user or item gets a finite fallback", _has_fallbacks(model)
    yield "a history in any order, with repeats, gets a list without its items", _takes_histories(model)
    yield (
        "a visitor gets the scores of a user with the same history, if needs_only_history is set",
        not _needs_only_history(model.scorer) or _visitors_are_as_users(model),
    )
    yield "the same seed gives the same scores", _agree(model, method.fit(log), log)
    yield "a saved model gives the same scores", _survives_saving(model, log, loading)
    yield (
        "a group can be planned for",
        len(plan(model, 3, members=[*USERS, STRANGER], seen="keep").items) == 3,
    )


def example_log(feedback: Feedback) -> Log:
    """With a random sample, features and, except for impressions, a graph of friends."""
    if feedback == "impressions":
        world = worlds.make("position", users=150, items=40, lists=3000, slots=4)
        tables, asked = (
            world.tables,
            world.test.head(1500).select("user", "item", click=pl.col("truth") > 0.3),
        )
        return read(tables["log"], random=asked, users=tables["users"], items=tables["items"])
    world = worlds.make("ratings", users=400, items=120, per_user=30, random_rows=1200)
    if feedback == "ratings":
        return world.log()
    tables, liked = world.tables, pl.col("rating") >= 3
    return read(
        tables["log"].filter(liked).select("user", "item"),
        random=tables["random"].with_columns(liked),
        users=tables["users"],
        items=tables["items"],
        social=tables["social"],
    )


def _some_pairs(log: Log) -> pl.DataFrame:
    return log.to_frame().select("user", "item").head(300)


def _scores(model: Model, pairs: Source) -> np.ndarray:
    return model.score(pairs)["score"].to_numpy()


def _is_on_scale(model: Model, log: Log) -> bool:
    scores, (low, high) = _scores(model, _some_pairs(log)), log.scale
    is_free = model.about.order_only or log.schema.has_only_positives
    return bool(np.isfinite(scores).all() and (is_free or (low <= scores.min() and scores.max() <= high)))


def _is_independent(model: Model, log: Log) -> bool:
    pairs = _some_pairs(log)
    scores = _scores(model, pairs)
    return _close(_scores(model, pairs.reverse()), scores[::-1]) and _close(
        _scores(model, pairs.head(2)), scores[:2]
    )


def _lists_are_best(model: Model, log: Log) -> bool:
    rows = pl.concat(log.to_frame(part).select("user", "item", "outcome") for part in (log.rows, log.random))
    seen = rows.filter(pl.col("outcome") > 0) if log.schema.has_impressions else rows
    for user in USERS:
        unseen = sorted(set(log.items.ids) - set(seen.filter(user=user)["item"]))
        best = np.sort(_scores(model, {"user": [user] * len(unseen), "item": unseen}))[::-1]
        is_whole = sorted(model.recommend([user], k=10_000)["item"]) == unseen
        if not (is_whole and _close(model.recommend([user], k=5)["score"].to_numpy(), best[:5])):
            return False
    return True


def _has_fallbacks(model: Model) -> bool:
    scores = model.score({"user": ["0", STRANGER, "0"], "item": ["1", "1", UNHEARD_OF]})
    is_marked = scores["fallback"].to_list() == [False, True, True]
    return is_marked and bool(scores["score"].is_finite().all()) and len(model.recommend(STRANGER, k=3)) == 3


def _takes_histories(model: Model) -> bool:
    for history in (HISTORY, HISTORY[::-1]):
        for user in (None, USERS[0]):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", DataWarning)  # a method need not use a history
                listed = model.recommend(user, k=3, history=history)
            if len(listed) < 3 or set(listed["item"]) & set(history) or not listed["score"].is_finite().all():
                return False
    return True


def _needs_only_history(scorer: Scorer) -> bool:
    if isinstance(scorer, Wrapper):
        return all(map(_needs_only_history, scorer.scorers()))
    return (scorer.inner if isinstance(scorer, QueryByQuery) else scorer).needs_only_history


def _visitors_are_as_users(model: Model) -> bool:
    users = model.queries(model.users.encode(list(USERS)))
    visitors = visiting(model, np.full(len(users), -1, np.int32), users.histories.rows())
    return _close(model.answerer.score_table(visitors), model.answerer.score_table(users))


def _survives_saving(model: Model, log: Log, loading: dict[str, Any]) -> bool:
    with TemporaryDirectory() as folder:
        model.save(Path(folder, "model"))
        return _agree(model, load(Path(folder, "model"), **loading), log)


def _agree(one: Model, other: Model, log: Log) -> bool:
    return _close(*(_scores(model, _some_pairs(log)) for model in (one, other)))


def _close(one: np.ndarray, other: np.ndarray) -> bool:
    return one.shape == other.shape and bool(np.allclose(one, other, rtol=1e-4, atol=1e-6))

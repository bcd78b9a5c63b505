"""Recommendations for requests that arrive together are made in one pass over the items."""

from __future__ import annotations

import asyncio
import json
import secrets
from dataclasses import replace
from time import time
from typing import Any

import numpy as np

from evenhand.data.vocabulary import id_text
from evenhand.model.stored_histories import outcome_of_a_pick
from evenhand.serve.metrics import Metrics
from evenhand.serve.models import ServedModel
from evenhand.serve.schemas import MOST_IDS, Wanted
from evenhand.serve.store import Shown, Store
from evenhand.serve.visits import Visit, queries_of

Answer = dict[str, Any]
Batch = list[tuple[Wanted, asyncio.Future[Answer]]]
NOBODY = "\0"  # the id of a visitor who has none


class ListBatcher:
    def __init__(self, store: Store, metrics: Metrics) -> None:
        self.store, self.metrics = store, metrics
        self._waiting: dict[tuple[ServedModel, int, str], Batch] = {}
        self._running: set[asyncio.Task[None]] = set()  # the loop itself holds a task only weakly

    def recommend(self, served: ServedModel, wanted: Wanted) -> asyncio.Future[Answer]:
        if wanted.candidates and not wanted.include_seen:  # a visit holds only items that the model knows
            had = [*wanted.exclude, *wanted.history, *served.clicks(wanted.user)]
            wanted = wanted.model_copy(update={"exclude": had[:MOST_IDS]})
        loop, key = asyncio.get_running_loop(), (served, wanted.k, wanted.shared_options())
        if key not in self._waiting:
            # It starts after the requests that are already in hand, with no wait for more.
            self._running.add(task := loop.create_task(self._answer(key)))
            task.add_done_callback(self._running.discard)
        self._waiting.setdefault(key, []).append((wanted, done := loop.create_future()))
        return done

    async def _answer(self, key: tuple[ServedModel, int, str]) -> None:
        (served, _, options), batch = key, self._waiting.pop(key)
        asked = [wanted for wanted, _ in batch]
        try:
            if served.model.scorer.is_fast:
                results: list[Any] = answers(served, asked, options)
            else:  # it would hold up the other requests
                results = await asyncio.to_thread(answers, served, asked, options)
            if served.plain.explore:
                await self.store.show(*_logged(served, asked, results))
            self.metrics.count([slot for answer in results for slot in answer["items"]])
        except Exception as error:  # or these requests would wait for ever
            results = [error] * len(batch)
        for (_, done), result in zip(batch, results, strict=True):
            if not done.cancelled():
                done.set_exception(result) if isinstance(result, Exception) else done.set_result(result)


def _logged(served: ServedModel, asked: list[Wanted], results: list[Answer]) -> Shown:
    """The store's rows for these lists, each of which gets its id here."""
    now, schema, shown = time(), served.model.schema, Shown([], [])
    start, secret = f"L{int(now * 1000):x}", secrets.token_hex(8 * len(asked))
    for number, (wanted, answer) in enumerate(zip(asked, results, strict=True)):
        answer["list"] = name = start + secret[16 * number : 16 * number + 16]
        user = id_text(wanted.user) if wanted.user is not None and schema.has_users else ""
        rows = [
            (name, str(s["item"]), user, s["rank"], s["propensity"], 1 * s["random"], now)
            for s in answer["items"]
        ]
        shown.rows.extend(rows)
        if wanted.context or wanted.candidates:
            given = {id_text(row["item"]): row for row in reversed(wanted.candidate_rows())}
            for _, item, *_ in rows:
                values = given.get(item, {}) | wanted.context
                if own := {key: value for key, value in values.items() if key in schema.features}:
                    shown.features.append((name, item, json.dumps(own)))
    return shown


def answers(served: ServedModel, batch: list[Wanted], options: str) -> list[Answer]:
    """The requests have the same k and the same shared options."""
    served.activities.catch_up()
    request = served.request(options) if options else served.plain
    users = [NOBODY if wanted.user is None else wanted.user for wanted in batch]
    model = request.model
    queries = queries_of(model, model.user_codes(users), _visits(served, batch))
    found = replace(request, k=batch[0].k).found(users, queries)
    items = found["code"].tolist()
    cold = model.is_fallback(queries.take(found["row"]), found["code"]).tolist()
    if request.candidates is not None and request.is_listed:  # they may be new to the model
        ids = request.candidates.items.gather(found["entry"]).to_list()
    elif request.model is not served.model:
        ids = model.items.decode(found["code"]).to_list()
    else:
        ids = [served.item_ids[item] for item in items]
    results: list[Answer] = [{"user": wanted.user, "items": []} for wanted in batch]
    slots = []
    for row, item, score, fallback in zip(
        found["row"].tolist(), ids, found["score"].tolist(), cold, strict=True
    ):
        own = results[row]["items"]
        own.append(slot := {"item": item, "rank": len(own) + 1, "score": score, "fallback": fallback})
        slots.append(slot)
    extras: dict[str, list[Any]] = {
        name: found[name].tolist() for name in ("propensity", "random") if name in found
    }
    if titles := served.titles:
        extras["title"] = [titles[item] if 0 <= item < len(titles) else None for item in items]
    for name, values in extras.items():
        for slot, value in zip(slots, values, strict=True):
            slot[name] = value
    return results


def _visits(served: ServedModel, batch: list[Wanted]) -> list[Visit]:
    visits, model = [served.visit(wanted.user) for wanted in batch], served.model
    named = [item for wanted in batch for item in (*wanted.history, *wanted.exclude)]
    if not named:
        return visits
    codes, pick, start = model.items.encode(named).tolist(), outcome_of_a_pick(model.schema), 0
    for number, wanted in enumerate(batch):
        for items, outcome in ((wanted.history, pick), (wanted.exclude, np.nan)):
            if items:
                visits[number] = visits[number].plus(codes[start : start + len(items)], outcome)
                start += len(items)
    return visits

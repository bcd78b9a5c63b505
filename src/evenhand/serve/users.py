"""The routes for single users and items."""

import asyncio
from typing import Any

import numpy as np
import polars as pl
from fastapi import APIRouter, HTTPException, Request, Response
from pydantic_core import to_json

from evenhand.data.vocabulary import id_text
from evenhand.model.candidates import columns_of
from evenhand.model.newcomers import with_items_in
from evenhand.serve.lists import NOBODY, ListBatcher
from evenhand.serve.metrics import SLOTS, Metrics
from evenhand.serve.models import ModelHolder, ServedModel, check_features
from evenhand.serve.scales import Scale
from evenhand.serve.schemas import Click, Guest, Json, Likes, Listed, Pair, ScoredPairs, Wanted
from evenhand.serve.store import Store
from evenhand.serve.visits import queries_of


def json_response(content: Any, status: int = 200) -> Response:
    return Response(to_json(content), status, media_type="application/json")


def add_user_routes(routes: APIRouter, holder: ModelHolder, store: Store, metrics: Metrics) -> None:
    batcher = ListBatcher(store, metrics)
    # The route reads its own body, so its schema is put in by hand. `Guest` brings `Candidate` into the document.
    schema = Wanted.model_json_schema(ref_template="#/components/schemas/{model}")
    del schema["$defs"]
    wanted = {"required": True, "content": {"application/json": {"schema": schema}}}

    @routes.post("/recommend", response_model=Listed, openapi_extra={"requestBody": wanted})
    async def recommend(request: Request) -> Response:
        """A user's best items. An unknown user gets a fallback list."""
        body = Wanted.model_validate_json(await request.body())  # in one step, as this route is the busy one
        return json_response(await batcher.recommend(holder.served(), body))

    @routes.post("/score")
    def score(body: ScoredPairs) -> Json:
        """Scores for pairs, in the order given. A pair's other fields are features."""
        return {"scores": _scores(holder.served(), body.pairs)}

    @routes.post("/similar")
    def similar(body: Likes) -> Json:
        """The items that are most like this one."""
        model = holder.served().model
        found = model.similar([body.item], body.k).select("rank", "similarity", item="similar")
        titles = model.titles(found["item"])
        return {
            "item": body.item,
            "items": (found if titles is None else found.with_columns(titles)).to_dicts(),
        }

    @routes.post("/fold-in", response_model=Listed)
    async def fold_in(body: Guest) -> Response:
        """Add a new user from a few ratings, and give their list. They are kept, also for later models."""
        user, given = id_text(body.user), {id_text(one.item): one.rating for one in body.ratings}
        served = (
            holder.served()
        )  # The ratings are on this model's scale, even if another is swapped in meanwhile.
        ratings = pl.DataFrame({"user": user, "item": list(given), "rating": list(given.values())})
        outcomes = await asyncio.to_thread(served.read_guest, user, ratings)
        await store.rate(
            [(user, *pair) for pair in zip(given, outcomes, strict=True)], Scale.of(served.model)
        )
        return json_response(await batcher.recommend(holder.served(), body))

    @routes.post("/feedback")
    async def feedback(body: Click) -> Json:
        """A click. The item leaves the user's next list and informs it. A retry counts once."""
        if body.list is None:
            await store.pick(id_text(body.user), id_text(body.item), body.click)
        elif not (slot := await store.click(body.list, id_text(body.item), body.click)):
            raise HTTPException(
                404,
                "No such list holds that item. Lists are logged only with --explore, and kept until collect --prune.",
            )
        elif slot.is_news and body.click:
            metrics.clicks[SLOTS[slot.random]] += 1
        return {"recorded": True}


def _scores(served: ServedModel, pairs: list[Pair]) -> list[Json]:
    served.activities.catch_up()
    check_features(served.model, pairs)
    named = [NOBODY if pair.user is None else id_text(pair.user) for pair in pairs]
    users = {user: number for number, user in enumerate(dict.fromkeys(named))}
    table = served.model.read_pairs(
        columns_of([dict(pair) | {"user": "anyone"} for pair in pairs]), "the pairs"
    )
    model = with_items_in(served.model, table)
    askers = queries_of(model, model.user_codes(list(users)), [served.visit(user) for user in users])
    queries = askers.take(np.array([users[name] for name in named]))
    item = model.items.encode(table["item"])
    scores = model.answerer.score_pairs(
        queries.with_context(table.context(model.schema.features)), item
    ).tolist()
    return [
        {"user": pair.user, "item": pair.item, "score": score, "fallback": fallback}
        for pair, score, fallback in zip(
            pairs, scores, model.is_fallback(queries, item).tolist(), strict=True
        )
    ]

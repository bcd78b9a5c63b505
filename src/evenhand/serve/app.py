"""The application: its routes for single users, its page, and its life cycle."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

import polars as pl
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, generate_latest
from pydantic import ValidationError
from pydantic_core import to_json

from evenhand import __version__
from evenhand.data.vocabulary import id_text
from evenhand.errors import InputError
from evenhand.io.database import StorageError
from evenhand.serve.groups import group_routes
from evenhand.serve.guard import Guard
from evenhand.serve.lists import ListBatcher
from evenhand.serve.models import ModelHolder, ServedModel
from evenhand.serve.scales import Scale
from evenhand.serve.schemas import Click, Guest, Json, Listed, ScoredPairs, Wanted
from evenhand.serve.store import Store

POLL_SECONDS = 0.5
PAGE_POLICY = "default-src 'self'; img-src data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"


def create_app(
    model: Path | None,
    store: Path,
    ledger: Path,
    *,
    explore: float = 0.0,
    token: str | None = None,
    seed: int | None = None,
) -> FastAPI:
    kept, registry = Store(store), CollectorRegistry()
    holder = ModelHolder(model, kept, {"explore": explore, "seed": seed})
    reloads = Counter(
        "evenhand_model_reloads", "Changes of the model's folder.", ["result"], registry=registry
    )

    async def watch() -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if await asyncio.to_thread(holder.refresh):
                reloads.labels("failed" if holder.error else "loaded").inc()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        watcher = asyncio.create_task(watch())
        yield
        watcher.cancel()
        kept.close()

    # The interactive docs load scripts from a CDN, so only the schema itself is served.
    app = FastAPI(title="Evenhand", version=__version__, lifespan=lifespan, docs_url=None, redoc_url=None)
    app.add_middleware(Guard, token=token, registry=registry)
    for kind in (InputError, OSError, RequestValidationError, ValidationError):
        app.add_exception_handler(kind, _refused)

    @app.get("/health")
    async def health() -> Json:
        return {"status": "ok", "model": holder.current is not None, "warning": holder.error or None}

    _add_user_routes(app, holder, kept)

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    app.include_router(group_routes(holder, ledger))
    _add_page(app)
    return app


def _add_user_routes(app: FastAPI, holder: ModelHolder, store: Store) -> None:
    batcher = ListBatcher(store)

    def served() -> ServedModel:
        if holder.current is None:
            raise HTTPException(409, "No model is being served. Start with: evenhand serve MODEL")
        return holder.current

    wanted = {"required": True, "content": {"application/json": {"schema": Wanted.model_json_schema()}}}

    @app.post("/recommend", response_model=Listed, openapi_extra={"requestBody": wanted})
    async def recommend(request: Request) -> Response:
        """A user's best items. An unknown user gets a fallback list."""
        body = Wanted.model_validate_json(await request.body())  # in one step, as this route is the busy one
        return _json(await batcher.recommend(served(), body.user, body.k))

    @app.post("/score")
    def score(body: ScoredPairs) -> Json:
        """Scores for pairs, in the order given."""
        current, scores = served(), [dict(pair) for pair in body.pairs]
        sources = [current.serving(pair.user) for pair in body.pairs]
        for source in set(sources):
            own = [row for row, serving in zip(scores, sources, strict=True) if serving is source]
            scored = source.model.score(
                {role: [id_text(row[role]) for row in own] for role in ("user", "item")}
            )
            for row, result in zip(own, scored.select("score", "fallback").to_dicts(), strict=True):
                row |= result
        return {"scores": scores}

    @app.post("/fold-in", response_model=Listed)
    async def fold_in(body: Guest) -> Response:
        """Add a new user from a few ratings, and give their list. They are kept, also for later models."""
        rows = list(
            {id_text(r.item): (id_text(body.user), id_text(r.item), r.rating) for r in body.ratings}.values()
        )
        current = served()  # The ratings are on this model's scale, even if another is swapped in meanwhile.
        ratings = pl.DataFrame(rows, {"user": str, "item": str, "rating": float}, orient="row")
        outcomes = await asyncio.to_thread(current.read_guest, body.user, ratings)
        rows = [(user, item, outcome) for (user, item, _), outcome in zip(rows, outcomes, strict=True)]
        await store.rate(rows, Scale.of(current.model))
        await asyncio.to_thread(holder.refresh_guests)
        return _json(await batcher.recommend(served(), body.user, body.k))

    @app.post("/feedback")
    async def feedback(body: Click) -> Json:
        """A click on an item of an explored list. A retry counts once."""
        if not store.path.exists() or not await store.click(body.list, id_text(body.item), body.click):
            raise HTTPException(404, "No such list holds that item. Lists are logged only with --explore.")
        return {"recorded": True}


def _add_page(app: FastAPI) -> None:
    pages = files("evenhand.pages")
    parts = {
        "/": ("text/html", ["group/page.html"]),
        "/page.js": ("text/javascript", ["group/page.js"]),
        "/page.css": ("text/css", ["templates/base.css", "group/page.css"]),
    }
    content = {
        path: b"".join(pages.joinpath(name).read_bytes() for name in names)
        for path, (_, names) in parts.items()
    }

    async def page(request: Request) -> Response:
        path = request.scope["route"].path
        return Response(
            content[path], media_type=parts[path][0], headers={"content-security-policy": PAGE_POLICY}
        )

    for path in parts:
        app.add_api_route(path, page, include_in_schema=False)


def _json(content: Any, status: int = 200) -> Response:
    return Response(to_json(content), status, media_type="application/json")


async def _refused(_: Request, error: Exception) -> Response:
    """The input is never echoed whole: it may be large, or not even valid text."""
    if isinstance(error, StorageError | OSError):
        return _json({"detail": "The service could not write to its disk. Nothing was recorded."}, 503)
    detail = str(error)
    if isinstance(error, RequestValidationError | ValidationError):
        detail = "; ".join(
            f"{'.'.join(map(str, fault['loc'])) or 'body'}: {fault['msg']}" for fault in error.errors()[:5]
        )
    return _json({"detail": detail.encode(errors="replace").decode()[:1000]}, 422)

"""The application: its health, its page, and its life cycle."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib.resources import files
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from pydantic import ValidationError

from evenhand import __version__
from evenhand.errors import InputError
from evenhand.io.database import StorageError
from evenhand.serve.activity import Activities
from evenhand.serve.forgetting import forgetting_routes
from evenhand.serve.groups.linked import linked_group_routes
from evenhand.serve.groups.named import named_group_routes
from evenhand.serve.guard import Guard
from evenhand.serve.metrics import Metrics
from evenhand.serve.models import ModelHolder
from evenhand.serve.retention import learned_clicks
from evenhand.serve.store import Store
from evenhand.serve.users import add_user_routes, json_response

POLL_SECONDS = 0.5
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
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
    kept, activities, registry = Store(store), Activities(store), CollectorRegistry()
    holder = ModelHolder(model, activities, {"explore": explore, "seed": seed})
    registry.register(counts := Metrics(holder))

    loading = asyncio.Lock()  # so that a second caller waits for the model that the first is loading

    async def catch_up() -> None:
        async with loading:
            if await asyncio.to_thread(holder.refresh):
                counts.reloads["failed" if holder.error else "loaded"] += 1
        # An idle process must also drop whom another has forgotten. Requests report a store that is at fault.
        with suppress(InputError, OSError):
            await asyncio.to_thread(activities.catch_up)

    async def delete_learned_clicks() -> None:
        with suppress(InputError, OSError):  # they wait for the next model
            if numbers := await asyncio.to_thread(learned_clicks, kept.path, holder.served().model):
                await kept.delete_clicks(numbers)

    async def watch() -> None:
        tidied = None  # when the last model whose clicks were deleted was saved
        while True:
            await asyncio.sleep(POLL_SECONDS)
            await kept.recover()
            await catch_up()
            if holder.current and holder.current.saved_at != tidied:
                tidied = holder.current.saved_at
                await delete_learned_clicks()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        watcher = asyncio.create_task(watch())
        yield
        watcher.cancel()
        activities.close()
        kept.close()

    # The interactive docs load scripts from a CDN, so only the schema itself is served.
    app = FastAPI(title="Evenhand", version=__version__, lifespan=lifespan, docs_url=None, redoc_url=None)
    app.add_middleware(Guard, token=token, registry=registry)
    for kind in (InputError, OSError, RequestValidationError, ValidationError):
        app.add_exception_handler(kind, _refused)

    @app.get("/health")
    async def health() -> Response:
        """The status is 503 if the store could not keep a write."""
        fault = kept.fault()
        status = "failing" if fault else "ok"
        content = {
            "status": status,
            "model": holder.current is not None,
            "warning": fault or holder.error or None,
        }
        return json_response(content, 503 if fault else 200)

    add_user_routes(app.router, holder, kept, counts)

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    app.include_router(forgetting_routes(holder, kept.path, ledger, catch_up))
    app.include_router(named_group_routes(holder, ledger))
    app.include_router(linked_group_routes(holder, ledger))
    _add_page(app)
    return app


def _add_page(app: FastAPI) -> None:
    folder = Path(str(files("evenhand.pages")))
    own = [
        folder / "templates/base.css",
        *(file for file in (folder / "group").rglob("*") if file.suffix in _TYPES),
    ]
    content = {
        "/" if file.suffix == ".html" else f"/page/{file.name}": (file.read_bytes(), file.suffix)
        for file in own
    }

    async def page(request: Request) -> Response:
        body, ending = content[request.scope["route"].path]
        headers = {"content-security-policy": PAGE_POLICY, "cache-control": "no-cache"}
        return Response(body, media_type=_TYPES[ending], headers=headers)

    for path in content:
        app.add_api_route(path, page, include_in_schema=False)


async def _refused(_: Request, error: Exception) -> Response:
    """The input is never echoed whole: it may be large, or not even valid text."""
    if isinstance(error, StorageError | OSError):
        return json_response(
            {"detail": "The service could not write to its disk. Nothing was recorded."}, 503
        )
    detail = str(error)
    if isinstance(error, RequestValidationError | ValidationError):
        detail = "; ".join(
            f"{'.'.join(map(str, fault['loc'])) or 'body'}: {fault['msg']}" for fault in error.errors()[:5]
        )
    return json_response({"detail": detail.encode(errors="replace").decode()[:1000]}, 422)

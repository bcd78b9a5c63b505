"""The route that forgets a user."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from fastapi import APIRouter, Response
from starlette.convertors import PathConvertor, register_url_convertor

from evenhand.model.model import Model
from evenhand.serve import erasing
from evenhand.serve.models import ModelHolder
from evenhand.serve.users import json_response


class _WholeId(PathConvertor):
    """The plain one drops a line break at the end, and so would forget somebody else."""

    regex = "(?s:.+)"


register_url_convertor("whole_id", _WholeId())


def forgetting_routes(
    holder: ModelHolder, store: Path, ledger: Path, catch_up: Callable[[], Awaitable[None]]
) -> APIRouter:
    """`catch_up` returns once this process has taken in what is now in the model's folder and the store."""
    routes = APIRouter()
    one_at_a_time = asyncio.Lock()  # or waiting requests would take up the threads that others need

    @routes.delete("/users/{user:whole_id}")
    async def forget(user: str) -> Response:
        """Forget a user in the model and the store. The status is 503 if either could not be completed."""
        erasing.check_ids([user])
        receipt = erasing.Receipt()
        async with one_at_a_time:
            # The store comes last, so that it also loses what was logged while the model was being fitted.
            if holder.path is not None:
                await asyncio.to_thread(erasing.forget_in_model, receipt, holder.path, [user], [])
            await asyncio.to_thread(erasing.forget_in_store, receipt, store, [user], [])
            await asyncio.to_thread(erasing.look_in_ledger, receipt, ledger, [user])
            await catch_up()
        if receipt.model and _knows(holder.served().model, user):
            receipt.failures.append(
                "The model's folder has forgotten the user, but could not be loaded. Restart the service."
            )
        if not receipt.failures:
            return json_response(receipt.to_dict())
        return json_response({"detail": _detail(receipt)} | receipt.to_dict(), 503)

    return routes


def _knows(model: Model, user: str) -> bool:
    return model.schema.has_users and bool(model.users.encode([user])[0] >= 0)


def _detail(receipt: erasing.Receipt) -> str:
    sentences = list(receipt.failures)
    if receipt.model:
        sentences.append("The user is not in the model's folder.")
    if receipt.store:
        sentences.append("The user is not in the store.")
    return " ".join([*sentences, "It is safe to send this request again."])

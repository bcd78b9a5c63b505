from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from evenhand.cli import options as o
from evenhand.cli.serve import LEDGER, STORE
from evenhand.cli.terminal import say, show_json
from evenhand.errors import InputError, counted, listing

if TYPE_CHECKING:
    from evenhand.model.forgetting import Forgotten
    from evenhand.serve.erasing import Erased, Receipt


def forget(
    model: Annotated[
        Path | None, Argument(metavar="[MODEL]", help="With none, only the store forgets.")
    ] = None,
    user: Annotated[list[str] | None, Option(metavar="ID", help="A user to forget. Repeatable.")] = None,
    item: Annotated[list[str] | None, Option(metavar="ID", help="An item to forget. Repeatable.")] = None,
    store: Annotated[
        Path | None, Option(metavar="FILE", help=f"The service's file. By default {STORE}, if it is here.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Delete users or items from a model and from the service's store."""
    from evenhand.serve import erasing

    users = list(dict.fromkeys(user or ()))
    items = list(dict.fromkeys(item or ()))
    if not users and not items:
        raise InputError("Say what to forget, with --user ID or --item ID.")
    erasing.check_ids([*users, *items])
    store = _store_to_use(store)
    if model is None and store is None:
        raise InputError(f"There is no {STORE} in this folder. Name a model, or a store with --store.")

    receipt = erasing.Receipt()
    if model is not None:
        erasing.forget_in_model(receipt, model, users, items)
    if store is None:
        receipt.not_reached.append("A service's store, as none is in this folder. Name it with --store.")
    else:
        erasing.forget_in_store(receipt, store, users, items)
    erasing.look_in_ledger(receipt, (store or STORE).with_name(LEDGER.name), users)

    not_found = _not_found(receipt, users, items)
    if as_json:
        show_json(receipt.to_dict() | {"not_found": not_found})
    else:
        _show(receipt, model, store, not_found)
    if receipt.failures:
        raise InputError(" ".join(receipt.failures))


def _store_to_use(given: Path | None) -> Path | None:
    """Like serve and collect, it takes the working folder's store, or the user would stay there unnoticed."""
    from evenhand.serve.store import FORMAT

    if given is None:
        return STORE if STORE.exists() else None
    path = given.expanduser()
    if not path.is_file():
        raise InputError(f"There is no store {given}. Check the path after --store.")
    FORMAT.query(path, "SELECT 1")  # any other file is refused before the model is changed
    return path


def _not_found(receipt: Receipt, users: list[str], items: list[str]) -> dict[str, list[str]]:
    if receipt.failures:  # they may be in the place that failed
        return {"users": [], "items": []}
    places = [place for place in (receipt.model, receipt.store) if place]
    found_users = {one for place in places for one in place.users}
    found_items = {one for place in places for one in place.items}
    return {
        "users": [one for one in users if one not in found_users],
        "items": [one for one in items if one not in found_items],
    }


def _show(receipt: Receipt, model: Path | None, store: Path | None, not_found: dict[str, list[str]]) -> None:
    if receipt.model:
        say(_removed(receipt.model, f"the model {model}"))
        if receipt.model.refitted:
            say("The model was fitted again without them.")
        for note in receipt.model.notes:
            say(note)
    if receipt.store:
        say(_removed(receipt.store, f"the store {store}"))
    if missing := _named(not_found["users"], not_found["items"]):
        say(f"Found nowhere: {missing}. An id must be spelt as in the log.")
    say("\nNot reached:")
    for place in receipt.not_reached:
        say(f"- {place}")


def _removed(done: Forgotten | Erased, place: str) -> str:
    if named := _named(list(done.users), list(done.items)):
        return f"Removed {named} from {place}: {counted(done.rows, 'row')}."
    return f"There was nothing to remove from {place}."


def _named(users: list[str], items: list[str]) -> str:
    parts = []
    for noun, ids in (("user", users), ("item", items)):
        if ids:
            plural = "s" if len(ids) > 1 else ""
            parts.append(f"the {noun}{plural} {listing(map(repr, ids))}")
    return " and ".join(parts)

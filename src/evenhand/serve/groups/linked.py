"""The routes behind the page. A group's key opens that group, and needs no token."""

from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, Request
from pydantic import Field

from evenhand.group import Ledger
from evenhand.scoring.capabilities import FoldsIn
from evenhand.serve.groups import lasting
from evenhand.serve.groups.changes import AddMember, Change, Name, Scene
from evenhand.serve.groups.named import Search
from evenhand.serve.groups.planning import NoListYet, plan_of
from evenhand.serve.models import ModelHolder
from evenhand.serve.schemas import MOST_MEMBERS, Body, Json

SHOWN_OUTINGS = 50


class NewGroup(Body):
    title: Name
    members: list[Name] = Field(default=[], max_length=MOST_MEMBERS)
    carry_over: Name | None = Field(
        default=None, description="A name in the ledger, whose outings are copied."
    )


def linked_group_routes(holder: ModelHolder, ledger: Path) -> APIRouter:
    routes = APIRouter(prefix="/groups", tags=["lasting groups"])

    def scene_of(key: str, request: Request) -> Scene:
        book = Ledger(ledger, key)
        return Scene(lasting.read(book), book, holder.current, request.state.is_trusted)

    Opened = Annotated[Scene, Depends(scene_of)]

    @routes.post("")
    def create(body: NewGroup) -> Json:
        """Start a group. Its page is at /#KEY."""
        scene = Scene(
            lasting.LastingGroup(title=body.title), Ledger(ledger, ""), holder.current, is_trusted=True
        )
        for name in body.members:
            AddMember(kind="add-member", member=name).apply(scene)
        return {"key": lasting.create(ledger, scene.group, body.carry_over).name}

    @routes.get("/{key}")
    def show(scene: Opened) -> Json:
        """The members, options, scores, vetoes and outings."""
        return _shown(scene)

    @routes.post("/{key}")
    def change(scene: Opened, body: Change) -> Json:
        """Make one change, and show the group."""
        with lasting.changing(scene.book) as (group, book):
            body.apply(changed := Scene(group, book, scene.served, scene.is_trusted))
            return _shown(changed)

    @routes.get("/{key}/plan")
    def list_of(scene: Opened) -> Json:
        """The list as it stands. A choice names its `plan`."""
        basis = scene.basis  # first, so that a change meanwhile makes it stale
        try:
            return plan_of(scene.group, scene.book, scene.served).to_dict() | {"plan": basis}
        except NoListYet as advice:
            return {"plan": basis, "items": [], "advice": str(advice)}

    @routes.get("/{key}/items")
    def items(scene: Opened, q: Search = "") -> Json:
        """The items whose titles match `q` best, for a guest to rate."""
        return {"items": [] if scene.served is None else scene.served.search.find(q)}

    return routes


def _shown(scene: Scene) -> Json:
    group, served = scene.group, scene.served
    status = scene.book.status(group.present)
    # These are lists, since JavaScript puts an object's keys in another order if they look like numbers.
    return group.model_dump(include={"title", "round", "revision"}) | {
        "plan": scene.basis,
        "has_model": served is not None and served.model.schema.has_users,
        "own_options": group.source(served) is None,
        "guests_can_rate": served is not None and served.model.scorer.offers(FoldsIn),
        "is_trusted": scene.is_trusted,
        "members": [
            member.model_dump(exclude={"ratings"})
            | {"name": name, "ratings": [{"item": item, **dict(one)} for item, one in member.ratings.items()]}
            for name, member in group.members.items()
        ],
        "options": [{"name": name, "scores": list(scores.items())} for name, scores in group.options.items()],
        "vetoes": [{"item": item, "title": title} for item, title in group.vetoes.items()],
        "outings": scene.book.outings()[::-1][:SHOWN_OUTINGS],
        "shares": [member for member in status["members"] if member["user"] in group.members],
        "outlook": status["outlook"],
    }

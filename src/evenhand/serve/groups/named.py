"""Routes for programs, which name a group and its members in each request."""

from pathlib import Path
from typing import Annotated

import polars as pl
from fastapi import APIRouter, HTTPException, Query

from evenhand.data.titles import SUGGESTIONS
from evenhand.data.vocabulary import id_text
from evenhand.errors import InputError
from evenhand.group import Ledger, plan
from evenhand.scoring.capabilities import FoldsIn
from evenhand.serve.models import ModelHolder
from evenhand.serve.schemas import Choice, Group, Json, Survey, Text

Search = Annotated[str, Query(max_length=200)]


def named_group_routes(holder: ModelHolder, ledger: Path) -> APIRouter:
    routes = APIRouter(tags=["groups"])

    @routes.post("/group")
    def group(body: Group) -> Json:
        """Plan a list. It changes no turns; recording a choice does."""
        served, names, ratings = holder.current, list(map(id_text, body.members)), None
        had: list[str] = []
        if body.scores is not None:
            cells = [
                (member, option, scores.get(member))
                for option, scores in body.scores.items()
                for member in names
            ]
            source = pl.DataFrame(cells, {"user": str, "item": str, "score": float}, orient="row")
        elif served is None:
            raise InputError("No model is being served, so the group must send its own options and scores.")
        else:
            rated = served.guest_ratings(names)
            ratings = rated.drop_nans("rating").rename({"rating": "outcome"})  # the model may hold no ratings
            # Folding in leaves out only what the model counts as seen, which a dislike may not be.
            had = rated["item"].to_list()
        book = Ledger(ledger, body.name) if body.name else None
        made = plan(
            source if served is None or body.scores is not None else served.model,
            body.k,
            members=body.members,
            rule=body.rule,
            veto=body.veto,
            exclude=had,
            scale="scores",
            weights=body.weights,
            ratings=ratings if ratings is not None and len(ratings) else None,
            ledger=book,
        )
        if book:
            book.hold(made)
        return made.to_dict() | ({"plan": made.offer.id} if book else {})

    @routes.post("/choice")
    def choice(body: Choice) -> Json:
        """Record what a named group chose from its last plan, and say who is waiting."""
        book = Ledger(ledger, body.name)
        if (offer := book.held()) is None:
            raise HTTPException(404, "That group has no plan. Ask /group for one, with its name.")
        if body.plan in (None, offer.id):
            outing = book.record(offer, body.item, token=body.token)
        elif not (outing := book.recorded(body.token, id_text(body.item)) or 0):
            raise HTTPException(409, "The group has a newer plan. Choose from that one.")
        return book.status() | {"outing": outing}

    @routes.post("/survey")
    def survey(body: Survey) -> Json:
        """A member's answers about an outing, by default their last."""
        book = Ledger(ledger, body.name)
        book.feedback(
            body.member,
            reaction=body.reaction,
            considered=body.considered,
            favoured=body.favoured,
            outing=body.outing,
        )
        return book.status()

    @routes.get("/ledger")
    def turns(name: Annotated[Text, Query()]) -> Json:
        """Who is waiting, and each member's figures."""
        return Ledger(ledger, name).status()

    @routes.get("/about")
    def about() -> Json:
        """The scale on which guests rate, if there is a model."""
        if (served := holder.current) is None:
            return {"model": None}
        facts = served.model.schema
        return {
            "model": {
                "scale": facts.scale,
                "feedback": facts.feedback,
                "folds_in": served.model.scorer.offers(FoldsIn),
            }
        }

    @routes.get("/users")
    def users(q: Search = "") -> Json:
        """A few user ids that start with `q`."""
        known = pl.Series([], dtype=pl.String) if holder.current is None else holder.current.model.users.text
        return {"users": known.filter(known.str.starts_with(q)).head(SUGGESTIONS).to_list()}

    @routes.get("/items")
    def items(q: Search = "") -> Json:
        """The items whose titles match `q` best, for a guest to rate."""
        return {"items": [] if holder.current is None else holder.current.search.find(q)}

    return routes

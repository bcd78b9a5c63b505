"""The bodies of requests and responses, with their limits."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictInt

MOST_K = 100
MOST_MEMBERS = 50
MOST_PAIRS = 1000
MOST_OPTIONS = 200

Text = Annotated[str, Field(min_length=1, max_length=200)]
Id = Text | Annotated[StrictInt, Field(gt=-(2**63), lt=2**63)]
K = Annotated[int, Field(ge=1, le=MOST_K)]
Number = Annotated[float, Field(ge=-1e9, le=1e9)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Wanted(Body):
    user: Id
    k: K = 10


class Pair(Body):
    user: Id
    item: Id


class ScoredPairs(Body):
    pairs: list[Pair] = Field(min_length=1, max_length=MOST_PAIRS)


class Rating(Body):
    item: Id
    rating: Number


class Guest(Wanted):
    ratings: list[Rating] = Field(min_length=1, max_length=MOST_PAIRS)


class Click(Body):
    list: Text
    item: Id
    click: bool = True


class Group(Body):
    members: list[Id] = Field(min_length=1, max_length=MOST_MEMBERS)
    k: K = 10
    rule: Text = "fair"
    veto: list[Id] = Field(default=[], max_length=MOST_PAIRS)
    weights: dict[Text, Number] = Field(default={}, max_length=MOST_MEMBERS)
    name: Text | None = Field(
        default=None, description="The group's name in the ledger, to carry turns over."
    )
    scores: dict[Text, Annotated[dict[Text, Number | None], Field(max_length=MOST_MEMBERS)]] | None = Field(
        default=None,
        max_length=MOST_OPTIONS,
        description="In place of the model: each option's score by member.",
    )


class Choice(Body):
    name: Text
    item: Id
    token: Text | None = Field(default=None, description="A retry with the same token is recorded once.")


class Survey(Body):
    name: Text
    member: Id
    reaction: Literal["liked", "not-for-me"] | None = None
    considered: bool | None = None
    favoured: Id | None = None


class Slot(BaseModel):
    item: str | int
    rank: int
    score: float
    fallback: bool
    title: str | None = None
    propensity: float | None = None
    random: bool | None = None


class Listed(BaseModel):
    user: str | int
    items: list[Slot]
    list: str | None = Field(default=None, description="With exploration: the id that feedback refers to.")


Json = dict[str, Any]

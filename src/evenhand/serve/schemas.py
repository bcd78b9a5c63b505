"""The bodies of requests and responses, with their limits."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictInt, model_validator

MOST_K = 100
MOST_MEMBERS = 50
MOST_PAIRS = 1000
MOST_OPTIONS = 200
MOST_IDS = 10_000
MOST_CONDITIONS = 20
MOST_TEXT = 10_000

Json = dict[str, Any]
Text = Annotated[str, Field(min_length=1, max_length=200)]
Id = Text | Annotated[StrictInt, Field(gt=-(2**63), lt=2**63)]
Serial = Annotated[int, Field(ge=0, lt=2**63)]
K = Annotated[int, Field(ge=1, le=MOST_K)]
Number = Annotated[float, Field(ge=-1e9, le=1e9)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


Value = StrictBool | StrictInt | float | Annotated[str, Field(max_length=MOST_TEXT)]
Feature = Value | list[Value] | None
Ids = Annotated[list[Id], Field(max_length=MOST_IDS, default_factory=list)]
Share = Annotated[float, Field(ge=0, le=1)]


class Candidate(Body, extra="allow"):
    """Any other fields are features."""

    __pydantic_extra__: dict[str, Feature]
    item: Id


class Options(Body):
    """Those of `Model.recommend`."""

    candidates: list[Id | Candidate] | None = Field(default=None, min_length=1, max_length=MOST_IDS)
    exclude: Ids
    where: dict[Text, Value | list[Value]] = Field(default_factory=dict, max_length=MOST_CONDITIONS)
    context: dict[Text, Feature] = Field(default_factory=dict)
    include_seen: bool = False
    popularity: Share | None = None
    floors: Share | dict[Text, Share] | None = None
    floors_by: Text | None = None

    def candidate_rows(self) -> list[Json]:
        return [dict(one) if isinstance(one, Candidate) else {"item": one} for one in self.candidates or ()]

    def given(self) -> Json:
        """As arguments of `Model.recommend`."""
        return self.model_dump(exclude_defaults=True)


class Wanted(Options):
    user: Id | None = None
    k: K = 10
    history: list[Id] = Field(
        default_factory=list, max_length=MOST_PAIRS, description="Just picked, oldest first."
    )

    def shared_options(self) -> str:
        """What requests must have in common to share a pass over the items, as JSON. Empty if that is nothing."""
        # Exclusions usually go with the user's own history. That holds no new items, and `include_seen` lifts it.
        names = self.model_fields_set & _OPTIONS - (
            set() if self.candidates or self.include_seen else {"exclude"}
        )
        return self.model_dump_json(include=names) if names else ""


_OPTIONS = set(Options.model_fields)


class Pair(Candidate):
    user: Id | None = None


class ScoredPairs(Body):
    pairs: list[Pair] = Field(min_length=1, max_length=MOST_PAIRS)


class Rating(Body):
    item: Id
    rating: Number


class Guest(Wanted):
    user: Id
    ratings: list[Rating] = Field(min_length=1, max_length=MOST_PAIRS)


class Click(Body):
    list: Text | None = Field(default=None, description="The id of a logged list.")
    user: Id | None = Field(default=None, description="In its place, for a click on anything else.")
    item: Id
    click: bool = True

    @model_validator(mode="after")
    def _says_whose(self) -> Self:
        if self.list is None and self.user is None:
            raise ValueError("give the list that held the item, or else the user")
        return self


class Likes(Body):
    item: Id
    k: K = 10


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
    plan: Text | None = Field(default=None, description="The plan's id, so that a stale choice is refused.")


class Survey(Body):
    name: Text
    member: Id
    reaction: Literal["liked", "not-for-me"] | None = None
    considered: bool | None = None
    favoured: Id | None = None
    outing: Serial | None = None


class Slot(BaseModel):
    item: str | int
    rank: int
    score: float
    fallback: bool
    title: str | None = None
    propensity: float | None = None
    random: bool | None = None


Slots = list[Slot]  # Inside `Listed`, Python 3.14 and later would take `list` for the field of that name.


class Listed(BaseModel):
    user: str | int | None
    items: Slots
    list: str | None = Field(default=None, description="With exploration: the id that feedback refers to.")

"""A named world for each bias, with that bias alone."""

from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Any

from evenhand.errors import InputError, unknown_name
from evenhand.worlds.clicks import clicks
from evenhand.worlds.ratings import ratings
from evenhand.worlds.world import World

WORLDS: dict[str, Callable[..., World]] = {
    "ratings": partial(ratings, selection=0.9, popularity=0.7),
    "selection": partial(ratings, selection=0.9),
    "popularity": partial(ratings, popularity=1.0),
    "conformity": partial(ratings, conformity=0.5),
    "unfairness": partial(ratings, unfairness=0.6),
    "social": partial(ratings, social=0.7, per_user=20),
    "position": partial(clicks, position=1.0),
    "exposure": partial(clicks, exposure=1.2),
    "habit": partial(clicks, habit=1.3),
    "clean-ratings": ratings,
    "clean-clicks": clicks,
}


def make(name: str, seed: int = 0, **dials: Any) -> World:
    """The named world. `dials` are the arguments of `ratings` or `clicks`."""
    if name not in WORLDS:
        raise unknown_name("world", name, WORLDS)
    known = [key for key in signature(WORLDS[name]).parameters if key != "seed"]
    for key in dials:
        if key not in known:
            raise unknown_name(f"setting of the {name} world named", key, known)
    for key, value in dials.items():
        whole = signature(WORLDS[name]).parameters[key].annotation is int
        most = (
            1
            if key in ("conformity", "unfairness", "social")
            else 10**7
            if whole or key == "per_user"
            else 10
        )
        if not isinstance(value, int if whole else int | float) or not 0 <= value <= most:
            raise InputError(f"{key} must be a {'whole ' * whole}number from 0 to {most:,}, not {value!r}.")
    return WORLDS[name](seed, **dials)

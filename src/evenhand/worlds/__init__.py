"""Simulated logs whose truth is known."""

from evenhand.worlds.catalogue import WORLDS, make
from evenhand.worlds.clicks import clicks
from evenhand.worlds.ratings import ratings
from evenhand.worlds.world import World

__all__ = ["WORLDS", "World", "clicks", "make", "ratings"]

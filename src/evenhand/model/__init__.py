"""The contract of a method and its scorer, and what every fitted model shares."""

from evenhand.model import capabilities

__all__ = ["capabilities"]

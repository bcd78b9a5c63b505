"""The contract of a scorer, and the scorers that are made of others."""

from evenhand.scoring import capabilities

__all__ = ["capabilities"]

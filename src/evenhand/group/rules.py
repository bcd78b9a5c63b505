"""The table of rules."""

from typing import Any

from pydantic import Field

from evenhand.arrays import Ints
from evenhand.errors import unknown_name
from evenhand.group import blend, classic
from evenhand.group.fair import fair_picks
from evenhand.group.rule import Occasion, Rule


class Fair(Rule):
    """Any n slots in a row hold a favourite of each of the n members who has one left. See `fair`."""

    aversion: float = Field(
        default=4.0, ge=0, le=50, description="0 is the average; high values approach max-min."
    )

    def pick(self, occasion: Occasion) -> Ints:
        return fair_picks(
            occasion.scores, occasion.scales, occasion.k, occasion.weights, self.aversion, occasion.waited
        )


RULES: dict[str, type[Rule]] = {
    "fair": Fair,
    "blend": blend.Blend,
    "cautious": blend.Cautious,
    "average": classic.Average,
    "normalised": classic.Normalised,
    "least-misery": classic.LeastMisery,
    "floor": classic.Floor,
    "turns": classic.Turns,
    "camps": classic.Camps,
    "gfar": classic.GFAR,
    "ep-fuzzda": classic.FuzzDA,
}


def rule_named(name: str, settings: dict[str, Any]) -> Rule:
    key = name.lower().replace("_", "-")
    if key not in RULES:
        raise unknown_name("rule", name, RULES)
    return RULES[key](**settings)

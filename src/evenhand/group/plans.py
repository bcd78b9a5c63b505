"""A group's list, with who it serves and why. Explanations are worked out when first asked for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from evenhand.arrays import Floats, Ints, Mask
from evenhand.data.audience import PUBLIC, Audience
from evenhand.display import Displayed
from evenhand.group import conflict
from evenhand.group.classic import Average
from evenhand.group.offer import Offer
from evenhand.group.preferences import Preferences
from evenhand.group.rule import Occasion, Rule
from evenhand.group.sentences import Sentences

MOSTLY_GUESSED = 0.3  # a member with a greater share of imputed scores is reported apart
MOST_OFFERED = 1000  # up to this many items, a ledger can tell a mistyped choice from a real one


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Displayed):
    preferences: Preferences
    occasion: Occasion
    picks: Ints
    rule: str
    chooser: Rule
    probe: int | None = None
    vetoes: Sequence[dict[str, Any]] = ()  # the item and title of each
    audience: Audience = PUBLIC  # who may read all the files that it was made from

    @property
    def items(self) -> list[Any]:
        """The ids, best first."""
        return [self.preferences.items.ids[item] for item in self.picks.tolist()]

    @cached_property
    def served(self) -> Mask:
        """Members × slots: whether the slot holds a favourite of the member."""
        return self.occasion.scales.favourites(self.occasion.scores[:, self.picks])

    @cached_property
    def satisfaction(self) -> Floats:
        return self.occasion.satisfaction(self.picks)

    @cached_property
    def under_average(self) -> Floats:
        """Each member's satisfaction if the plain average had chosen."""
        return self.occasion.satisfaction(Average().pick(self.occasion))

    @property
    def slots(self) -> list[dict[str, Any]]:
        """Each slot's item, whom it serves, everyone's score, and whose scores are imputed, and its reason."""
        ids, ratings = self.preferences.members.ids.to_list(), self.preferences.ratings
        scores = self.occasion.scores if ratings is None else ratings
        return [
            {
                "rank": slot + 1,
                **self._item(item),
                "serves": list(compress(ids, self._sentences.fans(item))),
                "scores": {
                    name: None if np.isnan(score) else score
                    for name, score in zip(self.preferences.names, scores[:, item].tolist(), strict=True)
                },
                "imputed": list(compress(ids, self._imputed[:, item])),
                "exploration": item == self.probe,
                "reason": self._sentences.of_item(item),
            }
            for slot, item in enumerate(self.picks.tolist())
        ]

    @property
    def members(self) -> list[dict[str, Any]]:
        """Each member's satisfaction (1 is their own best list), share of the group's, slots, wait and reason."""
        return [
            {
                "user": member,
                "satisfaction": float(self.satisfaction[row]),
                "share": float(self.satisfaction[row] / (self.satisfaction.sum() or 1)),
                "slots": (np.flatnonzero(self.served[row]) + 1).tolist(),
                "imputed_share": float(self._imputed[row].mean()),
                "weight": float(self.occasion.weights[row]),
                "waited": None if self.occasion.waited is None else int(self.occasion.waited[row]),
                "reason": self._sentences.of_member(row),
            }
            for row, member in enumerate(self.preferences.members.ids)
        ]

    @cached_property
    def camps(self) -> list[list[Any]]:
        ids = self.preferences.members.ids.to_list()
        return [[ids[member] for member in camp] for camp in conflict.camps(self.occasion.scores)]

    @property
    def options(self) -> list[dict[str, Any]]:
        """Three different items to talk over."""
        found = conflict.three_options(self.occasion.scores, self.occasion.scales, int(self.picks[0]))
        return [
            {"kind": kind, **self._item(item), "reason": self._sentences.of_item(item)}
            for kind, item in found
        ]

    @property
    def extra(self) -> dict[str, Any] | None:
        """An item off the list that would teach most about a newcomer."""
        return None if self.probe is None or self.probe in self.picks else self._item(self.probe)

    @cached_property
    def cost(self) -> dict[str, float]:
        """The mean and the worst-off member's satisfaction, here and under the plain average."""
        plain = self.under_average
        own = {"mean": self.satisfaction.mean(), "worst": self.satisfaction.min()}
        figures = own | {"average_mean": plain.mean(), "average_worst": plain.min()}
        return {name: float(value) for name, value in figures.items()}

    @cached_property
    def promise(self) -> str:
        """One of: kept; broken; lapsed (turns piled up as people came and went); not made (too short a list)."""
        occasion = self.occasion
        if occasion.waited is None and len(self.picks) < len(occasion.scores):
            return "not made"
        if not occasion.broken_promises(self.picks.tolist()):
            return "kept"
        return "lapsed" if self.rule == "fair" and occasion.waited is not None else "broken"

    @property
    def summary(self) -> list[str]:
        """The plan in a few sentences."""
        names, cost = np.array(self.preferences.names), self.cost
        lines = [
            self._sentences.of_promise(self.promise, self.rule),
            *self._sentences.of_turns(self.rule),
            f"Mean satisfaction is {cost['mean']:.0%} and the lowest is {cost['worst']:.0%}. The plain average "
            f"would give {cost['average_mean']:.0%} and {cost['average_worst']:.0%}.",
        ]
        if len(camps := self.camps) > 1:
            lines.append(f"Camps of like taste: {' | '.join(', '.join(map(str, camp)) for camp in camps)}.")
        if (guessed := self._imputed.mean(axis=1) > MOSTLY_GUESSED).any():
            lines.append(
                f"Over {MOSTLY_GUESSED:.0%} of the scores are guesses for: {', '.join(names[guessed])}."
            )
        if extra := self.extra:
            lines.append(f"To learn more about a newcomer, also try {extra['title']}.")
        return lines

    @property
    def offer(self) -> Offer:
        """What a ledger needs in order to record a choice."""
        preferences, text = self.preferences, self.preferences.items.text
        favourites = self.occasion.scales.favourites(self.occasion.scores)
        offered = np.arange(len(text)) if len(text) <= MOST_OFFERED else self.picks
        return Offer(
            favourites={
                name: None if liked.all() else text.filter(liked).to_list()
                for name, liked in zip(preferences.names, favourites, strict=True)
            },
            titles={text[int(item)]: preferences.title(int(item)) for item in offered},
            complete=len(text) <= MOST_OFFERED,
            guessed={
                name: text.gather(offered[own[offered]]).to_list()
                for name, own in zip(preferences.names, favourites & self._imputed, strict=True)
                if own.any()
            },
        )

    def to_dict(self) -> dict[str, Any]:
        parts = ("members", "camps", "options", "extra", "cost", "promise", "rule", "vetoes", "summary")
        return {"items": self.slots} | {name: getattr(self, name) for name in parts}

    def __repr__(self) -> str:
        slots = (f"{s['rank']:>3}. {s['title']}  ({', '.join(map(str, s['serves']))})" for s in self.slots)
        return "\n".join([*slots, *self.summary])

    @cached_property
    def _imputed(self) -> Mask:
        marked = self.preferences.imputed
        return np.zeros(self.occasion.scores.shape, bool) if marked is None else marked

    def _item(self, item: int) -> dict[str, Any]:
        return {"item": self.preferences.items.ids[item], "title": self.preferences.title(item)}

    @cached_property
    def _sentences(self) -> Sentences:
        return Sentences(self.preferences, self.occasion, self.picks.tolist())

"""`plan`: from scores of any origin to a group's list."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints, Mask
from evenhand.data.log import Log
from evenhand.data.vocabulary import Vocabulary, id_text
from evenhand.errors import InputError
from evenhand.executor import threads
from evenhand.group.ledger import Ledger
from evenhand.group.plans import Plan
from evenhand.group.predictions import Seen, appeal, predict, with_tastes
from evenhand.group.preferences import Preferences
from evenhand.group.rule import Occasion
from evenhand.group.rules import rule_named
from evenhand.group.sheets import read_scores
from evenhand.io.access import note_source, noted_audience, noting_sources
from evenhand.io.frames import Source
from evenhand.io.pairs import id_list
from evenhand.io.profiles import read_profiles
from evenhand.io.roles import Roles
from evenhand.kernels.solver.grid import USERS
from evenhand.model.model import Model
from evenhand.model.newcomers import extended
from evenhand.model.parts import check_k
from evenhand.model.visitors import Brought
from evenhand.scoring.queries import Queries

MOST_MEMBERS = 100
MOST_SLOTS = 1000
GROUPS_PER_TASK = 64  # enough to outweigh the cost of handing a task to a thread


@noting_sources()
def plan(
    scores: Model | Source | Preferences,
    k: int = 10,
    *,
    members: Sequence[Any] | None = None,
    rule: str = "fair",
    veto: Any = (),
    exclude: Any = (),
    scale: str | None = None,
    weights: Mapping[Any, float] | None = None,
    seen: Seen = "anyone",
    items: Source | None = None,
    users: Source | None = None,
    ratings: Source | None = None,
    tastes: Mapping[Any, Any] | None = None,
    cohorts: Mapping[Any, str] | None = None,
    explore: bool = False,
    ledger: Ledger | None = None,
    **settings: Any,
) -> Plan:
    """A list of `k` items for a group.

    Args:
        scores: A `Model`; a table of user, item and score; a sheet of members and items; or a
            members × items array.
        members: Who comes. By default, everyone in the table. An unknown member is a newcomer.
        rule: A name in `RULES`.
        veto: Items that must not be on the list. They stay their members' favourites, so no lesser item takes a turn.
        exclude: Items that are not on offer at all.
        scale: What a table holds, if that is in doubt: "scores", "ranks" (1 is best) or "votes".
        weights: For some members, how much they count. The others count 1. The promise ignores weights.
        seen: With a model, leave out what "anyone" or only what "everyone" has had, or "keep" all.
        items: A table of titles and categories.
        users: With a model, the features of newcomers.
        ratings: With a model, a few ratings by guests.
        tastes: For some members, the categories that they say they like.
        cohorts: With a table, each member's cohort, whose scores then count most in filling their blanks.
        explore: Give the last slot to an item that would teach most about a newcomer, if the promise allows.
        ledger: Carries turns over from earlier outings. Planning never changes it.
        settings: The rule's own.

    >>> plan({"film": ["Up", "Alien", "Heat"], "Ann": [5, 1, 3], "Bob": [2, 5, 4], "Cy": [5, 2, 3]}, k=3).items
    ['Up', 'Heat', 'Alien']
    """
    chooser, members = rule_named(rule, settings), None if members is None else _checked(id_list(members))
    if check_k(k) > MOST_SLOTS:
        raise InputError(f"A group's list holds at most {MOST_SLOTS:,} items.")
    if isinstance(scores, Model):
        if members is None:
            raise InputError("Say who is in the group, with --members A,B,C (in Python, members=[...]).")
        note_source(scores.audience)
        model = scores.with_newcomers(users=users)
        if isinstance(ratings, Log) and ratings.user_profiles is not None:
            model = extended(model, USERS, ratings.users, ratings.user_profiles)
        preferences, dropped = predict(model, members, _queries(model, members, ratings), seen)
    elif users is not None or ratings is not None:
        raise InputError(
            "users and ratings are for a model. In a table, give a guest a row or column of their own."
        )
    else:
        if isinstance(scores, np.ndarray):
            scores = _of_array(scores, members)
        preferences = (
            scores if isinstance(scores, Preferences) else read_scores(scores, members, cohorts, scale)
        )
        dropped = np.zeros(len(preferences.items), bool)
        _checked(range(len(preferences.members)))
    if items is not None:
        preferences = replace(
            preferences, about=read_profiles(items, "item", Roles()).aligned(preferences.items)
        )
    if tastes:
        shown = preferences.scores if preferences.ratings is None else preferences.ratings
        preferences = replace(preferences, scores=with_tastes(preferences, tastes), ratings=shown)
    dropped[preferences.find(id_list(exclude))] = True
    vetoed = [item for item in dict.fromkeys(preferences.find(id_list(veto))) if not dropped[item]]
    vetoes = [{"item": preferences.items.ids[item], "title": preferences.title(item)} for item in vetoed]
    lost, dropped[vetoed] = preferences.scores[:, vetoed] if vetoed else None, True
    if dropped.all():
        cure = ", or pass --seen keep" * (isinstance(scores, Model) and seen != "keep")
        raise InputError(f"No item is left after the vetoes and what members have seen. Lift a veto{cure}.")
    preferences = preferences.keep_items(~dropped)
    waited = None if ledger is None else ledger.waited(preferences.names)
    occasion = Occasion(preferences.scores, k, _weights(preferences.members, weights), waited, lost)
    picks = chooser.pick(occasion)
    probe = _probe(preferences, occasion, picks)
    if explore and probe is not None and len(picks) > 1:
        tried = [*picks[:-1], probe]
        if occasion.broken_promises(tried) == occasion.broken_promises(list(picks)):
            picks = np.array(tried)
    name = rule.lower().replace("_", "-")
    return Plan(preferences, occasion, picks, name, chooser, probe, vetoes, noted_audience())


def _queries(model: Model, members: Sequence[Any], ratings: Log | Source | None) -> Queries:
    if ratings is None:
        return model.queries(model.users.encode(list(members)))
    log = ratings if isinstance(ratings, Log) else model.read_log(ratings)
    note_source(log.provenance.audience)
    return Brought.of(model, log).queries(model, list(members))


def plan_many(
    scores: Model | Floats,
    groups: Sequence[Sequence[Any]],
    k: int = 10,
    *,
    rule: str = "fair",
    **settings: Any,
) -> pl.DataFrame:
    """The columns group (its number), rank and item, for many groups at once and with no explanations.

    `scores` is a `Model`, or a users × items array whose row numbers the groups list.
    """
    chooser, k = rule_named(rule, settings), check_k(k)
    if not isinstance(scores, Model):
        scores = _of_array(scores, None).scores

    def picks(members: Sequence[Any]) -> Ints:
        if isinstance(scores, Model):
            codes, offered = scores.users.encode(_checked(members)), np.ones(len(scores.items), bool)
            offered[scores.history.barred(codes).items] = False
            table = appeal(scores, scores.queries(codes))[:, offered]
            return (
                np.flatnonzero(offered)[chooser.pick(Occasion(table, k, np.ones(len(table))))]
                if offered.any()
                else codes[:0]
            )
        return chooser.pick(Occasion(scores[np.asarray(members)], k, np.ones(len(members))))

    tasks = [groups[start : start + GROUPS_PER_TASK] for start in range(0, len(groups), GROUPS_PER_TASK)]
    lists = [
        one for done in threads().map(lambda some: [picks(group) for group in some], tasks) for one in done
    ]
    chosen = np.concatenate([np.empty(0, np.int64), *lists])
    frame = pl.DataFrame({"group": np.arange(len(lists)).repeat([len(one) for one in lists])})
    item = scores.items.decode(chosen) if isinstance(scores, Model) else pl.Series(chosen)
    return frame.with_columns(rank=pl.int_range(1, pl.len() + 1).over("group"), item=item)


def _checked(members: Sequence[Any]) -> Sequence[Any]:
    if not 1 <= len(members) <= MOST_MEMBERS:
        raise InputError(
            f"A group has from 1 to {MOST_MEMBERS} members, not {len(members):,}. Name them with --members."
        )
    if len(set(map(id_text, members))) < len(members):
        raise InputError("A member is named twice. To count someone double, use --weight MEMBER=2.")
    return members


def _of_array(scores: Floats, members: Sequence[Any] | None) -> Preferences:
    if (
        scores.ndim != 2
        or not scores.size
        or not np.isfinite(scores.sum())
        or (members and len(members) != len(scores))
    ):
        raise InputError(
            "An array of scores needs a row for each member, a column for each item, and no gaps."
        )
    people, items = (Vocabulary(pl.Series(np.arange(size))) for size in scores.shape)
    return Preferences(
        Vocabulary.listed(members) if members else people,
        items,
        scores if scores.dtype.kind == "f" else scores.astype(float),
    )


def _weights(members: Vocabulary, given: Mapping[Any, float] | None) -> Floats:
    weights = np.ones(len(members))
    for member, weight in (given or {}).items():
        if not isinstance(weight, int | float) or not 0 < weight < 1e6:
            raise InputError(f"The weight of {member} must be a number above 0, not {weight!r}.")
        weights[members.code_of(member, "member")] = weight
    return weights


def _probe(preferences: Preferences, occasion: Occasion, picks: Ints) -> int | None:
    """Among what the group would enjoy, the item of which a newcomer's opinion is least certain."""
    if preferences.deviation is None:
        return None
    appeal, doubt = occasion.scaled.mean(axis=0), preferences.deviation.max(axis=0)
    allowed: Mask = (appeal >= np.quantile(appeal, 0.5 if len(appeal) <= 100 else 0.9)) & (doubt > 0)
    allowed &= ~occasion.scales.hated(occasion.scores).any(axis=0)
    allowed[picks] = False
    return int(np.argmax(doubt * allowed)) if allowed.any() else None

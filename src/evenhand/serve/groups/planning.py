"""A lasting group's list, from its own scores or from the model."""

from dataclasses import replace

import numpy as np

from evenhand.data.vocabulary import Vocabulary
from evenhand.errors import InputError
from evenhand.group import Ledger, Plan, plan
from evenhand.group.guesses import with_guesses
from evenhand.group.predictions import predict
from evenhand.group.preferences import Preferences
from evenhand.serve.activity import Activity
from evenhand.serve.groups.lasting import LastingGroup
from evenhand.serve.models import ServedModel
from evenhand.serve.scales import Scale
from evenhand.serve.visits import Visit, queries_of

SLOTS = 5
STARS = Scale("ratings", 1, 5)


class NoListYet(InputError):
    """The message says what the group should do next."""


def plan_of(group: LastingGroup, book: Ledger, served: ServedModel | None) -> Plan:
    if not group.present:
        raise NoListYet("Add who is here, and your list will appear.")
    given = _predicted(group, book, source) if (source := group.source(served)) else _typed(group)
    vetoes = [
        item
        for item, code in zip(group.vetoes, given.items.encode(list(group.vetoes)), strict=True)
        if code >= 0
    ]
    if len(vetoes) >= len(given.items):
        raise NoListYet(
            "Everything has been vetoed. Lift a veto." if vetoes else "You have had everything on offer."
        )
    return plan(given, SLOTS, veto=vetoes, ledger=book)


def _typed(group: LastingGroup) -> Preferences:
    scores = np.array(
        [[given.get(name, np.nan) for given in group.options.values()] for name in group.present]
    )
    if np.isnan(scores).all():
        raise NoListYet(f"{'Score the' if group.options else 'Add some'} options, and your list will appear.")
    given = with_guesses(
        Preferences(Vocabulary.listed(group.present), Vocabulary.listed(list(group.options)), scores)
    )
    # A guess stays within a member's own scores, so one score alone would say nothing. Here the scale is known.
    is_flat = np.ptp(given.scores, axis=1, keepdims=True) == 0
    return replace(
        given, scores=np.where(is_flat & np.isnan(scores), (STARS.low + STARS.high) / 2, given.scores)
    )


def _predicted(group: LastingGroup, book: Ledger, served: ServedModel) -> Preferences:
    """Without what any member has had, or the group has chosen before."""
    model, members = served.model, [group.members[name] for name in group.present]
    codes = np.where([member.is_user for member in members], model.user_codes(group.present), -1).astype(
        np.int32
    )
    served.activities.catch_up()
    visits = [
        served.visit(name)
        if member.is_user
        else Visit.of(
            model, None, Activity({item: (one.stars, STARS) for item, one in member.ratings.items()})
        )
        for name, member in zip(group.present, members, strict=True)
    ]
    given, dropped = predict(model, group.present, queries_of(model, codes, visits), "anyone")
    chosen = model.items.encode([outing["item"] for outing in book.outings()])
    dropped[chosen[chosen >= 0]] = True
    return given.keep_items(~dropped)

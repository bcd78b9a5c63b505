"""A group's scores from one of our models."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from evenhand.arrays import Floats, Ints, Mask
from evenhand.data.vocabulary import Vocabulary
from evenhand.errors import InputError, unknown_name
from evenhand.group.preferences import Preferences
from evenhand.io.pairs import id_list
from evenhand.model.model import Model
from evenhand.scoring.capabilities import HasUncertainty
from evenhand.scoring.queries import Queries

Seen: TypeAlias = Literal["anyone", "everyone", "keep"]
NEWCOMER_ROWS = 5  # with fewer, a member's tastes are mostly the prior's


def predict(model: Model, members: Sequence[Any], queries: Queries, seen: Seen) -> tuple[Preferences, Mask]:
    """The scores, and the items to leave out as seen. `queries` has one for each member.

    A member with no history gets their cohort's prior: what the model predicts from their features.
    """
    if seen not in ("anyone", "everyone", "keep"):
        raise unknown_name("way to treat seen items", seen, ("anyone", "everyone", "keep"))
    scores = appeal(model, queries)
    ratings = model.answerer.score_table(queries) if model.scorer.reorders else None
    rated = model.had(queries)
    had = np.zeros(scores.shape, bool)
    had[rated.owners, rated.items] = True
    counts = model.row_counts(queries)
    imputed = (counts == 0)[:, None] | (model.history.item_counts == 0)
    deviation = np.zeros(scores.shape)
    for row in np.flatnonzero(counts < NEWCOMER_ROWS):
        deviation[row] = _doubt(model, queries.take(np.array([row])), np.flatnonzero(had[row]), scores[row])
    doubt = deviation if deviation.any() else None
    preferences = Preferences(
        Vocabulary.listed(members), model.items, scores, imputed, doubt, model.item_profiles, True, ratings
    )
    return preferences, {"anyone": had.any(axis=0), "everyone": had.all(axis=0), "keep": had[0] & False}[seen]


def appeal(model: Model, queries: Queries) -> Floats:
    """Each query's scores, dealt out again in the order of their own list. So rules still work in stars."""
    scores = model.answerer.score_table(queries)
    if model.scorer.reorders:
        np.put_along_axis(
            scores, np.argsort(model.answerer.merit_table(queries), axis=1), np.sort(scores, axis=1), axis=1
        )
    return scores


def _doubt(model: Model, single: Queries, rated: Ints, scores: Floats) -> Floats:
    if model.scorer.offers(HasUncertainty):
        return model.answerer.deviation_for(single, rated, np.arange(len(scores), dtype=np.int32))
    # With no word from the model, a score near the middle of the scale says the least.
    low, high = model.schema.scale
    return np.sqrt(np.maximum((scores - low) * (high - scores), 0))


def with_tastes(preferences: Preferences, tastes: Mapping[Any, Any]) -> Floats:
    """The scores, with each member's stated categories raised by one deviation of that member's scores."""
    about, scores = preferences.about, preferences.scores.copy()
    if about is None or about.group is None:
        raise InputError("Stated tastes need the items' categories. Pass a table of items that has them.")
    categories = about.groups(about.group)
    for member, names in tastes.items():
        row = preferences.members.code_of(member, "member")
        for name in id_list(names):
            if name not in categories:
                raise unknown_name("category", name, categories)
        liked = np.any([categories[name] for name in id_list(names)], axis=0)
        scores[row] += (scores[row].std() or 1.0) * liked
    return scores

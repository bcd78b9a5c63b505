"""Event logs: each row says what a user did, such as view, cart or dislike."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Mask
from evenhand.data.schema import Feedback
from evenhand.data.vocabulary import Coded, as_text
from evenhand.errors import InputError, command, listing
from evenhand.io.roles import Roles, plain, usual_names, words_of

_VIEWS = "view viewitem pv pageview productview itemview detailview browse visit 浏览"
_CLICKS = "click selectitem productclick tap 点击"
_LIKES = "like love upvote up thumbsup 喜欢 点赞"
_DISLIKES = "dislike hate downvote down thumbsdown notrecommended 不喜欢 点踩"
# A user's weights for an item add up. One dislike outweighs the looking that came before it.
_USUAL = {
    0: "impression impressed shown show display exposure viewitemlist productlistview 曝光 展示",
    1: f"{_VIEWS} {_CLICKS} open read play listen watch stream own 播放",
    2: "comment reply download complete finish 评论",
    3: f"{_LIKES} cart addtocart addcart basket addtobasket productadded fav favorite favourite save bookmark "
    "wishlist addtowishlist productaddedtowishlist collect share productshare follow subscribe 收藏 加购 分享",
    4: "checkout begincheckout checkoutstarted",
    5: "purchase buy bought order ordercomplete transaction booking book 购买 下单",
    -1: "skip skipped",
    -3: "remove removefromcart removecart removefromwishlist productremove productremovedfromwishlist "
    "unlike unfavorite unfollow unsubscribe",
    -10: f"{_DISLIKES} hide hidden block report notinterested refund orderrefund return cancel cancelled "
    "ordercancel ordercancelled 退货",
}
WEIGHTS = {name: float(weight) for weight, names in _USUAL.items() for name in names.split()}
# By itself, "recommended" may mean shown. So it is known only among votes.
_VOTES = dict.fromkeys([*_LIKES.split(), "recommended"], 1.0) | dict.fromkeys(_DISLIKES.split(), -1.0)
# These also name kinds of thing, states and sources, so they do not show that a column holds events.
_VAGUE = (
    "show display exposure browse visit tap open read play listen watch stream own comment reply download complete "
    "finish up love basket collect save share follow subscribe order transaction booking book block report return"
)
_UNDOING = {"no", "not", "dont", "failed", "undo", "delete", "deleted"}
MOST_EVENTS = 100
FEW_EVENTS = 12


def _stem(name: str) -> str:
    """As `WEIGHTS` has it, if it is the plural or the past of one of those."""
    word = plain(name)
    stems = (word.removesuffix(ending) for ending in ("s", "es", "d", "ed"))
    return word if word in WEIGHTS else next((one for one in stems if one in WEIGHTS and len(one) > 2), word)


def usual_weight(name: str) -> float:
    """For a name that is not known, a guess from its words. It is only ever suggested."""
    if _stem(name) in WEIGHTS:
        return WEIGHTS[_stem(name)]
    words = words_of(name)
    weights = [WEIGHTS[_stem(word)] for word in words if _stem(word) in WEIGHTS] or [1.0]
    if _UNDOING & set(words) or any(_stem(word[2:]) in WEIGHTS for word in words if word.startswith("un")):
        return -3.0
    return min(weights) if min(weights) < 0 else max(1.0, *weights)


def holds_events(cells: pl.Series, roles: Roles, share: float | None = None) -> bool:
    """Whether this share of the cells name an event. With no share, whether the words themselves show it."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary) or cells.dtype.is_temporal():
        return False
    counts = Counter(map(_stem, as_text(cells.drop_nulls())))
    weights = WEIGHTS | {_stem(name): weight for name, weight in roles.event_weights.items()}
    known = {name: weights[name] for name in counts if name in weights}
    found = sum(counts[name] for name in known) / max(counts.total(), 1)
    if share is not None:
        return found >= share
    clear = [weight for name, weight in known.items() if name not in _VAGUE.split() and not name.isdigit()]
    # To miss one word against an item would make those rows positives.
    is_against = min(known.values() if found == 1 else clear, default=0) < 0 and len(counts) <= FEW_EVENTS
    return is_against or (bool(clear) and found >= 0.5)


@dataclass(frozen=True)
class Events:
    weights: dict[str, float]  # of each event that the log has, by its name as written
    feedback: Feedback
    outcome: Floats
    kept: Mask  # in a log of impressions, an action is no row of its own
    strays: Floats | None = (
        None  # for each row, its weight if it is an action that found no showing, or else 0
    )


def read_events(
    event: Coded,
    pair: Mapping[str, Coded],
    time: Floats | None,
    roles: Roles,
    feedback: Feedback | None,
    threshold: float | None,
) -> Events:
    """`pair` holds the ids that tie an action to a showing."""
    written = as_text(event.values).replace("", None).to_list()
    names = set(map(_stem, filter(None, written)))
    is_votes = names <= _VOTES.keys() and any(_VOTES[name] < 0 for name in names)
    feedback = feedback or (roles.known.feedback if roles.known and roles.known.events else None)
    usual = _VOTES if is_votes and feedback != "positives" else WEIGHTS
    weights = _weights(sorted(filter(None, written)), usual, roles, event.values.name)

    def by_row(table: Mapping[str, float]) -> Floats:
        return np.array([table.get(name, np.nan) for name in written], np.float32)[event.which]

    shows = [name for name, weight in weights.items() if weight == 0 and WEIGHTS.get(_stem(name), 0) == 0]
    shows = shows if feedback or any(_stem(name) in WEIGHTS for name in shows) else []
    views = [name for name in weights if _stem(name) in _VIEWS.split()]
    clicks = [name for name in weights if _stem(name) in _CLICKS.split()]
    may_be_shown = bool(views and clicks) and len(views) + len(clicks) == len(weights)
    if feedback == "impressions" or (feedback is None and (shows or may_be_shown)):
        as_shown = weights | dict.fromkeys(shows or views, 0.0)
        if feedback and 0 not in as_shown.values() and not roles.known:
            raise InputError(
                "No event says that an item was shown. Give that one a weight of 0, with --event NAME=0."
            )
        clicked, kept, strays = _joined(by_row(as_shown), pair, time, threshold or 0)
        if feedback or shows or np.count_nonzero(strays) <= 0.1 * np.count_nonzero(clicked):
            return Events(as_shown, "impressions", clicked, kept, strays if strays.any() else None)
    feedback = feedback or ("ratings" if is_votes else "positives")
    if (
        threshold is not None and feedback == "positives"
    ):  # a weaker action is no positive, and no dislike either
        weights = {name: 0.0 if 0 < weight < threshold else weight for name, weight in weights.items()}
    outcome = by_row(weights)
    return Events(weights, feedback, outcome, outcome != 0)


def _weights(names: list[str], usual: Mapping[str, float], roles: Roles, column: str) -> dict[str, float]:
    given = {plain(name): weight for name, weight in roles.event_weights.items()}
    known = {**usual, **{_stem(name): weight for name, weight in given.items()}}
    if len(names) == 1 and not given:  # whatever it is, every row is one of it
        known.setdefault(_stem(names[0]), 1.0)
    unknown = [name for name in names if _stem(name) not in known]
    if len(unknown) > MOST_EVENTS:
        raise InputError(
            f"The column {column!r} holds {len(names):,} kinds of event. If it holds none, pass --column event="
        )
    if unknown:
        options = command(
            *(word for name in unknown for word in ("--event", f"{name}={usual_weight(name):g}"))
        )
        is_sure = plain(column) in usual_names("event", 1)
        doubt = "" if is_sure else f"If the column holds no events, pass {command('--ignore', column)}. "
        raise InputError(
            f"It is not known what these events say of an item: {listing(unknown)}. {doubt}A view weighs 1, a "
            f"purchase 5 and a dislike -10, and 0 leaves an event out. Give each its weight, as in {options}"
        )
    for name in roles.events:
        if _stem(name) not in {*map(_stem, names), *WEIGHTS} and not roles.known:
            raise InputError(f"The log has no event {name!r}. It has: {listing(names)}.")
    return {name: float(given.get(plain(name), known[_stem(name)])) for name in names}


def _joined(
    weight: Floats, pair: Mapping[str, Coded], time: Floats | None, least: float
) -> tuple[Floats, Mask, Floats]:
    """Each action goes to the last showing of its user and item before it. With no times, that is by the line.

    Returns which showings drew a positive weight of `least` or more, which rows are showings, and the weights of the
    actions that found none.
    """
    rows = pl.DataFrame({role: ids.which for role, ids in pair.items()} | {"weight": weight}).with_row_index(
        "row"
    )
    order = ["row"] if time is None else [pl.lit(pl.Series(time)), pl.col("weight") != 0]
    showing = pl.when(pl.col("weight") == 0).then("row").forward_fill().over(list(pair))
    actions = (
        rows.sort(order, maintain_order=True).with_columns(showing=showing).filter(pl.col("weight") != 0)
    )
    found, clicked = actions.drop_nulls("showing").drop_nans("weight"), np.zeros(len(weight), np.float32)
    drawn = np.bincount(found["showing"], found["weight"], len(weight))
    clicked[:] = (drawn > 0) & (drawn >= least)
    is_unnamed = np.isnan(weight)
    lost = actions.filter(pl.col("showing").is_null()).drop_nans("weight")["row"].to_numpy()
    strays = np.zeros(len(weight), np.float32)
    strays[lost] = weight[lost]
    return np.where(is_unnamed, weight, clicked), (weight == 0) | is_unnamed, strays

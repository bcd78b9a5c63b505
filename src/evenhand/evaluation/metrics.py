"""Metrics as pure functions of arrays. Each gives one value for each row or for each user."""

import numpy as np

from evenhand.arrays import Floats, Ints, Mask, Numbers, sums_by

CALIBRATION_BINS = 10  # the usual number, so that figures compare with others'


def absolute_error(outcome: Floats, score: Floats) -> Floats:
    """|score − y|"""
    return np.abs(score - outcome)


def squared_error(outcome: Floats, score: Floats) -> Floats:
    """(score − y)²"""
    return (score - outcome) ** 2


def signed_error(outcome: Floats, score: Floats) -> Floats:
    """score − y"""
    return score - outcome


def log_loss(outcome: Floats, score: Floats) -> Floats:
    """−y·log(score) − (1 − y)·log(1 − score), with scores held within 1e-7 of 0 and 1.

    >>> log_loss(np.array([1.0, 0.0]), np.array([0.5, 0.0])).round(4)
    array([0.6931, 0.    ])
    """
    held = np.clip(np.asarray(score, np.float64), 1e-7, 1 - 1e-7)
    return -outcome * np.log(held) - (1 - outcome) * np.log1p(-held)


def calibration_error(outcome: Floats, score: Floats, weight: Floats) -> Floats:
    """Terms whose weighted mean is Σ_bins share·|mean score − mean y|, over ten bins of equal size."""
    bins = calibration_bins(score)
    return np.sign(np.bincount(bins, weight * (score - outcome)))[bins] * (score - outcome)


def calibration_bins(score: Floats) -> Ints:
    return np.searchsorted(np.quantile(score, np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1]), score)


def placements(
    relevant: Mask, score: Floats, weight: Floats, group: Ints | None = None, order: Ints | None = None
) -> Floats:
    """The share of its group's other class that each row is rightly ordered against. Ties count half.

    AUC is the weighted mean over the relevant rows, and equally over the others.
    `order` sorts the rows, if that is known.

    >>> placements(np.array([True, False, True, False]), np.array([4.0, 3.0, 2.0, 1.0]), np.ones(4))
    array([1. , 0.5, 0.5, 1. ])
    """
    from evenhand.kernels.placements import placed

    if order is None:
        order = np.argsort(score) if group is None else _by_group_then_score(group, score)
    return placed(order, relevant, score, weight, group)


def ordered_pairs(
    group: Ints, score: Floats, clicks: Floats, examination: Floats, groups: int
) -> tuple[Floats, Floats]:
    """For each group, the two sums of an AUC that is corrected for position.

    A pair of rows j and k counts clicks_j · (examination_k − clicks_k). On average that is the chance that
    both were looked at, and j was liked and k was not, so neither slot is favoured. The first sum is over the
    pairs in which j scores higher, with ties counting half, and the second over all pairs. Both are divided
    by the group's examinations, so that a group counts by its clicks and not by their square.

    >>> top, bottom = ordered_pairs(np.zeros(3, int), np.array([2.0, 3, 1]), np.eye(3)[0], np.ones(3), 1)
    >>> top / bottom
    array([0.5])
    """
    clicked = np.flatnonzero(clicks)
    # Each clicked row is placed among all rows of its group, itself included.
    both = np.concatenate([clicked, np.arange(len(group))])
    is_click = np.arange(len(both)) < len(clicked)
    weight = np.concatenate([clicks[clicked], examination])
    share_below = placements(is_click, score[both], weight, group[both])[: len(clicked)]

    total_clicks = sums_by(group, clicks, groups)
    examined = np.maximum(sums_by(group, examination, groups), 1e-30)
    with_itself = sums_by(group, clicks * examination, groups)
    both_clicked = total_clicks**2 - sums_by(group, clicks**2, groups)
    left_out = (with_itself + both_clicked) / examined
    top = sums_by(group[clicked], clicks[clicked] * share_below, groups) - left_out / 2
    return top, (total_clicks - left_out).round(12)


def ranks(user: Ints, score: Floats) -> Ints:
    """Each row's place in its user's list, from 1. Equal scores keep the order of the rows."""
    order = _by_group_then_score(user, -score)
    starts = np.flatnonzero(np.append(True, np.diff(user[order]) != 0))
    result = np.empty(len(user), np.int64)
    result[order] = np.arange(1, len(user) + 1) - np.repeat(starts, np.diff(np.append(starts, len(user))))
    return result


def discount(rank: Numbers, k: int) -> Floats:
    """1 / log2(1 + rank) within the top k, else 0."""
    return (rank <= k) / np.log2(1 + np.minimum(rank, k))


def precision(user: Ints, relevant: Numbers, rank: Numbers, k: int, users: int) -> Floats:
    """Relevant items in the user's top k, over k.

    >>> precision(np.zeros(2, int), np.array([1, 0]), np.array([1, 2]), 3, 1)
    array([0.33333333])
    """
    return np.bincount(user, relevant * (rank <= k), users) / k


def recall(user: Ints, relevant: Numbers, rank: Numbers, k: int, users: int) -> Floats:
    """Relevant items in the user's top k, over all of their relevant items. NaN if they have none."""
    return _over(precision(user, relevant, rank, k, users) * k, sums_by(user, relevant, users))


def dcg(user: Ints, relevant: Numbers, rank: Numbers, k: int, users: int) -> Floats:
    """Σ relevant / log2(1 + rank) over the user's top k."""
    top = np.flatnonzero(rank <= k)
    return sums_by(user[top], relevant[top] * discount(rank[top], k), users)


def ndcg(user: Ints, relevant: Numbers, rank: Numbers, k: int, users: int) -> Floats:
    """DCG over the DCG of the best order. NaN for a user with no relevant item."""
    if ((relevant == 0) | (relevant == 1)).all():  # then no sorting is needed
        counts = np.minimum(sums_by(user, relevant, users), k).astype(int)
        best = np.append(0, np.cumsum(discount(np.arange(1, counts.max(initial=0) + 1), k)))[counts]
    else:
        best = dcg(user, relevant, ranks(user, relevant.astype(float)), k, users)
    return _over(dcg(user, relevant, rank, k, users), best)


def reciprocal_rank(user: Ints, relevant: Numbers, rank: Numbers, k: int, users: int) -> Floats:
    """1 over the rank of the user's first relevant item, or 0 beyond the top k. NaN if they have none.

    >>> reciprocal_rank(np.zeros(3, int), np.array([0, 1, 1]), np.array([1, 2, 3]), 10, 1)
    array([0.5])
    """
    best, hits = np.full(users, np.nan), relevant > 0
    np.fmax.at(best, user[hits], np.divide(rank[hits] <= k, rank[hits]))
    return best


def clicked(user: Ints, relevant: Numbers, rank: Numbers, k: int, users: int) -> Floats:
    """1 if the user's top k holds a relevant item. Its mean is the share of users with a click."""
    return (precision(user, relevant, rank, k, users) > 0).astype(float)


def gini(amounts: Numbers) -> float:
    """0 if all are equal, and near 1 if one has everything.

    >>> gini(np.array([0, 0, 0, 8]))
    0.75
    """
    count = len(amounts)
    return (
        float(np.sort(amounts) @ np.arange(1.0 - count, count, 2) / (count * amounts.sum()))
        if amounts.any()
        else 0.0
    )


def _over(top: Floats, bottom: Floats) -> Floats:
    return np.divide(top, bottom, out=np.full(len(top), np.nan), where=bottom > 0)


def _by_group_then_score(group: Ints, score: Floats) -> Ints:
    import polars as pl

    frame = pl.DataFrame({"group": group, "score": score}).with_row_index("row")
    return frame.sort("group", "score", "row")["row"].to_numpy()

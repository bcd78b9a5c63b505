"""For AUC: the weight of the other class that each row is rightly ordered against."""

import numpy as np

from evenhand.arrays import Floats, Ints, Mask
from evenhand.executor import in_pieces
from evenhand.kernels.compiling import kernel
from evenhand.kernels.memory import for_kernel


def placed(order: Ints, relevant: Mask, score: Floats, weight: Floats, group: Ints | None) -> Floats:
    """`order` sorts the rows by their group, and then by their score."""
    starts = [0] if group is None else np.flatnonzero(np.diff(group[order], prepend=-1))
    columns = ((relevant, bool), (score, np.float64), (weight, np.float64))
    result, shares = np.empty(len(order)), np.empty(len(order))
    _place(
        np.append(starts, len(order)).astype(np.int64),
        *(for_kernel(in_pieces(one.take, order), kind) for one, kind in columns),
        shares,
    )
    result[order] = shares
    return result


@kernel()
def _place(starts: Ints, relevant: Mask, score: Floats, weight: Floats, shares: Floats) -> None:
    for group in range(len(starts) - 1):
        first, end = starts[group], starts[group + 1]
        good = bad = good_below = bad_below = 0.0
        for row in range(first, end):
            good, bad = good + weight[row] * relevant[row], bad + weight[row] * (not relevant[row])
        while first < end:
            stop, good_tied, bad_tied = first, 0.0, 0.0
            while stop < end and (stop == first or score[stop] == score[first]):
                good_tied += weight[stop] * relevant[stop]
                bad_tied += weight[stop] * (not relevant[stop])
                stop += 1
            if_good = (bad_below + bad_tied / 2) / bad if bad > 0 else np.nan
            if_bad = 1 - (good_below + good_tied / 2) / good if good > 0 else np.nan
            for row in range(first, stop):
                shares[row] = if_good if relevant[row] else if_bad
            first, good_below, bad_below = stop, good_below + good_tied, bad_below + bad_tied

"""Logs whose users are sessions: they are short, and do not come back."""

import numpy as np

from evenhand.arrays import Floats, counts_of
from evenhand.data.rows import Rows

LONGEST_SESSION = 20  # rows, on average
LATE_SHARE = 0.1
LEAST_NEW = 0.85  # of the latest rows are of users who had none before


def users_are_sessions(rows: Rows) -> bool:
    if rows.time is None or not len(rows) or np.isnan(rows.time).any():
        return False
    users = int(rows.user.max()) + 1
    if len(rows) > LONGEST_SESSION * np.count_nonzero(counts_of(rows.user, users)):
        return False
    cut = np.quantile(rows.time, 1 - LATE_SHARE)
    late_users = rows.user[rows.time > cut]
    return len(late_users) > 0 and bool(np.mean(first_times(rows, users)[late_users] > cut) >= LEAST_NEW)


def first_times(rows: Rows, users: int) -> Floats:
    """Infinite for a user with no rows."""
    assert rows.time is not None
    first = np.full(users, np.inf)
    np.minimum.at(first, rows.user, rows.time)
    return first

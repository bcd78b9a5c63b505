"""When a click leaves the store. It is there to keep its item out of the user's lists until a model does so."""

from __future__ import annotations

import json
import sqlite3
from pathlib import Path
from time import time
from typing import TYPE_CHECKING

import numpy as np

from evenhand.data.csr import pair_keys
from evenhand.serve.activity import MOST_ROWS
from evenhand.serve.store import FORMAT

if TYPE_CHECKING:
    from evenhand.model.model import Model

KEPT_SECONDS = 30 * 24 * 3600  # for a click whose export no model is ever given
_PRUNED = "list IS NOT NULL AND NOT EXISTS (SELECT 1 FROM shown WHERE shown.list = clicks.list)"


def delete_expired_clicks(database: sqlite3.Connection, last_click: int) -> None:
    """Those that no service would read, and of the pruned lists those that are nobody's or too old."""
    database.execute("DELETE FROM clicks WHERE number <= ?", [last_click - MOST_ROWS])
    database.execute(f"DELETE FROM clicks WHERE user = '' AND {_PRUNED}")
    expired = f"SELECT user, item, max(number) AS last FROM clicks WHERE time < ? AND {_PRUNED} GROUP BY 1, 2"
    # Earlier rows of the pair go too, or a click that was taken back would count again.
    database.execute(
        f"""DELETE FROM clicks WHERE number IN (
            SELECT number FROM clicks JOIN ({expired}) USING (user, item) WHERE number <= last)""",
        [time() - KEPT_SECONDS],
    )


def learned_clicks(store: Path, model: Model) -> list[int]:
    """The numbers of the clicks on pruned lists whose item the model itself keeps from that user."""
    if not FORMAT.query(store, "SELECT 1 FROM sqlite_master WHERE name = 'clicks'"):
        return []
    # As one row, since after each one this thread must wait for its turn in the interpreter.
    columns = "json_group_array(number), json_group_array(user), json_group_array(item)"
    [row] = FORMAT.query(store, f"SELECT {columns} FROM clicks WHERE {_PRUNED}")
    numbers, users, items = map(json.loads, row)
    if not numbers:
        return []
    codes, user = np.unique(model.user_codes(users), return_inverse=True)
    item = model.items.encode(items)
    barred = model.history.barred(codes)
    is_learned = (item >= 0) & np.isin(pair_keys(user, item), pair_keys(barred.owners, barred.items))
    return [int(number) for number in np.array(numbers)[is_learned]]

"""Large logs with a long tail of items and a low-rank truth."""

import numpy as np


def ratings(rows, users, items, seed=0):
    """About `rows` distinct pairs in random order, as user, item and rating arrays."""
    rng = np.random.default_rng(seed)
    activity, appeal = rng.lognormal(0, 0.8, users), rng.lognormal(0, 1.2, items)
    strength = (0.85 ** np.arange(16)).astype(np.float32)
    people = rng.standard_normal((users, 16), np.float32) * strength / np.linalg.norm(strength)
    things = rng.standard_normal((items, 16), np.float32)
    user = np.repeat(np.arange(users), rng.multinomial(int(rows * 1.04), activity / activity.sum()))
    # Half of a user's items come from a holder that suits them, so that who has what can be learned too.
    holder, suits = things[:, :8].argmax(axis=1), people[:, :8].argmax(axis=1)
    item = rng.choice(items, len(user), p=appeal / appeal.sum())
    own = rng.random(len(user)) < 0.5
    for number in range(8):
        wanted, stock = np.flatnonzero(own & (suits[user] == number)), np.flatnonzero(holder == number)
        item[wanted] = rng.choice(stock, len(wanted), p=appeal[stock] / appeal[stock].sum())
    keys = np.sort(user * items + item)
    keys = rng.permutation(keys[np.append(True, np.diff(keys) > 0)])[:rows]
    user, item = (part.astype(np.int32) for part in np.divmod(keys, items))
    liking = (
        rng.normal(3.2, 0.3, users)[user] + rng.normal(0, 0.4, items)[item] + rng.normal(0, 0.6, len(user))
    )
    for start in range(0, len(user), 2**18):
        part = slice(start, start + 2**18)
        liking[part] += 0.8 * np.einsum("ij,ij->i", people[user[part]], things[item[part]])
    return user, item, np.clip(np.round(liking), 1, 5).astype(np.float32)

"""Random slots in a list, with the exact chance of each item in its slot.

Each of the k slots turns random with chance ε, and draws evenly from all N allowed items, without
repeats. A kept slot whose own item was drawn elsewhere takes an unused item from outside the top k.

    P(the slot's own item)  = ε/N + (1 − ε)·(1 − c),    where c = ε·(k − 1)/N
    P(another top item)     = ε/N
    P(any other item)       = ε/N + (1 − ε)·c / (N − k)

With fewer than 2k allowed items there may be no such spare, so the whole list turns random or none of it.
"""

import numpy as np

from evenhand.arrays import Floats, Ints, Mask


def explored(
    top: Ints, catalogue: int, barred: Ints, share: float, rng: np.random.Generator
) -> tuple[Ints, Floats, Mask]:
    """The items to show, their propensities, and which slots are random. `barred` is distinct and sorted."""
    k, allowed = len(top), catalogue - len(barred)
    roomy = allowed >= 2 * k
    random = rng.random(k) < share if roomy else np.full(k, rng.random() < share)
    shown = top.copy()
    if random.any():
        # The nth allowed item is n, plus the barred ones that come before it.
        draws = rng.choice(allowed, min(allowed, 2 * k), replace=False)
        drawn = (draws + np.searchsorted(barred - np.arange(len(barred)), draws, "right")).tolist()
        count, best = int(random.sum()), set(top.tolist())
        shown[random] = drawn[:count]
        taken, spares = set(drawn[:count]), (item for item in drawn[count:] if item not in best)
        for slot in np.flatnonzero(~random):
            if top[slot] in taken:
                shown[slot] = next(spares)
    clash = share * (k - 1) / allowed if roomy and k else 0.0
    outside = (shown[:, None] != top).all(axis=1)
    kept = np.where(shown == top, 1 - clash, outside * clash / max(allowed - k, 1))
    return shown, np.minimum(share / max(allowed, 1) + (1 - share) * kept, 1), random

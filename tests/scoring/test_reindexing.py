"""Every scorer of ours survives saving, and lets ids be dropped or reordered."""

from dataclasses import replace

import numpy as np
import pytest

from evenhand.data.csr import CSRIndex
from evenhand.kernels.solver.grid import ITEMS, USERS
from evenhand.scoring.batch import Queries
from evenhand.scoring.registry import restored_scorer, saved_scorer
from tests.every_scorer import MODELS, fitted

FOREIGN = ("regressor", "classifier", "plain", "average")


def merits(scorer, seen, shape):
    """With a last row and column for unknown ids."""
    users, items = np.meshgrid(*(np.append(np.arange(size), -1) for size in shape), indexing="ij")
    queries = Queries(users.ravel(), seen, shape[1])
    return scorer.merit(queries, items.ravel()).reshape(users.shape)


@pytest.mark.parametrize("name", MODELS)
def test_dropping_and_reordering_leaves_the_other_scores(name):
    model = fitted(name)
    seen = model.history.seen
    shape = len(model.users), len(model.items)
    rng = np.random.default_rng(0)
    users = rng.permutation(shape[0])[5:].astype(np.int32)
    rarest = np.argsort(np.bincount(seen.items, minlength=shape[1]), kind="stable")
    dropped = [rarest[0], rarest[shape[1] // 3]]
    items = rng.permutation(np.setdiff1d(np.arange(shape[1]), dropped)).astype(np.int32)

    scorer = model.scorer.reindexed(USERS, users, None).reindexed(ITEMS, items, None)
    scorer = restored_scorer(*saved_scorer(scorer))

    codes = np.full(shape[1], -1)
    codes[items] = np.arange(len(items))
    theirs = seen.take(users)
    kept = codes[theirs.items] >= 0
    new_seen = CSRIndex.of(theirs.owners[kept], codes[theirs.items][kept], len(users))
    untouched = np.append(~np.isin(np.arange(len(users)), theirs.owners[~kept]), True)
    before = merits(model.scorer, seen, shape)[np.ix_(np.append(users, -1), np.append(items, -1))]
    after = merits(scorer, new_seen, (len(users), len(items)))
    assert untouched.sum() > 10
    if name == "plain" or name == "average":  # an unknown item gets the mean of the others
        before, after = before[:, :-1], after[:, :-1]
    np.testing.assert_allclose(after[untouched], before[untouched], rtol=1e-4, atol=1e-6)
    assert scorer.drops_ids == (name not in FOREIGN)


@pytest.mark.parametrize("name", [name for name in MODELS if name not in FOREIGN])
def test_no_row_of_a_dropped_user_is_saved(name):
    """Whatever is saved once all users are dropped cannot depend on what the scorer knew of them."""
    model = fitted(name)
    count = len(model.users)
    arrays = saved_scorer(model.scorer.reindexed(USERS, np.arange(0), None))[1]
    assert [key for key, array in arrays.items() if {count, count + 1} & set(array.shape)] == []
    assert not any(len(array) for key, array in arrays.items() if key.endswith("picks.items"))
    for key in (key for key in arrays if key.endswith(("embedding.vectors", "embedding.linear"))):
        assert saved_scorer(model.scorer)[1][key][1 : count + 1].any()
        assert not arrays[key][1 : count + 1].any()


def test_a_ranker_whose_trees_point_outside_is_refused():
    scorer = fitted("text ranker").scorer
    forest = replace(
        scorer.features.forest,
        column=np.full((1, 1), 999, np.int32),
        bar=np.zeros((1, 1), np.uint8),
        leaves=np.zeros((1, 2), np.float32),
    )
    with pytest.raises(ValueError, match="points outside"):
        restored_scorer(*saved_scorer(replace(scorer, features=replace(scorer.features, forest=forest))))

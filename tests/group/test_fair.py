import numpy as np
import pytest

import evenhand as eh
from evenhand.group import Ledger, broken_promises, plan
from evenhand.group.promise import favourites_of


def random_group(rng, members=None):
    members, items = members or rng.integers(1, 9), rng.choice([2, 5, 12, 40, 130])
    scores = rng.normal(size=(members, items))
    match rng.integers(5):
        case 0:  # ties
            scores = rng.integers(1, 6, scores.shape).astype(float)
        case 1:  # two camps
            scores = scores[rng.integers(min(2, members), size=members)] + 0.2 * rng.normal(size=scores.shape)
        case 2:  # opposed
            scores = scores[0] * rng.choice([-1, 1], (members, 1))
        case 3:  # one does not care, and the others like little
            scores = np.round(np.exp(scores) / 3)
            scores[0] = 2
    return scores


def test_no_promise_is_broken_in_ten_thousand_groups():
    rng, broken_by_average = np.random.default_rng(0), 0
    for _ in range(10_000):
        scores = random_group(rng)
        k = int(rng.integers(len(scores), 26))
        weights = {0: float(rng.choice([1, 20]))}
        assert not broken_promises(scores, plan(scores, k, weights=weights).items, k)
        broken_by_average += _ < 300 and bool(
            broken_promises(scores, plan(scores, k, rule="average").items, k)
        )
    assert broken_by_average > 30


def test_no_promise_is_broken_in_500_ledger_histories(tmp_path, monkeypatch):
    from evenhand.io.database import FileFormat

    connect = FileFormat.connect
    monkeypatch.setattr(
        FileFormat, "connect", lambda *given: connect(*given).execute("PRAGMA synchronous = 0").connection
    )
    rng = np.random.default_rng(1)
    for history in range(500):
        size, ledger = int(rng.integers(2, 6)), Ledger(tmp_path / f"{history // 20}.db", str(history))
        waits = np.zeros(size)
        for _ in range(2 * size + 1):
            scores = random_group(rng, size)
            made = plan(scores, 1, ledger=ledger)
            ledger.record(made, made.items[0])
            waits = np.where([made.items[0] in favourites_of(list(row), 1) for row in scores], 0, waits + 1)
            assert waits.max() < size


def test_scale_order_unanimity_and_vetoes():
    rng = np.random.default_rng(2)
    for _ in range(1500):
        scores, k = random_group(rng), int(rng.integers(1, 15))
        listed = plan(scores, k).items
        rescaled = scores * rng.choice([0.01, 7, 100], (len(scores), 1)) + rng.integers(
            -5, 5, (len(scores), 1)
        )
        assert plan(rng.permutation(rescaled), k).items == listed
        assert (
            plan(np.tile(scores[-1], (3, 1)), k).items == np.argsort(-scores[-1], kind="stable")[:k].tolist()
        )
        rule = str(rng.choice(list(eh.group.RULES)))
        vetoed = plan(scores, k, veto=listed[:1], rule=rule).items
        assert listed[0] not in vetoed
        assert len(set(vetoed)) == len(vetoed) == min(k, scores.shape[1] - 1)


def test_a_short_list_is_the_welfare_optimum_by_brute_force():
    scores = np.random.default_rng(3).uniform(size=(5, 30))
    gains = (scores - scores.min(axis=1, keepdims=True)) / np.ptp(scores, axis=1, keepdims=True)
    welfare = (-((1 + gains) ** -3.0)).sum(axis=0) - 99 * (gains < 0.1).any(axis=0)
    made = plan(scores, 1)
    assert (made.items, made.promise) == ([welfare.argmax()], "not made")


@pytest.mark.parametrize(
    ("rule", "first"),
    [("average", 0), ("least-misery", 1), ("floor", 1), ("turns", 0), ("normalised", 0), ("cautious", 1)],
)
def test_classic_rules_by_eye(rule, first):
    assert plan(np.array([[5, 3, 1, 1], [5, 3, 1, 2], [1, 3, 5, 1]]), 4, rule=rule).items[0] == first


def test_the_blend_has_the_sources_flaw_and_refuses_a_negative_gamma():
    from evenhand.group.blend import Blend
    from evenhand.group.rule import Occasion

    table = np.array([[3, 3]] * 5 + [[3, 5.0]])
    even, better = Blend().merit(Occasion(table, 1, np.ones(6)), table, table)
    assert even > better
    with pytest.raises(eh.InputError, match="gamma"):
        plan(table, rule="blend", gamma=-0.1)


def test_camps_get_slots_in_proportion():
    taste = np.linspace(0, 1, 40)
    made = plan(np.array([taste] * 3 + [taste[::-1]]), 8, rule="camps")
    assert (made.camps, sum(item < 20 for item in made.items)) == ([[0, 1, 2], [3]], 2)


def test_many_groups_get_the_same_lists_as_one_by_one(rating_world):
    model, groups = eh.Naive().fit(rating_world.log()), [[1, 2, 3], [4, "guest"]] * 40
    lists = eh.group.plan_many(model, groups, 5).group_by("group", maintain_order=True).agg("item")["item"]
    assert lists[78:].to_list() == [plan(model, 5, members=members).items for members in groups[:2]]

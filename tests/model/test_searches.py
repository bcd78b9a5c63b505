"""Several searches in one table of candidates."""

import polars as pl
import pytest

import evenhand as eh
from tests.searches import search_log

# The inn is the worst result of the first search, and the best of the second.
SEARCHES = pl.DataFrame(
    {
        "user": [3, 3, 3, 3, 4],
        "search_id": ["may", "may", "june", "june", "may"],
        "item": ["inn", "flat", "inn", "villa", "hut"],
        "price": [400.0, 100.0, 20.0, 200.0, 50.0],
    }
)
LISTS = [
    (3, "may", 1, "flat"),
    (3, "may", 2, "inn"),
    (3, "june", 1, "inn"),
    (3, "june", 2, "villa"),
    (4, "may", 1, "hut"),
]


def fitted(users):
    return eh.Linear().fit(eh.read(search_log(600, users=users), columns={"feature": "price"}))


@pytest.fixture(scope="module")
def model():
    return fitted(users=20)


def listed(frame):
    return frame.select("user", "list", "rank", "item").rows()


@pytest.mark.parametrize("name", ["search_id", "list", "query"])
def test_a_users_two_searches_make_two_lists(model, name):
    assert listed(model.recommend(candidates=SEARCHES.rename({"search_id": name}))) == LISTS


def test_so_they_do_for_a_model_with_no_users():
    assert listed(fitted(users=None).recommend(candidates=SEARCHES.rename({"search_id": "query"}))) == LISTS


def test_users_lengths_and_exclusions_hold_for_each_search(model):
    assert listed(model.recommend(3, k=1, candidates=SEARCHES)) == [LISTS[0], LISTS[2]]
    assert model.recommend(9, candidates=SEARCHES).is_empty()
    lists = model.recommend(candidates=SEARCHES, exclude={"user": [3], "item": ["inn"]})
    assert lists["item"].to_list() == ["flat", "villa", "hut"]


def test_searches_with_no_user_are_for_whoever_asks(model):
    searches = SEARCHES.head(4).drop("user")
    assert listed(model.recommend([3, 4], k=1, candidates=searches)) == [
        (user, query, 1, item) for user in (3, 4) for query, item in (("may", "flat"), ("june", "inn"))
    ]
    assert model.recommend(history=[0], k=1, candidates=searches)["item"].to_list() == ["flat", "inn"]


def test_rows_with_no_search_make_a_list_of_their_own(model):
    searches = SEARCHES.with_columns(pl.col("search_id").replace("june", None))
    assert model.recommend(3, k=1, candidates=searches).select("list", "item").rows() == [
        ("may", "flat"),
        (None, "inn"),
    ]


def test_explored_lists_keep_their_queries(model):
    lists = model.recommend(candidates=SEARCHES, explore=0.5, seed=0)
    assert lists["list"].n_unique() == 3
    assert lists["query"].to_list() == [query for _, query, _, _ in LISTS]


def test_without_a_query_a_user_has_one_list(model):
    lists = model.recommend(3, candidates=SEARCHES.drop("search_id"))
    assert lists.columns == ["user", "rank", "item", "score", "fallback"]
    assert lists["item"].to_list() == ["flat", "villa", "inn"]

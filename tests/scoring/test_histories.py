"""A query carries its user's rows in order, wherever it comes from."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient

import evenhand as eh
from evenhand import worlds
from evenhand.methods.factor.factors import Factors
from evenhand.model.loading import load_to_answer
from evenhand.model.model import Model
from evenhand.serve.app import create_app
from tests import recent_method
from tests.every_scorer import MODELS, fitted
from tests.own_method import Taste, TasteScorer
from tests.recent_method import Recent

ASKED = []


@dataclass
class SpyScorer(eh.Scorer):
    needs_only_history = True

    def score(self, query, items):
        ASKED.append(query)
        return np.full(len(items), 3.0)


@dataclass
class BatchSpyScorer(eh.BatchScorer):
    needs_only_history = True

    def score_pairs(self, queries, items):
        rows = queries.distinct()[0].histories
        for n in range(len(rows)):
            own = rows.take(np.array([n]))
            ASKED.append(eh.Query(None, own.items, None, own.outcomes, own.times))
        return np.full(len(items), 3.0)


class Spy(eh.Method):
    in_batches: bool = False

    def fit_scorer(self, data):
        return BatchSpyScorer() if self.in_batches else SpyScorer()


def told(ask):
    """The histories that the scorer is given. In these logs an item's code is its id."""
    ASKED.clear()
    ask()
    return {tuple(query.history.tolist()) for query in ASKED}


def serving(folder):
    app = create_app(folder / "model", folder / "store.db", folder / "ledger.db")
    return TestClient(app, base_url="http://127.0.0.1")


ROWS = {
    "user": [0, 0, 0, 0, *[1] * 10],
    "item": [2, 7, 4, 0, *range(10)],
    "rating": [1, 5, 2, 4, *[3] * 10],
    "time": [30, 10, 20, 20, *range(10)],
}


@pytest.fixture(params=[False, True], ids=["plain", "batch"])
def spy(request):
    return Spy(in_batches=request.param).fit(ROWS)


def test_a_history_arrives_as_it_was_given(spy, tmp_path, run):
    spy.save(tmp_path / "model")
    flags = ["--history", 5, "--history", 1, "--history", 3]
    assert told(lambda: spy.recommend(history=[5, 1, 3])) == {(5, 1, 3)}
    assert told(lambda: spy.recommend(0, history=[5, 7, 5])) == {(7, 4, 0, 2, 5, 7, 5)}
    assert told(lambda: run("recommend", tmp_path / "model", *flags)) == {(5, 1, 3)}
    assert told(lambda: run("recommend", tmp_path / "model", "--for", 0)) == {(7, 4, 0, 2)}
    with serving(tmp_path) as client:
        visitor = {"history": [5, 1, 3], "exclude": [8]}
        assert told(lambda: client.post("/recommend", json=visitor)) == {(5, 1, 3)}
        client.post("/feedback", json={"user": 0, "item": 9})
        user = {"user": 0, "history": [1, 9]}
        assert told(lambda: client.post("/recommend", json=user)) == {(7, 4, 0, 2, 9, 1, 9)}
        pairs = {"pairs": [{"user": 0, "item": 1}]}
        assert told(lambda: client.post("/score", json=pairs)) == {(7, 4, 0, 2, 9)}


def test_stored_rows_come_oldest_first_with_their_outcomes_and_times(spy):
    for model in (spy, spy.with_newcomers(users={"user": [5]}, items={"item": [99]})):
        assert told(lambda model=model: model.score({"user": [0], "item": [1]})) == {(7, 4, 0, 2)}
        assert ASKED[0].outcomes.tolist() == [5, 2, 4, 1]
        assert ASKED[0].times.tolist() == [10, 20, 20, 30]
    later = {"user": [0, 0], "item": [1, 3], "rating": [1, 5], "time": [40, 41]}
    assert told(lambda: eh.evaluate(spy, later)) == {(7, 4, 0, 2)}
    untimed = Spy().fit(pl.DataFrame(ROWS).drop("time"))
    assert told(lambda: untimed.recommend(0)) == {(2, 7, 4, 0)}


def test_guests_and_collected_clicks_keep_their_order(spy):
    guest = {"user": [7, 7, 7], "item": [5, 1, 3], "rating": [5, 4, 3], "time": [1, 2, 3]}
    for alone in (False, True):
        model = Spy().fit(ROWS).fold_in(guest, alone=alone)
        assert told(lambda model=model: model.recommend(7)) == {(5, 1, 3)}
    assert told(lambda: eh.group.plan(Spy().fit(ROWS), 2, members=[7], ratings=guest)) == {(5, 1, 3)}
    model = spy.update({"user": [0, 0, 0], "item": [8, 6, 1], "click": [1, 1, 0], "time": [51, 50, 52]})
    assert told(lambda: model.recommend(0)) == {(7, 4, 0, 2, 6, 8)}


def test_validation_gives_only_trained_rows_and_in_order(rating_world):
    log = rating_world.tables["log"].select("user", "item", "rating", time=1000 - pl.col("item"))
    histories = told(lambda: eh.fit(log, ["naive", Spy()], factors=2))
    assert max(map(len, histories)) > 5
    assert all(list(history) == sorted(history, reverse=True) for history in histories)
    whole = {tuple(sorted(rows["item"], reverse=True)) for _, rows in log.group_by("user")}
    assert histories - whole


def test_only_a_scorer_that_reads_histories_is_loaded_with_the_record(spy, tmp_path):
    spy.save(tmp_path / "own")
    eh.Naive(factors=2).fit(ROWS).save(tmp_path / "ours")
    assert load_to_answer(tmp_path / "own").record is not None
    assert load_to_answer(tmp_path / "ours").record is None


def test_a_recency_weighted_knn_tells_a_history_from_its_reverse(rating_world, tmp_path, run):
    plugin = Path(recent_method.__file__)
    assert len(plugin.read_text().splitlines()) < 40
    eh.check_method(Recent())
    model = Recent().fit(rating_world.tables["log"].select("user", "item"))
    model.save(tmp_path / "model")
    lists = []
    with serving(tmp_path) as client:
        for history in ([5, 1, 3], [3, 1, 5]):
            lists.append(model.recommend(history=history)["item"].to_list())
            flags = [part for item in history for part in ("--history", item)]
            printed = run("recommend", tmp_path / "model", *flags, "--json").json
            served = client.post("/recommend", json={"history": history}).json()
            assert [row["item"] for row in printed["recommendations"]] == lists[-1]
            assert [slot["item"] for slot in served["items"]] == lists[-1]
    assert lists[0] != lists[1]


def test_the_check_notices_a_scorer_that_needs_more_than_the_history():
    class PeekingScorer(TasteScorer):
        def score(self, query, items):
            return np.clip(super().score(query, items) + (query.user is None), *self.scale)

    class Peeking(Taste):
        def fit_scorer(self, data):
            return PeekingScorer(**vars(super().fit_scorer(data)))

    with pytest.raises(AssertionError, match="a user with the same history"):
        eh.check_method(Peeking())


def test_a_scorer_with_a_fold_in_of_its_own_still_serves_visitors():
    @dataclass
    class LastScorer(eh.BatchScorer):
        """It favours the items near the last one that it has learned of a user."""

        last: np.ndarray

        def score_pairs(self, queries, items):
            return 5 - 0.1 * np.abs(items - np.append(self.last, 0)[queries.users])

        def reindexed(self, side, old, features):
            return self if side else replace(self, last=np.append(self.last, 0)[old])

        def folded_in(self, rows, features):
            last = self.last.copy()
            last[rows.user] = rows.item
            return replace(self, last=last)

    class Last(eh.Method):
        def fit_scorer(self, data):
            return LastScorer(np.zeros(2))

    for method in (Last(), eh.Average([Last(), Last()])):
        assert method.fit(ROWS).recommend(history=[1, 9], k=2)["item"].to_list() == [8, 7]


def test_seen_holds_what_a_known_user_brings():
    @dataclass
    class CountingScorer(eh.BatchScorer):
        def score_pairs(self, queries, items):
            return 1.0 * np.diff(queries.seen.take(queries.users).starts)

    class Counting(eh.Method):
        def fit_scorer(self, data):
            return CountingScorer()

    assert Counting().fit(ROWS).recommend(0, k=1, history=[9])["score"].to_list() == [5]


@pytest.mark.parametrize("name", MODELS)
def test_a_history_informs_the_list_or_says_that_it_cannot(name, monkeypatch):
    model = fitted(name)
    monkeypatch.setattr(type(model.scorer), "reindexed", None)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        orders = {
            tuple(model.recommend(history=history, k=99, include_seen=True)["item"])
            for history in ([1, 2, 3], [9, 10, 11], [15, 16, 20])
        }
    is_warned = any("cannot inform" in str(one.message) for one in caught)
    assert is_warned == (len(orders) == 1)


def test_a_visit_is_folded_in_once_however_often_it_is_scored(monkeypatch):
    model = fitted("liking and choice")
    calls = []
    visited = Factors.visited
    monkeypatch.setattr(Factors, "visited", lambda part, visits: calls.append(1) or visited(part, visits))
    model.recommend(history=[1, 2], popularity=0.3, explore=0.5, seed=0)
    assert len(calls) == len(model.scorer.liking.parts)


def test_the_command_line_says_that_a_history_is_not_used(tmp_path, run):
    eh.Popular().fit(ROWS).save(tmp_path / "model")
    assert "cannot inform" in run("recommend", tmp_path / "model", "--history", 1).err


@pytest.fixture(scope="module")
def world():
    return worlds.make("position", users=1000, items=150, lists=20_000)


def true_rate_of_lists(model: Model, world, *, with_history):
    """Among each of 100 visitors' test items, the mean true click rate of the best five."""
    rates = []
    for user in range(100):
        clicks = world.tables["log"].filter(user=user, click=1)["item"].to_list()[:10]
        truth = world.test.filter(pl.col("user") == user, ~pl.col("item").is_in(clicks))
        history = clicks if with_history else []
        listed = model.recommend(history=history, k=5, candidates=truth["item"].to_list())
        rates.append(truth.filter(pl.col("item").is_in(listed["item"].to_list()))["truth"].mean())
    return np.mean(rates)


def test_clicks_inform_a_visitors_list_as_well_if_users_have_features(world):
    tables = world.tables
    others = tables["log"].filter(pl.col("user") >= 100)
    bare = eh.Position().fit(others)
    featured = eh.Position().fit(eh.read(others, users=tables["users"], items=tables["items"]))
    informed = true_rate_of_lists(featured, world, with_history=True)
    assert informed > 1.25 * true_rate_of_lists(featured, world, with_history=False)
    assert informed > 0.97 * true_rate_of_lists(bare, world, with_history=True)


def test_a_log_too_thin_for_tastes_says_so(world):
    with pytest.warns(eh.DataWarning, match="cannot inform"):
        eh.Position().fit(world.tables["log"].head(9000)).recommend(history=[1, 2])


def test_a_misspelt_option_is_named(spy):
    with pytest.raises(eh.InputError, match="Did you mean 'history'"):
        spy.recommend(histroy=[1])


def test_scores_keep_the_column_of_lists(spy):
    assert spy.score({"user": [0, 0], "item": [1, 1], "list": ["a", "b"]})["list"].to_list() == ["a", "b"]

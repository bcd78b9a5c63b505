"""What every method promises, on every kind of log that it reads."""

import numpy as np
import pandas as pd
import pytest
from polars.testing import assert_frame_equal

import evenhand as eh
from evenhand.model.registry import method_class, methods
from evenhand.selection.contract import example_log

METHODS = [name for name, kind in methods().items() if kind.__module__.startswith("evenhand.")]
CASES = [(name, feedback) for name in METHODS for feedback in method_class(name).reads]


def quick(name):
    kind = method_class(name)
    small = {"factors": 6, "iterations": 6, "epochs": 2, "embedding": 4, "hidden": (8,)}
    return kind(**{key: value for key, value in small.items() if key in kind.model_fields})


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def case(request):
    name, feedback = request.param
    log = example_log(feedback)
    return quick(name), log, quick(name).fit(log)


@pytest.mark.parametrize("name", METHODS)
def test_every_method_keeps_the_contract_and_is_public(name):
    eh.check_method(quick(name))
    assert getattr(eh, method_class(name).__name__) is method_class(name)


def test_scores_come_in_the_order_asked_and_on_the_scale(case):
    method, log, model = case
    pairs = log.to_frame().select("user", "item").head(300)
    scores = model.score(pairs)
    assert_frame_equal(scores.select("user", "item"), pairs)
    assert_frame_equal(model.score(pairs.reverse()), scores.reverse())
    low, high = (0, 1) if method.order_only else log.scale
    assert scores["score"].is_between(low, high).all()
    assert scores["score"].std() > 0


def test_lists_are_ranked_and_survive_saving(case, tmp_path):
    model = case[2]
    listed = model.recommend([7], k=10_000)
    assert listed["rank"].to_list() == list(range(1, len(listed) + 1))
    assert listed["score"].is_sorted(descending=True)
    model.save(tmp_path / "model")
    loaded = eh.load(tmp_path / "model")
    assert_frame_equal(loaded.recommend(k=3), model.recommend(k=3))
    assert loaded.recommend("stranger", k=3)["fallback"].to_list() == [True] * 3


def test_the_same_seed_gives_the_same_lists_on_one_thread(case, monkeypatch):
    method, log, model = case
    monkeypatch.setenv("EVENHAND_THREADS", "1")
    assert_frame_equal(method.fit(log).recommend(k=5), model.recommend(k=5))


def test_the_callers_kind_of_frame_comes_back(case):
    assert isinstance(case[2].score(pd.DataFrame({"user": [0], "item": [1]})), pd.DataFrame)


def test_similar_items_leave_out_the_item_itself(case):
    similar = case[2].similar([3], k=4)
    assert len(similar) == 4
    assert 3 not in similar["similar"]


@pytest.mark.parametrize("name", METHODS)
def test_a_misspelt_setting_lists_the_real_ones(name):
    with pytest.raises(eh.InputError, match=r"'sede'.*seed"):
        method_class(name)(sede=1)


DEGENERATE = {
    "identity": {"user": range(10), "item": range(10)},
    "one user": {"user": [1] * 6, "item": range(6), "rating": [1, 2, 3, 4, 5, 3]},
    "one row": {"user": [1], "item": [1], "rating": [4]},
    "all equal": {"user": np.arange(60) // 6, "item": np.arange(60) % 11, "rating": [4] * 60},
    "one click": {"user": np.arange(60) // 6, "item": np.arange(60) % 11, "click": [1] + [0] * 59},
    "full": {"user": np.arange(36) // 6, "item": np.arange(36) % 6, "rating": np.arange(36) % 5 + 1},
}


@pytest.mark.parametrize("name", [*METHODS, "auto"])
@pytest.mark.parametrize("shape", DEGENERATE)
def test_degenerate_logs_give_finite_scores_or_a_clear_error(name, shape):
    log = eh.read(DEGENERATE[shape])
    try:
        model = eh.fit(log).model if name == "auto" else method_class(name)().fit(log)
    except eh.InputError as error:
        assert name not in ("auto", "naive", "ips")
        assert name in str(error).lower()
    else:
        assert model.score(log.to_frame())["score"].is_finite().all()

"""Which impressions of a log are copies of its random sample's, and which are only alike."""

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand.data.overlap import apart_from_sample

MONTH = 30 * 86400


def impressions(seed, rows, items, users=0, month=0):
    rng = np.random.default_rng(seed)
    item = rng.integers(items, size=rows)
    rate = np.random.default_rng(0).beta(1, 8, items)
    columns = {
        "item": item,
        "position": rng.integers(3, size=rows),
        "click": (rng.random(rows) < rate[item]).astype(int),
        "time": 1.7e9 + MONTH * (month + np.sort(rng.random(rows))),
    }
    return pl.DataFrame(columns | ({"user": rng.integers(users, size=rows)} if users else {}))


def set_aside(rows, sample):
    log = eh.read(rows, random=sample)
    apart = apart_from_sample(log)
    assert apart.random is not None
    return len(log) - len(apart)


SHAPES = pytest.mark.parametrize(("items", "users"), [(20, 0), (300, 0), (3000, 0), (30, 20)])


@SHAPES
@pytest.mark.parametrize("month", [0, 1])
def test_another_sample_is_no_copy(items, users, month):
    assert set_aside(impressions(1, 3000, items, users), impressions(2, 600, items, users, month)) == 0


@pytest.mark.parametrize("items", [300, 3000])
def test_another_sample_with_no_times_is_no_copy(items):
    assert set_aside(impressions(1, 3000, items).drop("time"), impressions(2, 600, items).drop("time")) == 0


CLOCKS = {
    "the same": pl.col("time"),
    "another zone": pl.col("time") + 3600,
    "a month on": pl.col("time") + MONTH,
    "milliseconds": pl.col("time") * 1000,
    "whole seconds": pl.col("time").floor(),
    "minutes": pl.col("time") // 60,
    "none": None,
}


@SHAPES
@pytest.mark.parametrize("clock", CLOCKS)
def test_copies_are_caught_by_any_clock(items, users, clock):
    rows = impressions(1, 3000, items, users)
    sample = rows.gather_every(5)
    sample = sample.drop("time") if CLOCKS[clock] is None else sample.with_columns(CLOCKS[clock])
    assert set_aside(rows, sample) == 600


@SHAPES
def test_a_few_copies_among_new_rows_are_caught_alone(items, users):
    rows = impressions(1, 3000, items, users)
    assert set_aside(rows, pl.concat([rows.gather_every(60), impressions(2, 550, items, users)])) == 50


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("method", ["ips", "dr", "autodebias"])
def test_a_sample_as_large_as_the_log_leaves_the_click_rate_right(method):
    rows, sample = impressions(1, 6000, 40), impressions(2, 6000, 40, month=1)
    study = eh.fit(eh.read(rows, random=sample), method)
    random = study.log.random
    predicted = study.model.score_codes(random.user, random.item)
    assert predicted.mean() == pytest.approx(sample["click"].mean(), rel=0.15)
    assert max(one.estimate.value for one in study.candidates) < 1.1 * study.candidates[0].estimate.value

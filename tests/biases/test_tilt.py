"""Selection from a log of ratings alone, in worlds whose tilt and true mean are known."""

import numpy as np
import pytest

import evenhand as eh
from evenhand.biases.selection import selection


def world(seed, tilt, circles=0.0):
    """With `circles`, people meet what their taste points to, whatever they then make of it."""
    rng = np.random.default_rng(seed)
    taste = rng.normal(size=(1200, 3)) @ rng.normal(size=(3, 300)) / 2
    rating = np.clip(np.round(2.5 + taste + rng.normal(0, 0.4, 300) + rng.normal(0, 0.5, taste.shape)), 1, 5)
    chance = np.exp(tilt * rating + circles * taste + rng.normal(0, 0.4, (1200, 1)) + rng.normal(0, 0.5, 300))
    user, item = np.nonzero(rng.random(taste.shape) < 0.1 * chance / chance.mean())
    return selection(eh.read({"user": user, "item": item, "rating": rating[user, item]})), rating.mean()


@pytest.mark.parametrize("tilt", [0.3, 0.7, -0.7])
def test_the_tilt_is_recovered(tilt):
    finding, mean = world(0, tilt)
    assert finding.status == "found"
    assert finding.size.low < tilt < finding.size.high < finding.size.low + 0.4
    assert finding.true_mean[0] < mean < finding.true_mean[1]


@pytest.mark.parametrize("seed", range(5))
def test_with_no_tilt_nothing_is_found_or_ruled_out(seed):
    finding, mean = world(seed, 0)
    assert finding.status == "unknown"
    assert finding.true_mean == pytest.approx((mean, mean), abs=0.1)


def test_the_range_holds_the_truth_where_the_assumption_fails():
    finding, mean = world(0, 0, circles=0.5)
    assert finding.true_mean[0] < mean < finding.true_mean[1]

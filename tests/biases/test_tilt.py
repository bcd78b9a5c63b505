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


@pytest.mark.parametrize("tilt", [0.3, 0.7, -0.7, 1.4])
def test_the_direction_is_found_and_no_size_is_claimed(tilt):
    finding, mean = world(0, tilt)
    assert (finding.status, finding.size, finding.magnitude) == ("found", None, "of unknown size")
    assert ("dislike" in finding.sentence) == (tilt < 0)
    low, high = finding.true_mean
    assert low < mean < high
    assert (low > 1, high < 5) == (tilt < 0, tilt > 0)


@pytest.mark.parametrize("seed", range(5))
def test_with_no_tilt_nothing_is_found_or_ruled_out(seed):
    finding, _ = world(seed, 0)
    assert (finding.status, finding.true_mean) == ("unknown", (1, 5))


def test_the_range_holds_the_truth_where_the_assumption_fails():
    finding, mean = world(0, 0, circles=0.5)
    assert finding.true_mean[0] < mean < finding.true_mean[1]

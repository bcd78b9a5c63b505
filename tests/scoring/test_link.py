import numpy as np
import pytest
from sklearn.linear_model import Ridge

import evenhand as eh
from evenhand.scoring.link import Link

RATE = 0.0017


def rare_clicks(count, seed):
    rng = np.random.default_rng(seed)
    click = np.zeros(count, int)
    click[rng.permutation(count)[: round(RATE * count)]] = 1
    return {"user": rng.integers(100, size=count), "item": rng.integers(20, size=count), "click": click}


@pytest.mark.parametrize(
    "method",
    [eh.Calibrated(factors=2), eh.DR(factors=2), eh.Popular(), eh.Estimator(Ridge())],
    ids=lambda method: method.name,
)
def test_a_rare_click_is_predicted_at_its_rate(method):
    model = method.fit(eh.read(rare_clicks(100_000, 0), random=rare_clicks(30_000, 1)))
    assert model.score(rare_clicks(2000, 2))["score"].mean() == pytest.approx(RATE, rel=0.12)


def test_the_level_of_ratings_changes_nothing():
    assert Link.bounded(1, 5, level=1.05) == Link.bounded(1, 5)

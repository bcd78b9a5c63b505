import numpy as np
import polars as pl
import pytest

import evenhand as eh

REWARD = np.array([[0.1, 0.3, 0.6], [0.7, 0.2, 0.1]])[:, :, None] * np.array(
    [1, 0.5]
)  # kind of user, item, slot


@pytest.fixture(scope="module")
def log():
    rng, shown = np.random.default_rng(0), np.array([0.6, 0.3, 0.1])
    user, slot, item = (
        rng.integers(400, size=10_000).repeat(2),
        np.tile([0, 1], 10_000),
        rng.choice(3, 20_000, p=shown),
    )
    click = rng.random(20_000) < REWARD[user % 2, item, slot]
    columns = {
        "list": np.arange(20_000) // 2,
        "position": slot + 1,
        "click": click,
        "propensity": shown[item],
    }
    return pl.DataFrame({"user": user, "item": item, **columns})


@pytest.mark.parametrize("key", ["user", "list"])
def test_a_personal_policy_is_valued_rightly(log, key):
    policy = log.unique(key).select(key, item=2 - 2 * (pl.col("user") % 2), probability=1)
    result = eh.evaluate(log=log, policy=policy)
    truth = (0.6 + 0.7) / 2 * 0.75
    for name in ("ips", "snips", "dr"):
        assert result.get("value", name).low < truth < result.get("value", name).high
    assert result.get("value", "direct").value == pytest.approx(truth, abs=0.08)
    assert result.unsupported_share == 0


def test_slots_and_the_closed_form_of_ips(log):
    policy = {"item": [2, 0], "position": [1, 2], "probability": [1, 1]}
    agrees = ((log["item"] == 2) & (log["position"] == 1)) | ((log["item"] == 0) & (log["position"] == 2))
    result = eh.evaluate(log=log.drop("user"), policy=policy)
    assert result.get("value", "ips").value == pytest.approx(
        (agrees * log["click"].cast(float) / log["propensity"]).mean()
    )


def test_items_never_shown_open_the_interval(log):
    half = eh.evaluate(log=log, policy={"item": [0, 99], "probability": [0.5, 0.5]})
    assert half.unsupported_share == 0.5
    assert all(one.high - one.low > 0.5 for one in half.estimates if one.estimator != "naive")
    none = eh.evaluate(log=log, policy={"item": [99], "probability": [1]}).get("value")
    assert (np.isnan(none.value), none.low, none.high) == (True, 0, 1)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("item,probability\n0,0.7\n1,0.7\n", "add up to 1"),
        ("item,probability\n\n0,1.5\n", "line 3"),
        ("item,position,probability\n0,0,1\n", "no such position"),
    ],
)
def test_faulty_policies(log, write, policy, message):
    with pytest.raises(eh.InputError, match=message):
        eh.evaluate(log=log, policy=write(policy))

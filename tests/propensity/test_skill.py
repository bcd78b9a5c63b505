"""The position curve under a ranker that knows more than the log shows."""

import numpy as np
import polars as pl
import pytest

import evenhand as eh

FALL, CAROUSEL = 1 / np.arange(1, 6), np.array([1, 1.2, 2, 1.2, 1])


def ranked_log(seen, *, items=150, lists=12_000, hidden=0.0, shuffled=0.0, seed=0):
    """Each list holds the best five of fifteen items, as a ranker sees them that nearly knows the truth."""
    rng = np.random.default_rng(seed)
    taste = rng.normal(size=(1500, 4)) @ rng.normal(size=(4, items)) / 2 + rng.normal(-2.5, 0.5, items)
    user, pool = rng.integers(1500, size=(lists, 1)), rng.integers(items, size=(lists, 15))
    appeal = taste[user, pool] + hidden * rng.normal(size=pool.shape)
    order = np.argsort(-appeal - rng.normal(0, 0.5, pool.shape), axis=1)[:, :5]
    mixed = rng.random(lists) < shuffled
    intended = np.tile(np.arange(5), (lists, 1))
    intended[mixed] = rng.permuted(intended[mixed], axis=1)
    order = np.take_along_axis(order, intended, axis=1)
    item, appeal = (np.take_along_axis(table, order, axis=1) for table in (pool, appeal))
    click = rng.random(item.shape) < seen / seen.max() / (1 + np.exp(-appeal))
    page = {"list": np.arange(lists).repeat(5), "position": np.tile(np.arange(1, 6), lists)}
    rows = pl.DataFrame({"user": user.repeat(5), "item": item.ravel(), "click": 1 * click.ravel(), **page})
    return rows.with_columns(shuffled=mixed.repeat(5), intended=intended.ravel() + 1) if shuffled else rows


@pytest.mark.parametrize("items", [150, 3000], ids=["pairs recur", "few pairs recur"])
@pytest.mark.parametrize("seen", [np.ones(5), FALL], ids=["flat", "falling"])
def test_the_interval_allows_for_the_rankers_skill(seen, items):
    audit = eh.audit(ranked_log(seen, items=items))
    assert audit.curve.low[-1] <= seen[-1] <= audit.curve.high[-1]
    assert (audit["position"].status == "found") == (seen[-1] < 1)
    assert seen[-1] == 1 or "assumes that the ranker saw nothing" in audit["position"].sentence


def test_dropping_clicked_items_does_not_hide_a_fall():
    rows = ranked_log(FALL, items=40, lists=30_000)
    earlier_clicks = (pl.col("click").cum_sum() - pl.col("click")).over("user", "item")
    curve = eh.position_curve(rows.filter(earlier_clicks == 0))
    assert curve.seen[-1] == pytest.approx(0.2, abs=0.08)


@pytest.mark.parametrize("evidence", ["shuffled lists", "random rows", "logged propensities"])
def test_randomised_rows_settle_what_a_hidden_query_confounds(evidence):
    rows = ranked_log(FALL, lists=40_000, hidden=1.0, shuffled=0.3)
    if evidence == "random rows":
        rows = rows.rename({"shuffled": "random"})
    if evidence == "logged propensities":
        in_own_slot = pl.col("position") == pl.col("intended")
        rows = rows.with_columns(propensity=0.3 / 5 + 0.7 * in_own_slot).drop("shuffled")
    curve = eh.position_curve(rows)
    assert (curve.evidence, curve.assumption) == (evidence, None)
    np.testing.assert_allclose(curve.seen, FALL, atol=0.04)


def test_propensities_of_a_fixed_ranker_are_no_evidence():
    curve = eh.position_curve(ranked_log(np.ones(5)).with_columns(propensity=1.0))
    assert curve.evidence == "the logged order"


@pytest.mark.parametrize("is_marked", [True, False])
def test_a_curve_may_rise(is_marked):
    rows = ranked_log(CAROUSEL, lists=30_000, shuffled=1.0)
    log = eh.read(rows if is_marked else rows.drop("shuffled"))
    audit = eh.audit(log)
    np.testing.assert_allclose(audit.curve.seen, CAROUSEL, rtol=0.07)
    assert audit["position"].status == "found"
    assert "Outside position 3" in audit["position"].sentence
    best_slot = rows.filter(position=3)
    for method in (eh.Position(), eh.PAL(epochs=2)):
        scores = method.fit(log).score(best_slot)["score"]
        assert scores.mean() == pytest.approx(best_slot["click"].mean(), rel=0.1)


@pytest.mark.parametrize("seed", range(4))
def test_a_slow_rise_is_never_ruled_out(seed):
    rows = ranked_log(np.linspace(0.6, 1, 5), lists=4000, seed=seed)
    assert eh.audit(rows)["position"].status != "absent"


def test_one_dead_slot_in_a_long_list_is_found():
    rng = np.random.default_rng(0)
    slot = np.tile(np.arange(1, 21), 4000)
    click = rng.random(len(slot)) < np.where(slot == 7, 0.15, 0.3)
    rows = {"item": rng.integers(50, size=len(slot)), "position": slot, "click": click, "shuffled": slot > 0}
    finding = eh.audit(rows)["position"]
    assert (finding.status, finding.measure) == ("found", "the share of clicks lost in position 7")

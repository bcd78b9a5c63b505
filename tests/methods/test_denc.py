from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.optimize import linear_sum_assignment

import evenhand as eh
from evenhand import worlds
from evenhand.methods.factor.balancing import Balancing, transport
from evenhand.propensity.exposure import exposure


@pytest.fixture(scope="module")
def world():
    return worlds.make("social", users=800, items=200, per_user=12, selection=0.5)


def error(world, model, users=slice(None)):
    squared = (model.score(world.test)["score"] - world.test["truth"]) ** 2
    return squared.to_numpy().reshape(len(world.truth), -1)[users].mean()


def test_the_graph_helps_those_with_friends_and_harms_nobody_else(world):
    tables, silent, lonely = world.tables, slice(0, 80), slice(80, 160)
    log = eh.read(
        tables["log"].filter(pl.col("user") >= 80),
        random=tables["random"],
        social=tables["social"].filter(~pl.any_horizontal(pl.all().is_between(80, 159))),
    )
    denc, blind = eh.DENC().fit(log), eh.DENC(node2vec=False).fit(log)
    assert error(world, denc, silent) < 0.85 * error(world, blind, silent)
    assert error(world, denc, lonely) < 1.02 * error(world, blind, lonely)
    assert denc.recommend(range(20), k=1)["item"].n_unique() > 3
    parts = denc.explain({"user": [0, 100], "item": [3, 3]})
    np.testing.assert_allclose(parts["inherent"] + parts["social"], parts["score"])
    assert abs(parts["social"][0]) > 0.01
    assert parts["social"][1] == 0


@pytest.mark.parametrize("off", [{"node2vec": False}, {"exposure": 0.25}, {"balance": 0}, {"social": False}])
def test_each_part_can_be_switched(world, off):
    log = world.log()
    assert error(world, eh.DENC(**off).fit(log)) != error(world, eh.DENC().fit(log))


def test_exposure_is_higher_for_what_friends_have(world):
    log = world.log(without=("random",))
    chance = exposure(log, eh.PreparedLog(log).embedding(eh.DENC().embedder()))(log.rows)
    rows = log.to_frame().with_columns(chance=chance)
    friends = world.tables["social"].join(rows.select(friend="user", item="item"), "friend")
    shared, alone = (rows.join(friends, ["user", "item"], how)["chance"].mean() for how in ("semi", "anti"))
    assert shared > 1.3 * alone


def test_transport_is_near_the_best_assignment():
    here, there = np.random.default_rng(0).normal(size=(2, 40, 6))
    cost = ((here[:, None] - there) ** 2).sum(axis=2)
    plan = transport(cost)
    np.testing.assert_allclose(plan.sum(axis=0), 1, atol=0.05)
    assert (plan * cost).sum() == pytest.approx(cost[linear_sum_assignment(cost)].sum(), rel=0.12)


def test_balancing_shortens_the_distance(world):
    data, method, distances = eh.PreparedLog(world.log()), eh.Imputed(regularization=5, iterations=12), []
    for weight in (0.0, 1.0):
        balancing = Balancing(data.rows, weight, 0)
        method.solve(data, replace(method.risk(data), penalty=balancing))
        distances.append(balancing.distance)
    assert distances[1] < distances[0]

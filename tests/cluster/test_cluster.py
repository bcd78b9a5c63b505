import os
import signal

import numpy as np
import polars as pl
import pytest
import ray
from polars.testing import assert_frame_equal
from ray.cluster_utils import Cluster

import evenhand as eh
from evenhand import worlds
from evenhand.cluster import shards
from evenhand.cluster.session import private_nodes
from evenhand.executor import running_on
from evenhand.kernels.solver import sweep


@pytest.fixture(scope="module")
def address():
    """Two real nodes, with one core each."""
    with private_nodes():
        nodes, size = (
            Cluster(),
            {"num_cpus": 1, "object_store_memory": 200 * 2**20, "include_dashboard": False},
        )
        try:
            for _ in range(2):
                nodes.add_node(**size, node_ip_address="127.0.0.1")
            assert nodes.address.startswith("127.0.0.1:")
            with eh.on_cluster(nodes.address):
                assert len(ray.nodes()) == 2
                with running_on(None):
                    yield nodes.address
        finally:
            nodes.shutdown()


@pytest.fixture(scope="module")
def world():
    return worlds.make("ratings")


@pytest.fixture(scope="module")
def folder(world, tmp_path_factory):
    """Three files, the last of which rates some pairs again."""
    rows, path = world.tables["log"], tmp_path_factory.mktemp("shards")
    again = rows.head(500).with_columns(rating=6 - pl.col("rating"), time=pl.col("time") + 10**6)
    for number, part in enumerate((rows[:30_000], rows[30_000:], again)):
        part.write_parquet(path / f"{number}.parquet")
    return path


def same(one, other, world):
    np.testing.assert_allclose(*(model.score(world.test)["score"] for model in (one, other)), atol=1e-5)


@pytest.mark.parametrize(
    "method", [eh.DR(iterations=3), eh.Ordinal(iterations=3, social=False), eh.Pooled(iterations=3)]
)
def test_two_nodes_give_the_single_machine_model(address, world, folder, method, monkeypatch):
    sides = {name: world.tables[name] for name in ("random", "items")}
    monkeypatch.setattr("evenhand.data.log.SUBSAMPLE_ROWS", 20_000 if method.name != "pooled" else 10**6)
    monkeypatch.setattr(shards, "SUBSAMPLE_ROWS", 20_000)
    alone = method.fit(eh.read(folder, **sides))
    with eh.on_cluster(address):
        log = eh.read(folder, **sides)
        model = method.fit(log)
        lists = model.recommend(k=300)
    assert len(log.subsample) < len(log) / 4
    assert not hasattr(log, "rows")
    assert log.notes[0].startswith("500 rows")
    same(model, alone, world)
    assert np.array_equal(model.history.seen.items, alone.history.seen.items)
    assert lists.equals(model.recommend(k=300))


def test_neighbours_on_two_nodes_give_the_single_machine_lists(address, folder):
    method = eh.Neighbours(weights="sequence", half_life=5)
    with eh.on_cluster(address):
        lists = method.fit(eh.read(folder)).recommend(k=5)
    assert_frame_equal(lists, method.fit(eh.read(folder)).recommend(k=5))


def test_a_scorer_that_reads_histories_is_told_that_their_order_is_lost(address, folder):
    class Last(eh.Scorer):
        def score(self, query, items):
            return 5 - 0.001 * np.abs(items - (query.history[-1] if len(query.history) else 0))

    class Own(eh.Method):
        def fit_scorer(self, data):
            return Last()

        def runs_on_shards(self):
            return True

    with eh.on_cluster(address):
        with pytest.warns(eh.DataWarning, match="without its order"):
            model = Own().fit(eh.read(folder))
        assert model.recommend(history=[9, 1], k=2)["item"].to_list() == [0, 2]


def test_a_worker_killed_in_mid_fit_changes_nothing(address, world, folder, tmp_path, monkeypatch):
    method, solve, marks = eh.Naive(iterations=3), sweep.solve_block, str(tmp_path)

    def fragile(*arguments):
        with open(f"{marks}/calls", "a") as calls:  # noqa: PTH123
            calls.write(".")
            if calls.tell() == 7:
                calls.flush()
                os.kill(os.getpid(), signal.SIGKILL)
        return solve(*arguments)

    alone = method.fit(folder)
    monkeypatch.setattr(sweep, "solve_block", fragile)
    with eh.on_cluster(address):
        same(method.fit(folder), alone, world)
    assert (tmp_path / "calls").stat().st_size > 7


def test_comparison_and_faults_through_the_command_line(address, world, folder, run, tmp_path):
    arguments = (
        "fit",
        folder,
        "--method",
        "wmf",
        "--set",
        "iterations=2",
        "--set",
        "caution=1",
        "--json",
        "--out",
    )
    near, far = (
        run(*arguments, tmp_path / "near").json,
        run(*arguments, tmp_path / "far", "--cluster", address).json,
    )
    assert near["log"] == far["log"]
    np.testing.assert_allclose(
        *([one["value"] for one in result["candidates"]] for result in (near, far)), rtol=1e-3
    )
    same(eh.load(tmp_path / "near"), eh.load(tmp_path / "far"), world)
    failed = run("fit", folder, "--column", "outcome=stars", "--out", tmp_path / "m", "--cluster", address)
    assert (failed.code, failed.err.count("\n")) == (2, 1)


def test_click_models_train_through_ray_train(address, click_world):
    method, log = eh.PAL(embedding=4, hidden=(8,), epochs=3), click_world.log()
    together = eh.fit(log, method, tune=False, cluster=address).model
    errors = [
        click_world.grade(m.score(click_world.test)["score"])["mse"] for m in (together, method.fit(log))
    ]
    assert together.details["workers"] == 2
    assert errors[0] < 1.2 * errors[1]


@pytest.mark.parametrize(
    "outcome",
    [{"rating": [4, 0, 2, 5]}, {"plays": [3, -5, 1, 2]}, {"event": ["view", "hide", "buy", "view"]}],
)
def test_a_partitioned_folder_reads_as_on_one_machine(address, tmp_path, outcome):
    for n, user in enumerate(["007", "7", "8"]):
        rows = pl.DataFrame({"item": [1, 2, n + 3, 2]} | outcome | ({"time": [n] * 4} if n else {}))
        for folder in (tmp_path / f"user={user}", tmp_path / "_temporary"):
            folder.mkdir(exist_ok=True)
            rows.write_parquet(folder / "part-0.parquet")
    options = {"unrated": 0} if "rating" in outcome else {}
    alone = eh.read(tmp_path, **options)
    with eh.on_cluster(address):
        log = eh.read(tmp_path, **options).gathered()
    assert (log.schema, log.notes) == (alone.schema, alone.notes)
    assert_frame_equal(log.to_frame(), alone.to_frame(), check_row_order=False)

import json
import subprocess
import sys

import numpy as np
import onnxruntime
import polars as pl
import pytest
import torch
from polars.testing import assert_frame_equal
from scipy.stats import spearmanr

import evenhand as eh
from evenhand import worlds
from evenhand.methods.neural.pytorch.backbones import _Pairwise
from evenhand.methods.neural.pytorch.trainer import Trainer

onnxruntime.disable_telemetry_events()
SMALL = {"embedding": 4, "hidden": (16,)}


def grade(world, model):
    return world.grade(model.score(world.test)["score"])


def test_the_pairwise_term_and_its_gradient():
    embedded = torch.randn(3, 4, 2, dtype=torch.float64, requires_grad=True)
    torch.testing.assert_close(_Pairwise.apply(embedded), (embedded @ embedded.mT).triu(1).sum((1, 2)))
    assert torch.autograd.gradcheck(_Pairwise.apply, embedded)


@pytest.mark.parametrize("warm_start", [True, False])
def test_pal_removes_position(click_world, warm_start):
    pal, plain = (kind(**SMALL, warm_start=warm_start).fit(click_world.log()) for kind in (eh.PAL, eh.DeepFM))
    assert grade(click_world, pal)["mse"] < grade(click_world, plain)["mse"]
    levels = [
        model.score(click_world.test)["score"].mean() / click_world.truth.mean() for model in (pal, plain)
    ]
    assert levels[1] < 0.7 < 0.85 < levels[0] < 1.15
    np.testing.assert_allclose(pal.details["seen"], 1 / np.arange(1, 5), atol=0.12)


def test_orda_removes_habit_and_position_together():
    world = worlds.make("habit", users=200, items=40, lists=6000, slots=4, position=1.0)
    orda, pal = (kind(**SMALL).fit(world.log()) for kind in (eh.OrDA, eh.PAL))
    assert grade(world, orda)["mse"] < grade(world, pal)["mse"] / 2
    rates = world.tables["log"].group_by("user").agg(pl.mean("click")).join(orda.habits(), "user")
    assert spearmanr(rates["click"], rates["habit"])[0] > 0.85


@pytest.fixture(scope="module")
def featured():
    """Clicks that only the log's own features explain, and conversions that only the item does."""
    rng, count = np.random.default_rng(0), 12_000
    device, price, tags = (
        rng.choice(["phone", "desk"], count),
        rng.random(count),
        rng.choice(["a|b", "b", "c|a"], count),
    )
    click = rng.random(count) < 0.05 + 0.4 * (device == "phone") + 0.3 * price + 0.2 * (tags == "b")
    item = rng.integers(20, size=count)
    rows = {
        "user": rng.integers(50, size=count),
        "item": item,
        "click": click,
        "device": device,
        "price": price,
    }
    rows |= {"tags": tags, "conversion": click & (rng.random(count) < 0.1 + 0.6 * (item % 2))}
    return eh.read(rows, columns={"feature": ["device", "price", "tags"]})


def test_features_of_every_kind_and_their_gaps(featured):
    model = eh.DeepFM(**SMALL).fit(featured)
    asked = {
        "device": ["desk", "phone", "watch", None],
        "price": [0.1, 0.9, None, 7],
        "tags": ["a|b", "b", "z", None],
    }
    scores = model.score({"user": [1] * 4, "item": [1] * 4, **asked})["score"]
    np.testing.assert_allclose(scores[:2], [0.08, 0.92], atol=0.1)
    assert scores.is_finite().all()
    lists = [
        model.recommend(1, 1, include_seen=True, context={"device": device}) for device in ("desk", "phone")
    ]
    assert lists[1]["score"][0] > lists[0]["score"][0] + 0.2
    ranked = model.recommend(candidates={"user": [99, 99], "item": [1, 2], "price": [0.0, 1.0]})
    assert ranked["item"].to_list() == [2, 1]


@pytest.mark.parametrize("method", [eh.ESMM(**SMALL), eh.ESCM2(**SMALL), eh.ESCM2(**SMALL, estimator="dr")])
def test_conversion_models_score_the_conversion(featured, method):
    model = method.fit(featured)
    rows = featured.to_frame().head(2000)
    assert np.abs(model.score(rows)["score"] - (0.1 + 0.6 * (rows["item"] % 2))).mean() < 0.07
    assert eh.evaluate(model, featured, metrics="auc").get("auc", "naive").rows == featured.rows.outcome.sum()


def test_fit_judges_a_conversion_model_by_conversions(featured):
    naive, esmm, _popular = eh.fit(
        featured.take(np.arange(3000)), "esmm", **SMALL, epochs=3, regularization=8
    ).candidates
    assert max(naive.estimate.value, esmm.estimate.value) < 0.6


class Tiny(torch.nn.Module):
    def __init__(self, fields, embedding):
        super().__init__()
        self.layer = torch.nn.Linear(fields * embedding, 3)

    def forward(self, embedded):
        return self.layer(embedded.flatten(1)).tanh()


@pytest.mark.parametrize("kind", [eh.PAL, eh.OrDA])
def test_a_backbone_of_ones_own(click_world, tmp_path, kind):
    model = kind(backbone=Tiny, epochs=1).fit(click_world.log())
    model.save(tmp_path / "model")
    with pytest.raises(eh.InputError, match="backbone="):
        eh.load(tmp_path / "model")
    assert_frame_equal(eh.load(tmp_path / "model", backbone=Tiny).recommend(3), model.recommend(3))


def test_an_interrupted_fit_resumes_to_the_same_model(click_world, tmp_path, monkeypatch):
    method, log = eh.PAL(**SMALL, epochs=4), click_world.log()
    resumable = method.changed(checkpoint=tmp_path / "run.safetensors")

    def interrupt(trainer, *_):
        if trainer.epoch == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "after_step", interrupt)
        resumable.fit(log)
    assert_frame_equal(resumable.fit(log).recommend(), method.fit(log).recommend(), check_exact=True)
    with pytest.raises(eh.InputError, match="not a checkpoint of this log"):
        resumable.changed(seed=1).fit(log)


def test_a_default_that_is_given_changes_nothing(click_world):
    log = click_world.log().take(np.arange(3000))
    lists = (method.fit(log).recommend(k=2) for method in (eh.PAL(**SMALL), eh.PAL(**SMALL, epochs=20)))
    assert_frame_equal(*lists, check_exact=True)


@pytest.mark.parametrize("case", ["orda", "context", "factors"])
def test_onnx_gives_the_same_scores(click_world, rating_world, featured, tmp_path, case):
    method, log = {
        "orda": (eh.OrDA(**SMALL), click_world.log()),
        "context": (eh.DeepFM(**SMALL, epochs=1), featured),
        "factors": (eh.Ordinal(), rating_world.log()),
    }[case]
    model, rows = method.fit(log), log.to_frame().head(500)
    graph, beside = eh.export(model, tmp_path / "model.onnx")
    words = json.loads(beside.read_text())
    inputs = {
        role: np.array([words[f"{role}s"].index(one) for one in rows[role]]) for role in ("user", "item")
    }
    if "context" in words:
        inputs["context_index"], inputs["context_weight"] = model.scorer.context_slots(
            log.rows.context.head(500)
        )
    inputs["user"][0] = len(words["users"])  # the code of anyone unknown
    rows[0, "user"] = 10**6
    scores = onnxruntime.InferenceSession(graph).run(None, inputs)[0]
    np.testing.assert_allclose(scores, model.score(rows)["score"], atol=1e-5)
    assert b"site-packages" not in graph.read_bytes()


def test_exported_factors_rank_as_the_model_does(rating_world, run, tmp_path):
    model = eh.Naive().fit(rating_world.log())
    model.save(tmp_path / "model")
    assert run("export", tmp_path / "model", "--out", tmp_path / "factors.parquet").code == 0
    table = pl.read_parquet(tmp_path / "factors.parquet")
    products = (
        table.filter(kind="item")["vector"].to_numpy()
        @ table.filter(kind="user", id="7")["vector"].to_numpy()[0]
    )
    assert np.argsort(-products)[:5].tolist() == model.recommend(7, 5, include_seen=True)["item"].to_list()


def test_without_pytorch_the_error_gives_the_command():
    script = """
import sys; sys.modules["torch"] = None
import evenhand as eh
try: eh.PAL().fit({"user": [1, 2], "item": [1, 2], "click": [0, 1], "position": [1, 2]})
except eh.InputError as error: print(error)
"""
    assert "pip install '.[neural]'" in subprocess.check_output([sys.executable, "-c", script], text=True)

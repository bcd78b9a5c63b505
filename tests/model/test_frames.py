"""Results land on the caller's own rows, and features mean at scoring what they meant in training."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import evenhand as eh


@pytest.fixture(scope="module")
def model(rating_world):
    return eh.DENC(factors=4, iterations=4).fit(rating_world.log())


@pytest.mark.parametrize("ask", ["score", "uncertainty", "explain"])
@pytest.mark.parametrize("index", [None, ["user", "item"], "time"])
def test_results_keep_the_callers_index(model, rating_world, ask, index):
    rows = rating_world.tables["log"].head(50).sort("rating", maintain_order=True)
    frame = rating_world.tables["log"].head(50).to_pandas().sort_values("rating", kind="stable")
    frame = frame.set_index(index) if index else frame
    result = getattr(model, ask)(frame)
    frame["s"] = result["score"]
    np.testing.assert_array_equal(frame["s"], model.score(rows)["score"])
    assert len(result.sort_values("user")) == 50


def test_weights_keep_the_callers_index():
    frame = pd.DataFrame(
        {
            "user": [1, None, 2, 3],
            "item": [1, 1, 2, 3],
            "rating": [1, 2, 3, 4],
            "propensity": [0.5, 0.1, 0.25, 0.5],
        },
        index=[30, 20, 10, 0],
    )
    for source in (frame, eh.read(frame)):
        np.testing.assert_allclose(
            frame.assign(w=eh.weights(source)["weight"])["w"], [0.75, np.nan, 1.5, 0.75]
        )


LABELS = [("F", "M"), ("NO", "SE"), ("007", "A12"), ("1.50", "free")]


@pytest.mark.parametrize("labels", LABELS)
def test_a_newcomers_label_needs_no_company(labels):
    user, item = np.indices((40, 10)).reshape(2, -1)
    log = {"user": user, "item": item, "rating": 1 + 4 * (user % 2)}
    model = eh.Naive().fit(eh.read(log, users={"user": range(40), "kind": list(labels) * 20}))
    pair = {"user": ["new"], "item": [1]}
    alone = model.score(pair, users={"user": ["new"], "kind": labels[:1]})
    among_others = model.score(pair, users={"user": ["new", "other"], "kind": labels})
    assert alone["score"][0] == among_others["score"][0] < 2


@pytest.mark.parametrize("labels", LABELS[:3])
def test_a_label_of_the_context_needs_no_company(labels, run, tmp_path):
    rng = np.random.default_rng(0)
    kind = rng.integers(2, size=4000)
    rows = pl.DataFrame(
        {
            "user": rng.integers(500, size=4000),
            "item": rng.integers(50, size=4000),
            "kind": np.array(labels)[kind],
            "click": 1 * (rng.random(4000) < 0.1 + 0.8 * kind),
        }
    )
    eh.DeepFM(epochs=4).fit(eh.read(rows, columns={"feature": "kind"})).save(tmp_path / "model")
    model, rare = eh.load(tmp_path / "model"), rows.filter(kind=labels[0])
    truth = model.score(rows).filter(kind == 0)["score"]
    assert truth.mean() < 0.2
    np.testing.assert_allclose(model.score(rare)["score"], truth, rtol=1e-4)
    assert model.recommend(0, 3, context={"kind": labels[0]})["score"].max() < 0.3
    assert model.recommend(0, 3, candidates=rare.select("item", "kind"))["score"].max() < 0.3

    rare.write_csv(tmp_path / "rare.csv")
    bias = (truth - rare["click"]).mean()
    for log in (rare, eh.read(rare, columns={"feature": "kind"})):
        assert eh.evaluate(model, log, metrics="bias").get("bias", "naive").value == pytest.approx(
            bias, abs=1e-5
        )
    shown = run(
        "evaluate", tmp_path / "rare.csv", "--model", tmp_path / "model", "--metric", "bias", "--json"
    )
    assert shown.json["estimates"][0]["value"] == pytest.approx(bias, abs=1e-5)
    with pytest.raises(eh.InputError, match="read without them"):
        eh.evaluate(model, eh.read(rare))

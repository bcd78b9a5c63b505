"""The figures that `fit` reports are those of the metric that it names."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand.evaluation.intervals import Interval
from evenhand.selection.validation.planning import validation_for


@pytest.mark.parametrize("name", ["precision", "uctr", "dcg", "ndcg"])
def test_list_metrics_of_positives_equal_a_count_by_hand(rating_world, name):
    log = eh.read(rating_world.tables["log"].select("user", "item"))
    validation, by_hand = validation_for(eh.PreparedLog(log), f"{name}@5", 0, None), []
    predictions, discount = np.empty(len(validation.held)), 1 / np.log2(np.arange(2, 7))
    for fold in validation.folds:
        model, held = eh.Naive(factors=4, iterations=3).fit(fold.train.log), validation.held.take(fold.test)
        predictions[fold.test] = validation.predict(model.scorer, fold)
        lists = model.recommend(k=5)["item"].to_numpy().reshape(-1, 5)
        for user in np.unique(held.user):
            hit = np.isin(lists[user], own := held.item[held.user == user])
            dcg = hit @ discount
            figures = {
                "precision": hit.mean(),
                "uctr": hit.any(),
                "dcg": dcg,
                "ndcg": dcg / discount[: len(own)].sum(),
            }
            by_hand.append(figures[name])
    assert validation.tally(predictions).value == pytest.approx(np.mean(by_hand))
    assert validation.evidence == "biased log"


def test_wmf_is_judged_by_its_order(rating_world):
    rows = rating_world.tables["log"]
    study = eh.fit(rows, "wmf")
    assert study.metric == "ndcg@10"  # the relevant rows are so few that recall@10 is near 1
    assert eh.fit(rating_world.log(), "wmf").metric == "auc"
    assert not {"mae", "mse"} & {one.metric for one in eh.evaluate(study.model, rows).estimates}
    for judged in (
        lambda: eh.fit(rows, "wmf", metric="mse"),
        lambda: eh.evaluate(study.model, rows, metrics="mse"),
    ):
        with pytest.raises(eh.InputError, match="only put items in order"):
            judged()


@pytest.mark.parametrize("method", [eh.PAL(), eh.DeepFM(position="feature")], ids=lambda one: one.name)
def test_with_no_known_curve_a_model_is_judged_by_its_own(method):
    rng = np.random.default_rng(0)
    user, item = rng.integers(2000, size=12_000), rng.integers(40, size=12_000)
    chance = 0.6 / (1 + item % 4) ** 2  # no item ever leaves its slot
    rows = pl.DataFrame(
        {"user": user, "item": item, "position": item % 4, "click": rng.random(12_000) < chance}
    )
    least = np.mean(-chance * np.log(chance) - (1 - chance) * np.log1p(-chance))
    train, test = eh.split(eh.read(rows))
    study = eh.fit(train, method)
    assert study.candidates[-1].estimate.value == pytest.approx(least, abs=0.02)
    assert eh.evaluate(study.model, test).get("log_loss").value == pytest.approx(least, abs=0.03)


def test_a_loss_is_not_called_an_improvement(rating_world):
    study = eh.fit(rating_world.log(), "ips", budget=0)
    claim = replace(study.claim("scores", "naive"), gain=Interval(-0.01, -0.03, 0.02))
    study = replace(study, claims=(claim,))
    assert "mse worsens by 0.0100 (-0.0200 to 0.0300)" in study.verdict

"""What `evaluate` claims, and the rows that it says a figure comes from."""

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand.summaries.evaluations import of_evaluation
from tests.noise import NOISE


def test_a_better_model_is_called_better_and_a_worse_one_worse(rating_world):
    log = rating_world.log()
    good, poor = eh.Ordinal().fit(log.with_random(None)), eh.Popular().fit(log.with_random(None))
    for own, rival, verdict in ((good, poor, "better"), (poor, good, "worse")):
        summary = of_evaluation(eh.evaluate(own, log, against=rival))
        (claim,) = (claim for claim in summary.to_dict()["claims"] if claim["about"] == "scores")
        assert (claim["against"], claim["verdict"], claim["source"]) == ("rival", verdict, "random sample")
        assert f"clearly {verdict}" in summary.size
        assert "a fair test" in summary.trust


def test_logged_rows_are_not_called_a_fair_test_for_their_weights(rating_world):
    train, test = eh.split(rating_world.log())
    summary = of_evaluation(eh.evaluate(eh.Ordinal().fit(train), test))
    assert "going by logged rows, weighted to match the random sample" in summary.trust
    assert "which is a fair test" not in summary.trust


def test_training_rows_support_no_verdict(rating_world):
    log = rating_world.log().with_random(None)
    result = eh.evaluate(eh.Naive().fit(log), log, against=eh.Popular().fit(log))
    assert {claim.verdict for claim in result.claims} == {"unsure"}


def test_a_score_for_each_user_alone_leads_with_no_gain():
    rng = np.random.default_rng(0)
    user, item = np.divmod(rng.choice(100 * 80, 4000, replace=False), 80)
    rows = pl.DataFrame({"user": user, "item": item, "click": rng.random(4000) < user / 100})
    generous, noise = (
        rows.select("user", "item", score=score) for score in (user * 1.0, 9 * rng.random(4000))
    )
    result = eh.evaluate(generous, rows, against=noise)
    assert result.get("auc").value > 0.8
    assert "user_auc is 0.500" in of_evaluation(result).finding
    assert next(claim for claim in result.claims if claim.about == "lists").verdict == "unsure"


@pytest.mark.parametrize("kind", ["searches", "searches that never repeat", "a feed"])
@pytest.mark.parametrize("metric", ["ndcg@10", "mrr", "list_auc"])
def test_on_noise_the_logged_order_does_not_win_by_its_slots(kind, metric):
    rng = np.random.default_rng(1)
    log = NOISE[kind](rng).log
    scores = log.to_frame().select("list", "item", score=rng.random(len(log)))
    (claim,) = eh.evaluate(scores, log, metrics=metric).claims
    assert (claim.against, claim.verdict) == ("logged order", "unsure")


@pytest.mark.parametrize("metric", ["user_auc", "ndcg@5"])
def test_on_noise_a_copy_of_the_old_ranker_does_not_win(metric):
    log = NOISE["clicks"](np.random.default_rng(1)).log
    rows = log.to_frame()
    copy = rows.select("user", "item", score=-pl.col("position").mean().over("item"))
    reverse = copy.with_columns(-pl.col("score"))
    result = eh.evaluate(copy, log, against=reverse, metrics=metric, estimators=["naive", "position"])
    assert result.differences[0].low > 0  # as the rows were logged
    assert result.claims[0].verdict == "unsure"

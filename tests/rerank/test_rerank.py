import numpy as np
import polars as pl
import pytest

import evenhand as eh


@pytest.fixture(scope="module")
def model(rating_world):
    return eh.Naive().fit(rating_world.log())


def test_the_popularity_dial_trades_score_for_obscurity(model):
    lists = [model.recommend(k=5, popularity=dial) for dial in (0, 0.3, 0.6, 1)]
    assert lists[0].equals(model.recommend(k=5))
    assert (np.diff([model.history.item_counts[one["item"]].mean() for one in lists]) < 0).all()
    assert (np.diff([one["score"].mean() for one in lists]) < 0).all()
    assert {len(one) for one in lists} == {5 * 400}


@pytest.mark.parametrize("listed", [False, True])
def test_floors_hold_in_each_list_and_fractions_over_all(model, rating_world, listed):
    every = pl.DataFrame({"user": range(400)}).join(pl.DataFrame({"item": range(120)}), how="cross")
    options = {"floors": {"genre1": 0.6, "genre2": 0.3}, "candidates": every if listed else None}
    lists = model.recommend(k=5, **options).join(rating_world.tables["items"], "item", maintain_order="left")
    counts = lists.group_by("user").agg(pl.len(), first=(pl.col("category") == "genre1").sum())
    assert (counts["len"] == 5).all()
    assert (counts["first"] >= 3).mean() > 0.99  # a few users have rated nearly all of a genre
    assert (lists["category"] == "genre2").mean() >= 0.29
    assert model.recommend([7], k=5, **options)["item"].equals(lists.filter(user=7)["item"])


def test_a_reranker_given_to_fit_stays_with_the_model(run, rating_world, tmp_path):
    rating_world.write(tmp_path)
    arguments = (
        "fit",
        tmp_path / "log.csv",
        "--items",
        tmp_path / "items.csv",
        "--out",
        tmp_path / "m",
        "--method",
        "naive",
    )
    assert "Did you mean" in run(*arguments, "--floor", "genr1=0.5").err
    assert run(*arguments, "--floor", 1, "--popularity", 0.2).code == 0
    model = eh.load(tmp_path / "m")
    assert model.recommend("3").equals(model.reranked().recommend("3", floors=1, popularity=0.2))
    assert not model.recommend("3").equals(model.recommend("3", floors=0, popularity=0))

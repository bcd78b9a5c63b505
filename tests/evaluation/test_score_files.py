"""Tables of scores from other tools."""

import numpy as np
import polars as pl
import pytest

import evenhand as eh

TRUTH = {"user": list("aabbcc"), "item": list("xyxyxy"), "rating": [5, 1, 4, 2, 5, 1]}
GUESS = [1, 5, 1, 5, 1, 5]


@pytest.mark.parametrize("name", ["predicted_rating", "est", "y_pred", "Prediction", "als_score", "y_hat"])
def test_the_prediction_is_graded_and_not_the_truth_beside_it(name):
    table = TRUTH | {name: GUESS}
    result = eh.evaluate(table, table, metrics="mae", estimators="naive")
    assert result.estimates[0].value == pytest.approx(22 / 6)
    assert f"The score is the column {name!r}" in result.notes[-1]
    assert result.protocol["score_columns"] == [name]


def test_a_truth_that_is_named_score_is_not_graded_either():
    log = {"user": TRUTH["user"], "item": TRUTH["item"], "score": TRUTH["rating"]}
    assert eh.evaluate(log | {"pred": GUESS}, log, metrics="mae").get("mae", "naive").value == pytest.approx(
        22 / 6
    )


@pytest.mark.parametrize(
    ("more", "chosen"), [({"mine": GUESS}, "mine"), ({"pred": GUESS, "est": GUESS}, "est"), ({}, "rating")]
)
def test_a_doubt_is_asked_about_and_the_cure_works(run, tmp_path, more, chosen):
    pl.DataFrame(TRUTH | more).write_csv(path := tmp_path / "both.csv")
    arguments = "evaluate", path, "--scores", path, "--metric", "mae", "--json"
    asked = run(*arguments)
    assert (asked.code, f"--column score={chosen}" in asked.err) == (2, True)
    answered = run(*arguments, "--column", f"score={chosen}").json
    assert answered["estimates"][0]["value"] == pytest.approx(22 / 6 if more else 0)


def test_the_truth_is_known_by_its_values_and_never_suggested():
    pairs = {"user": TRUTH["user"], "item": TRUTH["item"]}
    for truth, guess in (("score", "svd"), ("actual", "rating")):
        with pytest.raises(eh.InputError, match=f"score={guess} "):
            eh.evaluate(pairs | {guess: GUESS, truth: TRUTH["rating"]}, TRUTH)


def test_ranks_under_another_name_are_not_read_backwards():
    pairs = {"user": TRUTH["user"], "item": TRUTH["item"]}
    assert eh.evaluate(pairs | {"item_rank": [1, 2] * 3}, TRUTH).get("auc", "naive").value == 1
    with pytest.raises(eh.InputError, match="may hold ranks"):
        eh.evaluate(pairs | {"place": [1, 2] * 3}, TRUTH)


def test_stars_are_not_graded_against_the_clicks_made_from_them():
    with pytest.raises(eh.InputError, match="graded against itself"):
        eh.evaluate(TRUTH, eh.read(TRUTH, threshold=4))


def test_predictions_may_be_named_rating():
    result = eh.evaluate(TRUTH | {"rating": GUESS}, TRUTH, metrics="mae")
    assert result.get("mae", "naive").value == pytest.approx(22 / 6)


@pytest.mark.parametrize("column", [{"score": [6, 5, 4, 3, 2, 1]}, {"rank": [1, 2, 3, 4, 5, 6]}])
@pytest.mark.parametrize(
    "outcome", [{"rating": [5, 1, 1, 1, 1, 1, 5, 5]}, {"click": [1, 0, 0, 0, 0, 0, 1, 1]}]
)
def test_relevant_rows_with_no_score_are_misses(column, outcome):
    log = {"user": ["a"] * 8, "item": range(8), **outcome}
    scores = {"user": ["a"] * 6, "item": range(6), **column}
    result = eh.evaluate(scores, log, metrics=["recall@6", "ndcg@6", "recall@8", "auc"], estimators="naive")
    ndcg = 1 / (1 + 1 / np.log2(3) + 1 / 2)
    assert [one.value for one in result.estimates] == pytest.approx([1 / 3, ndcg, 1 / 3, 1 / 3])


def test_a_user_with_no_list_earns_nothing():
    scores = {"user": ["a", "a"], "item": ["x", "y"], "score": [2, 1]}
    assert eh.evaluate(scores, TRUTH, metrics="recall@1").get("recall@1", "naive").value == pytest.approx(
        1 / 3
    )


@pytest.mark.parametrize("kind", ["ratings", "propensities", "positives", "sample"])
def test_no_figure_changes_with_the_length_of_the_lists(rating_world, kind):
    rows = rating_world.tables["log"].sample(400, seed=0)
    logs = {
        "ratings": eh.read(rows),
        "propensities": eh.read(rows.with_columns(propensity=pl.col("rating") / 100)),
        "positives": eh.read(rows.select("user", "item")),
        "sample": eh.read(rows, random=rating_world.tables["random"]),
    }
    user, item = np.indices((400, 200)).reshape(2, -1)  # some of the items have no rows
    score = np.random.default_rng(0).integers(50, size=len(user))  # with ties
    full = pl.DataFrame({"user": user, "item": item, "score": score})
    top = full.filter(pl.col("score").rank("min", descending=True).over("user") <= 20).reverse()
    options = {"metrics": ["recall@10", "ndcg@10"], "estimators": ["naive", "snips"]}
    figures = [
        [one.value for one in eh.evaluate(table, logs[kind], **options).estimates] for table in (full, top)
    ]
    assert len(figures[0]) == 3
    assert figures[0] == pytest.approx(figures[1])


def test_chances_are_not_graded_as_stars():
    result = eh.evaluate(TRUTH | {"score": [0.9, 0.1, 0.8, 0.3, 0.7, 0.2]}, TRUTH)
    assert {one.metric for one in result.estimates} == {"auc", "ndcg@5"}

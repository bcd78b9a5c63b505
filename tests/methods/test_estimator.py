"""Estimators in scikit-learn's style as methods."""

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import evenhand as eh

ESTIMATORS = [
    Ridge(),
    HistGradientBoostingRegressor(max_iter=10),
    make_pipeline(StandardScaler(), LogisticRegression()),
]


class WeightedMean:
    def fit(self, matrix, target, sample_weight):
        self.mean = float(np.average(target, weights=sample_weight))

    def predict(self, matrix):
        return np.full(len(matrix), self.mean)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda one: type(one).__name__)
def test_it_keeps_the_contract(estimator):
    eh.check_method(eh.Estimator(estimator))


def test_it_is_trained_with_our_weights_and_its_class_is_passed_in(rating_world, tmp_path):
    log, pair = rating_world.log(), {"user": [0], "item": [0]}
    eh.Estimator(WeightedMean()).fit(log).save(tmp_path / "model")
    with pytest.raises(eh.InputError, match=r"WeightedMean.*classes="):
        eh.load(tmp_path / "model")
    score = eh.load(tmp_path / "model", classes=[WeightedMean]).score(pair)["score"][0]
    assert score == pytest.approx(log.random.outcome.mean(), abs=0.01)
    assert log.rows.outcome.mean() > score + 0.5


@pytest.mark.parametrize(
    "estimator", [Ridge(), LogisticRegression(max_iter=500)], ids=["regressor", "classifier"]
)
def test_clicks_are_corrected_for_position(click_world, estimator):
    scores = eh.Estimator(estimator).fit(click_world.log()).score(click_world.test)["score"]
    assert scores.mean() == pytest.approx(click_world.test["truth"].mean(), rel=0.12)


def test_an_ids_mean_does_not_give_its_own_row_away():
    rng = np.random.default_rng(0)
    rows = {
        "user": np.arange(3000) // 2,
        "item": rng.integers(1500, size=3000),
        "rating": rng.integers(1, 6, 3000),
    }
    scores = eh.Estimator(Ridge(), power=0).fit(rows).score(rows)["score"]
    assert scores.std() < 0.25


def test_it_competes_and_places_newcomers_by_their_features(rating_world):
    study = eh.fit(
        rating_world.log(without=("social",)), eh.Estimator(HistGradientBoostingRegressor(max_iter=20))
    )
    assert [one.method for one in study.candidates] == ["naive", "estimator", "popular"]
    model = eh.Estimator(Ridge()).fit(rating_world.log())
    new = {"item": ["a", "b"], "category": ["genre1", "genre4"]}
    assert model.score({"user": [0, 0], "item": ["a", "b"]}, items=new)["score"].n_unique() == 2


def test_a_tree_that_points_outside_itself_is_refused(rating_world, tmp_path):
    model = eh.Estimator(RandomForestRegressor(2, max_depth=3)).fit(rating_world.log())
    model.scorer.estimator.estimators_[0].tree_.children_left[0] = 10**6
    model.save(tmp_path / "model")
    with pytest.raises(eh.InputError, match="damaged"):
        eh.load(tmp_path / "model")


def test_an_estimator_that_takes_no_weights_is_refused(rating_world):
    with pytest.raises(eh.InputError, match="takes no sample_weight"):
        eh.Estimator(KNeighborsRegressor()).fit(rating_world.log())

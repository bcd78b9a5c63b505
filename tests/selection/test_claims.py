"""What `fit` claims, held against known truths. `benchmarks/claims.py` does the same at length."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand import worlds
from evenhand.evaluation.metrics import ordered_pairs
from evenhand.pages.figures import of_study as charts_of
from evenhand.summaries.studies import of_study
from tests.noise import NOISE
from tests.searches import FEATURES, search_log


def list_claims(study):
    return [claim for claim in study.claims if claim.about == "lists"]


def test_on_noise_few_lists_are_called_better_or_worse():
    methods = {"clicks": "position", "clicks that do not fall": "position", "clicks with no slots": "naive"}
    verdicts = []
    for name, noise in NOISE.items():
        for seed in range(2):
            study = eh.fit(noise(np.random.default_rng(seed)).log, methods.get(name, "auto"), budget=0)
            verdicts += [claim.verdict for claim in list_claims(study)]
    assert len(verdicts) >= 30
    assert verdicts.count("unsure") >= 0.95 * len(verdicts)


def test_a_ranker_with_favourites_does_not_make_popular_items_win():
    world = worlds.make("position", users=300, items=60, lists=3000, slots=5)
    study = eh.fit(world.log(), "position", budget=0)
    own, popular = (
        world.grade(model.score(world.test)["score"])["lift"]
        for model in (study.model, eh.Popular().fit(study.log))
    )
    assert own > popular + 0.2
    assert study.claim("lists", "popular").verdict == "better"
    chart = next(chart for chart in charts_of(study) if chart.title.startswith("Lists"))
    assert chart.title == "Lists, judged with less bias"
    assert "The verdict goes by this chart" in chart.caption
    assert study.lists.figures["this model"][1].value == study.claim("lists", "popular").value


def test_with_no_known_curve_the_logged_order_cannot_win_by_its_slots():
    noise = eh.fit(NOISE["searches that never repeat"](np.random.default_rng(5)).log, "linear")
    claim = noise.claim("lists", "logged order")
    assert claim.gain.value < -0.1  # as the rows were logged
    assert claim.verdict == "unsure"
    assert "worse" not in of_study(noise).size


def test_a_real_gain_over_the_logged_order_is_still_found():
    study = eh.fit(eh.read(search_log(3000).drop("truth"), columns=FEATURES), "linear")
    assert study.claim("lists", "logged order").verdict == "better"


@dataclass
class UserMeanScorer(eh.Scorer):
    means: np.ndarray

    def score(self, query, items):
        return np.full(len(items), self.means.mean() if query.user is None else self.means[query.user])


class UserMean(eh.Method):
    def fit_scorer(self, data):
        rows, users = data.rows, len(data.log.users)
        totals = np.bincount(rows.user, rows.outcome, users) + rows.outcome.mean()
        return UserMeanScorer(totals / (np.bincount(rows.user, minlength=users) + 1))


@pytest.mark.parametrize("has_sample", [True, False])
def test_knowing_only_who_is_generous_earns_nothing_for_lists(has_sample):
    rng = np.random.default_rng(0)
    user, item = np.divmod(rng.choice(100 * 80, 4000, replace=False), 80)
    rows = pl.DataFrame({"user": user, "item": item, "click": rng.random(4000) < user / 100})
    study = eh.fit(eh.read(rows[:3000], random=rows[3000:] if has_sample else None), UserMean())
    claim = study.claim("lists", "popular")
    assert (claim.value, claim.verdict) == (pytest.approx(0.5), "unsure")


def test_the_lists_that_are_judged_are_those_that_are_saved():
    rng = np.random.default_rng(0)
    liking = rng.random((600, 300)) < 0.9 / np.arange(1, 301) ** 0.7
    rows = pl.DataFrame(dict(zip(("user", "item"), np.nonzero(liking), strict=True)))
    train, test = eh.split(eh.read(rows.with_columns(rating=rng.integers(3, 6, len(rows)))))
    study = eh.fit(train, popularity=0.9, budget=0)
    measured = eh.evaluate(study.model, test, against=eh.Popular().fit(train), metrics="ndcg@10")
    assert measured.differences[0].high < 0
    assert study.claim("lists", "popular").verdict == "worse"
    assert "its re-ranked lists are" in of_study(study).size


@pytest.mark.parametrize("kind", ["positives", "clicks", "ratings with a sample", "searches"])
def test_reranked_lists_are_judged_for_every_kind_of_log(kind):
    log = NOISE[kind](np.random.default_rng(0)).log
    plain, reranked = (eh.fit(log, "naive", budget=0, popularity=dial) for dial in (0, 1))
    assert reranked.claim("lists", "popular").value != plain.claim("lists", "popular").value


def test_the_json_holds_the_claims_of_the_opening(run, rating_world, tmp_path):
    rating_world.write(tmp_path)
    options = ["--random", tmp_path / "random.csv", "--method", "ips", "--out", tmp_path / "model"]
    summary = run("fit", tmp_path / "log.csv", *options, "--json").json["summary"]
    verdicts = {(claim["about"], claim["against"]): claim["verdict"] for claim in summary["claims"]}
    assert verdicts["scores", "naive"] == verdicts["lists", "popular"] == "better"
    assert summary["trust"].startswith("Each difference is a real gain, going by")


def test_the_corrected_auc_is_the_sum_over_pairs():
    rng = np.random.default_rng(0)
    group, score = rng.integers(4, size=40), rng.integers(5, size=40).astype(float)
    examination = rng.uniform(0.2, 1, 40)
    clicks = 1.0 * (rng.random(40) < 0.4)
    top, bottom = np.zeros((2, 4))
    for j, k in permutations(range(40), 2):
        if group[j] == group[k]:
            pair = clicks[j] * (examination[k] - clicks[k]) / examination[group == group[j]].sum()
            top[group[j]] += pair * (np.sign(score[j] - score[k]) + 1) / 2
            bottom[group[j]] += pair
    assert np.allclose(ordered_pairs(group, score, clicks, examination, 4), (top, bottom))

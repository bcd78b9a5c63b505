"""Schnabel et al.'s experiment: how far each estimator falls from a truth made from real ratings."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.data.levels import level_shares
from evenhand.data.log import Log
from evenhand.errors import InputError
from evenhand.evaluation import estimators
from evenhand.methods.factor.naive import Naive
from evenhand.model.prepared import PreparedLog
from evenhand.progress import track

STAR_SHARES = np.array([0.5262, 0.2419, 0.1439, 0.0624, 0.0255])
OBSERVED_SHARE = 0.05
MOST_USERS, MOST_ITEMS = 944, 1683  # the paper's matrix
_STAR_EDGES = np.arange(1.5, 5)


def completed(log: Log, seed: int = 0) -> Ints:
    """Stars for every pair of the most active users and items: a factorisation, mapped by quantile."""
    if not log.schema.has_ratings:
        raise InputError(f"The experiment completes a matrix of ratings, but this log holds {log.feedback}.")
    users, items = np.argsort(-log.user_counts)[:MOST_USERS], np.argsort(-log.item_counts)[:MOST_ITEMS]
    people, things = Naive(seed=seed).fit_scorer(PreparedLog(log)).vectors
    return as_stars(people[users] @ things[items].T)


def as_stars(liking: Floats) -> Ints:
    quantile = liking.argsort(axis=None).argsort().reshape(liking.shape) / liking.size
    return 1 + np.searchsorted(np.cumsum(STAR_SHARES)[:-1], quantile, side="right")


def predictors(stars: Ints, rng: np.random.Generator) -> dict[str, Floats]:
    """The five of the paper's Table 1."""

    def promoted(star: int) -> Floats:
        guess, among = stars.astype(float), np.flatnonzero(stars == star)
        guess.flat[rng.permutation(among)[: (stars == 5).sum()]] = 5
        return guess

    return {
        "REC_ONES": promoted(1),
        "REC_FOURS": promoted(4),
        "ROTATE": np.where(stars == 1, 5.0, stars - 1),
        "SKEWED": rng.normal(stars, (6 - stars) / 2).clip(0, 6),
        "COARSENED": np.where(stars <= 3, 3.0, 4.0),
    }


def experiment(
    stars: Ints, alphas: Sequence[float] = (0.25,), draws: int = 50, sample: int | None = None, seed: int = 0
) -> pl.DataFrame:
    """The true MAE of each predictor, and each estimator's mean, deviation and error over the draws.

    A rating y is observed in proportion to alpha^max(0, 4 − y). With `sample`, the estimators do not get
    those chances, but naive Bayes estimates from a random sample of that many ratings.
    """
    if not all(0 < alpha <= 1 for alpha in alphas):
        raise InputError("alpha must be above 0 and at most 1, which is no bias.")
    rng, flat, records = np.random.default_rng(seed), stars.ravel(), []
    errors = {name: np.abs(guess - stars).ravel() for name, guess in predictors(stars, rng).items()}
    users, sizes = len(stars), np.full(len(stars), stars.shape[1])
    for alpha in track(alphas, "Simulating"):
        appeal = alpha ** np.maximum(0, 3 - np.arange(5.0))
        chances = np.minimum(appeal * OBSERVED_SHARE / appeal[flat - 1].mean(), 1)
        everywhere = chances[flat - 1]
        for _ in range(draws):
            seen = np.flatnonzero(rng.random(flat.size) < everywhere)
            believed = chances
            if sample:
                ratio = level_shares(flat[seen], _STAR_EDGES) / level_shares(
                    rng.choice(flat, sample), _STAR_EDGES
                )
                believed = ratio * len(seen) / flat.size
            chance, user = believed[flat[seen] - 1], seen // stars.shape[1]
            for name, error in errors.items():
                tallies = {
                    "ips": estimators.ips(error[seen], chance, user, sizes),
                    "snips": estimators.snips(error[seen], chance, user, users),
                    "naive": estimators.naive(error[seen], user, users),
                }
                records += [(alpha, name, estimator, tally.value) for estimator, tally in tallies.items()]
    truth, value = (
        pl.col("predictor").replace_strict({n: e.mean() for n, e in errors.items()}),
        pl.col("value"),
    )
    return (
        pl.DataFrame(records, ["alpha", "predictor", "estimator", "value"], orient="row")
        .with_columns(truth=truth)
        .group_by("alpha", "predictor", "estimator", maintain_order=True)
        .agg(
            pl.first("truth"),
            mean=value.mean(),
            deviation=value.std(),
            rmse=((value - pl.col("truth")) ** 2).mean().sqrt(),
        )
    )

"""A small model of each kind of scorer, with every optional part in use somewhere."""

from functools import cache

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression, Ridge

import evenhand as eh
from evenhand import worlds
from tests.own_method import Taste

NETWORK = {"embedding": 2, "hidden": (4,), "epochs": 1}


@cache
def rated():
    return worlds.make("ratings", users=60, items=30, per_user=12, random_rows=200)


@cache
def shown():
    return worlds.make("position", users=40, items=25, lists=500, slots=3).tables


def clicks():
    rows = shown()["log"].with_columns(device=pl.Series(["a", "b"] * 750))
    return eh.read(rows, users=shown()["users"], items=shown()["items"], columns={"feature": "device"})


def with_unpicked_items():
    tables = rated().tables
    return eh.read(tables["log"].filter(pl.col("item") % 7 > 0).select("user", "item"), items=tables["items"])


def with_dislikes():
    rows = rated().tables["log"]
    event = pl.when(pl.col("rating") > 1).then(pl.lit("like")).otherwise(pl.lit("dislike"))
    return eh.read(rows.select("user", "item", event=event))


def with_text():
    words = np.array(["red shoe", "blue shoe", "red hat", "warm blue coat", "green hat"])
    rows = shown()["log"]
    rows = rows.with_columns(words=words[rows["user"].to_numpy() % 5])
    items = {"item": range(25), "title": [f"{words[n % 5]} number {n}" for n in range(25)]}
    people = {"user": range(40), "bio": [f"I like a {words[n % 5]} of size {n}" for n in range(40)]}
    return eh.read(rows, items=items, users=people, columns={"feature": "words"})


def plain_with_newcomers():
    return Taste().fit(rated().log()).with_newcomers(items={"item": [77]}, users={"user": [88]})


def average():
    members = [eh.Estimator(Ridge()), Taste(calibrate=True), eh.Naive(factors=2), eh.Linear()]
    return eh.Average(members).fit(rated().log())


MODELS = {
    "social factors": lambda: eh.DENC(factors=2, regularization=1).fit(rated().log()),
    "imputed factors": lambda: eh.WMF(factors=3, regularization=0.5).fit(with_unpicked_items()),
    "regressor": lambda: eh.Estimator(Ridge()).fit(rated().log()),
    "classifier": lambda: eh.Estimator(LogisticRegression()).fit(clicks()),
    "content": lambda: eh.Neighbours().fit(with_unpicked_items()),
    "ease": lambda: eh.Neighbours(weights="ease", half_life=3).fit(rated().log()),
    "less disliked": lambda: eh.Neighbours().fit(with_dislikes()),
    "liking and choice": lambda: eh.fit(rated().tables["log"], "naive", factors=2, choice=0.5).model,
    "with clicks": lambda: eh.Naive(factors=2, regularization=1).fit(rated().log()).update(shown()["log"]),
    "plain": plain_with_newcomers,
    "text ranker": lambda: eh.Trees().fit(with_text()),
    "two stages": lambda: eh.TwoStage(eh.Neighbours(), eh.Linear(), depth=5).fit(clicks()),
    "centred network": lambda: eh.DeepFM(**NETWORK, centre=True).fit(clicks()),
    "cold network": lambda: eh.OrDA(**NETWORK, warm_start=False).fit(clicks()),
    "average": average,
    "average of clicks": lambda: eh.Average([eh.PAL(**NETWORK), eh.Trees(), eh.Popular()]).fit(with_text()),
}


@cache
def fitted(name):
    return MODELS[name]()

"""Accuracy on public data, and on the reference worlds."""

import importlib.util

import numpy as np
import polars as pl

import evenhand as eh
from benchmarks.harness import DATA, SHARED

COAT = DATA / "coat"
COAT_FEATURES = {"users": COAT / "users.csv", "items": COAT / "items.csv"}
SEEDS = range(5)


def reference_worlds():
    """The generator and grader of logs with a known truth, which are kept apart from this project."""
    spec = importlib.util.spec_from_file_location("reference_worlds", SHARED / "worlds.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def world_log(tables, without=()):
    sides = {
        name: tables[name]
        for name in ("random", "users", "items", "social")
        if name in tables.keys() - without
    }
    return eh.read(tables["log"], **sides)


def spread(values, digits=3):
    return f"{np.mean(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def coat_whole():
    test, rows = pl.read_csv(COAT / "random.csv"), []
    fresh = ~test.select(pl.struct("user", "item").is_in(_rated().implode())).to_series().to_numpy()
    for features in (False, True):
        log = eh.read(COAT / "ratings-with-propensity.csv", **(COAT_FEATURES if features else {}))
        for method in ("naive", "ips"):
            fits = (eh.fit(log, method, seed=seed).model for seed in SEEDS)
            errors = np.array([model.score(test)["score"] - test["rating"] for model in fits])
            rows.append(
                {
                    "Method": f"`{method}`" + ", features" * features,
                    "MAE": spread(np.abs(errors).mean(axis=1)),
                    "MSE": spread((errors**2).mean(axis=1)),
                    "MAE, new pairs": np.abs(errors[:, fresh]).mean(),
                    "MSE, new pairs": (errors[:, fresh] ** 2).mean(),
                }
            )
    return rows


def _rated():
    return pl.read_csv(COAT / "ratings.csv").select("user", "item").to_struct()


TABLES = [coat_whole]

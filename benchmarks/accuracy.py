"""Accuracy on public data, and on the reference worlds."""

from functools import partial

import numpy as np
import polars as pl

import evenhand as eh
from benchmarks import synthetic
from benchmarks.harness import DATA, Run, race, reference, timed

COAT = DATA / "coat"
COAT_FEATURES = {"users": COAT / "users.csv", "items": COAT / "items.csv"}
SEEDS = range(5)


def reference_worlds():
    """The generator and grader of logs with a known truth."""
    return reference("worlds")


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


def coat_split(splits=SEEDS):
    sample, rows = pl.read_csv(COAT / "random.csv"), []
    for method, features in (
        ("naive", False),
        ("autodebias", False),
        ("auto", False),
        ("naive", True),
        ("auto", True),
    ):
        figures = []
        for seed in splits:
            shuffled = sample.sample(fraction=1, shuffle=True, seed=seed)
            given, test = shuffled[: len(sample) // 10], shuffled[len(sample) // 10 :]
            log = eh.read(COAT / "ratings.csv", random=given, **(COAT_FEATURES if features else {}))
            scores = eh.fit(log, method).model.score(test)
            fresh = test.filter(~pl.struct("user", "item").is_in(_rated().implode()))
            results = (
                eh.evaluate(scores, part, metrics=["auc", "ndcg@5"], estimators="naive", candidates="logged")
                for part in (test, fresh)
            )
            figures.append([one.value for result in results for one in result.estimates])
        names = ("AUC", "NDCG@5", "AUC, new pairs", "NDCG@5, new pairs")
        rows.append(
            {
                "Method": f"`{method}`" + ", features" * features,
                **dict(zip(names, np.mean(figures, axis=0), strict=True)),
            }
        )
    return rows


def graded(world, fits, seeds=range(3), without=(), **dials):
    """For each named fit, the mean and range of each grade over the seeds."""
    worlds, grades = reference_worlds(), {name: [] for name in fits}
    for seed in seeds:
        tables = worlds.WORLDS[world](np.random.default_rng(seed), **dials)
        log = world_log(tables, without)
        for name, fit in fits.items():
            grades[name].append(worlds.grade(tables["truth"], fit(log).score(tables["truth"])))
    return [
        {"Method": name, **{key: spread([g[key] for g in runs]) for key in runs[0]}}
        for name, runs in grades.items()
    ]


def tuned(*methods):
    return {f"`{method}`": lambda log, method=method: eh.fit(log, method).model for method in methods}


def ratings_world():
    return graded(
        "ratings", tuned("naive", "calibrated", "ips", "dr", "ordinal", "imputed", "autodebias", "auto")
    )


def no_harm():
    fits = {"plain naive fit": eh.Naive().fit} | tuned("auto")
    return [
        {"Random ratings": size, **row}
        for size in (3000, 200)
        for row in graded("ratings", fits, alpha=1.0, random_rows=size)
    ]


def ranked_lists():
    folder = DATA / "list-feedback"
    sample = pl.read_csv(folder / "random.txt", has_header=False, new_columns=["user", "item", "rating"])
    sample = sample.sample(fraction=1, shuffle=True, seed=0)
    options = {"columns": {"position": 3, "outcome": 4}, "threshold": 4}
    train, test = (
        eh.read(folder / "user.txt", random=part, **options) for part in (sample[:3750], sample[3750:])
    )
    naive, rows = eh.fit(train, "naive").model, []
    for method in ("autodebias", "auto"):
        result = eh.evaluate(
            eh.fit(train, method).model, test, against=naive, metrics=["auc", "ndcg@5"], estimators="direct"
        )
        row = {one.metric: one.value for one in result.estimates}
        rows.append(
            {
                "Method": f"`{method}`",
                **row,
                **{f"{d.metric} over `naive`": f"{d:+.3f}" for d in result.differences},
            }
        )
    return rows


def _cost(name, users, items):
    user, item, rating = synthetic.ratings(1_005_000, users, items)
    frame = pl.DataFrame({"user": user, "item": item, "rating": rating})
    method = getattr(eh, name)()
    method.fit(eh.read(frame[:20_000], random=frame[20_000:21_000]))
    return Run(timed(lambda: method.fit(eh.read(frame[5000:], random=frame[:5000])))[0])


def autodebias_cost():
    fits = {name: partial(_cost, name) for name in ("Naive", "AutoDebias")}
    shapes = (20_000, 4000), (100_000, 1_000_000)
    return [
        row for users, items in shapes for row in race(f"1M rows, {users:,} × {items:,}", fits, users, items)
    ]


TABLES = [coat_whole, coat_split, ratings_world, no_harm, ranked_lists, autodebias_cost]

"""Fitting and top-10 on 5M ratings of 100k users and 20k items, beside cmfrec, LensKit and implicit.

Every time runs from arrays in memory to a fitted model, with 10 iterations and compiled kernels.
"""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks import synthetic
from benchmarks.harness import Run, race, timed

USERS, ITEMS, ROWS, HELD_OUT, ITERATIONS = 100_000, 20_000, 5_000_000, 200_000, 10
# Each library's best settings from a small grid, on a log made with another seed.
CMFREC_RIDGE, LENSKIT_RIDGE, IMPLICIT_RIDGE, IMPLICIT_ALPHA = 13.0, 0.05, 150.0, 4.0
WMF_RIDGE, WMF_CONFIDENCE = 37.5, 16.0


def split(path):
    columns = list(np.load(path).values())
    return [column[HELD_OUT:] for column in columns], [column[:HELD_OUT] for column in columns]


def mse(scores, test):
    return f"mse {np.mean((np.clip(np.nan_to_num(scores, nan=3.2), 1, 5) - test[2]) ** 2):.4f}"


def recall(lists, test):
    return f"recall@10 {(lists[test[0]] == test[1][:, None]).any(axis=1).mean():.4f}"


def fitted(method, train):
    import evenhand as eh

    def fit(rows):
        return method.fit(
            eh.read(dict(zip(("user", "item", "rating"), (c[:rows] for c in train), strict=False)))
        )

    fit(10_000).recommend([0])
    return timed(lambda: fit(None), 2)


def evenhand_ratings(path, factors):
    import evenhand as eh

    train, test = split(path)
    seconds, model = fitted(eh.Naive(factors=factors, iterations=ITERATIONS), train)
    return Run(seconds, mse(model.score({"user": test[0], "item": test[1]})["score"].to_numpy(), test))


def cmfrec_ratings(path, factors, ridge=CMFREC_RIDGE):
    from cmfrec import CMF
    from scipy.sparse import coo_matrix

    (user, item, rating), test = split(path)
    options = {
        "use_float": True,
        "finalize_chol": False,
        "precompute_for_predictions": False,
        "verbose": False,
    }
    model = CMF(k=factors, niter=ITERATIONS, lambda_=ridge, **options)
    seconds, _ = timed(lambda: model.fit(coo_matrix((rating, (user, item)), (USERS, ITEMS))))
    return Run(seconds, mse(model.predict(test[0], test[1]), test))


def lenskit_ratings(path, factors, ridge=LENSKIT_RIDGE):
    import pandas as pd
    from lenskit.als import BiasedMFScorer
    from lenskit.data import from_interactions_df

    (user, item, rating), test = split(path)
    data = from_interactions_df(pd.DataFrame({"user_id": user, "item_id": item, "rating": rating}))
    model = BiasedMFScorer(embedding_size=factors, epochs=ITERATIONS, regularization=ridge)
    seconds, _ = timed(lambda: model.train(data))
    u, i = data.users.numbers(test[0], missing="negative"), data.items.numbers(test[1], missing="negative")
    taste = np.einsum("ij,ij->i", np.asarray(model.user_embeddings)[u], np.asarray(model.item_embeddings)[i])
    return Run(
        seconds,
        mse(taste + model.bias.global_bias + model.bias.user_biases[u] + model.bias.item_biases[i], test),
    )


def evenhand_positives(path, factors, time_lists):
    import evenhand as eh

    train, test = split(path)
    fitting, model = fitted(
        eh.WMF(factors=factors, iterations=ITERATIONS, regularization=WMF_RIDGE, confidence=WMF_CONFIDENCE),
        train[:2],
    )
    listing, frame = timed(lambda: model.recommend(k=10), 1 + time_lists)
    lists = np.full((USERS, 10), -1)
    lists[frame["user"], frame["rank"] - 1] = frame["item"]
    return Run(listing if time_lists else fitting, recall(lists, test))


def implicit_model(factors, ridge=IMPLICIT_RIDGE):
    from implicit.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    threadpool_limits(1, "blas")  # as implicit asks
    options = {"regularization": ridge, "alpha": IMPLICIT_ALPHA, "use_gpu": False, "random_state": 0}
    return AlternatingLeastSquares(factors, iterations=ITERATIONS, **options)


def implicit_positives(path, factors, time_lists, ridge=IMPLICIT_RIDGE):
    from scipy.sparse import csr_matrix

    (user, item, _), test = split(path)
    model = implicit_model(factors, ridge)

    def fit():
        matrix = csr_matrix((np.ones(len(user), np.float32), (user, item)), (USERS, ITEMS))
        model.fit(matrix, show_progress=False)
        return matrix

    fitting, matrix = timed(fit)
    listing, (lists, _) = timed(lambda: model.recommend(np.arange(USERS), matrix, N=10))
    return Run(listing if time_lists else fitting, recall(lists, test))


def speed():
    explicit = {"Evenhand": evenhand_ratings, "cmfrec": cmfrec_ratings, "LensKit": lenskit_ratings}
    positives = {"Evenhand": evenhand_positives, "implicit": implicit_positives}
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.npz")
        np.savez(path, *synthetic.ratings(ROWS + HELD_OUT, USERS, ITEMS))
        for factors in (32, 64):
            rows += race(f"Fit ratings, {factors} factors", explicit, path, factors)
            rows += race(f"Fit positives, {factors} factors", positives, path, factors, False)
            rows += race(f"Top 10 for all users, {factors} factors", positives, path, factors, True)
    return rows


TABLES = [speed]

"""Default lists on real logs, beside the most popular items, EASE and implicit's ALS."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csr_matrix

import evenhand as eh
from benchmarks.accuracy import reference_worlds, spread, world_log
from benchmarks.harness import Run, alone, race, reference, timed
from benchmarks.scale import process

SPLITS = {"movielens": 5, "movielens-next": 1, "coat": 1, "gowalla": 1, "kuairec": 1, "kuairec-sample": 1}
RIDGES = (30, 100, 300, 1000)
MOST_DENSE_ITEMS = 12_000
ALS = {"factors": 256, "regularization": 30, "alpha": 30, "iterations": 15}


def _by_commands(tasks, task):
    with tempfile.TemporaryDirectory() as folder:
        commands = tasks.write(task, Path(folder))
        seconds = sum(process(folder, " ".join(map(str, command))).seconds for command in commands)
        return tasks.grade(
            task.tables["truth"], pl.read_parquet(Path(folder, "result.parquet")), task.k
        ), seconds


class Matrix:
    """A task's log as the rivals see it. They use none of Evenhand's code."""

    def __init__(self, task):
        self.task, tables = task, task.tables
        self.ids = {role: tables["log"][role].unique().sort() for role in ("user", "item")}
        self.picks = self.of(tables["log"])

    def of(self, table):
        known = table.filter(*(pl.col(role).is_in(ids.implode()) for role, ids in self.ids.items()))
        codes = tuple(ids.search_sorted(known[role]).to_numpy() for role, ids in self.ids.items())
        return csr_matrix((np.ones(len(known), np.float32), codes), tuple(map(len, self.ids.values())))

    def lists(self, scores_of):
        tables, found = self.task.tables, []
        barred = self.picks + self.of(tables["exclude"]) if "exclude" in tables else self.picks
        offered = tables.get("candidates")
        users = np.flatnonzero(self.ids["user"].is_in(tables["truth"]["user"].implode()))
        for some in np.array_split(users, 1 + len(users) // 1000):
            scores = np.where(barred[some].toarray() > 0, -np.inf, scores_of(some))
            if offered is not None and "user" in offered.columns:
                scores[self.of(offered)[some].toarray() == 0] = -np.inf
            elif offered is not None:
                scores[:, ~self.ids["item"].is_in(offered["item"].implode()).to_numpy()] = -np.inf
            top = np.argpartition(-scores, self.task.k, axis=1)[:, : self.task.k]
            top = np.take_along_axis(top, np.argsort(-np.take_along_axis(scores, top, 1), axis=1), 1)
            found.append(self.frame(some, top))
        return pl.concat(found)

    def frame(self, users, top):
        k = top.shape[1]
        ids = {"user": self.ids["user"].gather(users.repeat(k)), "item": self.ids["item"].gather(top.ravel())}
        return pl.DataFrame(ids | {"rank": np.tile(np.arange(1, k + 1), len(users))})


def _rivals(tasks, task):
    matrix = Matrix(task)

    def ndcg(scores_of):
        return tasks.grade(task.tables["truth"], matrix.lists(scores_of), task.k)["ndcg"]

    counts = np.asarray(matrix.of(task.tables.get("random", task.tables["log"])).sum(axis=0))
    popular, picks = ndcg(lambda users: counts.repeat(len(users), axis=0)), matrix.picks
    if picks.shape[1] > MOST_DENSE_ITEMS or "random" in task.tables:
        return popular, None
    return popular, max(ndcg(_ease(picks, ridge)) for ridge in RIDGES)


def _ease(picks, ridge):
    """With fewer users than items, the inverse is taken on the users' side (Woodbury)."""
    dense = picks.toarray()
    inner = np.linalg.solve(dense @ dense.T + ridge * np.eye(len(dense), dtype=np.float32), dense)
    diagonal = 1 - (dense * inner).sum(axis=0)
    return lambda users: dense[users] - (dense[users] - dense[users] @ dense.T @ inner) / diagonal


def real_logs():
    tasks, rows = reference("tasks"), []
    for name, splits in SPLITS.items():
        made = [tasks.TASKS[name](np.random.default_rng(seed)) for seed in range(splits)]
        grades, seconds = zip(*(_by_commands(tasks, task) for task in made), strict=True)
        popular, ease = zip(*(_rivals(tasks, task) for task in made), strict=True)
        own = [grade["ndcg"] for grade in grades]
        rows.append(
            {
                "Task": f"{name}, @{made[0].k}",
                "Evenhand": spread(own, 4) if splits > 1 else f"{own[0]:.4f}",
                "Most popular": float(np.mean(popular)),
                "EASE": "" if None in ease else float(np.mean(ease)),
                "Over EASE": "" if None in ease else f"{np.mean(own) / np.mean(ease):.2f}×",
                "Evenhand's recall": f"{np.mean([grade['recall'] for grade in grades]):.4f}",
                "Seconds": f"{np.mean(seconds):.0f}",
            }
        )
    return rows


def _lift(model, truth):
    lists = model.recommend(k=5, candidates=truth.select("user", "item"))
    best = truth.group_by("user").agg(pl.col("truth").top_k(5).mean())["truth"].mean()
    got, chance = lists.join(truth, ["user", "item"])["truth"].mean(), truth["truth"].mean()
    return (got - chance) / (best - chance)


def no_harm():
    rows = []
    for name, alpha in (("strong", 0.25), ("none", 1.0)):
        worlds = [reference_worlds().ratings(np.random.default_rng(seed), alpha=alpha) for seed in range(3)]
        naive = [_lift(eh.fit(world["log"], "naive").model, world["truth"]) for world in worlds]
        for without in (("random",), ()):
            own = [_lift(eh.fit(world_log(world, without)).model, world["truth"]) for world in worlds]
            rows.append(
                {
                    "Selection": name,
                    "Random sample": "no" if without else "yes",
                    "`naive`": spread(naive),
                    "`auto`": spread(own),
                    "Share of naive's": f"{np.mean(own) / np.mean(naive):.1%}",
                }
            )
    return rows


def _on_gowalla(make_lists, repeats):
    tasks = reference("tasks")
    task = tasks.gowalla(None)
    seconds, lists = timed(make_lists(task), repeats)
    return Run(seconds, f"recall@20 {tasks.grade(task.tables['truth'], lists, 20)['recall']:.4f}")


def evenhand_plain():
    return _on_gowalla(lambda task: lambda: eh.fit(task.tables["log"], tune=False).model.recommend(k=20), 2)


def evenhand_tuned():
    return _on_gowalla(lambda task: lambda: eh.fit(task.tables["log"]).model.recommend(k=20), 1)


def implicit_als():
    from implicit.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    threadpool_limits(1, "blas")  # as implicit asks

    def lists(task):
        matrix, model = Matrix(task), AlternatingLeastSquares(**ALS, use_gpu=False, random_state=0)
        model.fit(matrix.picks, show_progress=False)
        users = np.arange(matrix.picks.shape[0])
        return matrix.frame(users, model.recommend(users, matrix.picks, N=20)[0])

    return _on_gowalla(lambda task: lambda: lists(task), 1)


def speed():
    contenders = {
        "Evenhand, one plain fit": evenhand_plain,
        "implicit, ALS with 256 factors": implicit_als,
        "Evenhand, tuned": evenhand_tuned,
    }
    return race("Gowalla", contenders)


def _write_large(folder, rows=10_000_000, users=500_000, items=1_000_000):
    """Every item occurs. Users keep to a few neighbourhoods of items, in which some are far more popular."""
    rng = np.random.default_rng(0)
    user = rng.integers(0, users, rows)
    item = (user % 997 * 1003 + rng.zipf(1.3, rows)) % items
    item[:items] = np.arange(items)
    user[:250_000] = np.arange(250_000) % 5
    log = pl.DataFrame({"user": user, "item": item}).unique()
    extra = {"user": rng.integers(0, users, rows - len(log)), "item": rng.integers(0, items, rows - len(log))}
    pl.concat([log, pl.DataFrame(extra)]).write_parquet(Path(folder, "log.parquet"))
    return Run(0)


def large():
    commands = (
        "fit log.parquet --plain --out plain",
        "fit log.parquet --out model",
        "recommend model --out lists.parquet",
    )
    with tempfile.TemporaryDirectory() as folder:
        alone(_write_large, folder)
        runs = {command: process(folder, command) for command in commands}
    return [
        {"Command": f"`{command}`", "Seconds": f"{run.seconds:.0f}", "Peak MB": f"{run.megabytes:,.0f}"}
        for command, run in runs.items()
    ]


TABLES = [real_logs, no_harm, speed, large]

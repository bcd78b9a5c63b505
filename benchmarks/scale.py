"""Whole processes, from files: start-up, growth with the rows, awkward shapes, and the machine's limits."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import synthetic
from benchmarks.harness import ROOT, Run, alone, timed
from benchmarks.solver import (
    HELD_OUT,
    IMPLICIT_ALPHA,
    IMPLICIT_RIDGE,
    ITEMS,
    ROWS,
    USERS,
    WMF_CONFIDENCE,
    WMF_RIDGE,
)

EVENHAND = Path(sys.executable).with_name("evenhand")
PANDAS_WITH_IMPLICIT = f"""
import numpy as np, pandas as pd, scipy.sparse, threadpoolctl
from implicit.als import AlternatingLeastSquares
threadpoolctl.threadpool_limits(1, "blas")
log = pd.read_csv("log.csv")
(user, users), (item, items) = pd.factorize(log["user"]), pd.factorize(log["item"])
matrix = scipy.sparse.csr_matrix((np.ones(len(log), np.float32), (user, item)))
model = AlternatingLeastSquares(32, {IMPLICIT_RIDGE}, {IMPLICIT_ALPHA}, iterations=10, use_gpu=False)
model.fit(matrix, show_progress=False)
best, score = model.recommend(np.arange(len(users)), matrix, N=10)
pd.DataFrame(dict(user=users.repeat(10), item=items[best.ravel()], score=score.ravel())).to_csv("out.csv", index=False)
"""
EVENHAND_SCRIPT = f"""
import evenhand as eh
method = eh.WMF(factors=32, iterations=10, regularization={WMF_RIDGE}, confidence={WMF_CONFIDENCE})
method.fit("log.csv").recommend(k=10).write_csv("out.csv")
"""


def process(folder, command, **environment):
    """`command` is Evenhand's arguments as one string, or a whole argument list."""
    words = [EVENHAND, *command.split()] if isinstance(command, str) else command
    return alone(_process, folder, words, environment)  # a child inherits its parent's peak memory


def _process(folder, words, environment):
    start = time.perf_counter()
    with tempfile.TemporaryFile() as output:
        child = subprocess.Popen(
            words, cwd=folder, stdout=output, stderr=output, env=os.environ | environment
        )
        _, status, usage = os.wait4(child.pid, 0)
        output.seek(0)
        assert status == 0, output.read().decode()
    return Run(time.perf_counter() - start, megabytes=usage.ru_maxrss / 1024)


def best_of(count, folder, *commands):
    runs = [[process(folder, command) for command in commands] for _ in range(count)]
    fastest = min(runs, key=lambda parts: sum(part.seconds for part in parts))
    return Run(sum(part.seconds for part in fastest), megabytes=max(part.megabytes for part in fastest))


def _write(folder, rows, users, items, shape):
    user, item, rating = synthetic.ratings(rows + rows // 25, users, items)
    log, rng = (
        pl.DataFrame({"user": user, "item": item, "rating": rating.astype(np.int8)}),
        np.random.default_rng(0),
    )
    if shape == "a few huge users":
        log = log.with_columns(user=np.where(rng.random(len(log)) < 0.3, user % 5, user)).unique(
            ["user", "item"]
        )
    elif shape == "long text ids":
        log = log.with_columns(
            pl.format("https://shop.example/{}/{}", pl.col(r).hash(), pl.col(r).hash(1)).alias(r)
            for r in ("user", "item")
        )
    elif shape == "wide features":
        columns = {
            f"f{n}": rng.normal(size=items).round(3) if n % 2 else rng.choice(list("abcdefgh"), items)
            for n in range(100)
        }
        pl.DataFrame({"item": np.arange(items), **columns}).write_csv(Path(folder, "items.csv"))
    log[len(log) // 26 :].write_csv(Path(folder, "log.csv"))
    log[: len(log) // 26].write_csv(Path(folder, "test.csv"))
    return Run(0)


def _commands(rows, users, items, shape=""):
    tables = "log.csv" + " --items items.csv" * (shape == "wide features")
    commands = {
        "fit --plain": f"fit {tables} --method ips --plain --out model",
        "fit": f"fit {tables} --out tuned",
        "audit": f"audit {tables}",
        "evaluate": "evaluate log.csv --scores scores.parquet --metric mse --metric auc",
        "score": "score model log.csv --out scores.parquet",
        "recommend": "recommend model --out lists.parquet",
        "weights": f"weights {tables} --out weights.parquet",
    }
    with tempfile.TemporaryDirectory() as folder:
        alone(_write, folder, rows, users, items, shape)
        runs = {
            name: process(folder, commands[name])
            for name in sorted(commands, key=lambda name: name == "evaluate")
        }
    return {f"`{name}`": runs[name] for name in commands}


def _cells(runs):
    return {name: f"{run.seconds:.1f} s, {run.megabytes:,.0f} MB" for name, run in runs.items()}


def growth():
    runs = {
        rows: _commands(rows, max(rows // 50, 200), max(rows // 250, 200))
        for rows in (10_000, 1_000_000, 10_000_000)
    }
    small, large = runs[1_000_000], runs[10_000_000]
    ratios = {
        n: f"{large[n].seconds / small[n].seconds:.1f}×, {large[n].megabytes / small[n].megabytes:.1f}×"
        for n in small
    }
    return [
        *({"Rows": f"{rows:,}", **_cells(own)} for rows, own in runs.items()),
        {"Rows": "10M over 1M", **ratios},
    ]


def shapes():
    sizes = {"many items": (100_000, 1_000_000), "a few huge users": (20_000, 100_000)}
    sizes |= dict.fromkeys(("long text ids", "wide features"), (20_000, 4000))
    return [{"1M rows": shape, **_cells(_commands(1_000_000, *size, shape))} for shape, size in sizes.items()]


def fifty_million():
    with tempfile.TemporaryDirectory() as folder:
        alone(_write, folder, 50_000_000, 1_000_000, 100_000, "")
        run = process(folder, "fit log.csv --method ips --set factors=32 --out model")
    return [
        {
            "Job": "50M ratings, 1M users, 100k items: CSV to a saved, tuned `ips` model",
            **_cells({"Cost": run}),
        }
    ]


def whole_job():
    settings = "--set factors=32 --set iterations=10"
    settings += f" --set regularization={WMF_RIDGE} --set confidence={WMF_CONFIDENCE}"
    jobs = {
        "Evenhand, a Python script": [[sys.executable, "-c", EVENHAND_SCRIPT]],
        "Evenhand, `fit --plain` then `recommend`": [
            f"fit log.csv --method wmf --plain {settings} --out model",
            "recommend model --out out.csv",
        ],
        "pandas with implicit": [[sys.executable, "-c", PANDAS_WITH_IMPLICIT]],
    }
    runs = {}
    with tempfile.TemporaryDirectory() as folder:
        alone(_write, folder, ROWS, USERS, ITEMS, "")
        test = pl.read_csv(Path(folder, "test.csv")).head(HELD_OUT)
        for name, commands in jobs.items():
            runs[name] = run = best_of(3, folder, *commands)
            run.quality = len(test.join(pl.read_csv(Path(folder, "out.csv")), ["user", "item"])) / len(test)
    peer = runs["pandas with implicit"].seconds
    return [
        {
            "CSV to top 10 for all": n,
            "Seconds": f"{r.seconds:.2f}",
            "Speed-up": f"{peer / r.seconds:.1f}×",
            "recall@10": f"{r.quality:.4f}",
        }
        for n, r in runs.items()
    ]


def start_up():
    with tempfile.TemporaryDirectory() as folder:
        alone(_write, folder, ROWS, USERS, ITEMS, "")
        process(folder, "fit log.csv --plain --out model")
        commands = {
            'python -c "import numpy, polars, numba"': [sys.executable, "-c", "import numpy, polars, numba"]
        }
        commands |= {f"evenhand {words}": words for words in ("--help", "recommend model --for 7")}
        rounds = [
            {name: process(folder, command).seconds for name, command in commands.items()} for _ in range(9)
        ]
        seconds = {f"`{name}`": float(np.median([one[name] for one in rounds])) for name in commands}
        small = "fit test.csv --plain --out small"
        seconds["A small fit, kernels cached"] = best_of(2, folder, small).seconds
        fresh = Path(folder, "fresh")  # a copy of the package, since its own cache would be found
        shutil.copytree(ROOT / "src", fresh, ignore=shutil.ignore_patterns("compiled-*"))
        seconds["The same on the very first run"] = process(folder, small, PYTHONPATH=str(fresh)).seconds
    return [
        {"Command": n, "Seconds": f"{s:.2f}", "Ratio": f"{s / next(iter(seconds.values())):.2f}"}
        for n, s in seconds.items()
    ]


def _together(folder, commands):
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    children = [subprocess.Popen([EVENHAND, *command.split()], cwd=folder, **quiet) for command in commands]
    assert not any(child.wait() for child in children)
    return time.perf_counter() - start


def side_by_side():
    from evenhand import worlds
    from tests.searches import search_log

    clicks, rated = worlds.make("position", lists=10_000, slots=6), worlds.make("social")
    jobs = {
        "Tuned, clicks": "clicks/log.csv",
        "Tuned, ratings": "rated/log.csv",
        "Factors": "log.csv --plain",
        "Neighbours": "log.csv --plain --method neighbours",
        "Trees": "searches.csv --plain --column feature=price --column feature=distance",
        "A network": "clicks/log.csv --plain --method pal",
        "A network, in large batches": "clicks/log.csv --plain --method pal --set batch=4096 --set patience=0",
        "A social graph": "rated/log.csv --social rated/social.csv --plain --method denc",
    }
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        clicks.write(Path(folder, "clicks"))
        rated.write(Path(folder, "rated"))
        search_log(40_000).write_csv(Path(folder, "searches.csv"))
        alone(_write, folder, 2_000_000, 40_000, 8000, "")
        for name, job in jobs.items():
            one, other = (f"fit {job} --out {out}" for out in ("one", "other"))
            single, both = min(_together(folder, [one]) for _ in range(2)), _together(folder, [one, other])
            rows.append(
                {
                    "Fit": name,
                    "Alone, s": f"{single:.1f}",
                    "Two at once, s": f"{both:.1f}",
                    "Ratio": f"{both / single:.2f}",
                }
            )
    return rows


def _limits():
    import evenhand as eh
    from evenhand.executor import threads
    from evenhand.kernels.topk import Catalogue

    square, big = np.ones((3000, 3000), np.float32), [np.ones(2**26, np.float32) for _ in range(2)]
    flops = 2 * 3000**3 / timed(lambda: square @ square, 3)[0]
    traffic = 2 * 2**28 / timed(lambda: threads().map(np.max, big), 5)[0]
    log = eh.read(dict(zip(("user", "item", "rating"), synthetic.ratings(ROWS, USERS, ITEMS), strict=True)))
    method, rng = eh.Naive(factors=30, regularization=10, iterations=1), np.random.default_rng(0)
    data = eh.PreparedLog(log)
    solver = method.solve(data, method.risk(data)).solver
    sweep = timed(lambda: solver.run(5))[0] / 11
    people, things = (rng.standard_normal((size, 32), np.float32) for size in (USERS // 4, ITEMS))
    catalogue, nothing = Catalogue.of(things, np.arange(ITEMS)), np.zeros(USERS, int)
    listing = timed(lambda: catalogue.top(people, 10, nothing, nothing[:0]), 2)[0]
    gathered, scored = len(log) * (32 * 4 + 12) / sweep, 2 * 32 * len(people) * ITEMS / listing
    rows = [
        (
            "Half a sweep, 30 factors",
            f"{gathered / 1e9:.1f} GB/s",
            f"{traffic / 1e9:.1f} GB/s, reading memory in order",
            gathered / traffic,
        ),
        (
            "Top 10, no search ending early",
            f"{scored / 1e9:.0f} GFLOP/s",
            f"{flops / 1e9:.0f} GFLOP/s, a large BLAS product",
            scored / flops,
        ),
    ]
    return Run(
        0,
        [
            {"Kernel": name, "Rate": rate, "The machine's limit": limit, "Share": f"{share:.0%}"}
            for name, rate, limit, share in rows
        ],
    )


def limits():
    return alone(_limits).quality


TABLES = [side_by_side, whole_job, start_up, growth, shapes, fifty_million, limits]

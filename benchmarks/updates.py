"""Updates beside full fits, and a shop that serves, collects and updates."""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np
import polars as pl

import evenhand as eh
from benchmarks import synthetic
from benchmarks.harness import reference, timed
from benchmarks.service import serving
from evenhand import worlds
from evenhand.model.updating.learning import refitted

STEPS = ROUNDS = SLOTS = 10


def ten_steps():
    tasks, rows = reference("tasks"), []
    for name, order in (
        ("movielens", "random"),
        ("movielens-next", "time"),
        ("gowalla", "random"),
        ("gowalla", "user"),
    ):
        task = tasks.TASKS[name](np.random.default_rng(0))
        log = task.tables["log"]
        log = log.sample(fraction=1, shuffle=True, seed=0) if order == "random" else log.sort(order)

        def ndcg(model, task=task):
            return tasks.grade(task.tables["truth"], model.recommend(k=task.k), task.k)["ndcg"]

        first = model = eh.fit(log[: len(log) * 9 // 10]).model
        shares = []
        for step in range(STEPS):
            model = model.update(log[len(log) * (90 + step) // 100 : len(log) * (91 + step) // 100])
            own = ndcg(model)
            shares.append(own / (full := ndcg(refitted(model))))
        rows.append(
            {
                "Task": name,
                "Rows in order of": order.replace("random", "chance"),
                "Frozen": f"{ndcg(first):.4f}",
                "Updated": f"{own:.4f}",
                "Full fit, same settings": f"{full:.4f}",
                "Share, at the worst step": f"{min(shares):.1%}",
                "Full fit, tuned afresh": f"{ndcg(eh.fit(log).model):.4f}",
            }
        )
    return rows


def speed():
    user, item, rating = synthetic.ratings(10_100_000, 200_000, 50_000)
    rated = pl.DataFrame({"user": user, "item": item, "rating": rating}).sample(
        fraction=1, shuffle=True, seed=0
    )
    clicked = rated.select("user", "item", click=pl.col("rating") > 3.5, time=pl.int_range(pl.len()))
    rows = []
    for name, log in {"Ratings": rated, "Positives": rated.drop("rating"), "Clicks": clicked}.items():
        fit, model = timed(lambda log=log: eh.fit(log[:10_000_000], tune=False).model, 2)
        update, _ = timed(lambda log=log, model=model: model.update(log[10_000_000:]), 2)
        rows.append(
            {
                "Log": name,
                "Plain fit, s": f"{fit:.2f}",
                "Update, s": f"{update:.2f}",
                "Share": f"{update / fit:.2f}",
            }
        )
    return rows


def _evenhand(folder, *arguments):
    subprocess.run(
        [sys.executable, "-m", "evenhand", *arguments], cwd=folder, check=True, capture_output=True
    )


def _shop(seed, explore, loop):
    """Each round's mean true stars of the slots that were served, explored ones too, and how many had been rated."""
    world = worlds.make(
        "ratings", seed=seed, users=500, items=600, per_user=15, selection=0.8, popularity=1.0
    )
    rng, log, worth, repeats = np.random.default_rng(seed), world.tables["log"], [], 0
    rated, is_debiased = set(log.select("user", "item").rows()), loop != "undebiased"
    with tempfile.TemporaryDirectory() as folder:
        eh.fit(log).model.save(Path(folder, "model"))
        with serving(folder, explore) as url, httpx.Client(base_url=url) as client:
            for day in range(ROUNDS):
                worth.append([])
                for user in range(len(world.truth)):
                    answer = client.post("/recommend", json={"user": user, "k": SLOTS}).json()
                    items = np.array([slot["item"] for slot in answer["items"]])
                    worth[-1].append(stars := world.truth[user, items])
                    repeats += sum((user, item) in rated for item in items)
                    for item in items[rng.random(SLOTS) < 0.6 * (stars / 5) ** 3 / np.arange(1, SLOTS + 1)]:
                        client.post("/feedback", json={"list": answer["list"], "item": int(item)})
                if loop != "frozen":
                    _update(folder, client, day, is_debiased)
    return np.mean(worth[0]), np.mean(worth[-1]), repeats


def _update(folder, client, day, is_debiased):
    _evenhand(folder, "collect", "--prune", "--out", str(day))
    if not is_debiased:
        pl.read_csv(path := Path(folder, f"{day}/log.csv")).drop("position", "propensity").write_csv(path)
    started = time.time() + 0.1  # an update takes longer, and the request less
    _evenhand(folder, "update", "model", f"{day}/log.csv")
    while (
        float(re.search(r"\nevenhand_model_age_seconds (.*)", client.get("/metrics").text)[1])
        > time.time() - started
    ):
        time.sleep(0.05)


def shop():
    loops = {
        "Serve, collect and update": (0.1, "debiased"),
        "The same, blind to positions": (0.1, "undebiased"),
        "The same, never updated": (0.1, "frozen"),
        "With no exploration": (1e-9, "debiased"),
        "With no exploration, blind to positions": (1e-9, "undebiased"),
    }
    rows = []
    for name, loop in loops.items():
        first, last, repeats = zip(*(_shop(seed, *loop) for seed in range(3)), strict=True)
        each = ", ".join(f"{one:.2f}" for one in last)
        rows.append(
            {
                "Loop": name,
                "Round 1": f"{np.mean(first):.2f}",
                "Round 10": f"{np.mean(last):.2f}",
                "In each shop": each,
                "Rated items offered": sum(repeats),
            }
        )
    return rows


TABLES = [ten_steps, speed, shop]

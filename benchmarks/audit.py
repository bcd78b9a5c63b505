"""How often the audit is right, how long it takes, and the feedback loop."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import evenhand as eh
from benchmarks import synthetic
from benchmarks.harness import DATA, reference, timed
from evenhand import worlds
from evenhand.biases.selection import selection

BIASES = ("selection", "exposure", "conformity", "position", "popularity", "unfairness", "social", "habit")


def detection(planted=20, clean=100):
    cleans = [
        [eh.audit(worlds.make(name, seed).log()) for seed in range(100, 100 + clean)]
        for name in ("clean-ratings", "clean-clicks")
    ]
    rows = []
    for bias in BIASES:
        found = sum(
            eh.audit(worlds.make(bias, seed).log())[bias].status == "found"
            for seed in range(100, 100 + planted)
        )
        false = [sum(audit[bias].status == "found" for audit in audits) for audits in cleans]
        rows.append(
            {
                "Bias": bias,
                f"Found in {planted} planted logs": found,
                f"In {clean} clean rating logs": false[0],
                f"In {clean} clean click logs": false[1],
            }
        )
    return rows


def direction(seeds=10):
    """Selection from ratings alone. In `social`, friends steer people to what they like even where α is 1."""
    known = reference("worlds")
    true_mean = np.dot(known.STAR_SHARES, np.arange(1, 6))
    sizes = ((300, 100, 0.1), (600, 200, 0.04), (1500, 500, 0.04))
    rows = []
    for name in ("ratings", "social"):
        for alpha in (1, 0.5, 0.25):
            found = wrong = covered = 0
            for users, items, density in sizes:
                for seed in range(seeds):
                    rng = np.random.default_rng(seed)
                    world = getattr(known, name)(rng, users=users, items=items, density=density, alpha=alpha)
                    finding = selection(eh.read(world["log"]))
                    low, high = finding.true_mean or (1, 5)
                    is_fair = name == "ratings" and alpha == 1
                    found += finding.status == "found"
                    wrong += finding.status == "found" and (is_fair or "dislike" in finding.sentence)
                    covered += low <= true_mean <= high
            counts = {"Found": found, "Found wrongly": wrong, "`true_mean` covers": covered}
            rows.append({"World": name, "α": str(alpha), **counts})
    return rows


def real_logs():
    logs = {
        "Coat": eh.datasets.coat(DATA / "coat", propensities=False),
        "ml-latest-small": eh.datasets.movielens(DATA / "ml-latest-small"),
        "Ciao": eh.read(DATA / "ciao/ratings.csv", social=DATA / "ciao/trust.csv"),
        "KuaiRand": eh.datasets.kuairand(DATA / "kuairand"),
        "Open Bandit, random": eh.datasets.open_bandit(DATA / "open-bandit", policy="random"),
    }
    return [
        {"Log": name, **{one.bias: one.status for one in eh.audit(log).findings}}
        for name, log in logs.items()
    ]


def loop():
    runs = pl.concat(eh.feedback_loop(seed=seed) for seed in range(3)).filter(
        pl.col("round").is_in([1, 6, 12])
    )
    return runs.group_by("training", "round", maintain_order=True).mean().to_dicts()


def speed():
    """Ten million rows, with everything that gives the audit work to do."""
    user, item, rating = synthetic.ratings(10_005_000, 200_000, 30_000)
    rng, rows = np.random.default_rng(0), []
    frame = pl.DataFrame({"user": user, "item": item, "rating": rating, "time": np.arange(len(user))})
    clicks = frame.select(
        "user", "item", click=pl.col("rating") > 3, position=rng.integers(10, size=len(frame))
    )
    people = {"user": np.arange(200_000), "cohort": rng.choice(["a", "b", "c"], 200_000)}
    links = {role: rng.integers(200_000, size=1_000_000) for role in ("user", "friend")}
    for kind, table in (("ratings", frame), ("impressions", clicks)):
        eh.audit(eh.read(table[:50_000], users=people))
        logs = [eh.read(table[5000:], random=table[:5000], users=people, social=links) for _ in range(2)]
        (seconds, audit), (fitting, _) = (
            timed(partial(eh.audit, logs[0])),
            timed(partial(eh.Naive().fit, logs[1])),
        )
        with tempfile.TemporaryDirectory() as folder:
            eh.report(audit, page := Path(folder, "report.html"))
            rows.append(
                {
                    "Log": f"10M {kind}",
                    "Audit, s": seconds,
                    "One default fit, s": fitting,
                    "Report, kB": page.stat().st_size // 1000,
                }
            )
    return rows


TABLES = [detection, direction, real_logs, loop, speed]

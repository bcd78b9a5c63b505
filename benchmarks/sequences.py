"""The next item on published splits, and the sequence model on large logs."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import reference
from benchmarks.scale import process

PUBLISHED = {
    "beauty": ("ndcg", "0.101 / 0.061 for BSARec; 0.092 / 0.053 for SASRec with a sampled softmax"),
    "diginetica": ("mrr", "0.547 / 0.192 for CM-GNN; 0.542 / 0.190 for GCE-GNN"),
}
SESSION = 8  # rows


def next_item():
    tasks = reference("tasks")
    rows = []
    for name, (metric, published) in PUBLISHED.items():
        task = tasks.TASKS[name](None)
        with tempfile.TemporaryDirectory() as folder:
            commands = tasks.write(task, Path(folder))
            fit, _ = (process(folder, " ".join(map(str, command))) for command in commands)
            grade = tasks.grade(task.tables["truth"], pl.read_parquet(Path(folder, "result.parquet")), task.k)
        rows.append(
            {
                "Task": name,
                "Evenhand": f"{grade['recall']:.4f} / {grade[metric]:.4f}",
                "Published": published,
                "Items in the lists": f"{grade['items']:,}",
                "The fit, s": f"{fit.seconds:.0f}",
            }
        )
    return rows


def sessions(events, items):
    """Each session starts at an item, more often a popular one, and walks on in small steps."""
    rng = np.random.default_rng(0)
    count = events // SESSION
    starts = (items * rng.random((count, 1)) ** 2).astype(np.int32)
    walk = (starts + rng.integers(1, 20, (count, SESSION), np.int32).cumsum(axis=1)) % items
    return pl.DataFrame(
        {"user": np.arange(count).repeat(SESSION), "item": walk.ravel(), "time": np.arange(events)}
    )


def scale():
    rows = []
    for events in (1_000_000, 10_000_000):
        with tempfile.TemporaryDirectory() as folder:
            sessions(events, events // 10).write_parquet(Path(folder, "log.parquet"))
            fit = process(folder, "fit log.parquet --method sequence --plain --out model")
        rows.append(
            {
                "Events": f"{events:,}",
                "Items": f"{events // 10:,}",
                "Seconds": f"{fit.seconds:.0f}",
                "Peak memory, GB": f"{fit.megabytes / 1024:.1f}",
            }
        )
    return rows


TABLES = [next_item, scale]

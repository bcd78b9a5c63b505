"""The next item on published splits, and the sequence model on large logs."""

import subprocess
import tempfile
import venv
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import reference
from benchmarks.scale import process

PUBLISHED = {
    "beauty": ("ndcg", "0.101 / 0.061 for BSARec; 0.092 / 0.053 for SASRec with a sampled softmax"),
    "diginetica": ("mrr", "0.547 / 0.192 for CM-GNN; 0.542 / 0.190 for GCE-GNN"),
}
RECTOOLS = Path(__file__).parents[1] / ".venv-rectools"
RECTOOLS_PACKAGES = ("rectools==0.19.0", "pytorch-lightning==2.6.6", "torch==2.13.0")
PATIENCE = 20  # times our own time, after which the peer is stopped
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


def _rectools_python():
    python = RECTOOLS / "bin" / "python"
    if not python.exists():
        venv.create(RECTOOLS, with_pip=True)
        subprocess.check_call([python, "-m", "pip", "install", "--quiet", *RECTOOLS_PACKAGES])
    return python


def beside_sasrec():
    tasks = reference("tasks")
    task = tasks.beauty(None)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def row(model, seconds, path):
            lists = pl.read_csv(path) if path.suffix == ".csv" else pl.read_parquet(path)
            grade = tasks.grade(task.tables["truth"], lists, task.k)
            return {"Model": model, "Seconds": f"{seconds:.0f}", "NDCG@10": f"{grade['ndcg']:.4f}"}

        fit, _ = (process(folder, " ".join(map(str, command))) for command in tasks.write(task, folder))
        for table in ("log", "histories"):
            task.tables[table].write_csv(folder / f"{table}.csv")
        script = Path(__file__).with_name("_sasrec.py")
        process(folder, [_rectools_python(), script, folder, str(PATIENCE * fit.seconds)])
        epochs = sorted((int(path.stem.split("-")[1]), path) for path in folder.glob("sasrec-*.csv"))
        rival = [row(f"SASRec, {number} epochs", *epoch) for number, epoch in enumerate(epochs, 1)]
        best = max(rival, key=lambda one: one["NDCG@10"])
        shown = [one for one in rival if one in (rival[len(rival) // 2], best, rival[-1])]
        return [row("Evenhand's default fit", fit.seconds, folder / "result.parquet"), *shown]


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


TABLES = [next_item, beside_sasrec, scale]

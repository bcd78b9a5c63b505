"""python _sasrec.py FOLDER SECONDS: RecTools' SASRec on a task's tables, with its lists after each epoch.

RecTools needs NumPy 1, so this runs in an environment of its own.
Each file of lists is named by the seconds of training so far.
"""

import sys
import time
from pathlib import Path

import pandas as pd
from pytorch_lightning import Trainer, seed_everything
from rectools.dataset import Dataset
from rectools.models import SASRecModel


def dataset(path):
    rows = pd.read_csv(path).rename(columns={"user": "user_id", "item": "item_id"})
    return Dataset.construct(rows.assign(weight=1.0, datetime=pd.to_datetime(rows["time"], unit="D")))


def trainer():
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "enable_checkpointing": False}
    return Trainer(accelerator="cpu", logger=False, **quiet)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    log = dataset(folder / "log.csv")
    histories = dataset(folder / "histories.csv")
    seed_everything(0, verbose=False)
    model = SASRecModel(
        n_factors=64,
        n_heads=1,
        session_max_len=20,
        loss="sampled_softmax",
        n_negatives=128,
        get_trainer_func=trainer,
    )
    seconds = 0.0
    while seconds < float(sys.argv[2]):
        start = time.perf_counter()
        model.fit_partial(log, min_epochs=1, max_epochs=1)
        seconds += time.perf_counter() - start
        lists = model.recommend(
            histories.user_id_map.external_ids,
            histories,
            10,
            filter_viewed=True,
            on_unsupported_targets="ignore",
        )
        lists.rename(columns={"user_id": "user", "item_id": "item"}).to_csv(
            folder / f"sasrec-{seconds:.0f}.csv"
        )

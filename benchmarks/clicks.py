"""Click models: accuracy on the reference worlds and real logs, and speed beside other DeepFMs."""

import importlib.util
import sys
import types

import numpy as np
import polars as pl

import evenhand as eh
from benchmarks.accuracy import graded, reference_worlds, spread, tuned, world_log
from benchmarks.harness import DATA, Run, race, timed

ROWS, HELD_OUT, EMBEDDING, HIDDEN, BATCH = 1_000_000, 100_000, 16, (128, 64), 4096
SIZES = {
    "user": 50_000,
    "item": 10_000,
    **{f"f{n}": size for n, size in enumerate((1000, 500, 200, 100, 50, 20, 10, 5))},
}


def position_world():
    fits = {
        "`deepfm`, position ignored": eh.DeepFM().fit,
        "`deepfm`, position as a feature": eh.DeepFM(position="feature").fit,
        "`pal`": eh.PAL().fit,
        "`pal`, no warm start": eh.PAL(warm_start=False).fit,
        "`position`": eh.Position().fit,
    }
    return graded("position", fits | tuned("auto"), seeds=range(2))


def curve():
    rows = []
    for name, dials, without in (
        ("as generated", {}, ()),
        ("no features", {}, ("users", "items")),
        ("no position effect", {"eta": 0}, ()),
    ):
        worlds = [reference_worlds().position(np.random.default_rng(seed), **dials) for seed in range(5)]
        errors = [
            np.abs(eh.position_curve(world_log(t, without)).seen - t["curve"]["seen"].to_numpy()).max()
            for t in worlds
        ]
        rows.append({"World": name, "Greatest error over the slots": spread(errors)})
    return rows


def habit_world():
    cold = {"warm_start": False}
    methods = {
        "`orda`": eh.OrDA(),
        "`orda`, no warm start": eh.OrDA(**cold),
        "… and no gates": eh.OrDA(gates=False, **cold),
        "… and no orthogonality": eh.OrDA(beta=0, **cold),
        "… and no centring (as published)": eh.OrDA(centre=False, **cold),
        "`deepfm`": eh.DeepFM(),
        "`deepfm`, centred": eh.DeepFM(centre=True),
        "`esmm`": eh.ESMM(),
        "`escm2`, IPW": eh.ESCM2(),
        "`escm2`, DR": eh.ESCM2(estimator="dr"),
    }
    keen = {
        f"{name}, keenness 0.7": method
        for name, method in (("`orda`", eh.OrDA()), ("as published", eh.OrDA(centre=False, **cold)))
    }
    reference, rows = reference_worlds(), []
    for keenness, group in ((0.0, methods), (0.7, keen)):
        tables = reference.habit(np.random.default_rng(0), keenness=keenness)
        log, truth, counts = world_log(tables), tables["truth"], tables["log"]["user"].value_counts()
        few = truth.filter(
            ~pl.col("user").is_in(
                counts.filter(pl.col("count") > pl.col("count").quantile(0.2))["user"].implode()
            )
        )
        for name, method in group.items():
            scores = method.fit(log).score(truth)
            best = (
                truth.with_columns(scores["score"]).group_by("user").agg(pl.col("truth").top_k_by("score", 5))
            )
            clicked = 1 - np.prod(1 - np.array(best["truth"].to_list()), axis=1).mean()
            for_cold = {
                f"{key}, cold": value
                for key, value in reference.grade(few, scores).items()
                if key in ("mse", "lift")
            }
            rows.append({"Method": name, **reference.grade(truth, scores), "UCTR@5": clicked, **for_cold})
    return rows


def real_logs():
    rows = []
    logs = {
        "KuaiRand": eh.datasets.kuairand(DATA / "kuairand"),
        "Open Bandit": eh.datasets.open_bandit(DATA / "open-bandit"),
    }
    rivals = {"KuaiRand": [eh.OrDA(), eh.OrDA(centre=False)], "Open Bandit": [eh.PAL(), eh.OrDA()]}
    for name, log in logs.items():
        train, test = eh.split(log, "time")
        metrics = ["log_loss", "auc", *([] if log.anonymous else ["user_auc"])]
        for method in (eh.DeepFM(), *rivals[name]):
            result = eh.evaluate(method.fit(train), test, metrics=metrics, estimators="naive")
            label = f"`{method.name}`" + ", no centring" * bool(method.given())
            rows.append(
                {"Log": name, "Method": label, **{one.metric: f"{one:.3f}" for one in result.estimates}}
            )
    return rows


def impressions(seed=0):
    """Ten fields with a long tail, and a click that depends on each and on pairs of them."""
    rng, count = np.random.default_rng(seed), ROWS + HELD_OUT
    columns = {name: (size * rng.random(count) ** 2).astype(np.int64) for name, size in SIZES.items()}
    vectors = np.stack(
        [rng.normal(0, 0.27, (size, 4)).astype(np.float32)[columns[name]] for name, size in SIZES.items()]
    )
    crossed = (vectors.sum(0) ** 2 - (vectors**2).sum(0)).sum(1) / 2
    slot = rng.integers(1, 6, count)
    click = (rng.random(count) < slot**-0.3 / (1 + np.exp(1 - crossed - vectors[:, :, 0].sum(0)))).astype(
        np.float32
    )
    return columns, slot, click


def _auc(click, scores):
    from sklearn.metrics import roc_auc_score

    return f"AUC {roc_auc_score(click[ROWS:], scores):.4f}"


def _evenhand(kind):
    columns, slot, click = impressions()
    frame = pl.DataFrame(columns | {"position": slot, "click": click}).with_columns(
        pl.col(r"^f\d$").cast(pl.String) + "x"
    )
    method = kind(embedding=EMBEDDING, hidden=HIDDEN, batch=BATCH, epochs=1, warm_start=False)
    method.fit(eh.read(frame[:10_000], columns={"feature": "f?"}))
    log = eh.read(frame[:ROWS], columns={"feature": "f?"})
    seconds, model = timed(lambda: method.fit(log), 2)
    return Run(seconds, _auc(click, model.score(frame[ROWS:])["score"]))


def deepfm():
    return _evenhand(eh.DeepFM)


def pal():
    return _evenhand(eh.PAL)


def orda():
    return _evenhand(eh.OrDA)


def rechub():
    import torch
    from torch_rechub.basic.features import SparseFeature
    from torch_rechub.models.ranking import DeepFM
    from torch_rechub.trainers import CTRTrainer
    from torch_rechub.utils.data import TorchDataset

    columns, _, click = impressions()
    fields = [SparseFeature(name, size, EMBEDDING) for name, size in SIZES.items()]
    model = DeepFM(fields, fields, {"dims": list(HIDDEN), "activation": "relu"})
    rows = TorchDataset({name: column[:ROWS] for name, column in columns.items()}, click[:ROWS])
    trainer = CTRTrainer(model, optimizer_params={"lr": 0.01}, n_epoch=1)
    seconds, _ = timed(
        lambda: trainer.train_one_epoch(torch.utils.data.DataLoader(rows, BATCH, shuffle=True))
    )
    with torch.no_grad():
        return Run(
            seconds, _auc(click, model.eval()({name: torch.tensor(c[ROWS:]) for name, c in columns.items()}))
        )


def deepctr():
    import torch

    # The package's own __init__ asks the network for its latest version, so it is stepped over.
    package = sys.modules["deepctr_torch"] = (
        types.ModuleType("deepctr_torch") if (spec := importlib.util.find_spec("deepctr_torch")) else None
    )
    package.__path__ = spec.submodule_search_locations
    from deepctr_torch.inputs import SparseFeat
    from deepctr_torch.models import DeepFM

    columns, _, click = impressions()
    fields = [SparseFeat(name, size, EMBEDDING) for name, size in SIZES.items()]
    model = DeepFM(fields, fields, dnn_hidden_units=HIDDEN)
    model.compile(torch.optim.Adam(model.parameters(), 0.01), "binary_crossentropy")
    seconds, _ = timed(
        lambda: model.fit({n: c[:ROWS] for n, c in columns.items()}, click[:ROWS], BATCH, verbose=0)
    )
    return Run(seconds, _auc(click, model.predict({n: c[ROWS:] for n, c in columns.items()}, BATCH)))


def speed():
    rivals = {"torch-rechub": rechub, "DeepCTR-Torch": deepctr, "Evenhand PAL": pal, "Evenhand OrDA": orda}
    return race("DeepFM, one epoch of 1M rows", {"Evenhand": deepfm} | rivals)


TABLES = [position_world, curve, habit_world, real_logs, speed]

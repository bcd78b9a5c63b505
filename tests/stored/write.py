"""Write one of each stored thing, with what it must give when opened: python tests/stored/write.py FOLDER"""

import asyncio
import json
import sys
from pathlib import Path

import polars as pl

import evenhand as eh
from evenhand import worlds
from evenhand.serve.scales import Scale
from evenhand.serve.store import Store


def answers(model):
    """Scores of known and unknown ids, lists, and what folding in or a newcomer's features give."""
    pairs = {"user": [0, 1, 999, 2], "item": [0, 5, 3, 999], "device": ["a", "b", None, "a"]}
    newcomer = model.score(
        {"user": ["new"], "item": [1]}, users={"user": ["new"], "cohort": ["minority"], "taste_1": ["t1"]}
    )
    scores = [*model.score(pairs)["score"], *newcomer["score"], *model.recommend([0, 1], 3)["score"]]
    if model.scorer.kind in ("factors", "liking and choice"):
        outcomes = {} if model.schema.has_only_positives else {"rating": [1, 1]}
        guest = model.fold_in({"user": ["guest"] * 2, "item": [1, 2], **outcomes})
        scores += guest.uncertainty({"user": ["guest"], "item": [3]}).select("score", "deviation").row(0)
    return {"scores": scores, "items": model.recommend([0, 1], 3)["item"].to_list()}


def models():
    rated = worlds.make("ratings", users=40, items=25, per_user=10, random_rows=150)
    shown = worlds.make("position", users=25, items=20, lists=400, slots=3).tables
    rows = shown["log"].with_columns(
        device=pl.Series(["a", "b"] * 600), conversion=pl.col("click") * (pl.col("item") % 2)
    )
    clicks = eh.read(rows, users=shown["users"], items=shown["items"], columns={"feature": "device"})
    network = {"embedding": 2, "hidden": (4,), "epochs": 2, "warm_start": False}
    return {
        "ips": eh.IPS(factors=2).fit(rated.log()).reranked(popularity=0.2),
        "ordinal": eh.Ordinal(factors=2).fit(rated.log()),
        "denc": eh.DENC(factors=2).fit(rated.log()),
        "autodebias": eh.AutoDebias(factors=2).fit(rated.log()),
        "wmf": eh.WMF(factors=2).fit(rated.tables["log"].select("user", "item")),
        "auto": eh.fit(rated.tables["log"], factors=2).model,
        "neighbours": eh.Neighbours(weights="ease", neighbours=5, half_life=3).fit(rated.log()),
        "sequence": eh.Sequence(factors=4).fit(rated.log()),
        "updated": eh.Naive(factors=2).fit(rated.log()).update(shown["log"]),
        "trees": eh.Trees().fit(clicks),
        "linear": eh.Linear().fit(clicks),
        "two-stage": eh.TwoStage(eh.Popular(), eh.Linear()).fit(clicks),
        "popular": eh.Popular().fit(rated.log()),
        "average": eh.Average(methods=[eh.Popular(), eh.Naive(factors=2)]).fit(rated.log()),
        "position": eh.Position(factors=2).fit(clicks),
        "pal": eh.PAL(**network | {"warm_start": True}).fit(clicks),
        "orda": eh.OrDA(**network).fit(clicks),
        "escm2": eh.ESCM2(**network, estimator="dr").fit(clicks),
    }


async def write_service_log(path):
    store = Store(path)
    await store.show([("L1", "7", "ann", 1, 0.9, False, 1.0), ("L1", "8", "ann", 2, 0.01, True, 1.0)])
    await store.click("L1", "8", True)
    await store.rate([("guest", "7", 4.0)], Scale("ratings", 1.0, 5.0))
    store.close()


def write(folder):
    folder.mkdir()
    expected = {}
    for name, model in models().items():
        model.save(folder / name)
        expected[name] = answers(model)
    ledger = eh.group.Ledger(folder / "ledger.db", "us")
    for _ in range(3):
        plan = eh.group.plan({"film": ["Up", "Alien"], "Ann": [5, 1], "小明": [1, 5]}, ledger=ledger)
        ledger.record(plan, plan.items[0])
    ledger.feedback("小明", reaction="not-for-me", considered=False, favoured="Ann")
    asyncio.run(write_service_log(folder / "service.db"))
    (folder / "expected.json").write_text(
        json.dumps({"models": expected, "ledger": ledger.status()}, indent=1)
    )


if __name__ == "__main__":
    write(Path(sys.argv[1]))

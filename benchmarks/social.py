"""DENC on the reference world and on Ciao, and node2vec beside fastnode2vec."""

import numpy as np
import polars as pl

import evenhand as eh
from benchmarks.accuracy import graded, tuned
from benchmarks.harness import DATA, Run, alone, race, timed

NODES, EDGES, HELD_OUT = 50_000, 500_000, 20_000
WALKS = {"dimensions": 64, "walks": 10, "length": 40, "window": 5, "q": 0.5}


def social_world():
    parts = {
        "`denc`, untuned": {},
        "… no embedding": {"node2vec": False},
        "… light exposure weights": {"exposure": 0.25},
        "… full exposure weights": {"exposure": 1},
        "… no balancing": {"balance": 0},
        "… no social term": {"social": False},
        "… no imputation": {"imputation": 0},
    }
    return graded(
        "social", tuned("naive", "denc", "auto") | {name: eh.DENC(**off).fit for name, off in parts.items()}
    )


def random_links():
    def with_links(log):
        rng, ids = np.random.default_rng(0), log.users.ids
        links = {role: ids.gather(rng.integers(len(ids), size=20_000)) for role in ("user", "friend")}
        return eh.fit(eh.read(log.to_frame(), random=log.to_frame(log.random), social=links)).model

    return graded(
        "social",
        {"`auto`, no graph": lambda log: eh.fit(log).model, "`auto`, random links": with_links},
        without=("social",),
    )


def _ciao(method):
    train, test = eh.split(eh.read(DATA / "ciao/ratings.csv", social=DATA / "ciao/trust.csv"))
    seconds, study = timed(lambda: eh.fit(train, method))
    squared = (study.model.score(test.to_frame())["score"].to_numpy() - test.rows.outcome) ** 2
    return Run(seconds, (squared.mean(), squared[train.user_counts[test.rows.user] <= 10].mean()))


def ciao():
    runs = {method: alone(_ciao, method) for method in ("naive", "denc", "auto")}
    return [
        {
            "Method": f"`{name}`",
            "MSE": run.quality[0],
            "MSE, users with at most 10 ratings": run.quality[1],
            "Seconds": f"{run.seconds:.0f}",
            "Peak MB": f"{run.megabytes:,.0f}",
        }
        for name, run in runs.items()
    ]


def graph():
    """Circles of 100, with uneven degrees and three links in ten to anyone. Also held-out and false links."""
    rng, count = np.random.default_rng(0), int(EDGES * 1.2)
    activity = rng.lognormal(0, 0.7, NODES)
    user = rng.choice(NODES, count, p=activity / activity.sum())
    friend = np.where(
        rng.random(count) < 0.7,
        user // 100 * 100 + rng.integers(100, size=count),
        rng.integers(NODES, size=count),
    )
    names = rng.permutation(NODES)
    edges = rng.permutation(
        np.unique(np.sort(np.column_stack([names[user], names[friend]])[user != friend], axis=1), axis=0)
    )
    return edges[:EDGES], edges[EDGES : EDGES + HELD_OUT], rng.integers(NODES, size=(HELD_OUT, 2))


def link_auc(ids, vectors, true, false):
    from sklearn.metrics import roc_auc_score

    table = np.zeros((NODES, vectors.shape[1]))
    table[ids] = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    pairs = np.vstack([true, false])
    cosines = (table[pairs[:, 0]] * table[pairs[:, 1]]).sum(axis=1)
    return f"AUC {roc_auc_score(np.arange(len(pairs)) < len(true), cosines):.4f}"


def evenhand_walks():
    edges, *test = graph()
    links = pl.DataFrame({"user": edges[:, 0], "friend": edges[:, 1]})
    eh.node2vec(links[:100], **WALKS)
    seconds, result = timed(lambda: eh.node2vec(links, **WALKS))
    return Run(seconds, link_auc(result["user"].to_numpy(), result["vector"].to_numpy(), *test))


def fastnode2vec_walks():
    from fastnode2vec import Graph, Node2Vec

    edges, *test = graph()

    def work(count):
        model = Node2Vec(
            Graph(edges[:count].tolist(), False, False, verbose=False), 64, 40, 5, q=0.5, workers=2
        )
        model.train(epochs=10, verbose=False)
        return model.wv

    work(100)
    seconds, vectors = timed(lambda: work(None))
    return Run(seconds, link_auc(np.array(vectors.index_to_key), vectors.vectors, *test))


def speed():
    return race(
        "node2vec, 50k nodes and 500k edges", {"Evenhand": evenhand_walks, "fastnode2vec": fastnode2vec_walks}
    )


TABLES = [social_world, random_links, ciao, speed]

"""Random judgements and runs, and trec_eval's figures worked out by brute force."""

from math import log2

import numpy as np


def judgements_and_run(seed, grades, queries=12, documents=25):
    """Queries share documents. Some have nothing relevant, one is not run, one is not judged, and no scores tie."""
    rng = np.random.default_rng(seed)

    def some_documents():
        return [f"d{n}" for n in rng.choice(documents, rng.integers(1, documents), replace=False)]

    judgements = {}
    for query in range(queries):
        possible = [min(grades)] if query % 5 == 4 else grades
        judgements[str(query)] = {doc: int(rng.choice(possible)) for doc in some_documents()}
    run = {
        str(query): {doc: float(rng.normal()) for doc in some_documents()} for query in range(1, queries + 1)
    }
    return judgements, run


def as_trec(judgements, run):
    """The text of the two files. The run's ranks are wrong, since trec_eval goes by the score."""
    qrels = [f"{query} 0 {doc} {grade}\n" for query, own in judgements.items() for doc, grade in own.items()]
    lines = [
        f"{query} Q0 {doc} 1 {score!r} mine\n" for query, own in run.items() for doc, score in own.items()
    ]
    return "".join(qrels), "".join(sorted(lines, key=lambda line: line.split()[2]))


def gain(grade):
    return 2 ** max(grade, 0) - 1


def figures_of(grades, scores, k, relevant=1):
    """For one query."""
    ranked = [grades.get(doc, 0) for doc in sorted(scores, key=scores.get, reverse=True)]
    hits = [rank for rank, grade in enumerate(ranked, 1) if grade >= relevant]
    to_find = sum(grade >= relevant for grade in grades.values())

    def dcg(order):
        return sum(gain(grade) / log2(1 + rank) for rank, grade in enumerate(order[:k], 1))

    best = dcg(sorted(grades.values(), reverse=True))
    top = [rank for rank in hits if rank <= k]
    return {
        f"ndcg@{k}": dcg(ranked) / best if best else 0,
        "mrr": 1 / hits[0] if hits else 0,
        f"mrr@{k}": 1 / top[0] if top else 0,
        f"precision@{k}": len(top) / k,
        f"recall@{k}": len(top) / to_find if to_find else 0,
    }


def mean_figures(judgements, run, k, relevant=1):
    each = [figures_of(grades, run.get(query, {}), k, relevant) for query, grades in judgements.items()]
    return {name: np.mean([one[name] for one in each]) for name in each[0]}

"""Every claim of `fit`, held against a known truth."""

import sys
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
from scipy.special import expit, logit

import evenhand as eh
from benchmarks.harness import reference
from tests.noise import NOISE

SEEDS = range(10)
LARGE_GAP = 0.2  # between two true lifts
SMALL = {
    "ratings": {"users": 500, "items": 200, "density": 0.08, "random_rows": 600},
    "social": {"users": 500, "items": 200, "circles": 8, "density": 0.04, "random_rows": 500},
    "position": {"users": 300, "items": 60, "lists": 3000, "slots": 5},
    "skilled": {"users": 300, "items": 60, "lists": 3000},
    "habit": {"users": 300, "items": 60, "views": 20_000},
}
HABIT_STRENGTH = 1.5  # of the reference world


@dataclass
class Checked:
    claim: object
    true_gain: float

    @property
    def is_wrong(self):
        verdict = self.claim.verdict
        return (verdict == "better" and self.true_gain <= 0) or (verdict == "worse" and self.true_gain >= 0)

    @property
    def is_plain_to_see(self):
        return self.claim.about == "lists" and abs(self.true_gain) >= LARGE_GAP


def true_lift(model, truth, worlds):
    """Of the lists that the model really gives, from each user's pairs in the truth."""
    lists = model.recommend(candidates=truth.select("user", "item"), k=len(truth), include_seen=True)
    return worlds.grade(truth, lists.with_columns(score=-pl.col("rank").cast(float)))["lift"]


def true_error(model, truth):
    """The claims about clicks are of the clicks that happen, so they include a user's habit."""
    outcome = truth["truth"].to_numpy()
    if "habit" in truth.columns:
        outcome = expit(logit(outcome) + HABIT_STRENGTH * truth["habit"].to_numpy())
    return np.mean((model.score(truth.select("user", "item"))["score"].to_numpy() - outcome) ** 2)


def rival_of(study, against):
    """The rival as the comparison tuned it."""
    if against == "popular":
        return eh.Popular().fit(study.log)
    return eh.fit(study.log, eh.Naive(calibrate=False), seed=study.model.about.settings["seed"]).model


def in_world(name, sizes, seed):
    worlds = reference("worlds")
    tables = worlds.WORLDS[name](np.random.default_rng(seed), **sizes)
    sides = {role: tables[role] for role in ("random", "users", "items", "social") if role in tables}
    study = eh.fit(eh.read(tables["log"], **sides), seed=seed)
    truth = tables["truth"]
    rivals = {against: rival_of(study, against) for against in {claim.against for claim in study.claims}}
    for claim in study.claims:
        rival = rivals[claim.against]
        if claim.about == "lists":
            yield Checked(claim, true_lift(study.model, truth, worlds) - true_lift(rival, truth, worlds))
        else:
            yield Checked(claim, true_error(rival, truth) - true_error(study.model, truth))


def in_noise(name, seed):
    """No list is better than another. Scores can truly differ, since a constant is the best of them."""
    noise = NOISE[name](np.random.default_rng(seed))
    study = eh.fit(noise.log, seed=seed)
    for claim in study.claims:
        if claim.about == "lists":
            yield Checked(claim, 0.0)
        else:
            yield Checked(claim, noise.error(rival_of(study, claim.against)) - noise.error(study.model))


def cases():
    for name, sizes in SMALL.items():
        yield f"{name}, small", partial(in_world, name, sizes)
    for name in NOISE:
        yield f"noise as {name}", partial(in_noise, name)
    for name in SMALL:
        yield f"{name}, full size", partial(in_world, name, {})


def row(name, checked):
    large = [one for one in checked if one.is_plain_to_see]
    found = sum(one.claim.verdict != "unsure" and not one.is_wrong for one in large)
    wrong = sum(one.is_wrong for one in checked)
    return {
        "World": name,
        "Claims": len(checked),
        "Better or worse": sum(one.claim.verdict != "unsure" for one in checked),
        "Wrong": f"{wrong} ({wrong / max(len(checked), 1):.1%})",
        "Lifts 0.2 apart, and found": f"{found} of {len(large)}" if large else "",
    }


def verdicts():
    rows = []
    everything = []
    for name, check in cases():
        checked = [one for seed in SEEDS for one in check(seed)]
        for one in checked:
            if one.is_wrong:
                print(one, file=sys.stderr)
        rows.append(row(name, checked))
        everything += checked
        print(rows[-1], file=sys.stderr, flush=True)
    return [*rows, row("All", everything)]


TABLES = [verdicts]

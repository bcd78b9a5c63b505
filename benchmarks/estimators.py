"""How far the estimators can be trusted, and policy evaluation beside obp."""

import numpy as np
import polars as pl

import evenhand as eh
from benchmarks.harness import DATA, Run, race, timed
from evenhand.evaluation import estimators
from evenhand.experiments.semisynthetic import completed, experiment

ROUNDS, ACTIONS, SLOTS = 1_000_000, 80, 3


def _error_by(setting, runs):
    """Root mean squared error of the MAE estimate, averaged over the five predictors."""
    stars, rows = completed(eh.read(DATA / "ml-latest-small/ratings.csv")), []
    for value, options in runs.items():
        means = experiment(stars, **options).group_by("estimator", maintain_order=True).agg(pl.mean("rmse"))
        rows.append({setting: str(value), **dict(means.rows())})
    return rows


def by_alpha():
    return _error_by("α", {alpha: {"alphas": [alpha]} for alpha in (1, 0.5, 0.25, 0.1, 0.05)})


def by_sample():
    sizes = {"true propensities": None} | {f"{size:,}": size for size in (10_000, 1000, 100, 30, 10)}
    return _error_by("Random ratings", {name: {"sample": size} for name, size in sizes.items()})


def draw(rng, users=300, items=40):
    """New users, whose rows hang together. A pair's mean loss is known; low losses are seen more."""
    level, hardness = rng.uniform(-1, 1, (users, 1)), np.linspace(-1, 1, items)
    mean = 1 + 0.3 * level + 0.5 * hardness  # 1 over all users
    chance = 0.2 * np.exp(-0.5 * level - hardness)
    return mean * rng.uniform(0.3, 1.7, mean.shape), mean, chance, rng.random(mean.shape) < chance


def coverage_of(logs):
    rng, results = np.random.default_rng(0), {}
    for _ in range(logs):
        loss, mean, chance, seen = draw(rng)
        user, sizes = np.nonzero(seen)[0], np.full(len(loss), loss.shape[1])
        value, right, wrong, poor = (
            loss[seen],
            chance[seen],
            np.full(len(user), 0.3),
            np.full(mean.shape, 0.5),
        )
        tallies = {
            "naive": estimators.naive(value, user, len(sizes)),
            "ips": estimators.ips(value, right, user, sizes),
            "snips": estimators.snips(value, right, user, len(sizes)),
        }
        cases = {
            "dr": (right, mean),
            "dr, wrong imputation": (right, poor),
            "dr, wrong propensities": (wrong, mean),
        }
        for name, (p, imputed) in (cases | {"dr, both wrong": (wrong, poor)}).items():
            tallies[name] = estimators.doubly_robust(
                value, p, user, sizes, imputed[seen], imputed.sum(axis=1)
            )
        for name, tally in tallies.items():
            results.setdefault(name, []).append(tally.interval())
    return {name: _summary(intervals, 1.0) for name, intervals in results.items()}


def _summary(intervals, truth):
    values = np.array([one.value for one in intervals])
    covered = float(np.mean([one.low <= truth <= one.high for one in intervals]))
    return {
        "covered": covered,
        "bias": values.mean() - truth,
        "error of the bias": values.std() / len(values) ** 0.5,
    }


def coverage():
    """The estimators as functions, and then through `evaluate` with its own outcome model."""
    results, rng, whole = coverage_of(2000), np.random.default_rng(1), {}
    for _ in range(2000):
        loss, _, chance, seen = draw(rng)
        user, item = np.nonzero(seen)
        rows = pl.DataFrame({"user": user, "item": item, "rating": loss[seen], "propensity": chance[seen]})
        everyone = {"user": np.arange(len(loss))}
        result = eh.evaluate(
            rows.select("user", "item", score=0.0), eh.read(rows, users=everyone), metrics="mae"
        )
        for name in ("ips", "snips", "dr"):
            whole.setdefault(f"{name}, through `evaluate`", []).append(result.get("mae", name))
    results |= {name: _summary(intervals, 1.0) for name, intervals in whole.items()}
    return [
        {"Estimator": name, "Covered": f"{r['covered']:.1%}", "Bias": f"{r['bias']:+.4f}"}
        for name, r in results.items()
    ]


def open_bandit():
    logs = {
        policy: eh.datasets.open_bandit(DATA / "open-bandit", policy=policy) for policy in ("bts", "random")
    }
    uniform = {"item": range(80), "probability": [1 / 80] * 80}
    estimated, real = (eh.evaluate(log=log, policy=uniform) for log in logs.values())
    named = {"`random` log, real click rate": real.get("value", "naive")}
    named |= {f"`bts` log, {one.estimator}": one for one in estimated.estimates if one.estimator != "naive"}
    rows = [
        {"Source": n, "Click rate": f"{e:.4f}", "Effective rows": f"{e.effective_sample_size:,.0f}"}
        for n, e in named.items()
    ]
    return [*rows, {"Source": "Unsupported share", "Click rate": f"{estimated.unsupported_share:.2%}"}]


def bandit_log():
    rng = np.random.default_rng(0)
    shown, target = rng.dirichlet(np.full(ACTIONS, 3.0)), rng.dirichlet(np.ones(ACTIONS), SLOTS).T
    action, slot = rng.choice(ACTIONS, ROUNDS, p=shown), rng.integers(SLOTS, size=ROUNDS)
    rate = rng.uniform(0.01, 0.1, (ACTIONS, 1)) / np.arange(1, SLOTS + 1)
    return action, slot, (rng.random(ROUNDS) < rate[action, slot]).astype(int), shown[action], target


def evenhand_policy():
    action, slot, click, chance, target = bandit_log()
    item, position = np.indices(target.shape).reshape(2, -1)
    policy = {"item": item, "position": position, "probability": target.ravel()}

    def work(rows):
        log = {
            "item": action[:rows],
            "position": slot[:rows],
            "click": click[:rows],
            "propensity": chance[:rows],
        }
        return eh.evaluate(log=log, policy=policy)

    work(5000)
    seconds, result = timed(lambda: work(None))
    return Run(seconds, f"dr {result.get('value', 'dr'):.4f}")


def obp_policy():
    """The same four estimators. obp is handed its reward model, and bootstraps 100 times, its default."""
    from obp import ope

    action, slot, click, chance, target = bandit_log()

    def work():
        cell = action * SLOTS + slot
        rewards = (np.bincount(cell, click) / np.bincount(cell)).reshape(ACTIONS, SLOTS)
        kinds = (
            ope.InverseProbabilityWeighting,
            ope.SelfNormalizedInverseProbabilityWeighting,
            ope.DirectMethod,
            ope.DoublyRobust,
        )
        feedback = {
            "context": np.zeros((ROUNDS, 1)),
            "action": action,
            "position": slot,
            "reward": click,
            "pscore": chance,
        }
        evaluation = ope.OffPolicyEvaluation(feedback, [kind() for kind in kinds])
        return evaluation.estimate_intervals(
            np.tile(target, (ROUNDS, 1, 1)), np.tile(rewards, (ROUNDS, 1, 1)), random_state=0
        )

    seconds, result = timed(work)
    return Run(seconds, "dr {:.4f} ({:.4f} to {:.4f})".format(*result["dr"].values()))


def speed():
    return race(
        "Policy value, 1M rounds × 80 actions × 3 slots", {"Evenhand": evenhand_policy, "obp": obp_policy}
    )


TABLES = [by_alpha, by_sample, coverage, open_bandit, speed]

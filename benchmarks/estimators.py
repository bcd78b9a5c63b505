"""How far the estimators can be trusted, and policy evaluation beside obp."""

from collections import Counter

import numpy as np
import polars as pl

import evenhand as eh
from benchmarks.harness import DATA, Run, race, timed
from evenhand.evaluation import estimators
from evenhand.experiments.semisynthetic import completed, experiment

ROUNDS, ACTIONS, SLOTS = 1_000_000, 80, 3
# The log's file, and the share of the random rows that `fit` and `evaluate` are given.
COAT_PROTOCOLS = {
    "All random rows": ("ratings.csv", 1.0),
    "Half of them": ("ratings.csv", 0.5),
    "A tenth of them": ("ratings.csv", 0.1),
    "Coat's propensities": ("ratings-with-propensity.csv", 0.0),
    "Neither": ("ratings.csv", 0.0),
}
ERRORS = {"mae": np.abs, "mse": np.square}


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


def coat_split(file, share, seed):
    """A test log, three models of the other rows, and each one's errors on the held-back random rows."""
    random = pl.read_csv(DATA / "coat/random.csv").sample(fraction=1, shuffle=True, seed=seed)
    given = round(share * len(random))
    log = eh.read(
        DATA / "coat" / file, random=random[:given] if given else None, users=DATA / "coat/users.csv"
    )
    train, test = eh.split(log, by="user", test=0.2, seed=seed)
    trained = train.to_frame().select(pl.col("user", "item").cast(pl.Int64))
    held = (random[given:] if share < 1 else random).join(trained, ["user", "item"], "anti")
    models = {method.name: method.fit(train) for method in (eh.Naive(), eh.IPS(), eh.Ordinal())}
    errors = {}
    for name, model in models.items():
        score = model.score_codes(model.users.encode(held["user"]), model.items.encode(held["item"]))
        errors[name] = {metric: loss(score - held["rating"].to_numpy()) for metric, loss in ERRORS.items()}
    return test, models, errors


def coat_counts(file, share, splits=10):
    """For each model, how often the estimate to go by covers, alone and beside each rival, and who wins."""
    counts = {}
    for seed in range(splits):
        test, models, errors = coat_split(file, share, seed)
        for name, model in models.items():
            count = counts.setdefault(name, Counter())
            for rival in (None, *(other for other in models if other != name)):
                result = eh.evaluate(model, test, against=models.get(rival), metrics=list(ERRORS), seed=seed)
                for metric in ERRORS:
                    best = result.get(metric)
                    count["covers", metric, rival] += best.low <= errors[name][metric].mean() <= best.high
                    if rival is None:
                        count["by", best.estimator] += 1
                    else:
                        gaps = errors[name][metric] - errors[rival][metric]
                        count[_verdict(result, best, gaps)] += 1
    return counts


def _verdict(result, best, gaps):
    """`gaps` are the two models' differences on the held-back rows, which have noise of their own."""
    (found,) = (
        one for one in result.differences if (one.metric, one.estimator) == (best.metric, best.estimator)
    )
    if found.low <= 0 <= found.high:
        return "no winner"
    if found.value * gaps.mean() > 0:
        return "right"
    return "wrong" if abs(gaps.mean()) > 2 * gaps.std() / len(gaps) ** 0.5 else "wrong, in a near tie"


def coat():
    rows = []
    for protocol, setting in COAT_PROTOCOLS.items():
        for name, count in coat_counts(*setting).items():
            beside = [number for key, number in count.items() if key[0] == "covers" and key[2]]
            rows.append(
                {
                    "Given": protocol,
                    "Model": f"`{name}`",
                    "Go by": ", ".join(f"`{key[1]}`" for key in count if key[0] == "by"),
                    "`mae` covered": count["covers", "mae", None],
                    "`mse` covered": count["covers", "mse", None],
                    "Beside a rival, at worst": min(beside),
                    "Right winner": count["right"],
                    "Wrong, in a near tie": count["wrong, in a near tie"],
                    "Wrong": count["wrong"],
                }
            )
    return rows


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


TABLES = [by_alpha, by_sample, coverage, coat, open_bandit, speed]

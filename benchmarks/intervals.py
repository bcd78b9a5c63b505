"""Whether intervals hold where clicks are rare, weights are heavy, or the old ranker is skilled."""

from itertools import product

import numpy as np
import polars as pl

import evenhand as eh
from benchmarks.accuracy import reference_worlds, spread

ROWS, ITEMS, USERS = 20_000, 50, 2000
LOGS = 500
CLICK_RATES, EXPLORED = (0.002, 0.02, 0.2), (0.02, 0.1, 1.0)
# Items 7 and 8 are equally good, and so are 9 to 13 and 14 to 18, so each rival is worth as much as its policy.
APPEAL = np.random.default_rng(0).uniform(0.3, 1.7, ITEMS)
APPEAL[8], APPEAL[14:19] = APPEAL[7], APPEAL[9:14]
POLICIES = {
    "one item": ([7], [8]),
    "five items": (range(9, 14), range(14, 19)),
    "uniform": (range(ITEMS), [*range(7), 7, 7, *range(9, ITEMS)]),
}


def exploring_log(rng, click_rate, explored, rows=ROWS):
    """The old policy shows each user one of the first five items, except when it explores."""
    user = rng.integers(USERS, size=rows)
    item = np.where(rng.random(rows) < explored, rng.integers(ITEMS, size=rows), user % 5)
    propensity = explored / ITEMS + (1 - explored) * (item == user % 5)
    click = (rng.random(rows) < click_rate * APPEAL[item]).astype(np.int8)
    return eh.read({"user": user, "item": item, "click": click, "propensity": propensity})


def evenly(items):
    return {"item": list(items), "probability": [1 / len(items)] * len(items)}


def policy_cell(click_rate, explored, policy, logs=LOGS, estimators=None):
    """The share of logs in which each estimator covers the truth, and in which dr finds a false difference."""
    rng, (items, rival) = np.random.default_rng(0), POLICIES[policy]
    truth, records = click_rate * APPEAL[list(items)].mean(), []
    for _ in range(logs):
        log = exploring_log(rng, click_rate, explored)
        result = eh.evaluate(log=log, policy=evenly(items), against=evenly(rival), estimators=estimators)
        covers = {one.estimator: one.low <= truth <= one.high for one in result.estimates}
        best = result.get("value")
        gap = next(one for one in result.differences if one.estimator == best.estimator)
        records.append(covers | {"false": not gap.low <= 0 <= gap.high, "width": best.high - best.low})
    return pl.DataFrame(records).drop("naive", strict=False).mean().row(0, named=True)


def policies():
    rows = []
    for click_rate, explored in product(CLICK_RATES, EXPLORED):
        cells = {policy: policy_cell(click_rate, explored, policy) for policy in POLICIES}
        others = min(cell[name] for cell in cells.values() for name in ("ips", "snips", "direct"))
        rows.append(
            {
                "Click rate": f"{click_rate:.1%}",
                "Explored": f"{explored:.0%}",
                **{f"`dr` covers, {policy}": f"{cell['dr']:.1%}" for policy, cell in cells.items()},
                "The others, at worst": f"{others:.1%}",
                "False differences": f"{np.mean([cell['false'] for cell in cells.values()]):.1%}",
            }
        )
    return rows


def model_cell(click_rate, rows, logs=LOGS):
    """By metric, how often a model is called clearly better than one that is at least as good."""
    rng, wrong = np.random.default_rng(0), []
    for _ in range(logs):
        user, item = np.divmod(rng.choice(rows * ITEMS // 5, rows, replace=False), ITEMS)
        chance = click_rate * APPEAL[item]
        log = {"user": user, "item": item, "click": (rng.random(rows) < chance).astype(np.int8)}
        right, too_low = ({"user": user, "item": item, "score": score} for score in (chance, chance / 2))
        noisy, as_noisy = ({**right, "score": chance * rng.uniform(0.5, 1.5, rows)} for _ in range(2))
        options = {"estimators": "naive", "log": eh.read(log, feedback="impressions")}
        (worse,) = eh.evaluate(too_low, against=right, metrics="log_loss", **options).differences
        equal = eh.evaluate(noisy, against=as_noisy, **options).differences
        wrong.append(
            {"A worse model wins": worse.high < 0}
            | {f"`{one.metric}` differs": one.low > 0 or one.high < 0 for one in equal}
        )
    return pl.DataFrame(wrong, infer_schema_length=None).fill_null(False).mean().row(0, named=True)


def models():
    return [
        {"Click rate": f"{rate:.1%}", "Rows": f"{rows:,}"}
        | {name: f"{share:.1%}" for name, share in model_cell(rate, rows).items()}
        for rate, rows in product((0.002, 0.005, 0.02, 0.2), (300, 3000))
    ]


def skilled_ranker():
    settings = {
        "Slots do not matter": {},
        "Slot k is seen 1/k of the time": {"eta": 1},
        "Slots do not matter, and few pairs recur": {"items": 2000},
        "1/k, and few pairs recur": {"eta": 1, "items": 2000},
        "1/k, a hidden query, a fifth of the lists shuffled": {
            "eta": 1,
            "hidden": 1,
            "shuffled": 0.2,
            "lists": 40_000,
        },
    }
    rows = []
    for name, dials in settings.items():
        runs = []
        for seed in range(20):
            tables = reference_worlds().skilled(np.random.default_rng(seed), **dials)
            audit, truth = eh.audit(tables["log"]), tables["curve"]["seen"].to_numpy()
            curve = audit.curve
            found, covered = audit["position"].status == "found", curve.low[-1] <= truth[-1] <= curve.high[-1]
            runs.append((found, covered, curve.high[-1] - curve.low[-1], np.abs(curve.seen - truth).max()))
        found, covered, width, error = zip(*runs, strict=True)
        rows.append(
            {
                "World": name,
                "Found": int(sum(found)),
                "Last slot covered": int(sum(covered)),
                "Width of its interval": spread(width, 2),
                "Greatest error": spread(error),
            }
        )
    return rows


TABLES = [policies, models, skilled_ranker]

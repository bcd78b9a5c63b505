"""The group rules on real ratings, and their speed beside grouprec."""

from functools import partial

import numpy as np
import polars as pl

import evenhand as eh
from benchmarks.harness import DATA, Run, race, timed
from evenhand.experiments.groups import GroupExperiment

USERS, ITEMS, GROUPS, PEER_GROUPS = 5000, 20_000, 10_000, 500


def peers():
    from grouprec.aggregators.fairness import EPFuzzDAAggregator, GFARAggregator

    return {"grouprec EP-FuzzDA": EPFuzzDAAggregator(), "grouprec GFAR": GFARAggregator()}


def _compared(experiment, groups):
    """The peers get each member's scores stretched to one range, which helps them."""
    rivals = {
        name: lambda o, peer=peer: np.array(peer.aggregate(o.scaled, o.k)) for name, peer in peers().items()
    }
    return experiment.compare(groups, rivals=rivals)


def _wide(table, column):
    weighted = [(pl.col(name) * pl.col("groups")).sum() / pl.sum("groups") for name in ("mean", "worst")]
    means = table.group_by("rule", column, maintain_order=True).agg(weighted)
    cells = [
        {"Rule": rule, "column": key, "cell": f"{mean:.3f} / {worst:.3f}"}
        for rule, key, mean, worst in means.rows()
    ]
    return pl.DataFrame(cells).pivot("column", index="Rule", values="cell").to_dicts()


def _movielens(cache=[]):  # noqa: B006 (three tables share one run)
    if not cache:
        experiment = GroupExperiment.of(eh.read(DATA / "ml-latest-small/ratings.csv"))
        cache.append(_compared(experiment, experiment.synthetic((2, 4, 8), 100)))
    return cache[0]


def _by_kind_and_size(view):
    table = _movielens().filter(view=view)
    sizes = _wide(table.with_columns(pl.format("of {}", "size").alias("size")), "size")
    return [kinds | size for kinds, size in zip(_wide(table, "kind"), sizes, strict=True)]


def predicted():
    return _by_kind_and_size("predicted")


def held_out():
    return _by_kind_and_size("held-out")


def margins():
    """The default against its targets, in each cell of kind and size."""
    wide = (
        _movielens().filter(view="predicted").pivot("rule", index=["kind", "size"], values=["mean", "worst"])
    )
    rival = pl.max_horizontal("worst_grouprec EP-FuzzDA", "worst_grouprec GFAR")
    kept, ahead = pl.col("mean_fair") / pl.col("mean_average"), pl.col("worst_fair") - rival
    cells = wide.select("kind", pl.format("of {}", "size").alias("size"), kept=kept, ahead=ahead).rows()
    rows = [
        {"Groups": kind, "size": size, "cell": f"{kept:.1%}, {ahead:+.3f}"}
        for kind, size, kept, ahead in cells
    ]
    return pl.DataFrame(rows).pivot("size", index="Groups", values="cell").to_dicts()


def households():
    log = eh.read(DATA / "camra2011/userRatingTrain.txt")
    lines = (DATA / "camra2011/groupMember.txt").read_text().split("\n")
    groups = [("household", log.users.encode(line.split()[1].split(","))) for line in lines if line.strip()]
    return _wide(_compared(GroupExperiment.of(log), groups), "view")


def _scores(size):
    rng = np.random.default_rng(0)
    table = (
        rng.standard_normal((USERS, 16), np.float32) @ rng.standard_normal((16, ITEMS), np.float32) / 8 + 3
    )
    return table.clip(0), [rng.choice(USERS, size, replace=False) for _ in range(GROUPS)]


def evenhand_groups(size, singly):
    table, groups = _scores(size)
    eh.group.plan_many(table, groups[:2])
    if singly:
        return Run(
            timed(lambda: [eh.group.plan(table[group]).items for group in groups[:PEER_GROUPS]])[0]
            / PEER_GROUPS
        )
    return Run(timed(lambda: eh.group.plan_many(table, groups))[0])


def peer_groups(name, size, singly):
    (table, groups), peer = _scores(size), peers()[name]
    each = (
        timed(lambda: [peer.aggregate(table[group], 10) for group in groups[:PEER_GROUPS]])[0] / PEER_GROUPS
    )
    return Run(each) if singly else Run(each * GROUPS, f"timed on {PEER_GROUPS} groups")


def speed():
    contenders = {"Evenhand": evenhand_groups} | {name: partial(peer_groups, name) for name in peers()}
    tasks = {False: "Plan 10,000 groups of {}, 20,000 items", True: "Plan one group of {}"}
    return [
        row
        for singly, task in tasks.items()
        for size in (4, 8)
        for row in race(task.format(size), contenders, size, singly)
    ]


TABLES = [predicted, held_out, margins, households, speed]

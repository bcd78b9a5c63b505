"""One dial from the best items to the least known of the good ones."""

import numpy as np
import polars as pl

from evenhand.arrays import Ints

POOL = 20  # candidates for each slot


def against_popularity(candidates: pl.DataFrame, counts: Ints, dial: float) -> pl.DataFrame:
    """merit = (1 − dial)·merit − dial·log(1 + count), both stretched over each user's candidates to 0..1."""

    def stretched(column: pl.Expr) -> pl.Expr:
        return ((column - column.min()) / (column.max() - column.min() + 1e-300)).over("row")

    fame = np.log1p(np.append(counts, 0)[candidates["code"].to_numpy()])
    merit = (1 - dial) * stretched(pl.col("merit")) - dial * stretched(pl.col("fame"))
    return candidates.with_columns(fame=fame).with_columns(merit=merit).drop("fame")

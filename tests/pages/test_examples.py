import polars as pl

import evenhand as eh
from evenhand.summaries.examples import SLOTS, examples


def test_the_lists_before_are_those_of_the_most_popular_items(rating_world):
    log = eh.read(rating_world.tables["log"].filter(pl.col("rating") > 3).select("user", "item"))
    shown, popular = examples(eh.Neighbours().fit(log), log), eh.Popular().fit(log)
    assert (shown.before, len(shown.lists)) == ("Most popular", 3)
    for whose, before, after in shown.lists:
        items = popular.recommend([whose.removeprefix("User ")], SLOTS)["item"]
        assert before == [f"item {item}" for item in items] != after

"""A table of scores from anybody's model: which of its columns is the score."""

import re
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evenhand.arrays import Floats
from evenhand.data.cells import parse_numbers
from evenhand.data.log import Log
from evenhand.errors import InputError, command, listing, unknown_name
from evenhand.evaluation.scoreids import id_columns
from evenhand.io.frames import Source
from evenhand.io.pairs import Pairs, pairs_in
from evenhand.io.roles import LOG_ROLES, plain, usual_names
from evenhand.io.table import open_table
from evenhand.io.trec import name_in_run

_PREDICTION = re.compile(r"pred|estim|hat$|score$|^prob|^p?ctr$")
_RANK = re.compile(r"rank(ing)?$|^(rnk|rn|rownumber|order|排名)$")
_OF_RECOMMEND = {"rank", "score", "fallback"}
_NEVER_SCORES = {name for role in LOG_ROLES if role != "outcome" for name in usual_names(role)} | {"fallback"}


@dataclass(frozen=True)
class ScoreFile:
    pairs: Pairs
    column: str
    repeats_truth: bool
    ranks: Floats | None = None  # of lists that `recommend` wrote, whose order is not only their scores'
    query_column: str | None = None  # if its scores are matched by query

    @property
    def holds_ranks(self) -> bool:
        return bool(_RANK.search(plain(self.column)))

    @property
    def scores(self) -> Floats:
        """Greater is better, so ranks are turned round."""
        numbers = self.pairs.numbers("score")
        return -numbers if self.holds_ranks else numbers

    def in_words(self) -> str:
        best = "lowest rank" if self.holds_ranks else "highest"
        sentence = (
            f"The score is the column {self.column!r} of {self.pairs.table.where}, and the {best} is best."
        )
        if self.query_column is not None:
            sentence += f" Scores are matched by its column {self.query_column!r}, and each query is a list."
        if self.ranks is not None:
            sentence += " Lists are in the order of its column 'rank'."
        return f"{sentence} It repeats the log's own outcomes." if self.repeats_truth else sentence


def read_score_file(
    source: Source, log: Log, named: str | None, *, must_have_named: bool = True
) -> ScoreFile:
    """`named` is the score's column, if the user said which it is."""
    table = open_table(source, "the scores", expected=[*log.columns.values(), *filter(None, [named])])
    if named is not None:
        named = name_in_run(named, table.names)
    ids = id_columns(table, log)
    others = [name for name in table.names if name not in ids.values()]
    if named is not None and named not in others and must_have_named:
        raise unknown_name(f"column of scores in {table.where} named", named, others)

    head = table.head()
    written = pl.DataFrame({role: head[name] for role, name in ids.items()})
    vocabularies = {"user": log.users, "item": log.items, "list": log.lists}
    codes = pl.DataFrame(
        {role: known.encode(written[role]) for role, known in vocabularies.items() if known and role in ids}
    )
    numbers = {
        name: values for name in others for values, faulty in [parse_numbers(head[name])] if not faulty.any()
    }
    truths = _truths(numbers, codes, log)
    if named is not None and named in others:
        column = named
    else:
        column = _score_column(table.where, others, list(numbers), truths, log)
        if not _says_what_it_is(column) and column in numbers and _runs_from_one(written, numbers[column]):
            raise InputError(
                f"The column {column!r} of {table.where} counts 1, 2, 3 in each list, so it may hold ranks. If 1 "
                f"is best, give it the heading 'rank'. If the highest is best, {_cure(column)}"
            )
    roles = {role: name for role, name in ids.items() if role != "list"}

    def pairs_with(name: str) -> Pairs:
        return pairs_in(replace(table, headed=True), {**roles, "score": name}, needs=(*roles, "score"))

    pairs = pairs_with(column)
    if "list" in ids:
        pairs = pairs.with_lists(ids["list"])
    is_of_recommend = named is None and set(table.names) >= _OF_RECOMMEND
    ranks = pairs_with("rank").numbers("score") if is_of_recommend else None
    return ScoreFile(pairs, column, column in truths, ranks, ids.get("list"))


def _score_column(where: str, names: list[str], numeric: list[str], truths: list[str], log: Log) -> str:
    """`truths` repeat the log's outcomes."""
    names = [name for name in names if name == log.columns.get("outcome") or name not in log.columns.values()]
    names = [name for name in names if plain(name) not in _NEVER_SCORES or _RANK.search(plain(name))]
    guesses = [name for name in names if name not in truths]
    unlike_outcome = [name for name in guesses if name != log.columns.get("outcome")]
    tiers = (
        [name for name in unlike_outcome if plain(name) in usual_names("score", tiers=1)],
        [name for name in unlike_outcome if _PREDICTION.search(plain(name))],
        [name for name in guesses if name in numeric],
        names
        if len(names) == 1 and not truths
        else [],  # so that reading it names the cell that is no number
    )
    fits = next((tier for tier in tiers if tier), [])
    if len(fits) == 1 and (_says_what_it_is(fits[0]) or not truths):
        return fits[0]
    if fits:
        doubt = listing(name for name in names if name in fits or name in truths)
        raise InputError(
            f"In {where}, the score could be any of the columns {doubt}. To choose, {_cure(fits[-1])}"
        )
    if not truths:
        raise InputError(
            f"Found no column of scores in {where}. Give it one named 'score', or one named 'rank'."
        )
    if _says_what_it_is(truths[0]) and truths[0] != log.columns.get("outcome"):
        return truths[0]
    raise InputError(
        f"The column {truths[0]!r} of {where} repeats the log's own outcomes, so it would be graded against "
        f"itself. Pass the predictions. If these are they, {_cure(truths[0])}"
    )


def _says_what_it_is(name: str) -> bool:
    word = plain(name)
    return word in usual_names("score", tiers=1) or bool(_PREDICTION.search(word) or _RANK.search(word))


def _truths(numbers: dict[str, Floats], codes: pl.DataFrame, log: Log) -> list[str]:
    """The columns that give the log's own outcome in every row whose pair the log has."""
    if log.schema.has_only_positives:
        return []
    roles = codes.columns
    logged = pl.concat(
        pl.DataFrame({name: getattr(rows, name) for name in (*roles, "outcome")})
        .cast(dict.fromkeys(roles, pl.Int32))
        .join(codes, roles, "semi")
        for rows in (log.rows, log.random)
        if rows and set(roles) <= rows.columns().keys()
    )

    def is_truth(values: Floats) -> bool:
        outcome = values if log.schema.threshold is None else values >= log.schema.threshold
        given = codes.with_columns(outcome=outcome.astype(np.float32)).join(logged, roles, "semi")
        return len(given) > 0 and given.join(logged, [*roles, "outcome"], "anti").is_empty()

    return [name for name, values in numbers.items() if is_truth(values)]


def _runs_from_one(ids: pl.DataFrame, values: Floats) -> bool:
    """Whether it does so within each list. `ids` are the columns of the item, and perhaps the user and the list."""
    frame = ids.with_columns(value=values).with_columns(pl.col("value") - pl.col("value").min())
    place = pl.col("value").rank("ordinal") - 1
    if askers := [role for role in ids.columns if role != "item"]:
        place = place.over(askers)
    places = frame.select(place).to_series()
    return bool(
        np.nanmin(values, initial=2) in (0, 1)
        and places.sum() > 0
        and (places == frame["value"]).to_numpy().mean() > 0.9
    )


def _cure(column: str) -> str:
    return f"pass {command('--column', f'score={column}')} (in Python, score_column={column!r})."

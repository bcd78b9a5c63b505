"""A table of scores from anybody's model: which of its columns is the score."""

import re
from dataclasses import dataclass, replace

import numpy as np

from evenhand.arrays import Floats
from evenhand.data.log import Log
from evenhand.data.pairs import Pairs, pairs_in
from evenhand.data.roles import LOG_ROLES, Roles, plain, usual_names
from evenhand.data.table import Source, Table, open_table
from evenhand.data.values import parse_numbers
from evenhand.errors import InputError, command, listing, unknown_name

_PREDICTION = re.compile(r"pred|estim|hat$|score$|^prob|^p?ctr$")
_RANK_NAMES = ("rank", "ranking", "排名")
_NEVER_SCORES = {name for role in LOG_ROLES if role != "outcome" for name in usual_names(role)} | {"fallback"}


@dataclass(frozen=True)
class ScoreFile:
    pairs: Pairs
    column: str
    may_be_truth: bool  # the column is named like an outcome, and the user did not say that it is the score

    @property
    def holds_ranks(self) -> bool:
        return plain(self.column) in _RANK_NAMES

    @property
    def scores(self) -> Floats:
        """Greater is better, so ranks are turned round."""
        numbers = self.pairs.numbers("score")
        return -numbers if self.holds_ranks else numbers

    def in_words(self) -> str:
        order = " The lowest rank is the best." if self.holds_ranks else ""
        return f"The score is the column {self.column!r} of {self.pairs.table.where}.{order}"

    def refuse_truth(self, outcome: Floats, score: Floats) -> None:
        """Refuse a column that seems to be the log's own outcome: one that gives it away without any error."""
        scored = ~np.isnan(score)
        if not self.may_be_truth or not scored.any():
            return
        levels, level = np.unique(score[scored].astype(np.float32), return_inverse=True)
        outcome_of_level = np.empty(len(levels))
        outcome_of_level[level] = outcome[scored]
        is_rising = (np.diff(outcome_of_level) >= 0).all() and np.ptp(outcome_of_level) > 0
        if (outcome_of_level[level] == outcome[scored]).all() and (
            is_rising or levels[0] == outcome[scored][0]
        ):
            raise InputError(
                f"The column {self.column!r} of {self.pairs.table.where} repeats the log's own outcomes, so "
                f"it would be graded against itself. Pass the predictions. If these are they, {_cure(self.column)}"
            )


def read_score_file(
    source: Source, log: Log, named: str | None, *, must_have_named: bool = True
) -> ScoreFile:
    """`named` is the score's column, if the user said which it is."""
    table = open_table(source, "the scores", expected=[*log.columns.values(), *filter(None, [named])])
    id_roles = ["item"] if log.anonymous else ["user", "item"]
    if table.headed:
        ids = list(Roles(log.columns).find(id_roles, table.names, table.where, strict=False).values())
    else:
        ids = table.names[: len(id_roles)]
    others = [name for name in table.names if name not in ids]
    if named is not None and named not in others and must_have_named:
        raise unknown_name(f"column of scores in {table.where} named", named, others)
    column = named if named in others else _score_column(table, others, log)
    assert column is not None
    if not table.headed:
        table = replace(table, names=[*ids, column])
    pairs = pairs_in(table, {**log.columns, "score": column}, needs=(*id_roles, "score"))
    return ScoreFile(pairs, column, column != named and _is_outcome_name(column, log))


def _score_column(table: Table, names: list[str], log: Log) -> str:
    usual = [name for name in names if plain(name) in usual_names("score", tiers=1)]
    free = [name for name in names if plain(name) not in _NEVER_SCORES]
    head = table.head()
    numeric = [name for name in free if not parse_numbers(head[name])[1].any()]
    ranks = [name for name in names if plain(name) in _RANK_NAMES and name not in log.columns.values()]
    tiers = (
        [name for name in usual if name not in log.columns.values()],
        [name for name in free if _PREDICTION.search(plain(name)) and name not in log.columns.values()],
        list(dict.fromkeys([*numeric, *ranks])),
        free[:1] if len(free) == 1 else [],  # so that reading it names the cell that is no number
    )
    fits = next((tier for tier in tiers if tier), [])
    if len(fits) == 1:
        return fits[0]
    if not fits:
        raise InputError(
            f"Found no column of scores in {table.where}, which has: {listing(table.names)}. "
            "Give it one named 'score', or one named 'rank'."
        )
    likeliest = next((name for name in reversed(fits) if not _is_outcome_name(name, log)), fits[-1])
    raise InputError(
        f"In {table.where}, the score could be any of the columns {listing(fits)}. To choose, {_cure(likeliest)}"
    )


def _is_outcome_name(name: str, log: Log) -> bool:
    if name == log.columns.get("outcome"):
        return True
    return name.isdecimal() or (plain(name) in usual_names("outcome") and plain(name) != "score")


def _cure(column: str) -> str:
    return f"pass {command('--column', f'score={column}')} (in Python, score_column={column!r})."

"""Which of a log's columns plays which role, judged by their cells where the names do not tell."""

import glob
import re
from dataclasses import replace

import polars as pl

from evenhand.data.schema import Schema
from evenhand.errors import InputError, command, listing
from evenhand.io import looks
from evenhand.io.events import holds_events, usual_weight
from evenhand.io.roles import COUNT_NAMES, LOG_ROLES, MARKS, Roles, missing_role, plain, usual_names
from evenhand.io.table import Table
from evenhand.io.trec import RUN_COLUMNS

_OPINION = re.compile(r"recommend|like|thumb|vote|favou?rite")
_SHOWN_LIST = r"^\S+-[01]( \S+-[01])+$"  # as in MIND


def find_columns(table: Table, roles: Roles, *, width_of_log: int | None = None) -> dict[str, str]:
    """`width_of_log` is given for a random sample."""
    head, known = table.head(), roles.known
    if lists := [
        one.name
        for one in head
        if one.dtype == pl.String and one.str.contains(_SHOWN_LIST).sum() > len(one) / 2
    ]:
        raise InputError(
            f"A row must hold one item, but the column {lists[0]!r} of {table.where} lists several. "
            "Give each its own row."
        )
    if table.names == RUN_COLUMNS and table.first_line == 1 and "outcome" not in roles.named:
        raise InputError(
            f"{table.where} is a TREC run, so it holds scores and no judgements. Give the qrels as the log, and the "
            "run as its scores."
        )
    if table.is_matrix:
        return {"user": "user", "item": "item", "outcome": "value"}
    if table.headed:
        return _by_name(table, head, roles, strict=width_of_log is None)
    if known and not _is_laid_out_as(table, known):
        roles = replace(roles, known=None)
    return _by_order(
        table, head, roles if width_of_log in (None, _width(table)) else replace(roles, named={})
    )


def ignored_before(table: Table, roles: Roles) -> list[str]:
    """Patterns for the columns that were left out of a model's log, unless the user now names them."""
    if not roles.known or not (table.headed or _is_laid_out_as(table, roles.known)):
        return []
    named = roles.named.values()
    return [
        glob.escape(name) for name in roles.known.ignored if name not in named and not roles.is_feature(name)
    ]


def _width(table: Table) -> int:
    return len(table.names) + len(table.ignored)


def _is_laid_out_as(table: Table, known: Schema) -> bool:
    """Column numbers say nothing of a table of another width."""
    return len(known.columns) + len(known.features) + len(known.unused) == _width(table)


def _by_name(table: Table, head: pl.DataFrame, roles: Roles, *, strict: bool) -> dict[str, str]:
    given, roles = roles, _with_event(roles, head, table.names)
    columns = roles.find(LOG_ROLES, table.names, table.where, strict=strict)
    for role in MARKS:  # a column named `random` may as well hold random numbers
        if role in columns and role not in roles.named and not looks.is_yes_or_no(head[columns[role]]):
            del columns[role]
    if "item" not in columns:
        raise missing_role("item", table.names, table.where)
    has_lists = {"outcome", "event"} & columns.keys() and {"position", "propensity", "list"} & columns.keys()
    if "user" not in columns and not (roles.is_off("user") or has_lists or table.features):
        raise missing_role("outcome" if "list" in columns else "user", table.names, table.where)
    free = [name for name in table.names if name not in columns.values() and not roles.is_feature(name)]
    owners = [head[columns[role]] for role in ("user", "item") if role in columns]
    # What is the same in all rows of a user or an item, such as a film's length, tells nothing of one row.
    own = [name for name in free if not looks.is_fixed_by(head[name], owners)]
    if roles.known:
        own = [name for name in own if name not in roles.known.unused]
    if "time" not in columns and not roles.is_off("time") and (time := looks.finest_time(head, own)):
        columns["time"] = time
    free = [name for name in free if name not in columns.values() and looks.is_quantity(head[name])]
    durations = [name for name in free if name in own and plain(name) in looks.DURATIONS]
    if "event" in columns:
        _ask_about_amounts(table, head, columns, given, durations)
    elif "outcome" in columns:
        _ask_about_opinions(table, head, columns["outcome"], given, free)
    elif (
        len(durations) == 1
        and not any(_OPINION.search(plain(name)) for name in free)
        and not roles.is_off("outcome")
    ):
        columns["outcome"] = durations[0]
    elif free and not roles.is_off("outcome"):
        raise InputError(f"Found no outcome column in {table.where}. {_outcome_cures(head, free)}")
    return {role: columns[role] for role in LOG_ROLES if role in columns}


def _with_event(roles: Roles, head: pl.DataFrame, names: list[str]) -> Roles:
    """The roles, with the column of events named, or else with that role switched off."""
    if roles.named.get("event"):
        return replace(roles, named={**roles.named, "outcome": ""})
    free = [name for name in names if name not in roles.named.values() and not roles.is_feature(name)]
    outcome = roles.named.get("outcome") or next(
        (one for one in free if plain(one) in usual_names("outcome", 1)), None
    )
    if outcome is not None:  # a rating or a click says more than an event does, unless it is one
        free = [outcome] if outcome in names else []
    found = [one for one in free if roles.known and one == roles.known.columns.get("event")]
    hinted = {*usual_names("event", 2)} - {"type"}  # a type may be the item's
    found += [one for one in free if plain(one) in hinted and holds_events(head[one], roles, 0.5)]
    found += [one for one in free if plain(one) in usual_names("event", 1)]
    ids = {*usual_names("user"), *usual_names("item"), *usual_names("title")} - hinted
    settled = roles.known.unused if roles.known else ()
    found += [
        one for one in free if plain(one) not in ids and one not in settled and holds_events(head[one], roles)
    ]
    if not found or roles.is_off("event") or (roles.known and found[0] == roles.known.columns.get("item")):
        return replace(roles, named={**roles.named, "event": ""})
    return replace(roles, named={**roles.named, "event": found[0], "outcome": ""})


def _by_order(table: Table, head: pl.DataFrame, roles: Roles) -> dict[str, str]:
    """With no header: user, item, outcome or event, and then a timestamp."""
    columns = roles.find(LOG_ROLES, table.names, table.where, strict=True)
    free = [name for name in table.names if name not in columns.values() and not roles.is_feature(name)]
    if not {"outcome", "event"} & columns.keys() and not roles.is_off("event") and len(table.names) > 2:
        # The first two are mostly ids, among which a film may well be called "Down".
        events = (
            name
            for place, name in enumerate(free)
            if holds_events(head[name], roles, 0.9) or (place > 1 and holds_events(head[name], roles))
        )
        columns |= dict(zip(["event"], events, strict=False))
    if "time" not in columns and not roles.is_off("time") and len(free) > 2:
        columns |= dict(zip(["time"], (name for name in free if looks.is_dated(head[name])), strict=False))
    free = [name for name in free if name not in columns.values()]
    for role in ("user", "item"):
        if role not in columns and not roles.is_off(role):
            if not free:
                raise missing_role(role, table.names, table.where)
            columns[role] = min(free, key=lambda name: "time" in columns and looks.has_fractions(head[name]))
            free.remove(columns[role])
    if free and "time" not in columns and not roles.is_off("time") and looks.is_timestamp(head[free[-1]]):
        columns["time"] = free.pop()
    if "event" in columns:
        _ask_about_amounts(
            table, head, columns, roles, [one for one in free if looks.has_fractions(head[one])]
        )
    elif "outcome" not in columns and not roles.is_off("outcome") and free:
        if len(free) > 1:
            taken = ", ".join(f"{role} = {columns[role]}" for role in LOG_ROLES if role in columns)
            raise InputError(
                f"{table.where} has no header, so its columns go by number ({taken}), and the outcome is in doubt. "
                + _outcome_cures(head, free)
            )
        columns["outcome"] = free[0]
    return {role: columns[role] for role in LOG_ROLES if role in columns}


def _ask_about_amounts(
    table: Table, head: pl.DataFrame, columns: dict[str, str], roles: Roles, amounts: list[str]
) -> None:
    """Hours played may say more than the events do, unless some of those are showings or count against an item."""
    if not amounts or roles.known or roles.events or {"event", "outcome"} & roles.named.keys():
        return
    if all(usual_weight(str(name)) > 0 for name in head[columns["event"]].drop_nulls().unique()):
        raise InputError(
            f"In {table.where}, the column {columns['event']!r} holds events, and {amounts[0]!r} may say how much, "
            f"as hours played do. To go by the amounts, pass {command('--column', f'outcome={amounts[0]}')}. "
            f"To go by the events, pass {command('--column', 'event=' + columns['event'])}"
        )


def _ask_about_opinions(
    table: Table, head: pl.DataFrame, outcome: str, roles: Roles, free: list[str]
) -> None:
    """By a count, every row is a positive, even one that says that the user did not like the item."""
    if "outcome" in roles.named or roles.known or plain(outcome) not in COUNT_NAMES.split():
        return
    for name in free:
        if _OPINION.search(plain(name)) and looks.is_yes_or_no(head[name]):
            raise InputError(
                f"In {table.where}, the outcome could be the yes or no in {name!r}, or the amount in {outcome!r}, "
                f"by which every row is a positive. Pass {command('--column', f'outcome={name}')} or "
                f"{command('--column', f'outcome={outcome}')}"
            )


def _outcome_cures(head: pl.DataFrame, names: list[str]) -> str:
    """An option names a column only if that could well be an outcome."""
    likely = [name for name in names if looks.may_be_outcome(head[name]) and usual_weight(name) > 0]
    option = (
        f"with {command('--column', f'outcome={likely[-1]}')}" if likely else "with --column outcome=NAME"
    )
    return (
        f"If it is among {listing(names)}, name it {option}. "
        "If every row is something a user did or liked, pass --column outcome="
    )

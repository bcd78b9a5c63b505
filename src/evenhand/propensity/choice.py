"""The sources of propensities, and the best one for a log."""

from collections.abc import Callable
from typing import Literal, TypeAlias
from weakref import WeakKeyDictionary

from evenhand.arrays import Floats
from evenhand.data.log import Log, Rows
from evenhand.errors import InputError, unknown_name
from evenhand.propensity.counts import naive_bayes, popularity
from evenhand.propensity.logistic import logistic
from evenhand.propensity.position import examination
from evenhand.propensity.weights import Chance, Evidence, Propensities

PropensityChoice: TypeAlias = Literal["auto", "logged", "naive_bayes", "logistic", "popularity", "position"]


def _logged_chance(rows: Rows) -> Floats:
    if rows.propensity is None:
        raise InputError("The log has no propensity column. Name it with --column propensity=NAME.")
    return rows.propensity


_SOURCES: dict[str, tuple[Callable[[Log], Chance], Evidence]] = {
    "logged": (lambda _: _logged_chance, "logged propensities"),
    "naive_bayes": (naive_bayes, "random sample"),
    "logistic": (logistic, "estimated propensities"),
    "position": (examination, "estimated propensities"),
    "popularity": (popularity, "estimated propensities"),
}
_fitted: WeakKeyDictionary[Log, dict[str, Chance]] = WeakKeyDictionary()


def best_source(log: Log) -> PropensityChoice:
    if log.subsample.propensity is not None:
        return "logged"
    if log.feedback == "positives" or log.anonymous:
        return "popularity"
    if log.random is not None:
        return "naive_bayes"
    return "logistic" if log.feedback == "ratings" else "popularity"


def propensities(log: Log, source: PropensityChoice = "auto", clip: float | None = None) -> Propensities:
    """Each row's chance of being in the log. Chances below `clip` are raised to it (see `safe_floor`)."""
    name = best_source(log) if source == "auto" else source
    if name not in _SOURCES:
        raise unknown_name("source of propensities", name, _SOURCES)
    estimate, evidence = _SOURCES[name]
    known = _fitted.setdefault(log, {})
    if name not in known:
        known[name] = estimate(log)
    return Propensities.of(name, evidence, known[name], log, clip)

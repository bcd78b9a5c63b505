"""The sources of propensities, and the best one for a log."""

from collections.abc import Callable
from typing import Literal, TypeAlias

from evenhand.arrays import Floats
from evenhand.data.log import BaseLog
from evenhand.data.rows import Rows
from evenhand.errors import InputError, unknown_name
from evenhand.propensity.counts import naive_bayes, popularity
from evenhand.propensity.logistic import logistic
from evenhand.propensity.position import Curve, fit_curve
from evenhand.propensity.weights import Chance, Evidence, Propensities

PropensityChoice: TypeAlias = Literal["auto", "logged", "naive_bayes", "logistic", "popularity", "position"]


def _logged_chance(rows: Rows) -> Floats:
    if rows.propensity is None:
        raise InputError("The log has no propensity column. Name it with --column propensity=NAME.")
    return rows.propensity


_SOURCES: dict[str, tuple[Callable[[BaseLog], Chance], Evidence]] = {
    "logged": (lambda _: _logged_chance, "logged propensities"),
    "naive_bayes": (naive_bayes, "random sample"),
    "logistic": (logistic, "estimated propensities"),
    "position": (lambda log: fit_curve(log).click_chance(), "estimated propensities"),
    "popularity": (popularity, "estimated propensities"),
}


def best_source(log: BaseLog) -> PropensityChoice:
    if log.subsample.propensity is not None:
        return "logged"
    if log.schema.has_only_positives or log.anonymous:
        return "popularity"
    if log.random is not None:
        return "naive_bayes"
    return "logistic" if log.schema.has_ratings else "popularity"


def propensities(
    log: BaseLog, source: PropensityChoice = "auto", clip: float | None = None, curve: Curve | None = None
) -> Propensities:
    """Each row's chance of being in the log. Chances below `clip` are raised to it (see `safe_floor`).

    `curve` is the log's position curve, if that has been fitted already.
    """
    name = best_source(log) if source == "auto" else source
    if name not in _SOURCES:
        raise unknown_name("source of propensities", name, _SOURCES)
    estimate, evidence = _SOURCES[name]
    chance = curve.click_chance() if curve and name == "position" else estimate(log)
    return Propensities.of(name, evidence, chance, log, clip)

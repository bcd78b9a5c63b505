"""The table of methods. Adding one takes its own file and a line here."""

from pkgutil import resolve_name

from evenhand.data.log import Log
from evenhand.errors import unknown_name
from evenhand.model.method import Method

METHODS = {
    "naive": "evenhand.factor.naive:Naive",
    "ips": "evenhand.factor.ips:IPS",
    "dr": "evenhand.factor.dr:DR",
    "autodebias": "evenhand.factor.autodebias:AutoDebias",
    "ordinal": "evenhand.factor.ordinal:Ordinal",
    "imputed": "evenhand.factor.imputed:Imputed",
    "calibrated": "evenhand.factor.calibrated:Calibrated",
    "pooled": "evenhand.factor.pooled:Pooled",
    "wmf": "evenhand.factor.wmf:WMF",
}


def method_class(name: str) -> type[Method]:
    if name.lower() not in METHODS:
        raise unknown_name("method", name, ["auto", *METHODS])
    return resolve_name(METHODS[name.lower()])


def suitable(log: Log) -> list[str]:
    """The methods that `auto` compares with the naive fit, the most promising first."""
    if log.random is None:
        return {"ratings": ["ordinal", "ips", "dr"], "impressions": ["ips", "dr"], "positives": ["wmf"]}[
            log.feedback
        ]
    own = {"ratings": ["imputed", "ordinal", "ips", "dr"], "impressions": ["ips", "dr"], "positives": ["wmf"]}
    return ["calibrated", "pooled", *own[log.feedback], "autodebias"]

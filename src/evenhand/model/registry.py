"""The table of methods. Adding one takes its own file and a line here."""

from importlib.util import find_spec
from pkgutil import resolve_name

from evenhand.data.log import Log
from evenhand.errors import unknown_name
from evenhand.model.method import Method
from evenhand.propensity.position import seen_by_slot

LEAST_NEURAL_ROWS = 5000

METHODS = {
    "naive": "evenhand.methods.factor.naive:Naive",
    "ips": "evenhand.methods.factor.ips:IPS",
    "dr": "evenhand.methods.factor.dr:DR",
    "autodebias": "evenhand.methods.factor.autodebias:AutoDebias",
    "ordinal": "evenhand.methods.factor.ordinal:Ordinal",
    "imputed": "evenhand.methods.factor.imputed:Imputed",
    "calibrated": "evenhand.methods.factor.calibrated:Calibrated",
    "pooled": "evenhand.methods.factor.pooled:Pooled",
    "denc": "evenhand.methods.factor.denc:DENC",
    "position": "evenhand.methods.factor.position:Position",
    "deepfm": "evenhand.methods.neural.deepfm:DeepFM",
    "pal": "evenhand.methods.neural.pal:PAL",
    "orda": "evenhand.methods.neural.orda:OrDA",
    "esmm": "evenhand.methods.neural.esmm:ESMM",
    "escm2": "evenhand.methods.neural.escm2:ESCM2",
    "wmf": "evenhand.methods.factor.wmf:WMF",
}


def method_class(name: str) -> type[Method]:
    if name.lower() not in METHODS:
        raise unknown_name("method", name, ["auto", *METHODS])
    return resolve_name(METHODS[name.lower()])


def suitable(log: Log) -> list[str]:
    """The methods that `auto` compares with the naive fit, the most promising first."""
    sampled = log.random is not None
    names = ["calibrated"] * sampled
    if log.feedback == "ratings":
        names += [*["imputed"] * sampled, "ordinal", "ips", "dr"]
    elif log.feedback == "positives":
        names += ["wmf"]
    else:
        slotted = bool(seen_by_slot(log))
        names += [*["position"] * slotted, "ips", "dr"]
    names += ["denc"] * (bool(log.social) and log.feedback != "impressions")
    names += ["pooled", "autodebias"] * sampled
    if log.feedback == "impressions" and len(log) >= LEAST_NEURAL_ROWS and find_spec("torch"):
        names += ["pal" if slotted else "deepfm", *["orda"] * (not log.anonymous)]
    return names

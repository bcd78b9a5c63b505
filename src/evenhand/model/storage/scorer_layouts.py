"""Our scorers as version 3 laid them out by hand, rearranged as `scoring/saving.py` lays them out.

Each function takes one scorer's JSON and arrays, and returns both in the new layout. A user's scorer is
stored as it always was.
"""

from collections.abc import Callable, Mapping
from typing import Any

from evenhand.scoring.link import Link
from evenhand.scoring.saving import ARRAY, Arrays
from evenhand.scoring.scorer import State

Spec = dict[str, Any]
_CSR = dict.fromkeys(("starts", "items", "values"), ARRAY)
_FEATURE_OWNERS = ("user", "item", "row", "match")


def scorer_from_version_3(spec: Spec, arrays: Arrays) -> State:
    """`spec` holds the keys `kind` and `scorer`. Its other keys stay as they are."""
    if spec["kind"] not in _UPGRADES:
        return spec, arrays
    own, arrays = _UPGRADES[spec["kind"]](spec["scorer"], arrays)
    return spec | {"scorer": own}, arrays


def _moved(arrays: Arrays, prefixes: Mapping[str, str]) -> Arrays:
    """The arrays whose names have one of these beginnings, each with its new beginning."""
    return {
        new + name.removeprefix(old): array
        for old, new in prefixes.items()
        for name, array in arrays.items()
        if name.startswith(old)
    }


def _member(spec: Spec, arrays: Arrays, old_prefix: str, new_prefix: str) -> State:
    own = {"kind": spec["kind"], "scorer": spec["scorer"]}
    own, arrays = scorer_from_version_3(own, _moved(arrays, {old_prefix: ""}))
    return own, _moved(arrays, {"": new_prefix})


def _with_members(*names: str) -> Callable[[Spec, Arrays], State]:
    """For a scorer that already kept each member under the name of its field."""

    def upgraded(spec: Spec, arrays: Arrays) -> State:
        spec = dict(spec)
        new: Arrays = {}
        for name in names:
            spec[name], own = _member(spec[name], arrays, f"{name}.", f"{name}.")
            new |= own
        return spec, new

    return upgraded


def _combined(spec: Spec, arrays: Arrays) -> State:
    members = []
    new: Arrays = {}
    for n, old in enumerate(spec["members"]):
        member, own = _member(old, arrays, f"{n}.", f"members.{n}.")
        members.append(member)
        new |= own
    return spec | {"members": members}, new


def _less_disliked(spec: Spec, arrays: Arrays) -> State:
    liking, new = _member(spec, arrays, "liking.", "liking.")
    return {"liking": liking, "approval": ARRAY}, new | {"approval": arrays["approval"]}


def _plain(spec: Spec, arrays: Arrays) -> State:
    inner, new = _member(spec, arrays, "inner.", "inner.")
    own = {"inner": inner, "known_items": spec["known_items"]}
    if "user_codes" in arrays:
        own["user_codes"] = ARRAY
        new["user_codes"] = arrays["user_codes"]
    return own, new


def _factors(spec: Spec, arrays: Arrays) -> State:
    parts = []
    new: Arrays = {}
    for n, recipe in enumerate(spec["parts"]):
        own = _moved(arrays, {f"{n}.": ""})
        parts.append({"recipe": recipe, "arrays": dict.fromkeys(own, ARRAY)})
        new |= _moved(own, {"": f"parts.{n}.arrays."})
    return spec | {"parts": parts}, new


def _neighbours(spec: Spec, arrays: Arrays) -> State:
    spec = spec | {"edges": {"weights": _CSR, "loads": ARRAY}, "shares": ARRAY, "picks": _CSR}
    if "content" in spec:
        spec["content"] = {"encoder": spec["content"], "slopes": ARRAY, "places": ARRAY}
    kept = {name: name for name in ("picks.", "shares", "content.")}
    return spec, _moved(arrays, kept | {"weights.": "edges.weights.", "loads": "edges.loads"})


def _estimator(spec: Spec, arrays: Arrays) -> State:
    own = {
        "design": {"encoders": spec["encoders"], "tables": [ARRAY, ARRAY]},
        "class_values": ARRAY,
        "link": Link.bounded(*spec["scale"]).model_dump(mode="json"),
    }
    kept = {name: name for name in ("estimator", "class_values")}
    return own, _moved(arrays, kept | {"user": "design.tables.0", "item": "design.tables.1"})


def _ranker(spec: Spec, arrays: Arrays) -> State:
    old = spec["features"]
    prefixes = {"forest.": "forest.", "usual": "usual"}
    for n, owner in enumerate(_FEATURE_OWNERS):
        prefixes[f"{owner}."] = f"columns.{n}."
        prefixes[f"linear.{owner}"] = f"tables.{n}.0"
        prefixes[f"bins.{owner}"] = f"tables.{n}.1"
    matched = old["matches"]["tables"]
    prefixes |= {f"matches.{n}.": f"matches.tables.{n}.1." for n in range(len(matched))}
    of_columns = dict.fromkeys(("knots", "gaps", "slopes", "effect_knots"), ARRAY)
    features = {
        "columns": [old[owner] | of_columns for owner in _FEATURE_OWNERS],
        "matches": {"pairs": old["matches"]["pairs"], "tables": [[feature, _CSR] for feature in matched]},
        "level": old["level"],
        "tables": [[ARRAY, ARRAY], [ARRAY, ARRAY]],
        "usual": ARRAY,
        "forest": dict.fromkeys(("column", "bar", "leaves"), ARRAY),
    }
    ids, new = _member(spec["ids"], arrays, "ids.", "ids.")
    new |= _moved(_moved(arrays, prefixes), {"": "features."})
    return spec | {"features": features, "ids": ids}, new


def _network(spec: Spec, arrays: Arrays) -> State:
    new = _moved(arrays, {name: name for name in ("embedding.", "network.", "reference")})
    base = None
    if "base" in spec:
        base, own = _member({"kind": "factors", "scorer": spec["base"]}, arrays, "", "base.")
        new |= own
    return spec | {"base": base, "reference": ARRAY}, new


_UPGRADES: dict[str, Callable[[Spec, Arrays], State]] = {
    "factors": _factors,
    "neighbours": _neighbours,
    "estimator": _estimator,
    "ranker": _ranker,
    "clicks": _network,
    "plain": _plain,
    "combined": _combined,
    "less disliked": _less_disliked,
    "two stages": _with_members("retriever", "ranker"),
    "liking and choice": _with_members("liking", "choice"),
    "with clicks": _with_members("liking", "clicks"),
}

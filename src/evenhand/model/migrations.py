"""Models of earlier format versions, brought up to date as they are opened. Their files stay as they are."""

from dataclasses import replace
from typing import Any

import numpy as np

from evenhand.model.folder import VERSION, Saved


def up_to_date(saved: Saved) -> Saved:
    for version in range(saved.version, VERSION):
        saved = replace(_STEPS[version](saved), version=version + 1)
    return saved


def _from_version_1(saved: Saved) -> Saved:
    """Version 2 adds the features' types, the slots, and fingerprints of impressions that need no clock."""
    about = saved.spec["about"]
    placed = saved.spec["scorer"].get("layout", {}).get("fields", ())
    fields = {one["field"]["name"]: one for one in placed if one["owner"] == "context"}
    features = {name: _type_of(fields.get(name)) for name in about["features"]}
    about = about | {"features": features, "slots": [], "order_only": about["method"] == "wmf"}
    history = saved.arrays["history"] | {"shown": np.empty(0, np.uint64), "period": np.zeros(2)}
    return replace(saved, spec=saved.spec | {"about": about}, arrays={**saved.arrays, "history": history})


def _type_of(placed: dict[str, Any] | None) -> str:
    """From a click model's field. Any cell can be read as a label, so that suits a feature that is not used."""
    if placed is not None and placed["field"]["knots"]:
        return "number"
    return "labels" if placed is not None and placed["slots"] > 1 else "label"


_STEPS = {1: _from_version_1}

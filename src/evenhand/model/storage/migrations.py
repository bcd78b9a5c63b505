"""Models of earlier format versions, brought up to date as they are opened. Their files stay as they are."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from evenhand.data.feature_types import feature_types
from evenhand.model.storage.folder import VERSION, Saved
from evenhand.model.storage.old_records import with_record_of_version_3
from evenhand.model.storage.scorer_layouts import scorer_from_version_3


def up_to_date(saved: Saved) -> Saved:
    for version in range(saved.version, VERSION):
        saved = replace(_STEPS[version](saved), version=version + 1)
    return saved


def _from_version_1(saved: Saved) -> Saved:
    """Version 2 adds the schema, and fingerprints of impressions that need no clock. It renames two keys.

    Version 1 kept no threshold and no positions, so those models still take clicks, and ignore slots, on fold-in.
    """
    spec = deepcopy(saved.spec)
    about, scorer = spec["about"], spec["scorer"]
    placed = scorer.get("layout", {}).get("fields", ())
    fields = {one["field"]["name"]: one for one in placed if one["owner"] == "context"}
    spec["schema"] = {key: about.pop(key) for key in ("feedback", "scale", "columns")} | {
        "features": {name: _type_of(fields.get(name)) for name in about.pop("features")},
        "user_features": feature_types(saved.tables.get("people")),
        "item_features": feature_types(saved.tables.get("things")),
    }
    about["order_only"] = about["method"] == "wmf"
    for recipe in scorer.get("base", scorer).get("parts", ()):
        recipe["featureless_precision"] = recipe.pop("friendless_firmness")
        if "seen" in recipe["loss"]:
            recipe["loss"]["examination"] = recipe["loss"].pop("seen")
    history = saved.arrays["history"] | {"shown": np.empty(0, np.uint64), "period": np.zeros(2)}
    return replace(saved, spec=spec, arrays={**saved.arrays, "history": history})


def _type_of(placed: dict[str, Any] | None) -> str:
    """From a click model's field. Any cell can be read as a label, so that suits a feature that is not used."""
    if placed is not None and placed["field"]["knots"]:
        return "number"
    return "labels" if placed is not None and placed["slots"] > 1 else "label"


def _from_version_2(saved: Saved) -> Saved:
    """Version 3 only adds: new kinds of scorer and feature, the chosen settings, and the training rows."""
    return saved


def _from_version_3(saved: Saved) -> Saved:
    """Version 4 keeps one record of events, and derives the hashes of training rows from it.

    It also lays out our scorers by their fields.
    """
    spec, scorer = scorer_from_version_3(saved.spec, saved.arrays["scorer"])
    saved = replace(saved, spec=spec, arrays={**saved.arrays, "scorer": scorer})
    return with_record_of_version_3(saved)


_STEPS = {1: _from_version_1, 2: _from_version_2, 3: _from_version_3}

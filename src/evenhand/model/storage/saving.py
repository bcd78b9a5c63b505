"""A model as the contents of its folder, and back."""

from dataclasses import replace
from typing import Any

import numpy as np

from evenhand.data.profiles import Profiles
from evenhand.data.schema import Schema
from evenhand.data.vocabulary import Vocabulary
from evenhand.model.blueprint import Blueprint
from evenhand.model.hashes import RowHashes
from evenhand.model.history import History
from evenhand.model.parts import About, AnyModel, ModelParts
from evenhand.model.storage.folder import Saved
from evenhand.model.storage.migrations import up_to_date
from evenhand.model.storage.records import restored_record, stored_record
from evenhand.scoring.registry import restored_scorer, saved_scorer


def as_saved(model: ModelParts) -> Saved:
    scorer, arrays = saved_scorer(model.scorer)
    spec: dict[str, Any] = {
        "about": model.about.model_dump(mode="json"),
        "schema": model.schema.model_dump(mode="json"),
        **scorer,
    }
    tables = {"users": model.users.ids.to_frame("id"), "items": model.items.ids.to_frame("id")}
    for name, profiles in (("people", model.user_profiles), ("things", model.item_profiles)):
        if profiles is not None:
            spec[name], tables[name] = {"title": profiles.title, "group": profiles.group}, profiles.frame
    files = {"scorer": arrays, "history": model.history.arrays()}
    if model.blueprint is not None:
        spec["blueprint"] = model.blueprint.described()
    if model.hashes is not None:
        files["hashes"] = vars(model.hashes) | {"timed": np.array([model.hashes.timed])}
    for name, record in (("log", model.record), ("clicks", model.collected)):
        if record is not None:
            own, own_arrays, own_tables = stored_record(record, name)
            spec.setdefault("records", {})[name] = own
            files.setdefault("record", {}).update(own_arrays)
            tables |= own_tables
    return Saved(spec, files, tables, audience=model.audience)


def from_saved(saved: Saved, model_class: type[AnyModel]) -> AnyModel:
    audience = saved.audience
    saved = up_to_date(saved)
    spec, tables = saved.spec, saved.tables
    people, things = (
        Profiles(tables[name], **spec[name]) if name in spec else None for name in ("people", "things")
    )
    records = {}
    if "record" in saved.arrays:
        for name, own in spec["records"].items():
            records[name] = restored_record(name, own, saved.arrays["record"], tables)
    hashes = None
    if (arrays := saved.arrays.get("hashes")) is not None:
        hashes = replace(RowHashes(**arrays), timed=bool(arrays["timed"][0]))
    return model_class(
        about=About.model_validate(spec["about"]),
        schema=Schema.model_validate(spec["schema"]),
        scorer=restored_scorer(spec, saved.arrays["scorer"]),
        users=Vocabulary(tables["users"]["id"]),
        items=Vocabulary(tables["items"]["id"]),
        history=History.from_arrays(saved.arrays["history"]),
        user_profiles=people,
        item_profiles=things,
        blueprint=Blueprint.restore(spec["blueprint"]) if "blueprint" in spec else None,
        record=records.get("log"),
        collected=records.get("clicks"),
        hashes=hashes,
        audience=audience,
    )

"""A model as the contents of its folder, and back."""

from typing import Any

from evenhand.data.profiles import Profiles
from evenhand.data.schema import Schema
from evenhand.data.vocabulary import Vocabulary
from evenhand.model.blueprint import Blueprint
from evenhand.model.history import History
from evenhand.model.memory import Memory
from evenhand.model.parts import About, AnyModel, ModelParts
from evenhand.model.storage.folder import Saved
from evenhand.model.storage.migrations import up_to_date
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
    if model.memory is not None:
        spec["memory"], files["memory"], more = model.memory.stored()
        tables |= more
    return Saved(spec, files, tables, audience=model.audience)


def from_saved(saved: Saved, model_class: type[AnyModel]) -> AnyModel:
    audience = saved.audience
    saved = up_to_date(saved)
    spec, tables = saved.spec, saved.tables
    people, things = (
        Profiles(tables[name], **spec[name]) if name in spec else None for name in ("people", "things")
    )
    return model_class(
        About.model_validate(spec["about"]),
        Schema.model_validate(spec["schema"]),
        restored_scorer(spec, saved.arrays["scorer"]),
        Vocabulary(tables["users"]["id"]),
        Vocabulary(tables["items"]["id"]),
        History.restore(saved.arrays["history"]),
        people,
        things,
        Blueprint.restore(spec["blueprint"]) if "blueprint" in spec else None,
        Memory.restore(spec["memory"], saved.arrays["memory"], dict(tables))
        if "memory" in saved.arrays
        else None,
        audience,
    )

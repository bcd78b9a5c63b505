"""A model as the contents of its folder, and back."""

from collections.abc import Callable
from typing import Any

from evenhand.data.profiles import Profiles
from evenhand.data.vocabulary import Vocabulary
from evenhand.model.folder import Saved
from evenhand.model.history import History
from evenhand.model.migrations import up_to_date
from evenhand.model.model import About, Model
from evenhand.model.scorer import Scorer


def as_saved(model: Model) -> Saved:
    scorer, arrays = model.scorer.state()
    spec: dict[str, Any] = {
        "about": model.about.model_dump(mode="json"),
        "kind": model.scorer.kind,
        "scorer": scorer,
    }
    tables = {"users": model.users.ids.to_frame("id"), "items": model.items.ids.to_frame("id")}
    for name, profiles in (("people", model.user_profiles), ("things", model.item_profiles)):
        if profiles is not None:
            spec[name], tables[name] = {"title": profiles.title, "group": profiles.group}, profiles.frame
    return Saved(spec, {"scorer": arrays, "history": model.history.arrays()}, tables)


def from_saved(saved: Saved, scorer_class: Callable[[str], type[Scorer]]) -> Model:
    saved = up_to_date(saved)
    spec, tables = saved.spec, saved.tables
    people, things = (
        Profiles(tables[name], **spec[name]) if name in spec else None for name in ("people", "things")
    )
    return Model(
        About.model_validate(spec["about"]),
        scorer_class(spec["kind"]).restore(spec["scorer"], saved.arrays["scorer"]),
        Vocabulary(tables["users"]["id"]),
        Vocabulary(tables["items"]["id"]),
        History.restore(saved.arrays["history"]),
        people,
        things,
    )

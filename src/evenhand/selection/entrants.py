"""Which methods take part in a comparison, and with which of the caller's settings."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args, get_origin

from evenhand.errors import InputError, unknown_name
from evenhand.methods.factor.method import FactorMethod
from evenhand.methods.factor.naive import Naive
from evenhand.methods.neighbours.popular import Popular
from evenhand.model.method import Method, as_method
from evenhand.model.prepared import PreparedLog
from evenhand.model.registry import methods

MethodChoice: TypeAlias = str | Method | Sequence[str | Method]

RIVAL = "naive"
POPULAR = "popular"
NEIGHBOURS = "neighbours"
AVERAGE = "average"
# The rival must not take these from a named method: they are what debiases it.
_DEBIASING = {"position", "social", "conformity", "calibrate"}


@dataclass(frozen=True)
class Entrants:
    by_label: dict[str, Method]  # the rival first
    listed: tuple[str, ...] | None  # the labels that the caller asked to choose among; None for `auto`
    rivals_only: tuple[str, ...] = ()  # in `auto`, the labels that are shown and never chosen
    in_averages_only: tuple[str, ...] = ()  # those that ignore the named features, which the result must use

    @classmethod
    def of(cls, choice: MethodChoice, data: PreparedLog, settings: Mapping[str, Any]) -> Entrants:
        if isinstance(choice, str) and choice.lower() == "auto":
            return cls._suitable(data, settings)
        given = [as_method(one) for one in (choice if isinstance(choice, list | tuple) else [choice])]
        if not given:
            raise InputError('The list of methods is empty. Name some, or pass "auto".')
        if len(given) == 1:
            named = [given[0].changed(**settings)]
        else:
            _check_known(settings, [type(one) for one in given])
            named = [one.changed(**_taken(settings, type(one))) for one in given]
        for method in named:
            method.check(data)
        own = next((one for one in named if type(one) is Naive and not one.calibrate), None)
        others = _labelled([one for one in named if one is not own])
        by_label = {RIVAL: own or _rival_of(named, settings), POPULAR: Popular(seed=named[0].seed)} | others
        return cls(by_label, (*([RIVAL] if own else []), *others))

    @classmethod
    def _suitable(cls, data: PreparedLog, settings: Mapping[str, Any]) -> Entrants:
        kinds = [kind for kind in methods().values() if kind is Naive or kind.suits(data)]
        if not data.log.schema.has_only_positives:
            # The error that chooses among the others cannot judge a method that only puts items in order.
            kinds = [kind for kind in kinds if not kind.order_only]
        _check_known(settings, kinds)
        willing = [kind for kind in kinds if kind is Naive or _allows(kind, settings)]
        by_label = {kind.name: kind(**_taken(settings, kind)) for kind in willing}
        if data.log.schema.has_only_positives:
            return cls(by_label, None)
        blind = tuple(label for label, method in by_label.items() if not method.uses_row_features())
        if not data.log.schema.features or len(blind) == len(by_label):
            # In an average of scores it would add little, and cost the result its factors.
            return cls(by_label, None, rivals_only=(POPULAR,))
        if not data.log.anonymous:
            return cls(by_label, None, rivals_only=(POPULAR,), in_averages_only=blind)
        # With no users, the others know nothing that the rankers do not.
        shown = {
            label: one for label, one in by_label.items() if label in (RIVAL, POPULAR) or label not in blind
        }
        return cls(shown, None, rivals_only=blind)

    @property
    def is_auto(self) -> bool:
        return self.listed is None

    @property
    def rival(self) -> str:
        """The label that gains are measured from."""
        return next(iter(self.by_label))

    @property
    def eligible(self) -> list[str]:
        """The labels that may be chosen."""
        return [label for label in self.averaged if label not in self.in_averages_only]

    @property
    def averaged(self) -> list[str]:
        """The labels that may be part of an average."""
        return [label for label in self.listed or self.by_label if label not in self.rivals_only]

    @property
    def only(self) -> Method | None:
        """The one method that the caller named, if that is all."""
        return self.by_label[self.listed[0]] if self.listed and len(self.listed) == 1 else None


def _labelled(named: Sequence[Method]) -> dict[str, Method]:
    """By name, with a number where a name is taken."""
    uses = Counter([RIVAL, AVERAGE])
    labelled = {}
    for method in named:
        uses[method.name] += 1
        count = uses[method.name]
        label = method.name if count == 1 else f"{method.name} {count}"
        labelled[label] = method
    return labelled


def _rival_of(named: Sequence[Method], settings: Mapping[str, Any]) -> Naive:
    """The naive fit, of the same size as what it is compared with."""
    given = named[0].given() if len(named) == 1 else settings
    if any(isinstance(method, FactorMethod) for method in named):
        return Naive(**{key: value for key, value in _taken(given, Naive).items() if key not in _DEBIASING})
    shared = {"seed", "features"} if type(named[0]).__module__.startswith("evenhand.") else {"seed"}
    return Naive(**{key: given[key] for key in shared & given.keys()})


def _taken(settings: Mapping[str, Any], kind: type[Method]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key in kind.model_fields}


def _check_known(settings: Mapping[str, Any], kinds: Sequence[type[Method]]) -> None:
    known = {key: None for kind in kinds for key in kind.model_fields}
    for key in settings:
        if key not in known:
            raise unknown_name("setting", key, known)


def _allows(kind: type[Method], settings: Mapping[str, Any]) -> bool:
    """Whether the method can have the loss that was asked for."""
    if "loss" not in settings or "loss" not in kind.model_fields:
        return True
    annotation = kind.model_fields["loss"].annotation
    return get_origin(annotation) is not Literal or settings["loss"] in get_args(annotation)

"""The heads and losses of the click models. Each sees embeddings, and serves one logit."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from evenhand.methods.neural.pytorch.backbones import MLP, backbone
from evenhand.methods.pytorch.runtime import Tensor, functional, nn, torch

LEAST_PROPENSITY = 0.02  # so that no row weighs more than 50


@dataclass(frozen=True)
class Embedded:
    vectors: Tensor  # batch × fields × width, the user's fields first
    of_user: Tensor  # the linear terms of the user's fields
    of_rest: Tensor


@dataclass(frozen=True)
class Labels:
    click: Tensor
    slot: Tensor
    conversion: Tensor


def cross_entropy(log_chance: Tensor, label: Tensor) -> Tensor:
    """Of a chance given by its log, so that products of chances never underflow."""
    held = log_chance.clamp(max=-1e-6)
    return -label * held - (1 - label) * torch.log(-torch.expm1(held))


class Single(nn.Module):
    """One tower. With several `slots` it is PAL: P(click) = seen(slot) · σ(tower), with seen(top) fixed."""

    def __init__(self, spec: dict[str, Any]) -> None:
        super().__init__()
        self.spec = spec
        self.tower = self.new_tower()
        self.level = nn.Parameter(torch.tensor(spec["level"]))
        self.log_seen = nn.Parameter(torch.tensor(spec["seen"][1:]).log())

    def new_tower(self) -> Any:
        spec = self.spec
        return backbone(spec["backbone"], spec["fields"], spec["embedding"], spec["hidden"])

    def serve(self, embedded: Embedded) -> Tensor:
        return self.tower(embedded.vectors)[0] + embedded.of_user + embedded.of_rest + self.level

    def habit(self, embedded: Embedded) -> Tensor:
        """What must be added to the served logit to predict the log's own clicks."""
        return torch.zeros_like(embedded.of_user)

    def losses(self, embedded: Embedded, labels: Labels) -> tuple[Tensor, Tensor]:
        """What training lowers, and the part of it that early stopping watches."""
        loss = self.click_loss(self.serve(embedded), labels)
        return loss, loss

    def click_loss(self, logit: Tensor, labels: Labels) -> Tensor:
        if not len(self.log_seen):
            return functional.binary_cross_entropy_with_logits(logit, labels.click)
        return cross_entropy(self.looked(labels) - functional.softplus(-logit), labels.click).mean()

    def looked(self, labels: Labels) -> Tensor:
        if not len(self.log_seen):
            return self.level * 0
        top = math.log(self.spec["seen"][0])
        return functional.pad(self.log_seen, (1, 0), value=top).index_select(0, labels.slot)


class Disentangled(Single):
    """OrDA: BCE(y, σ(H + I)) + α·BCE(y, σ(H)) + β·cos²(interest vector, habit vector). It serves I."""

    def __init__(self, spec: dict[str, Any]) -> None:
        super().__init__(spec)
        self.people, width = spec["user_fields"], spec["embedding"]
        self.gates = nn.Linear(width, 2 * width) if spec["gates"] else None
        self.habit_tower = MLP(self.people, width, [self.tower.width])

    def split(self, embedded: Embedded) -> tuple[Tensor, Tensor]:
        """The user's embeddings as the habit tower sees them, and all as the interest tower does."""
        own, rest = embedded.vectors.split([self.people, embedded.vectors.shape[1] - self.people], 1)
        if self.gates is None:
            return own, embedded.vectors
        for_habit, for_interest = (2 * self.gates(own).sigmoid()).chunk(2, 2)
        return own * for_habit, torch.cat([own * for_interest, rest], 1)

    def towers(self, embedded: Embedded) -> tuple[Tensor, Tensor, Tensor]:
        own, everything = self.split(embedded)
        (habit, habit_vector), (interest, interest_vector) = self.habit_tower(own), self.tower(everything)
        lengths = habit_vector.square().sum(1) * interest_vector.square().sum(1)
        overlap = (habit_vector * interest_vector).sum(1).square() / (lengths + 1e-8)
        return habit + embedded.of_user + self.level, interest + embedded.of_rest, overlap

    def serve(self, embedded: Embedded) -> Tensor:
        return self.tower(self.split(embedded)[1])[0] + embedded.of_rest

    def habit(self, embedded: Embedded) -> Tensor:
        return self.towers(embedded)[0]

    def losses(self, embedded: Embedded, labels: Labels) -> tuple[Tensor, Tensor]:
        habit, interest, overlap = self.towers(embedded)
        fused = self.click_loss(habit + interest, labels)
        return fused + self.spec["alpha"] * self.click_loss(habit, labels) + self.spec[
            "beta"
        ] * overlap.mean(), fused


class Funnel(Single):
    """ESMM and ESCM²: a first stage's chance times a second's. It serves the second.

    With conversions the stages are the click and the conversion. Without, they are the user's
    readiness to click anything, and the item's appeal.
    """

    def __init__(self, spec: dict[str, Any]) -> None:
        super().__init__(spec)
        self.people = spec["user_fields"]
        self.first = (
            self.new_tower() if spec["converts"] else MLP(self.people, spec["embedding"], spec["hidden"])
        )
        self.first_level = nn.Parameter(torch.tensor(spec["first_level"]))
        self.imputer = (
            MLP(spec["fields"], spec["embedding"], spec["hidden"]) if spec["estimator"] == "dr" else None
        )

    def first_stage(self, embedded: Embedded) -> Tensor:
        seen = embedded.vectors if self.spec["converts"] else embedded.vectors[:, : self.people]
        return functional.logsigmoid(self.first(seen)[0] + self.first_level)

    def losses(self, embedded: Embedded, labels: Labels) -> tuple[Tensor, Tensor]:
        first, second = self.first_stage(embedded) + self.looked(labels), self.serve(embedded)
        final = labels.conversion if self.spec["converts"] else labels.click
        joint = cross_entropy(first + functional.logsigmoid(second), final).mean()
        loss = cross_entropy(first, labels.click).mean() + joint
        if self.spec["estimator"] is None:
            return loss, loss
        weight = (labels.click if self.spec["converts"] else 1) / first.detach().exp().clamp(
            min=LEAST_PROPENSITY
        )
        weight = weight / weight.mean().clamp(min=1e-6)
        error = functional.binary_cross_entropy_with_logits(second, final, reduction="none")
        counterfactual = (weight * error).mean()
        if self.imputer is not None:
            guess = self.imputer(embedded.vectors.detach())[0]
            imputed = functional.binary_cross_entropy_with_logits(
                second, guess.detach().sigmoid(), reduction="none"
            )
            imitation = functional.binary_cross_entropy_with_logits(guess, final, weight)
            counterfactual = counterfactual + ((1 - weight) * imputed).mean() + imitation
        return loss + self.spec["counterfactual"] * counterfactual, loss


NETWORKS: dict[str, type[Single]] = {"single": Single, "disentangled": Disentangled, "funnel": Funnel}

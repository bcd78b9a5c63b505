"""Backbones: from embeddings of shape (batch, fields, width) to a logit and a hidden vector."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import pairwise
from typing import Any

from evenhand.errors import InputError
from evenhand.methods.pytorch.runtime import Tensor, nn, torch


class MLP(nn.Module):
    def __init__(self, fields: int, embedding: int, hidden: Sequence[int]) -> None:
        super().__init__()
        widths = [fields * embedding, *hidden]
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))
        self.head, self.width = nn.Linear(widths[-1], 1), widths[-1]
        self.head.weight.data.mul_(0.1)  # so that a warm start begins as it was left
        self.head.bias.data.zero_()

    def forward(self, embedded: Tensor) -> tuple[Tensor, Tensor]:
        hidden = embedded.flatten(1)
        for layer in self.layers:
            hidden = layer(hidden).relu_()
        return self.head(hidden).squeeze(1), hidden


class _Pairwise(torch.autograd.Function):
    """Σ over pairs of fields of their dot product. Its gradient, written out, saves most of the passes."""

    @staticmethod
    def forward(context: Any, embedded: Tensor) -> Tensor:
        total = embedded.sum(1)
        context.save_for_backward(embedded, total)
        return (total.square().sum(1) - torch.linalg.vector_norm(embedded.flatten(1), dim=1).square()) / 2

    @staticmethod
    def backward(context: Any, slope: Tensor) -> Tensor:
        embedded, total = context.saved_tensors
        return (total[:, None] - embedded).mul_(slope[:, None, None])


class FactorisedMLP(MLP):
    """DeepFM (Guo et al. 2017): a factorisation machine and an MLP over the same embeddings."""

    def forward(self, embedded: Tensor) -> tuple[Tensor, Tensor]:
        logit, hidden = super().forward(embedded)
        return logit + _Pairwise.apply(embedded), hidden


class Own(nn.Module):
    """The user's module, which may return logits or a hidden vector."""

    def __init__(self, given: Any, fields: int, embedding: int) -> None:
        super().__init__()
        self.module = deepcopy(given) if isinstance(given, nn.Module) else given(fields, embedding)
        try:
            self.width = self.module.eval()(torch.zeros(2, fields, embedding)).reshape(2, -1).shape[1]
        except (RuntimeError, TypeError, AttributeError) as error:
            raise InputError(
                f"The backbone must map a tensor of shape (batch, {fields}, {embedding}) to one of shape "
                f"(batch,) or (batch, width), but: {error}"
            ) from error
        self.head = nn.Linear(self.width, 1) if self.width > 1 else nn.Identity()

    def forward(self, embedded: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.module(embedded).reshape(embedded.shape[0], -1)
        return self.head(hidden).squeeze(1), hidden


def backbone(choice: Any, fields: int, embedding: int, hidden: Sequence[int]) -> MLP | Own:
    if isinstance(choice, str):
        return {"deepfm": FactorisedMLP, "mlp": MLP}[choice](fields, embedding, hidden)
    return Own(choice, fields, embedding)

"""The serving part of a click model as one module, for export: codes in, scores out."""

from evenhand.arrays import Floats, Ints
from evenhand.methods.neural.pytorch.embedding import Embedding
from evenhand.methods.neural.pytorch.networks import Single
from evenhand.methods.pytorch.runtime import Tensor, nn, torch


class ClickGraph(nn.Module):
    offsets: Tensor
    index: Tensor
    weight: Tensor

    def __init__(
        self, embedding: Embedding, network: Single, offsets: Floats, context: tuple[Ints, Floats]
    ) -> None:
        """`offsets` has a number for each user, and `context` the slots of a row with no features."""
        super().__init__()
        self.embedding, self.network = embedding, network
        self.register_buffer("offsets", torch.tensor(offsets, dtype=torch.float32))
        for name, slots in zip(("index", "weight"), context, strict=True):
            self.register_buffer(name, torch.from_numpy(slots))

    def forward(self, user: Tensor, item: Tensor, *context: Tensor) -> Tensor:
        fixed = (slots.expand(user.shape[0], -1) for slots in (self.index, self.weight))
        logit = self.network.serve(self.embedding(user, item, *(context or fixed)))
        return (logit + self.offsets.index_select(0, user)).sigmoid()

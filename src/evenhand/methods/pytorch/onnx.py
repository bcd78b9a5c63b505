"""The serving part of a model as an ONNX graph: codes in, scores out."""

import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from evenhand.arrays import Floats
from evenhand.methods.pytorch.runtime import Tensor, nn, torch
from evenhand.model.link import Link


class FactorGraph(nn.Module):
    users: Tensor
    items: Tensor
    knots: Tensor
    rises: Tensor

    def __init__(self, vectors: tuple[Floats, Floats], link: Link) -> None:
        super().__init__()
        self.link = link
        tables = *vectors, np.array(link.raw), np.diff(link.outcome)
        for name, table in zip(("users", "items", "knots", "rises"), tables, strict=True):
            self.register_buffer(name, torch.tensor(table))

    def forward(self, user: Tensor, item: Tensor) -> Tensor:
        raw, link = (self.users.index_select(0, user) * self.items.index_select(0, item)).sum(1), self.link
        if not link.raw:
            return raw.sigmoid()
        raw, span = raw.double(), link.raw[-1] - link.raw[0] or 1.0
        passed = ((raw[:, None] - self.knots[:-1]) / self.knots.diff().clamp(min=1e-12)).clamp(0, 1)
        over, under = (raw - link.raw[-1]).clamp(min=0) / span, (link.raw[0] - raw).clamp(min=0) / span
        rise, fall = link.margins
        return (
            link.outcome[0]
            + (passed * self.rises).sum(1)
            + rise * over / (1 + over)
            - fall * under / (1 + under)
        ).float()


def write_graph(graph: nn.Module, path: Path, context: tuple[Any, ...] = ()) -> None:
    """`context` is an example of the context's slots and weights, if the graph takes them."""
    examples = (
        torch.zeros(3, dtype=torch.int64),
        torch.zeros(3, dtype=torch.int64),
        *(torch.from_numpy(part.repeat(3, 0)) for part in context),
    )
    shapes = torch.export.ShapesCollection()
    for example in examples:
        shapes[example] = {0: torch.export.Dim.DYNAMIC}
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    try:
        logger.setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                graph.eval(),
                examples,
                input_names=["user", "item", "context_index", "context_weight"][: len(examples)],
                output_names=["score"],
                dynamic_shapes=shapes.dynamic_shapes(graph, examples),
                verbose=False,
            )
    finally:
        logger.setLevel(level)
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # they hold stack traces, with this machine's paths
    path.write_bytes(program.model_proto.SerializeToString())

"""The serving part of a network as an ONNX graph: codes in, scores out."""

import logging
import warnings
from pathlib import Path
from typing import Any

from evenhand.methods.pytorch.runtime import nn, torch
from evenhand.scoring.capabilities import MOST_ONNX_BYTES, ONNX_OPSET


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
                opset_version=ONNX_OPSET,
                verbose=False,
            )
    finally:
        logger.setLevel(level)
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # they hold stack traces, with this machine's paths
    size = sum(tensor.nbytes for tensor in graph.state_dict().values())
    program.save(path, external_data=size > MOST_ONNX_BYTES)

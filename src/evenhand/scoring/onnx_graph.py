"""A factor model as an ONNX graph: codes in, scores out."""

from pathlib import Path

import numpy as np
import onnx

from evenhand.arrays import Floats
from evenhand.scoring.capabilities import MOST_ONNX_BYTES, ONNX_OPSET
from evenhand.scoring.link import Link

_PRODUCT = """
    own = Gather(users, user)
    its = Gather(items, item)
    terms = Mul(own, its)
    raw = ReduceSum<keepdims = 0>(terms, second_axis)
"""
_SIGMOID = "score = Sigmoid(raw)"
# As `Link` has it: the rise of each stretch that has been passed, and a little more beyond either end.
_THROUGH_KNOTS = """
    exact = Cast<to = 11>(raw)
    column = Unsqueeze(exact, second_axis)
    ahead = Sub(column, starts)
    parts = Div(ahead, lengths)
    passed = Clip(parts, zero, one)
    beyond = Sub(column, ends)
    scaled = Div(beyond, spans)
    outside = Max(scaled, zero)
    further = Add(outside, one)
    squeezed = Div(outside, further)
    shares = Concat<axis = 1>(passed, squeezed)
    risen = MatMul(shares, rises)
    outcome = Add(risen, least)
    score = Cast<to = 1>(outcome)
"""


def write_graph(vectors: tuple[Floats, Floats], link: Link, path: Path) -> None:
    body = _PRODUCT + (_THROUGH_KNOTS if link.raw else _SIGMOID)
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {ONNX_OPSET}]> '
        f"factors (int64[pairs] user, int64[pairs] item) => (float[pairs] score) {{ {body} }}"
    )
    for name, value in ({"second_axis": np.array([1])} | (_link_constants(link) if link.raw else {})).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    tables = dict(zip(("users", "items"), vectors, strict=True))
    if sum(table.nbytes for table in vectors) > MOST_ONNX_BYTES:
        _write_beside(model, tables, path.with_name(f"{path.name}.data"))
    else:
        model.graph.initializer.extend(
            onnx.numpy_helper.from_array(table, name) for name, table in tables.items()
        )
    path.write_bytes(model.SerializeToString())


def _link_constants(link: Link) -> dict[str, Floats | float]:
    knots, (rise, fall) = np.array(link.raw), link.margins
    span = knots[-1] - knots[0] or 1.0
    return {
        "starts": knots[:-1],
        "lengths": np.maximum(np.diff(knots), 1e-12),
        "ends": knots[[-1, 0]],
        "spans": np.array([span, -span]),
        "rises": np.append(np.diff(link.outcome), [rise, -fall]),
        "least": float(link.outcome[0]),
        "zero": 0.0,
        "one": 1.0,
    }


def _write_beside(model: onnx.ModelProto, tables: dict[str, Floats], path: Path) -> None:
    """As external data. The library's own way would first copy each table into a message."""
    with path.open("wb") as file:
        for name, table in tables.items():
            kind = onnx.helper.np_dtype_to_tensor_dtype(table.dtype)
            tensor = model.graph.initializer.add(name=name, data_type=kind, dims=table.shape)
            tensor.data_location = onnx.TensorProto.EXTERNAL
            for key, value in (("location", path.name), ("offset", file.tell()), ("length", table.nbytes)):
                tensor.external_data.add(key=key, value=str(value))
            file.write(np.ascontiguousarray(table).data)

"""Short vectors that Numba keeps in registers, so that a kernel can read like its formula.

A vector's width is part of its type. Kernels receive it as a tuple with one entry for each 16
lanes (see `memory.width_token`), so Numba compiles and caches one version for each width. The vector
types are LLVM's generic ones, which it maps to AVX-512, AVX2 or NEON.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from evenhand.kernels.memory import LANES

_FAST = ("contract", "reassoc", "nsz")
Typed = Any  # what an intrinsic returns: a signature, and a function that emits the code


class Vector(types.Type):
    def __init__(self, dtype: Any, chunks: int) -> None:
        self.dtype, self.chunks = dtype, chunks
        super().__init__(f"Vector({dtype}, {chunks})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        chunk = ir.VectorType(manager.lookup(vector.dtype).get_value_type(), LANES)
        super().__init__(manager, vector, ir.ArrayType(chunk, vector.chunks))


def _chunks(context: Any, builder: Any, value: Any, kind: Any, like: Vector) -> list[Any]:
    """The 16-lane pieces of a vector, or of a scalar spread over every lane."""
    if isinstance(kind, Vector):
        return [builder.extract_value(value, n) for n in range(kind.chunks)]
    scalar = context.cast(builder, value, kind, like.dtype)
    first = builder.insert_element(ir.VectorType(scalar.type, LANES)(ir.Undefined), scalar, ir.IntType(32)(0))
    return [_lanes(builder, first, [0] * LANES)] * like.chunks


def _lanes(builder: Any, chunk: Any, which: Any) -> Any:
    return builder.shuffle_vector(chunk, chunk, ir.VectorType(ir.IntType(32), len(which))(list(which)))


def _addresses(context: Any, builder: Any, kind: Any, table: Any, row: Any, vector: Vector) -> list[Any]:
    start = builder.bitcast(
        context.make_array(kind)(context, builder, table).data,
        context.get_value_type(vector).element.as_pointer(),
    )
    first = builder.mul(row, row.type(vector.chunks))
    return [builder.gep(start, [builder.add(first, row.type(n))]) for n in range(vector.chunks)]


@intrinsic
def load(_: Any, table: Any, row: Any, width: Any) -> Typed:
    """A row of a C-ordered table that is exactly `width` wide."""
    vector = Vector(table.dtype, len(width))

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        places = _addresses(context, builder, table, args[0], args[1], vector)
        return cgutils.pack_array(builder, [builder.load(place, align=4) for place in places])

    return vector(table, types.int64, width), emit


@intrinsic
def store(_: Any, table: Any, row: Any, vector: Any) -> Typed:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        for n, place in enumerate(_addresses(context, builder, table, args[0], args[1], vector)):
            builder.store(builder.extract_value(args[2], n), place, align=4)

    return types.void(table, types.int64, vector), emit


@intrinsic
def prefetch(_: Any, table: Any, row: Any, width: Any) -> Typed:
    """Start to fetch a row that will be needed soon."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for place in _addresses(context, builder, table, args[0], args[1], Vector(table.dtype, len(width))):
            builder.call(fetch, [builder.bitcast(place, cgutils.voidptr_t), flag(0), flag(3), flag(1)])

    return types.void(table, types.int64, width), emit


@intrinsic
def zeros(_: Any, table: Any, width: Any) -> Typed:
    """A vector of zeros, of the table's number type."""
    vector = Vector(table.dtype, len(width))
    return vector(table, width), lambda context, *_: context.get_value_type(vector)(None)


@intrinsic
def dot(_: Any, left: Any, right: Any) -> Typed:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pairs = zip(*(_chunks(context, builder, arg, left, left) for arg in args), strict=True)
        total, *others = (builder.fmul(a, b, flags=_FAST) for a, b in pairs)
        for product in others:
            total = builder.fadd(total, product, flags=_FAST)
        for half in (8, 4, 2, 1):
            halves = _lanes(builder, total, range(half)), _lanes(builder, total, range(half, 2 * half))
            total = builder.fadd(*halves)
        return builder.extract_element(total, ir.IntType(32)(0))

    return left.dtype(left, right), emit


@intrinsic
def any_at_least(_: Any, vector: Any, bound: Any) -> Typed:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        limit = _chunks(context, builder, args[1], bound, vector)[0]
        found = ir.VectorType(ir.IntType(1), LANES)(None)
        for chunk in _chunks(context, builder, args[0], vector, vector):
            found = builder.or_(found, builder.fcmp_ordered(">=", chunk, limit))
        return builder.icmp_unsigned("!=", builder.bitcast(found, ir.IntType(LANES)), ir.IntType(LANES)(0))

    return types.boolean(vector, bound), emit


def _define(operators: tuple[Callable[..., Any], ...], instruction: str) -> None:
    """Lane-by-lane arithmetic between a vector and a vector or scalar."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Typed:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            sides = (_chunks(context, builder, *arg, left) for arg in zip(args, signature.args, strict=True))
            step = getattr(builder, instruction)
            return cgutils.pack_array(
                builder, [step(a, b, flags=("contract",)) for a, b in zip(*sides, strict=True)]
            )

        return left(left, right), emit

    for symbol in operators:

        @overload(symbol, inline="always")
        def _(left, right):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202 (Numba compares annotations)
            return (lambda left, right: apply(left, right)) if isinstance(left, Vector) else None


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub, operator.isub), "fsub")
_define((operator.mul,), "fmul")
_define((operator.truediv,), "fdiv")

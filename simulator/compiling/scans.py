"""Looks at a block of floats at once, with vector instructions.

Without fast-math, LLVM finds none of these in a plain loop.
"""

from typing import Any

from llvmlite import ir
from numba import types

from queuetune.simulator.compiling.pointers import address_in, plain_or_compiled

SCAN_BLOCK = 32
_LANE = ir.IntType(32)
_FLAGS = ir.IntType(SCAN_BLOCK)


def _block(context: Any, builder: Any, items: Any, first: Any) -> Any:
    address = address_in(context, builder, items, first, first.type(SCAN_BLOCK))
    vector = ir.VectorType(ir.DoubleType(), SCAN_BLOCK)
    return builder.load(builder.bitcast(address, vector.as_pointer()), align=8)


def _lanes(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_LANE, len(lanes))(lanes))


def _compiled_least(_: Any, values: Any, first: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        vector = _block(context, builder, *arguments)
        while half := vector.type.count // 2:
            low, high = (_lanes(builder, vector, [*range(x, x + half)]) for x in (0, half))
            vector = builder.select(builder.fcmp_ordered("<", low, high), low, high)
        return builder.extract_element(vector, _LANE(0))

    return types.float64(values, types.intp), generate


def _plain_least(values: Any, first: int) -> float:
    """Of the block that begins at `first`. None may be NaN."""
    return float(values[first : first + SCAN_BLOCK].min())


def _compiled_at_most(_: Any, values: Any, first: Any, limit: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = _block(context, builder, *arguments[:2])
        limits = builder.insert_element(vector, arguments[2], _LANE(0))
        within = builder.fcmp_ordered("<=", vector, _lanes(builder, limits, [0] * SCAN_BLOCK))
        flags = builder.bitcast(within, _FLAGS)
        found = builder.ctpop(flags), builder.cttz(flags, ir.IntType(1)(0))
        words = [builder.zext(each, arguments[1].type) for each in found]
        return context.make_tuple(builder, signature.return_type, words)

    return types.UniTuple(types.intp, 2)(values, types.intp, types.float64), generate


def _plain_at_most(values: Any, first: int, limit: float) -> tuple[int, int]:
    """How many of the block are, and the place in it of the first; SCAN_BLOCK if none is."""
    within = values[first : first + SCAN_BLOCK] <= limit
    return int(within.sum()), int(within.argmax()) if within.any() else SCAN_BLOCK


least = plain_or_compiled(_plain_least, _compiled_least)
at_most = plain_or_compiled(_plain_at_most, _compiled_at_most)

"""What each vector of a graph can never pass, whatever the input is."""

import numpy as np

from rl2mcu.codegen.functions import FUNCTIONS
from rl2mcu.codegen.graph import (
    Activation,
    Array,
    Choose,
    Clip,
    Op,
    Pick,
    Product,
    Scale,
    Softmax,
    Sum,
    in_order,
)

_BOUNDED_BY_THEIR_SOURCES = (Scale, Clip, Pick, Sum, Product)


def limits(result: Op) -> tuple[Array, Array]:
    """The limits that squashing, clipping and choosing set. A dense layer's output has none."""
    known: dict[Op, Array] = {}
    for op in in_order([result], through=lambda op: isinstance(op, _BOUNDED_BY_THEIR_SOURCES)):
        with np.errstate(invalid="ignore"):
            ends = _extremes(op, known)
        ends = np.where(np.isnan(ends), 0.0, ends)  # 0·∞, where the 0 is exact
        known[op] = np.stack([ends.min(axis=0), ends.max(axis=0)])
    low, high = known[result]
    return low, high


def _extremes(op: Op, known: dict[Op, Array]) -> Array:
    """Rows among which each element's least and greatest value stand."""
    match op:
        case Product(sources=(left, right)):
            return (known[left][:, None] * known[right]).reshape(4, -1)
        case Scale():
            return np.where(op.gain == 0, op.offset, op.apply(known[op.source]))
        case Clip() | Pick() | Sum():
            return op.apply(*(known[source] for source in op.sources))
        case Choose():
            return op.rows
        case Activation():
            ends = FUNCTIONS[op.function].low, FUNCTIONS[op.function].high
        case Softmax():
            ends = 0, 1
        case _:
            ends = -np.inf, np.inf
    return np.outer(ends, np.ones(op.width))

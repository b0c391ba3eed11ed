"""A Q-table: finding the cell, and the encodings in which its best action is stored."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rl2mcu.codegen.actor import Actor
from rl2mcu.codegen.fixed.elementwise import index_format
from rl2mcu.codegen.fixed.step import INT32_MAX, Ints, Step, ints
from rl2mcu.codegen.graph import Array, Lookup

VALUE_BITS = {"float32": 32, "int16": 16, "int8": 8, "int4": 4}
ENCODINGS = (*VALUE_BITS, "action")
"""From the most that is kept to the least. All of them act alike."""


def has_table(actor: Actor) -> bool:
    return any(isinstance(op, Lookup) for op in actor.graph.ops)


def cell(features: Step, edges: tuple[Array, ...]) -> Step:
    """The index of the cell, counted with the last feature fastest."""
    axes = [
        ints(np.ceil(np.ldexp(axis, bits)).clip(-INT32_MAX, INT32_MAX))
        for axis, bits in zip(edges, features.format.bits, strict=True)
    ]
    shape = [len(axis) + 1 for axis in axes]

    def run(x: Ints) -> Ints:
        bins = [np.searchsorted(axis, x[:, i], "right") for i, axis in enumerate(axes)]
        return ints(np.ravel_multi_index(bins, shape))[:, None]

    fields = {"grid": np.concatenate([np.r_[len(axis), axis] for axis in axes])}
    cells = index_format(int(np.prod(shape)))
    return Step("find_cell", (features,), cells, run, fields, (len(axes),), "cell")


def best_action(cell: Step, values: Array, encoding: str) -> Step:
    values = values.reshape(-1, values.shape[-1])
    actions, best = values.shape[1], ints(values.argmax(axis=1))
    if encoding == "action":
        bits = max(1, (actions - 1).bit_length())
        function, stored, sizes = "stored_action", _packed(best, bits), (bits,)
    else:
        bits = VALUE_BITS[encoding]
        function, sizes = "highest_value", (bits, actions)
        stored = _packed(_float_bits(values) if bits == 32 else quantised(values, bits), bits)
    fields = {"table": stored}
    return Step(function, (cell,), index_format(actions), lambda i: best[i], fields, sizes, "best")


def quantised(values: Array, bits: int) -> Ints:
    """[cells, actions] spread evenly over signed integers; each cell's best stays strictly so."""
    middle, half_span = (values.max() + values.min()) / 2, np.ptp(values) / 2 or 1.0
    levels = ints((values - middle) / half_span * (2 ** (bits - 1) - 1))
    is_best = np.arange(values.shape[1]) == values.argmax(axis=1)[:, None]
    return np.where(is_best, levels, np.minimum(levels, levels.max(axis=1, keepdims=True) - 1))


def _float_bits(values: Array) -> Ints:
    return (values.astype(np.float32) + np.float32(0)).view(np.int32).astype(np.int64)  # no −0


def _packed(numbers: Ints, bits: int) -> NDArray[Any]:
    """The low `bits` of each number, lowest first, and a spare byte for reads that straddle."""
    octets = numbers.astype("<u4").reshape(-1, 1).view(np.uint8)
    stream = np.unpackbits(octets, axis=1, count=bits, bitorder="little")
    return np.r_[np.packbits(stream, bitorder="little"), np.uint8(0)]

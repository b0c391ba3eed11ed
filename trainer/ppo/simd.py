"""Tiles of matrix products, for numba. LLVM maps them to whatever vector registers the CPU has.

numba vectorises only innermost loops, and so cannot keep a tile in registers. A tile's `height`
and `width` must be constants. Nothing here checks bounds.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic(
    prefer_literal=True
)

LANES = 16 if binding.get_host_cpu_features().get("avx512f") else 8
HEIGHT, NARROW, WIDE = 4, 2, LANES // 4
"""Of tiles. A wide one is faster where it fits, but only AVX-512 has the registers for it."""
PLAIN, RECTIFIED, GATED = range(3)
"""What becomes of a product while it is in registers: 0 if it is negative, or if its gate is 0."""

_VECTOR, _INDEX = ir.VectorType(ir.FloatType(), LANES), cgutils.intp_t
_ZERO = _VECTOR(None)


@intrinsic
def multiply_tile(
    _: Any, matrices: Any, row: Any, left: Any, depth: Any, finish: Any, height: Any, width: Any
) -> Any:
    """out = a·b, for `matrices` a, b, out and gates. The width is in vectors."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        a, b, out, gates = _matrices(context, builder, matrices, arguments[0])
        row, left, depth, finish = arguments[1:5]
        rows, columns = _run(builder, row, height), _run(builder, left, width, LANES)

        def factors(k: Any) -> tuple[list[Any], list[Any]]:
            weights = [a.load((row, k), 1) for row in rows]
            repeated = [_shuffled(builder, w, w, [0] * LANES) for w in weights]
            return repeated, [b.load((k, column)) for column in columns]

        places = [*product(rows, columns)]
        sums = _summed(builder, len(places), depth, 1, factors)
        for kind in (PLAIN, RECTIFIED, GATED):
            with builder.if_then(builder.icmp_signed("==", finish, _INDEX(kind))):
                for place, total in zip(places, sums, strict=True):
                    if kind != PLAIN:
                        test = ("<=", gates.load(place)) if kind == GATED else ("<", total)
                        total = builder.select(builder.fcmp_ordered(*test, _ZERO), _ZERO, total)
                    out.store(total, place)

    return types.none(matrices, *[types.intp] * 4, height, width), emit


@intrinsic
def add_outer_tile(
    _: Any, matrices: Any, row: Any, left: Any, depth: Any, height: Any, width: Any
) -> Any:
    """out += a·bᵀ, for `matrices` a, b and out."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        a, b, out = _matrices(context, builder, matrices, arguments[0])
        row, left, depth = arguments[1:4]
        rows, columns = _run(builder, row, height), _run(builder, left, width)

        def factors(k: Any) -> tuple[list[Any], list[Any]]:
            return [a.load((row, k)) for row in rows], [b.load((column, k)) for column in columns]

        count = len(columns)
        totals = _totals(builder, _summed(builder, len(rows) * count, depth, LANES, factors))
        for index, row in enumerate(rows):
            part = _shuffled(builder, totals, totals, range(index * count, (index + 1) * count))
            out.store(builder.fadd(out.load((row, left), count), part), (row, left))

    return types.none(matrices, *[types.intp] * 3, height, width), emit


class _Matrix:
    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        array, self._builder = context.make_array(kind)(context, builder, value), builder
        self._address = partial(cgutils.get_item_pointer, context, builder, kind, array)

    def load(self, at: Any, lanes: int = LANES) -> Any:
        kind = ir.VectorType(ir.FloatType(), lanes).as_pointer()
        return self._builder.load(self._builder.bitcast(self._address(at), kind), align=4)

    def store(self, vector: Any, at: Any) -> None:
        address = self._builder.bitcast(self._address(at), vector.type.as_pointer())
        self._builder.store(vector, address, align=4)


def _matrices(context: Any, builder: Any, kinds: Any, values: Any) -> list[_Matrix]:
    pairs = zip(kinds, cgutils.unpack_tuple(builder, values), strict=True)
    return [_Matrix(context, builder, *pair) for pair in pairs]


def _run(builder: Any, first: Any, count: Any, step: int = 1) -> list[Any]:
    return [builder.add(first, _INDEX(index * step)) for index in range(count.literal_value)]


def _shuffled(builder: Any, a: Any, b: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(cgutils.int32_t, len(lanes))([*lanes]))


def _summed(
    builder: Any, count: int, depth: Any, step: int, factors: Callable[[Any], Sequence[list[Any]]]
) -> list[Any]:
    """Over every `step`th k below `depth`, the products of the `count` pairs of `factors(k)`."""
    cells, fused = [cgutils.alloca_once_value(builder, _ZERO) for _ in range(count)], ("contract",)
    with cgutils.for_range_slice(builder, _INDEX(0), depth, _INDEX(step)) as (k, _):
        for cell, pair in zip(cells, product(*factors(k)), strict=True):
            term = builder.fmul(*pair, flags=fused)
            builder.store(builder.fadd(term, builder.load(cell), flags=fused), cell)
    return [builder.load(cell) for cell in cells]


def _totals(builder: Any, vectors: list[Any]) -> Any:
    """The sum of each one's lanes, in turn. Folding two into one keeps every lane in use.

    Each lane is labelled with its vector and its first place there.
    """
    parts = [(vector, [(owner, n) for n in range(LANES)]) for owner, vector in enumerate(vectors)]
    for gap in (2, 8, 4, 1) if LANES == 16 else (2, 4, 1):
        folded = []
        for first in range(0, len(parts), 2):
            pair = parts[first : first + 2]
            held = [label for _, labels in pair for label in labels]
            # Within each four lanes, shuffles are cheapest.
            kept = sorted((x for x in held if not x[1] & gap), key=lambda x: (x[1] // 4, x[0]))
            halves = ([held.index((owner, n + shift)) for owner, n in kept] for shift in (0, gap))
            terms = (_shuffled(builder, pair[0][0], pair[-1][0], half) for half in halves)
            folded.append((builder.fadd(*terms), kept))
        parts = folded
    return parts[0][0]

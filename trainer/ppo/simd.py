"""Several floats as one value, for numba. LLVM maps it to whatever vector registers the CPU has.

numba vectorises only innermost loops, and so cannot keep a tile of a matrix product in registers.
Nothing here checks bounds.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic

WIDTH = 16 if binding.get_host_cpu_features().get("avx512f") else 8
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)


class SimdVector(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="SimdVector")


@extending.register_model(SimdVector)
class _SimdVectorModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: SimdVector) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_SIMD_VECTOR = SimdVector()


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Of `matrix[row, column]`, the first three arguments."""
    matrix_type, (matrix, row, column, *_) = signature.args[0], arguments
    matrix = context.make_array(matrix_type)(context, builder, matrix)
    return cgutils.get_item_pointer(context, builder, matrix_type, matrix, (row, column))


@intrinsic
def zero(_: Any) -> Any:
    return _SIMD_VECTOR(), lambda *_: _VECTOR(None)


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """matrix[row, column : column + WIDTH]"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    return _SIMD_VECTOR(matrix, types.intp, types.intp), emit


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, left: Any, right: Any) -> Any:
    """matrix[row, column : column + 2 * WIDTH] = *left, *right"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        vectors = builder.bitcast(address, _VECTOR.as_pointer())
        for index, vector in enumerate(arguments[3:]):
            builder.store(vector, cgutils.gep(builder, vectors, index), align=4)

    return types.none(matrix, types.intp, types.intp, left, right), emit


@intrinsic
def repeat(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """matrix[row, column] in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = builder.load(_address(context, builder, signature, arguments))
        first = builder.insert_element(_VECTOR(None), value, cgutils.int32_t(0))
        return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, WIDTH)(None))

    return _SIMD_VECTOR(matrix, types.intp, types.intp), emit


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        fused = ("contract",)
        return builder.fadd(builder.fmul(*arguments[:2], flags=fused), arguments[2], flags=fused)

    return _SIMD_VECTOR(a, b, c), emit


@intrinsic
def rectify(_: Any, vector: Any) -> Any:
    """max(vector, 0), with NaN kept."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        negative = builder.fcmp_ordered("<", arguments[0], _VECTOR(None))
        return builder.select(negative, _VECTOR(None), arguments[0])

    return _SIMD_VECTOR(vector), emit


@intrinsic
def add_totals(_: Any, matrix: Any, row: Any, column: Any, left: Any, right: Any) -> Any:
    """matrix[row, column : column + 2] += sum(left), sum(right)"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def fold(a: Any, b: Any, *halves: list[int]) -> Any:
            masks = (ir.VectorType(cgutils.int32_t, len(half))(half) for half in halves)
            return builder.fadd(*(builder.shuffle_vector(a, b, mask) for mask in masks))

        # The two are interleaved within each four lanes, where shuffles are cheapest.
        first = [four + lane for four in range(0, WIDTH, 4) for lane in (0, WIDTH, 1, WIDTH + 1)]
        sums = fold(*arguments[3:], first, [lane + 2 for lane in first])
        while (half := sums.type.count // 2) > 1:
            sums = fold(sums, sums, [*range(half)], [*range(half, 2 * half)])
        address = _address(context, builder, signature, arguments)
        pair = builder.bitcast(address, sums.type.as_pointer())
        builder.store(builder.fadd(builder.load(pair, align=4), sums), pair, align=4)

    return types.none(matrix, types.intp, types.intp, left, right), emit

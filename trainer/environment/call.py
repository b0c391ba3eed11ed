"""Stepping an environment from numba, so that a whole rollout runs without Python."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


@intrinsic  # type: ignore[untyped-decorator]
def advance(
    _: Any,
    handle: Any,
    actions: Any,
    features: Any,
    rewards: Any,
    terminated: Any,
    truncated: Any,
    final: Any,
) -> Any:
    """As `Environment.step`, into C-contiguous float32 arrays of `Environment.shapes()`.

    The function comes by its address, so a caller compiles and caches once for all tasks.
    """
    buffers = (actions, features, rewards, terminated, truncated, final)
    if not all(b.dtype == types.float32 and b.layout == "C" for b in buffers):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, count, *kept = (builder.extract_value(arguments[0], index) for index in range(4))
        arrays = zip(buffers, arguments[1:], strict=True)
        data = [context.make_array(kind)(context, builder, array).data for kind, array in arrays]
        passed = [count, *(builder.inttoptr(number, data[0].type) for number in kept), *data]
        function = ir.FunctionType(ir.VoidType(), [argument.type for argument in passed])
        builder.call(builder.inttoptr(address, function.as_pointer()), passed)
        return context.get_dummy_value()

    return types.void(types.UniTuple(types.int64, 4), *buffers), generate

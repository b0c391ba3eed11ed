"""What each ONNX operator does to traced tensors. At least one of its inputs is traced."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import onnx

from rl2mcu.codegen.graph import Choose, Normalise, Op, Softmax, choose, dense
from rl2mcu.codegen.importers.traced import Constant, Tensor, Traced, UnsupportedError, check_size
from rl2mcu.codegen.limits import limits
from rl2mcu.codegen.recognise import centre


@dataclass(frozen=True)
class Node:
    inputs: list[Any]
    """Each a Tensor, or None where an optional one is left out."""
    attributes: dict[str, Any]
    opset: int

    @property
    def x(self) -> Traced:
        if not isinstance(self.inputs[0], Traced):
            raise UnsupportedError("has settings that depend on the observation")
        return self.inputs[0]

    def get(self, attribute: str, default: Any = None) -> Any:
        return self.attributes.get(attribute, default)

    def optional(self, index: int, default: Any = None) -> Any:
        given = self.inputs[index] if index < len(self.inputs) else None
        return default if given is None else given

    def constant(self, index: int, default: Any = None) -> Any:
        if isinstance(value := self.optional(index, default), Traced):
            raise UnsupportedError("has weights or settings that depend on the observation")
        return None if value is None else np.asarray(value, np.float64)


def _maximum(x: Traced, other: Tensor) -> Traced:
    return other + (x - other).activate("relu") if isinstance(other, Traced) else x.clip(low=other)


def _minimum(x: Traced, other: Tensor) -> Traced:
    return x - (x - other).activate("relu") if isinstance(other, Traced) else x.clip(high=other)


def _among(node: Node, combine: Callable[[Any, Any], Traced]) -> Traced:
    traced_first = sorted(node.inputs, key=lambda tensor: not isinstance(tensor, Traced))
    result: Traced = reduce(combine, traced_first)
    return result


def _is_positive(x: Traced) -> Traced:
    return replace(x.activate("sign").activate("relu"), whole=True)


def _is_nonzero(x: Traced) -> Traced:
    return replace(x.activate("sign").activate("abs"), whole=True)


def _divide(node: Node) -> Tensor:
    if any(np.issubdtype(getattr(tensor, "dtype", float), np.integer) for tensor in node.inputs):
        raise UnsupportedError("divides whole numbers")
    quotient: Tensor = node.inputs[0] / node.inputs[1]
    return quotient


def _power(node: Node) -> Traced:
    x, (exponent, *others) = node.x, np.unique(node.constant(1))
    if others:
        raise UnsupportedError("has more than one exponent")
    if exponent in (1, 2, 3):
        return reduce(Traced.__mul__, [x] * int(exponent))
    if abs(exponent) == 0.5:
        return x.activate("sqrt") if exponent > 0 else 1 / x.activate("sqrt")
    return x.activate("power", float(exponent))


def _clip(node: Node) -> Traced:
    low: Tensor = node.optional(1, node.get("min", -np.inf))
    high: Tensor = node.optional(2, node.get("max", np.inf))
    if isinstance(low, Traced) or isinstance(high, Traced):
        return _minimum(_maximum(node.x, low), high)
    return node.x.clip(low, high)


def _prelu(node: Node) -> Traced:
    slopes: Constant = node.constant(1)
    if len(np.unique(slopes)) == 1:
        return node.x.activate("leaky_relu", float(slopes.flat[0]))
    return node.x * slopes + node.x.activate("relu") * (1 - slopes)


def _celu(node: Node) -> Traced:
    alpha: float = node.get("alpha", 1.0)
    return (node.x / alpha).activate("elu", 1.0) * alpha


def _cast(node: Node) -> Traced:
    to = onnx.helper.tensor_dtype_to_np_dtype(node.attributes["to"])
    if to == np.bool_:
        return _is_nonzero(node.x)
    if np.issubdtype(to, np.integer) and not node.x.whole:
        raise UnsupportedError("rounds to a whole number")
    return node.x


def _round(node: Node) -> Traced:
    """Only of a probability, where it is a choice between 0 and 1."""
    low, high = limits(node.x.vector)
    if low.min() < 0 or high.max() > 1:
        raise UnsupportedError("rounds something other than a probability")
    return _table_rows(node.x, np.arange(2))


def _table_rows(index: Traced, table: Constant) -> Traced:
    """table[index]. The score i·x − i²/2 is highest for the i nearest to x."""
    steps = np.arange(len(table))

    def look_up(element: Op) -> Op:
        if isinstance(element, Choose):
            return choose(element.source, table[element.rows[:, 0].astype(int)])
        return choose(dense(element, steps[:, None], -(steps**2) / 2), table)

    rows = index[..., None].each_row(look_up, whole=bool((table == np.round(table)).all()))
    return rows.reshape(index.shape + table.shape[1:])


def _gather(node: Node) -> Traced:
    table, index = node.inputs
    if isinstance(table, Traced) or node.get("axis", 0) != 0:
        raise UnsupportedError("indexes by the observation into something other than a table")
    return _table_rows(index, table)


def _one_hot(node: Node) -> Traced:
    depth, (off, on) = int(node.constant(1).item()), node.constant(2)
    check_size(depth, depth)
    rows = _table_rows(node.x, off + (on - off) * np.eye(depth))
    return rows.moved(np.moveaxis, -1, node.get("axis", -1))


def _gemm(node: Node) -> Tensor:
    a, b = (
        matrix.swapaxes(0, 1) if node.get(flag) else matrix
        for matrix, flag in zip(node.inputs, ("transA", "transB"), strict=False)
    )
    total: Tensor = (a @ b) * node.get("alpha", 1.0) + node.optional(2, 0) * node.get("beta", 1.0)
    return total


def _einsum(node: Node) -> Traced:
    """With one traced operand it is a dense layer, whose columns unit vectors bring out."""
    terms, arrow, result = node.attributes["equation"].replace(" ", "").partition("->")
    traced = [at for at, tensor in enumerate(node.inputs) if isinstance(tensor, Traced)]
    if len(traced) > 1 or not arrow or "Z" in terms:
        raise UnsupportedError("is not a plain product with constants")
    x, operands, labels = node.inputs[traced[0]], list(node.inputs), terms.split(",")
    check_size(*x.shape, *x.shape)
    operands[traced[0]] = np.eye(x.numbers.size).reshape(-1, *x.shape)
    labels[traced[0]] = "Z" + labels[traced[0]]
    columns = np.einsum(f"{','.join(labels)}->Z{result}", *operands, optimize=True)
    product: Traced = x.reshape((-1,)) @ columns.reshape(len(columns), -1)
    return product.reshape(columns.shape[1:])


def _conv(node: Node) -> Traced:
    """One dense layer for each position. MATLAB writes dense layers so, with one position."""
    x, weight = node.x, node.constant(1)
    kernel, axes = np.array(weight.shape[2:]), tuple(range(2, x.ndim))
    padding = node.get("auto_pad", "NOTSET")
    if node.get("group", 1) != 1 or (padding.startswith("SAME") and kernel.max() > 1):
        raise UnsupportedError("has groups or automatic padding")
    pads = np.reshape(node.get("pads", [0, 0] * len(axes)), (2, -1)).T
    strides, dilations = (node.get(name, [1] * len(axes)) for name in ("strides", "dilations"))
    check_size(*(x.shape[2:] + pads.sum(axis=1)), *weight.shape[1:])
    zero = x.tape.numbers(np.zeros(()))
    padded = np.pad(x.numbers, [(0, 0), (0, 0), *pads], constant_values=zero)
    reach = tuple((kernel - 1) * dilations + 1)
    windows = np.lib.stride_tricks.sliding_window_view(padded, reach, axes)
    windows = windows[:, :, *(slice(None, None, step) for step in (*strides, *dilations))]
    patches = np.moveaxis(windows, 1, x.ndim - 1)
    rows = Traced(x.tape, patches.reshape(*patches.shape[: x.ndim - 1], -1))
    flat, bias = weight.reshape(len(weight), -1), node.constant(2, 0)
    if rows.shape[-1] != flat.shape[1]:
        raise UnsupportedError("has weights that do not fit its input")
    return rows.each_row(lambda row: dense(row, flat, bias)).moved(np.moveaxis, -1, 1)


def _batch_norm(node: Node) -> Traced:
    if node.get("training_mode"):
        raise UnsupportedError("is in training mode: call eval() before exporting")
    per_channel = (-1,) + (1,) * (node.x.ndim - 2)
    gain, bias, mean, variance = (node.constant(at).reshape(per_channel) for at in range(1, 5))
    scaled: Traced = (node.x - mean) * (gain / np.sqrt(variance + node.get("epsilon", 1e-5))) + bias
    return scaled


def _from_axis(x: Traced, axis: int, build: Callable[[Op], Op]) -> Traced:
    """`build` on each vector that the axes from `axis` on make up."""
    return x.reshape((*x.shape[:axis], -1)).each_row(build).reshape(x.shape)


def _normalised(node: Node, axis: int, *, centred: bool) -> Traced:
    epsilon = node.get("epsilon", 1e-5)
    if not 0 <= epsilon < np.inf:
        raise UnsupportedError("has an epsilon that is negative or not finite")
    return _from_axis(
        node.x, axis, lambda row: Normalise((centre(row) if centred else row,), row.width, epsilon)
    )


def _layer_norm(node: Node, *, centred: bool) -> Traced:
    normalised = _normalised(node, node.get("axis", -1), centred=centred)
    scaled: Traced = normalised * node.inputs[1] + node.optional(2, 0)
    return scaled


def _instance_norm(node: Node) -> Traced:
    gain, bias = (node.constant(at).reshape((-1,) + (1,) * (node.x.ndim - 2)) for at in (1, 2))
    scaled: Traced = _normalised(node, 2, centred=True) * gain + bias
    return scaled


def _over_softmax_axis(node: Node, function: Callable[[Traced], Traced]) -> Traced:
    if node.opset < 13:
        rows = node.x.reshape((*node.x.shape[: node.get("axis", 1)], -1))
        return function(rows).reshape(node.x.shape)
    axis = node.get("axis", -1)
    return function(node.x.swapaxes(axis, -1)).swapaxes(axis, -1)


def _softmax(x: Traced) -> Traced:
    return x.each_row(lambda row: Softmax((row,), row.width))


def _total(x: Traced) -> Traced:
    return x @ np.ones((x.shape[-1], 1))


def _largest(x: Traced) -> Traced:
    while (width := x.shape[-1]) > 1:
        x = _maximum(x[..., : (width + 1) // 2], x[..., width // 2 :])
    return x


def _log_sum_exp(x: Traced) -> Traced:
    peak = _largest(x)
    return peak + _total((x - peak).activate("exp")).activate("log")


def _reduction(over_last_axis: Callable[[Traced], Traced]) -> Callable[[Node], Traced]:
    def operator(node: Node) -> Traced:
        x, listed = node.x, node.constant(1, node.get("axes", []))
        if not listed.size and node.get("noop_with_empty_axes"):
            return over_last_axis(x[..., None])[..., 0]
        axes = tuple(int(axis) for axis in listed.ravel()) or tuple(range(x.ndim))
        last = x.moved(np.moveaxis, axes, range(-len(axes), 0))
        reduced = over_last_axis(last.reshape((*last.shape[: -len(axes)], -1)))[..., 0]
        return reduced.moved(np.expand_dims, axes) if node.get("keepdims", 1) else reduced

    return operator


def _arg_max(node: Node, sign: int) -> Traced:
    axis = node.get("axis", 0)
    scores = (node.x * sign).moved(np.moveaxis, axis, -1)
    order = np.arange(scores.shape[-1])[:: -1 if node.get("select_last_index") else 1]
    index = scores[..., order].each_row(lambda row: choose(row, order), whole=True)[..., 0]
    return index.moved(np.expand_dims, axis) if node.get("keepdims", 1) else index


def _activation(function: str, alpha: float = 0.0) -> Callable[[Node], Traced]:
    return lambda node: node.x.activate(function, node.get("alpha", alpha))


_NAMED_ALIKE = (
    *("Relu", "Tanh", "Sigmoid", "Softsign", "Softplus", "Mish", "HardSwish"),
    *("Abs", "Erf", "Exp", "Log", "Sqrt", "Reciprocal", "Sign", "Sin", "Cos"),
)

OPERATORS: dict[str, Callable[[Node], Any]] = {
    **{name: _activation(name.lower()) for name in _NAMED_ALIKE},
    "LeakyRelu": _activation("leaky_relu", 0.01),
    "Elu": _activation("elu", 1.0),
    "Selu": lambda n: n.x.activate("elu", n.get("alpha", 1.6732632)) * n.get("gamma", 1.050701),
    "Celu": _celu,
    "PRelu": _prelu,
    "Gelu": lambda n: n.x.activate("gelu_tanh" if n.get("approximate") == "tanh" else "gelu"),
    "Swish": lambda n: n.x * (n.x * n.get("alpha", 1.0)).activate("sigmoid"),
    "HardSigmoid": lambda n: (n.x * n.get("alpha", 0.2) + n.get("beta", 0.5)).clip(0, 1),
    "Clip": _clip,
    "Add": lambda n: n.inputs[0] + n.inputs[1],
    "Sub": lambda n: n.inputs[0] - n.inputs[1],
    "Mul": lambda n: n.inputs[0] * n.inputs[1],
    "Div": _divide,
    "Neg": lambda n: -n.x,
    "Pow": _power,
    "Sum": lambda n: _among(n, Traced.__add__),
    "Mean": lambda n: _among(n, Traced.__add__) / len(n.inputs),
    "Max": lambda n: _among(n, _maximum),
    "Min": lambda n: _among(n, _minimum),
    "Greater": lambda n: _is_positive(n.inputs[0] - n.inputs[1]),
    "Less": lambda n: _is_positive(n.inputs[1] - n.inputs[0]),
    "GreaterOrEqual": lambda n: 1 - _is_positive(n.inputs[1] - n.inputs[0]),
    "LessOrEqual": lambda n: 1 - _is_positive(n.inputs[0] - n.inputs[1]),
    "Equal": lambda n: 1 - _is_nonzero(n.inputs[0] - n.inputs[1]),
    "Not": lambda n: 1 - n.x,
    "And": lambda n: n.inputs[0] * n.inputs[1],
    "Or": lambda n: _among(n, Traced.__add__).clip(0, 1),
    "Where": lambda n: n.x * n.inputs[1] + (1 - n.x) * n.inputs[2],
    "IsNaN": lambda n: np.zeros(n.x.shape, bool),  # generated C never lets one in
    "IsInf": lambda n: np.zeros(n.x.shape, bool),
    "Cast": _cast,
    "Round": _round,
    "Gather": _gather,
    "OneHot": _one_hot,
    "Gemm": _gemm,
    "MatMul": lambda n: n.inputs[0] @ n.inputs[1],
    "Einsum": _einsum,
    "Conv": _conv,
    "BatchNormalization": _batch_norm,
    "InstanceNormalization": _instance_norm,
    "LayerNormalization": lambda n: _layer_norm(n, centred=True),
    "RMSNormalization": lambda n: _layer_norm(n, centred=False),
    "Softmax": lambda n: _over_softmax_axis(n, _softmax),
    "LogSoftmax": lambda n: _over_softmax_axis(n, lambda x: x - _log_sum_exp(x)),
    "ArgMax": lambda n: _arg_max(n, 1),
    "ArgMin": lambda n: _arg_max(n, -1),
    "ReduceSum": _reduction(_total),
    "ReduceMean": _reduction(lambda x: x @ np.full((x.shape[-1], 1), 1 / x.shape[-1])),
    "ReduceMax": _reduction(_largest),
    "ReduceMin": _reduction(lambda x: -_largest(-x)),
    "ReduceL1": _reduction(lambda x: _total(x.activate("abs"))),
    "ReduceL2": _reduction(lambda x: _total(x * x).activate("sqrt")),
    "ReduceSumSquare": _reduction(lambda x: _total(x * x)),
    "ReduceLogSumExp": _reduction(_log_sum_exp),
}

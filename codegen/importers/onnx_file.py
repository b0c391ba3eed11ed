"""Read an ONNX file with care, and make its model plain: flat, deterministic, for one row."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from onnx.external_data_helper import load_external_data_for_tensor, uses_external_data

from rl2mcu.errors import InputError

MOST_BYTES = 100_000_000
MOST_NODES = 5_000
OLDEST_OPSET = 7


def check_bytes(size: int, name: object) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"{name} holds {size / 1e6:,.0f} MB, past the limit of {MOST_BYTES // 10**6} MB: "
            "save the actor alone, or train a smaller one"
        )


def read_model(path: Path) -> onnx.ModelProto:
    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except DecodeError:
        model = onnx.ModelProto()
    if not (model.graph.output and model.opset_import):
        raise InputError(f"{path} is not a whole ONNX file: copy or export it again")
    size = 0
    for tensor in filter(uses_external_data, _tensors(model)):
        entries = {entry.key: entry.value for entry in tensor.external_data}
        data = path.parent / entries.get("location", "")
        if not data.resolve().is_relative_to(path.parent.resolve()):
            raise InputError(
                f"{path} keeps weights outside its folder, in {entries['location']!r}: "
                "export it again with its weights inside it or beside it"
            )
        if not data.is_file():
            raise InputError(f"{path} keeps its weights in {data.name!r}: copy that file beside it")
        size += max(int(entries.get("length", 0)), 0) or data.stat().st_size
        check_bytes(size, path)
        try:
            load_external_data_for_tensor(tensor, str(path.parent))
        except (ValueError, onnx.checker.ValidationError) as error:
            raise InputError(f"cannot use {data} ({error}): copy or export it again") from error
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")
    return model


def make_plain(model: onnx.ModelProto, origin: str) -> tuple[onnx.ModelProto, list[str]]:
    """The model without local functions or randomness, and a note on each change of meaning."""
    for opset in model.opset_import:
        if opset.domain in ("", "ai.onnx") and opset.version < OLDEST_OPSET:
            raise InputError(f"{origin} has opset {opset.version}: export it with 8 or later")
    if _nodes_once_inlined(model) > MOST_NODES:
        raise InputError(f"{origin} has more than the limit of {MOST_NODES:,} nodes: export less")
    if model.functions:
        model = onnx.inliner.inline_local_functions(model, convert_version=True)
    notes = []
    for graph in list(_graphs(model.graph)):
        if any(node.op_type in _SAMPLERS for node in graph.node):
            notes += _remove_sampling(model, graph)
    return model, list(dict.fromkeys(notes))


def _nodes_once_inlined(model: onnx.ModelProto) -> int:
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}
    waiting: list[Any] = [model.graph]
    count = 0
    while waiting and count <= MOST_NODES:
        for graph in _graphs(waiting.pop()):
            count += len(graph.node)
            called = ((node.domain, node.op_type, node.overload) for node in graph.node)
            waiting += [functions[key] for key in called if key in functions]
    return count


def _graphs(graph: Any) -> Iterator[Any]:
    """A graph or function, and every graph nested in it."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs(attribute.g)


def _tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    for outer in model.graph, *model.functions:
        for graph in _graphs(outer):
            yield from getattr(graph, "initializer", ())
            yield from (a.t for node in graph.node for a in node.attribute if a.HasField("t"))


_MEAN = (
    "The model samples its action; the noise is left out, which gives the mean or likeliest one."
)
_LIKELIEST = "The model samples its action; the likeliest action is taken."
_SAMPLERS = {
    **dict.fromkeys(("RandomNormal", "RandomNormalLike"), _MEAN),
    **dict.fromkeys(("RandomUniform", "RandomUniformLike"), _MEAN),
    **dict.fromkeys(("Multinomial", "Bernoulli"), _LIKELIEST),
    "Dropout": "Dropout is left out.",
}


def _remove_sampling(model: onnx.ModelProto, graph: onnx.GraphProto) -> list[str]:
    typed = onnx.shape_inference.infer_shapes(model).graph
    types = {v.name: v.type.tensor_type.elem_type for v in (*typed.input, *typed.value_info)}
    types |= {tensor.name: tensor.data_type for tensor in typed.initializer}
    nodes, notes = [], []
    for node in graph.node:
        if node.op_type in _SAMPLERS:
            like = types.get(next(iter(node.input), "")) or onnx.TensorProto.FLOAT
            nodes += _without_sampling(node, like)
            notes.append(_SAMPLERS[node.op_type])
        else:
            nodes.append(node)
    graph.CopyFrom(
        onnx.helper.make_graph(nodes, "plain", graph.input, graph.output, graph.initializer)
    )
    return notes


def _without_sampling(node: onnx.NodeProto, like: int) -> list[onnx.NodeProto]:
    settings = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    result, make = node.output[0], onnx.helper.make_node
    first, second = f"{result}/first", f"{result}/second"
    dtype = settings.get("dtype", like)

    def constant(name: str, value: object, kind: int) -> onnx.NodeProto:
        array = np.asarray(value, onnx.helper.tensor_dtype_to_np_dtype(kind))
        return make("Constant", [], [name], value=onnx.numpy_helper.from_array(array))

    if node.op_type == "Dropout":
        return [make("Identity", node.input[:1], [result])]
    if node.op_type == "Multinomial":
        return [
            make("ArgMax", node.input, [first], axis=1),
            make("Cast", [first], [result], to=settings.get("dtype", onnx.TensorProto.INT32)),
        ]
    if node.op_type == "Bernoulli":
        return [
            constant(first, 0.5, like),
            make("Greater", [node.input[0], first], [second]),
            make("Cast", [second], [result], to=dtype),
        ]
    middle = (settings.get("low", 0.0) + settings.get("high", 1.0)) / 2
    mean = middle if "Uniform" in node.op_type else settings.get("mean", 0.0)
    return [
        constant(first, mean, dtype),
        make("Shape", node.input, [second])
        if node.input
        else constant(second, settings["shape"], onnx.TensorProto.INT64),
        make("Expand", [first, second], [result]),
    ]

"""Read an ONNX file, and any weights beside it, within limits."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx.external_data_helper import load_external_data_for_tensor, uses_external_data

from rl2mcu.errors import InputError

MOST_BYTES = 100_000_000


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


def nested_graphs(graph: Any) -> Iterator[Any]:
    """A graph or function, and every graph nested in it."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from nested_graphs(attribute.g)


def _tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    for outer in model.graph, *model.functions:
        for graph in nested_graphs(outer):
            yield from getattr(graph, "initializer", ())
            yield from (a.t for node in graph.node for a in node.attribute if a.HasField("t"))

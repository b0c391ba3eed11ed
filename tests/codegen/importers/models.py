"""Models to import, and what the tests ask of an imported one."""

import warnings

import numpy as np
import onnx
import onnx.parser
import torch
from torch import nn

from tests.codegen.float_runner import run_graph, run_source


class Net(nn.Module):
    """A module whose forward is `function(self, *arguments)`."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *arguments):
        return self.function(self, *arguments)


def export(module, arguments, path, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(), arguments, path, **{"dynamo": False, "verbose": False, **options}
        )
    return path


def written(path, text, opset=13, **weights):
    """A model from ONNX's text form. A weight is an array, or a shape to fill at random."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> actor {text}')
    rng = np.random.default_rng(0)
    for name, value in weights.items():
        array = rng.normal(0, 0.5, value).astype("f") if isinstance(value, tuple) else value
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    onnx.save(model, path)
    return path


def readings(width, count=48):
    sizes = np.geomspace(0.1, 5, count)[:, None]
    return (np.random.default_rng(1).normal(size=(count, width)) * sizes).astype(np.float32)


def steps(actor):
    return " ".join(getattr(op, "function", type(op).__name__) for op in actor.graph.ops)


def assert_gives(actor, rows, expected=None):
    """Both the graph and the source do; with nothing expected, they agree with each other."""
    from_source = run_source(actor.source, rows)
    expected = from_source if expected is None else np.reshape(expected, (len(rows), -1))
    span = np.ptp(np.float64(expected))
    assert span > 0
    np.testing.assert_allclose(from_source, expected, rtol=0, atol=2e-5 * span)
    np.testing.assert_allclose(run_graph(actor, rows), expected, rtol=0, atol=2e-5 * span)

"""Run an actor's float C on the host, with nothing around it but the two structs."""

import ctypes

import numpy as np

from rl2mcu.codegen.floating.source import float_body
from rl2mcu.codegen.toolchain.zig import WARNINGS_AS_ERRORS, compile_c

SEQUENCE = """
void run(const net_blob *blob, const float *in, float *out, int ticks)
{{
    static net_state fresh;
    net_state state = fresh;
    for (; ticks; ticks--, in += {inputs}, out += {outputs}) {{
        float_decide(blob, &state, in, out);
        float_observe(blob, &state, in, out);
    }}
}}
"""


def float_source(actor):
    """The C, and the blob that it takes."""
    lowered = float_body(actor, "net")
    blob = "".join(f"float {name}[{array.size}]; " for name, array in lowered.fields.items())
    state = "".join(f"float {name}[{count}]; " for _, name, count in lowered.state)
    types = (
        f"typedef struct {{ {blob}}} net_blob;\ntypedef struct {{ {state}char end; }} net_state;\n"
    )
    sequence = SEQUENCE.format(inputs=actor.inputs, outputs=actor.outputs)
    source = "#define READ(element) (element)\n" + types + lowered.text + sequence
    return source, np.concatenate(list(lowered.fields.values()))


def run_float_c(actor, readings):
    """The rows are one sequence."""
    source, blob = float_source(actor)
    flags = [
        "-std=c99",
        "-O1",
        "-fsanitize-trap=undefined",
        "-shared",
        "-fPIC",
        *WARNINGS_AS_ERRORS,
    ]
    library = ctypes.CDLL(str(compile_c({"net.c": source}, flags, "net.so")))
    readings = np.ascontiguousarray(readings, np.float32)
    commands = np.empty((len(readings), actor.outputs), np.float32)
    library.run(blob.ctypes, readings.ctypes, commands.ctypes, len(readings))
    return commands


def run_source(controller, readings):
    controller.reset()
    return np.concatenate([controller.step(row[None]) for row in np.float32(readings)])


def run_graph(actor, readings):
    return actor.graph.run(readings[:, None])[actor.graph.output][:, 0]

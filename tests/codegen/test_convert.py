"""The bit-moving conversions against the compiler's own float arithmetic, and numpy's."""

import ctypes

import numpy as np
import pytest

from rl2mcu.codegen.emit.render import fill
from rl2mcu.codegen.kernels.measure import measure
from rl2mcu.codegen.toolchain.zig import compile_c
from rl2mcu.codegen.verify.stimulus import from_float, to_float

BITS = (-20, 0, 20, 55)
SOURCE = f"""
#include <stdint.h>
{fill("from_float.c", "policy")}
{fill("to_float.c", "policy")}
void bench(const float *in, float *out)
{{
    static const int bits[] = {{{", ".join(map(str, BITS))}}};
    union {{ float value; int32_t word; }} whole = {{in[1]}}, result;
    for (int i = 0; i < {len(BITS)}; i++) {{
        result.word = from_float(in[0], bits[i]);
        out[i] = result.value;
        out[{len(BITS)} + i] = to_float(whole.word, bits[i]);
    }}
}}
"""


def cases():
    random = np.random.default_rng(0)
    special = [0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1e-45, 3e38, 2047.9999, 2048, -2048]
    sizes = 2.0 ** np.arange(-60, 56) * random.uniform(1, 2, 116) * random.choice([-1, 1], 116)
    floats = np.array([*special, *sizes], np.float32)
    edges = [sign * (2**bit - less) for bit in range(25) for less in (0, 1) for sign in (1, -1)]
    wholes = np.array([*edges, *random.integers(-(2**24), 2**24, len(floats) - len(edges))], "<i4")
    return floats, wholes


def on_host(rows):
    flags = "-shared", "-fsanitize-trap=undefined"
    library = ctypes.CDLL(str(compile_c({"convert.c": SOURCE}, flags, "convert.so")))
    outputs = np.zeros((len(rows), 2 * len(BITS)), np.float32)
    for row, result in zip(rows, outputs, strict=True):
        library.bench(row.ctypes, result.ctypes)
    return outputs


@pytest.mark.debian
@pytest.mark.parametrize("cpu", ["portable", "cortex-m0plus", "cortex-m4f", "avr"])
def test_c_matches_numpy(cpu):
    floats, wholes = cases()
    rows = np.column_stack([floats, wholes.view("<f4")])
    if cpu == "portable":
        outputs = on_host(rows)
    else:
        outputs = measure({"convert.c": SOURCE}, cpu, rows, 2 * len(BITS)).outputs
    fixed, real = np.hsplit(outputs, 2)
    np.testing.assert_array_equal(fixed.view("<i4"), from_float(floats[:, None], BITS))
    np.testing.assert_array_equal(real, to_float(wholes[:, None], BITS))


def test_what_the_conversions_mean():
    values = [1.75, -1.75, np.nan, np.inf, -1e30]
    assert from_float(values, 1).tolist() == [3, -3, 0, 2**31 - 1, -(2**31)]
    assert to_float([3, -(2**24)], 2).tolist() == [0.75, -(2**22)]

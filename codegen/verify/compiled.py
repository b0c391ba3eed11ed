"""Generated C, compiled for this computer and driven like any other controller."""

import ctypes
import sys
from collections.abc import Mapping

import numpy as np

from rl2mcu.codegen.emit.c import AnyArray
from rl2mcu.codegen.emit.render import fill
from rl2mcu.codegen.ir.graph import Ints
from rl2mcu.codegen.ir.ranges import Signals
from rl2mcu.codegen.toolchain.zig import WARNINGS_AS_ERRORS, compile_c
from rl2mcu.rig import Floats

_FLAGS = ("-shared", "-s", "-O2", "-mcpu=baseline", "-ffp-contract=off", *WARNINGS_AS_ERRORS)
_SUFFIX = {"win32": "dll", "darwin": "dylib"}.get(sys.platform, "so")


def _load(files: Mapping[str, str], name: str) -> ctypes.CDLL:
    sources = {**files, "host-entry.c": fill("host.c.j2", name=name)}
    return ctypes.CDLL(str(compile_c(sources, _FLAGS, f"policy.{_SUFFIX}")))


class CompiledController:
    def __init__(self, files: Mapping[str, str], name: str, signals: Signals) -> None:
        self.files, self.name, self.signals = files, name, signals
        self._library = _load(files, name)
        self._inputs, self._outputs = len(signals.inputs), len(signals.outputs)
        self._step = self._library.host_step
        pointer, counts = ctypes.c_void_p, [ctypes.c_int] * 2  # plain addresses are fastest
        self._step.argtypes = [*[pointer] * 3, *counts]
        self._library.host_step_fixed.argtypes = [*[pointer] * 4, *counts]
        self.reset()

    def reset(self, count: int = 1) -> None:
        self._states = np.empty((count, self._library.host_state_size()), np.uint8)
        self._states_at = self._states.ctypes.data
        self._library.host_reset(self._states.ctypes, count)

    def step(self, readings: Floats) -> Floats:
        """`policy_step` on each row. Many ticks may be given at once, as [ticks, count, inputs]."""
        inputs = self._rows(readings, self._inputs, np.float32)
        outputs = np.empty((*inputs.shape[:-1], self._outputs), np.float32)
        counts = len(self._states), inputs.size // self._inputs
        self._step(self._states_at, inputs.ctypes.data, outputs.ctypes.data, *counts)
        return outputs

    def step_fixed(self, readings: Ints, applied: Ints | None = None) -> Ints:
        """Likewise `policy_decide`, then `policy_observe` of `applied` or of what it decided."""
        inputs = self._rows(readings, self._inputs, np.int32)
        outputs = np.empty((*inputs.shape[:-1], self._outputs), np.int32)
        told = None if applied is None else np.reshape(applied, outputs.shape).astype(np.int32, "C")
        rows = (None if each is None else each.ctypes.data for each in (inputs, told, outputs))
        counts = len(self._states), inputs.size // self._inputs
        self._library.host_step_fixed(self._states_at, *rows, *counts)
        return outputs.astype(np.int64)

    def holds(self, blob: bytes) -> bool:
        """Whether `policy_weights` is exactly these bytes, and passes its self-test."""
        return bool(self._library.host_blob_is_sound(blob, len(blob)))

    def _rows(self, values: AnyArray, width: int, dtype: type) -> AnyArray:
        rows: AnyArray = np.ascontiguousarray(values, dtype)
        if rows.shape[-2:] != (len(self._states), width):
            raise ValueError(f"expected {len(self._states)} rows of {width}, not {rows.shape}")
        return rows


class Follower:
    """The C as a board runs it: on any weights, and told what was really applied.

    Fill `readings` and `applied`, one rig to a row, then `step` fills `commands`.
    """

    def __init__(
        self, files: Mapping[str, str], name: str, signals: Signals, count: int = 1
    ) -> None:
        library, inputs, outputs = _load(files, name), len(signals.inputs), len(signals.outputs)
        rows = np.zeros((count, inputs + 2 * outputs), np.float32)
        self.readings, self.applied, self.commands = np.hsplit(rows, [inputs, inputs + outputs])
        self._arrays = (
            np.zeros((count, library.host_state_size()), np.uint8),
            np.zeros((count, inputs), np.int32),
            rows,
            np.array(
                [2.0**-signal.fraction_bits for signal in (*signals.inputs, *signals.outputs)]
            ),
        )
        self._arguments = (*(array.ctypes.data for array in self._arrays), count)
        self._follow = library.host_follow
        self._follow.argtypes = [*[ctypes.c_void_p] * 5, ctypes.c_int, ctypes.c_int]

    def step(self, blob: bytes, is_first: bool) -> None:
        """`policy_observe` of the step before, or else `policy_reset`; then `policy_decide`."""
        self._follow(blob, *self._arguments, is_first)

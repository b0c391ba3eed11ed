"""The ranges that fixed point is built for, and how far its outputs may stray."""

import math
from dataclasses import dataclass

import numpy as np

from rl2mcu.codegen.actor import Actor
from rl2mcu.codegen.graph import Array
from rl2mcu.errors import InputError
from rl2mcu.rig import Floats, Signal

DEFAULT_TOLERANCE = 1e-3
"""Of each output's span."""
CALIBRATION_HEADROOM = 0.5
"""Of each input's span, added at both ends."""
LARGEST_RANGE = 1e12
UNRANGED = 127.0
"""What the integer entry of a float export is scaled for, where no range is known."""


@dataclass(frozen=True)
class Box:
    """A range for each input."""

    low: Array
    high: Array
    reason: str
    """Completes "the ranges come from"."""

    @classmethod
    def around_zero(cls, most: float, inputs: int) -> "Box":
        return cls(np.full(inputs, -float(most)), np.full(inputs, float(most)), "--input-range")


@dataclass(frozen=True)
class Ports:
    """The signals of the C interface. Without a rig they are numbered."""

    inputs: tuple[Signal, ...]
    outputs: tuple[Signal, ...]


def input_box(actor: Actor, input_range: float | None, calibration: Floats | None) -> Box | None:
    if input_range is not None and calibration is not None:
        raise InputError("--input-range and --calibrate both set the input ranges: give one")
    if input_range is not None and not 1 / LARGEST_RANGE <= input_range <= LARGEST_RANGE:
        raise InputError(f"--input-range is {input_range:g}: give a number from 1e-12 to 1e12")
    if actor.rig:
        low, high = np.array([(s.low, s.high) for s in actor.rig.inputs]).T
        return Box(low, high, "the rig")
    if input_range is not None:
        return Box.around_zero(input_range, actor.inputs)
    if calibration is not None:
        return _calibrated(np.asarray(calibration, np.float64))
    if actor.input_bounds:
        return Box(*actor.input_bounds, "the checkpoint's observation space")
    return None


def _calibrated(rows: Array) -> Box:
    if not np.abs(rows).max() <= LARGEST_RANGE:
        raise InputError("the calibration data holds a value past 1e12: remove that row")
    low, high = rows.min(axis=0), rows.max(axis=0)
    if not (high > low).any():
        raise InputError("the calibration data never changes: record the actor while it works")
    # An input that stood still, such as a target, gets the room of the liveliest.
    room = CALIBRATION_HEADROOM * np.where(high > low, high - low, (high - low).max())
    return Box(low - room, high + room, "the calibration data, widened by half at each end")


def reach(seen: Array | Floats, inputs: int) -> float:
    """How far from zero a vector may go before it is clipped, given its values in a trial.

    Proved bounds grow at every layer, until few bits are left for the values that occur. Trials
    find nearly the true extremes, though they fall further short the more inputs there are.
    """
    return max(4.0, math.sqrt(inputs) / 2) * (float(max(seen.max(), -seen.min())) or 1.0)


def ports(actor: Actor, box: Box | None, seen_outputs: Floats) -> Ports:
    if actor.rig:
        return Ports(actor.rig.inputs, actor.rig.outputs)
    box = box or Box.around_zero(UNRANGED, actor.inputs)
    most = reach(seen_outputs, actor.inputs)
    low = np.where(np.isfinite(actor.low), actor.low, -most)
    high = np.where(np.isfinite(actor.high), actor.high, most)
    return Ports(_numbered("input", box.low, box.high), _numbered("output", low, high))


def _numbered(word: str, low: Array, high: Array) -> tuple[Signal, ...]:
    high = np.maximum(high, np.nextafter(low, np.inf))
    return tuple(Signal(name=f"{word}_{i}", low=low[i], high=high[i]) for i in range(len(low)))


def tolerances(actor: Actor, typical_outputs: Array, tolerance: float | None) -> Array:
    """The largest error allowed in each output."""
    if tolerance is not None:
        if not 0 < tolerance < math.inf:
            raise InputError(f"--tolerance is {tolerance:g}: give a number above 0")
        return np.full(actor.outputs, float(tolerance))
    declared = actor.high - actor.low
    spans = np.where(np.isfinite(declared), declared, np.ptp(typical_outputs, axis=0))
    # An output that hardly moves cannot be held to less than float32 itself resolves.
    least = 1e-3 * max(np.abs(typical_outputs).max(), spans.max()) or 1.0
    return np.asarray(DEFAULT_TOLERANCE * np.where(spans > least * 1e-2, spans, least))

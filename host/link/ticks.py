"""What the board reports each period, and signals between SI units and the wire's integers."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from rl2mcu.firmware.link import array_lengths
from rl2mcu.firmware.protocol import ACTION, STATE, VERSION, Reason, Source, State
from rl2mcu.host.link.frames import layout
from rl2mcu.rig import Floats, Rig, Signal

DRIVEN = (Source.POLICY, Source.HOST, Source.HELD)
"""The sources that mean that a controller was in charge."""
# A look-up in these costs a tenth of calling the enum.
_STATES = {state.value: state for state in State}
_REASONS = {reason.value: reason for reason in Reason}
_SOURCES = {source.value: source for source in Source}


class Tick(NamedTuple):
    """Every signal as it stood when the sensors were read, in SI units.

    `applied` answered the tick before. So, unless there is a `gap`, a transition is
    (the last tick's readings, this tick's applied, this tick's readings).
    """

    number: int
    micros: int
    episode: int
    battery: float
    state: State
    reason: Reason
    hindrance: Reason
    """Why the board would refuse to arm now, or NONE."""
    source: Source
    calibration: int
    load: int
    """Percent of the period that the last tick took; 0 on the virtual board, which cannot tell."""
    weights: int
    """The board's count of commits, modulo 256, when it chose `applied`."""
    board_bad_frames: int
    readings: Floats
    applied: Floats
    gap: bool
    """The tick before this one did not arrive."""

    @property
    def off(self) -> bool:
        """Not running, and the outputs were off for the whole period before."""
        return self.state is not State.RUNNING and self.source is Source.OFF


class Tally:
    """Counts how the periods went that began with the rig running. Call it with each tick."""

    def __init__(self) -> None:
        self.ticks = self.missed = self.lost = self.board_bad_frames = self.load = 0
        self._previous: Tick | None = None

    def __call__(self, tick: Tick) -> None:
        previous, self._previous = self._previous, tick
        if previous is None or (passed := ticks_between(previous.number, tick.number)) < 1:
            return
        self.board_bad_frames += (tick.board_bad_frames - previous.board_bad_frames) % 256
        if previous.state is State.RUNNING:
            self.ticks += passed
            self.lost += passed - 1
            self.missed += tick.source is Source.HELD
            self.load = max(self.load, tick.load)


class FixedPoint:
    """Turns values of some signals into the integers that the board takes."""

    def __init__(self, signals: Sequence[Signal]) -> None:
        self._formats = [
            (min(s.low, s.safe), max(s.high, s.safe), 2.0**s.fraction_bits) for s in signals
        ]

    def __call__(self, values: Iterable[float]) -> list[int]:
        """Clips to the ranges. Raises ValueError for a NaN or a wrong count."""
        return [
            round(scale * (low if value < low else high if value > high else float(value)))
            for value, (low, high, scale) in zip(values, self._formats, strict=True)
        ]


class TickCodec:
    """The two messages that pass at every tick, for one rig."""

    def __init__(self, rig: Rig) -> None:
        lengths = array_lengths(rig)
        self._state, self._action = layout(STATE, lengths), layout(ACTION, lengths)
        self._commands = FixedPoint(rig.outputs)
        self._units = np.array([2.0**-s.fraction_bits for s in rig.readings + rig.outputs], "f4")
        self._readings = len(rig.readings)

    def tick(self, message: bytes, previous: Tick | None) -> Tick | None:
        """None if the message cannot be a state of this rig."""
        if len(message) != self._state.size:
            return None
        fields = self._state.unpack(message)
        number, micros, episode, millivolts, state, reason, hindrance, source = fields[3:11]
        values = np.array(fields[15:], np.float32) * self._units
        try:
            return Tick(
                number,
                micros,
                episode,
                millivolts / 1000,
                _STATES[state],
                _REASONS[reason],
                _REASONS[hindrance],
                _SOURCES[source],
                fields[11],
                fields[12],
                fields[13],
                fields[14],
                values[: self._readings],
                values[self._readings :],
                previous is None or ticks_between(previous.number, number) != 1,
            )
        except KeyError:
            return None

    def action(self, tick: int, commands: Iterable[float]) -> bytes:
        return self._action.pack(VERSION, ACTION.code, 0, tick, *self._commands(commands))


def ticks_between(earlier: int, later: int) -> int:
    """Negative if `later` is the earlier one. The board's count wraps at 2**32."""
    return (later - earlier + 2**31) % 2**32 - 2**31

"""How a value answered the last step of its target."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import convolve1d

from rl2mcu.firmware.protocol import State
from rl2mcu.host.console.aims import Aims
from rl2mcu.host.console.shelf import Kept
from rl2mcu.host.link.ticks import Tick
from rl2mcu.rig import Floats, Rig, Signal, names
from rl2mcu.trainer.evaluation import response
from rl2mcu.trainer.task.goal import Aim

USUAL_BAND = 0.05
"""Of the step, where no goal says how near is near enough."""
LEAST_STAY = 1.0
"""Seconds within the band, which tell a response that has settled from one that passes through."""


@dataclass(frozen=True)
class Measures:
    seconds: float
    """For which the response was followed."""
    settling: float | None
    """None if it is not yet within its band."""
    overshoot: float
    steady_error: float
    chatter: float
    """Of the output that has most."""
    finished: bool
    """It has stayed within its band, or was followed to the end. If not, these are no result."""


class Step:
    """A response that grows by a tick at a time. Any thread may measure it."""

    def __init__(
        self, rig: Rig, aims: Aims, aim: Aim, start: float, end: float, most_ticks: int
    ) -> None:
        self._rig, self._aims, self._aim, self.start, self.end = rig, aims, aim, start, end
        self._column = names(aims.signals).index(aim.name)
        self.signal: Signal = aims.signals[self._column]
        self._size = float(self._short_way(np.float32(end - start)))
        self.band = aim.band or max(USUAL_BAND * abs(self._size), self.signal.resolution)
        self._rows = np.zeros((most_ticks, len(rig.readings + rig.outputs)), np.float32)
        self.ticks = 0

    def add(self, tick: Tick) -> None:
        if self.ticks < len(self._rows) and self._size:
            self._rows[self.ticks] = *tick.readings, *tick.applied
            self.ticks += 1

    def measures(self) -> Measures:
        """It needs two ticks."""
        rows = self._rows[: self.ticks]
        values = self._aims.extended(rows)[:, self._column]
        error, period = self._short_way(values - self.end), self._rig.period
        settling = int(response.settling_ticks(error, self.band))
        outputs = zip(rows.T[len(self._rig.readings) :], self._rig.outputs, strict=True)
        has_stayed = len(error) - settling >= max(LEAST_STAY / period, settling / 2)
        return Measures(
            seconds=len(error) * period,
            settling=settling * period if settling < len(error) else None,
            overshoot=_overshoot(error, self._size, settling),
            steady_error=float(response.steady_error(error)),
            chatter=max(float(response.chatter(c, s.high - s.low)) for c, s in outputs),
            finished=has_stayed or len(rows) == len(self._rows),
        )

    def _short_way(self, difference: Floats | np.float32) -> Floats:
        turn = self._aim.turn
        return np.asarray((difference + turn / 2) % turn - turn / 2 if turn else difference)


def _overshoot(error: Floats, size: float, settling: int) -> float:
    """Of the transient, and not of the sensor's noise. Parabolas as long as the rise keep a peak's
    height, and a peak comes before settling, or within twice the time to reach the target."""
    way = 1 + error / size
    rise = int(np.argmax(way >= 0.9) - np.argmax(way >= 0.1))
    smooth = convolve1d(error, _parabola(rise // 2), mode="mirror") if rise > 3 else error
    reached = int(np.argmax(smooth / size >= 0))
    return float(response.overshoot(smooth[: max(settling, 2 * reached) + 1], size))


def _parabola(reach: int) -> Floats:
    """Savitzky and Golay's weights. scipy.signal has them, but takes half a second to load."""
    return np.asarray(np.linalg.pinv(np.vander(np.linspace(-1, 1, 2 * reach + 1), 3))[-1])


class Steps:
    """A watcher. A step is followed until the next, a stop, a lost tick or another policy.
    One that is not finished by then is forgotten."""

    def __init__(
        self, rig: Rig, aims: Aims, most_ticks: int, driver: Callable[[], Kept | None]
    ) -> None:
        """`driver` gives the policy that is in charge, or None while a lesson is."""
        self._rig, self._aims, self._most_ticks, self._driver = rig, aims, most_ticks, driver
        self.moving = {
            names(rig.readings).index(aim.target): aim
            for aim in aims.by_name.values()
            if isinstance(aim.target, str)
        }
        """The aims that can have steps, by the column of their target."""
        self._finished: dict[Kept, Step] = {}
        self._followed: tuple[Kept, Step] | None = None
        self._last: Tick | None = None

    def __call__(self, tick: Tick) -> None:
        last, self._last, driver = self._last, tick, self._driver()
        if not (last and driver) or tick.gap or {last.state, tick.state} != {State.RUNNING}:
            self._leave()
            return
        if self._followed and self._followed[0] is not driver:
            self._leave()
        for column, aim in self.moving.items():
            start, end = float(last.readings[column]), float(tick.readings[column])
            if start != end:
                self._leave()
                step = Step(self._rig, self._aims, aim, start, end, self._most_ticks)
                self._followed = driver, step
        if self._followed:
            self._followed[1].add(tick)

    def latest(self, kept: Kept) -> Step | None:
        """The one under way, or else the last that was finished. Any thread may ask."""
        followed = self._followed
        return followed[1] if followed and followed[0] is kept else self._finished.get(kept)

    def _leave(self) -> None:
        if self._followed:
            kept, step = self._followed
            if step.ticks > 1 and step.measures().finished:
                self._finished[kept] = step
        self._followed = None

"""A moving picture of the rig. Each is a fixed drawing, posed by CSS variables."""

import math
from collections.abc import Callable, Mapping
from importlib.resources import files

from nicegui import ui

from rl2mcu.host.link.ticks import Tick
from rl2mcu.rig import Rig, Signal, names

Values = Mapping[str, float]
WHEEL_TURN = 0.004
"""Radians a frame for each rad/s. At its true speed the wheel would be a blur."""
ARENA = 1.5
"""Metres from the quadrotor's target to the picture's edge."""


class Picture:
    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._turned = 0.0
        known: list[tuple[str, set[str], Callable[[Values], Values]]] = [
            ("motorcycle", {"lean", "wheel_speed"}, self._motorcycle),
            ("helicopter", {"elevation", "pitch", "elevation_target"}, _helicopter),
            ("quadrotor", {"error_x", "error_z", "r13", "r33"}, _quadrotor),
            ("dial", {"cos_angle", "sin_angle"}, self._pendulum),
            ("dial", set(), self._dial),
        ]
        drawing, self._pose = next(
            (name, pose) for name, needs, pose in known if needs <= set(names(rig.readings))
        )
        markup = files(__package__).joinpath("assets", f"{drawing}.svg").read_text("utf-8")
        self._view = ui.html(markup, sanitize=False).classes("picture")
        if self._pose == self._dial:
            caption = f"Needle: {rig.readings[0].name}. Bar: {rig.outputs[0].name}."
            ui.label(caption).classes("note")

    def show(self, tick: Tick) -> None:
        signals = names(self._rig.readings + self._rig.outputs)
        values = dict(zip(signals, [*tick.readings.tolist(), *tick.applied.tolist()], strict=True))
        pose = "; ".join(f"--{key}: {value:.4f}" for key, value in self._pose(values).items())
        self._view.style(replace=pose)

    def _motorcycle(self, values: Values) -> Values:
        self._turned += values["wheel_speed"] * WHEEL_TURN
        return {"lean": values["lean"], "wheel": self._turned}

    def _pendulum(self, values: Values) -> Values:
        angle = math.atan2(values["sin_angle"], values["cos_angle"])
        self._turned += math.remainder(angle - self._turned, math.tau)
        return {**self._dial(values), "needle": self._turned}

    def _dial(self, values: Values) -> Values:
        reading, output = self._rig.readings[0], self._rig.outputs[0]
        value = values[reading.name]
        needle = value if reading.unit == "rad" else 2 * _share(value, reading)
        return {"needle": needle, "bar": _share(values[output.name], output)}


def _helicopter(values: Values) -> Values:
    return {name: values[name] for name in ("elevation", "pitch", "elevation_target")}


def _quadrotor(values: Values) -> Values:
    x, z = (max(-1.0, min(values[f"error_{axis}"] / ARENA, 1.0)) for axis in "xz")
    return {"x": x, "z": z, "tilt": math.atan2(values["r13"], values["r33"])}


def _share(value: float, signal: Signal) -> float:
    """From −1 at the signal's low end to 1 at its high end."""
    return max(-1.0, min(2 * (value - signal.low) / (signal.high - signal.low) - 1, 1.0))

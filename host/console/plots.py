"""A strip chart for each signal, with its unit and its limits."""

import math
from typing import Any

import numpy as np
from nicegui import ui

from rl2mcu.host.link.history import History
from rl2mcu.host.link.ticks import Tick
from rl2mcu.rig import Floats, Rig, Signal, names

COLUMNS = 200
LEAST_SHARE_IN_VIEW = 0.005
READING, OUTPUT, TARGET, LIMIT = "#2563eb", "#0d9488", "#d97706", "#dc2626"
AXIS = {"stroke": "#64748b", "font": "11px sans-serif", "ticks": {"show": False}, "gap": 2}


def quantity(value: float, signal: Signal) -> str:
    """With as many decimals as the signal's range deserves, so that the text does not jump."""
    decimals = max(0, 3 - math.floor(math.log10(signal.high - signal.low) + 0.5))
    degrees = f" ({math.degrees(value):z.1f}°)" if signal.unit == "rad" else ""
    return f"{value:z.{decimals}f} {signal.unit}{degrees}".rstrip()


class Plots:
    def __init__(self, rig: Rig, history: History) -> None:
        self._history = history
        signals = rig.readings + rig.outputs
        column = {name: at for at, name in enumerate(names(signals))}
        followed = {f"{name}_target" for name in column} & set(names(rig.inputs))
        with ui.element().classes("card plots"):
            with ui.element().classes("card-head"):
                ui.label("Signals").classes("title")
                ui.label(f"last {history.length * rig.period:g} s").classes("note")
                self._full = ui.switch("Full range").props("dense size=sm").classes("end")
            with ui.element().classes("plot-grid" + " many" * (len(signals) - len(followed) > 6)):
                self._strips = [
                    Strip(rig, signal, column[signal.name], column.get(f"{signal.name}_target"))
                    for signal in signals
                    if signal.name not in followed
                ]

    def refresh(self, _: Tick) -> None:
        times, values = self._history.outline(COLUMNS // 2 if len(self._strips) > 6 else COLUMNS)
        latest = self._history.last(1)[0]
        for strip in self._strips:
            strip.show(times, values, latest, full=bool(self._full.value))


class Strip:
    """One signal, and the target that it follows if there is one of the same name."""

    def __init__(self, rig: Rig, signal: Signal, column: int, target: int | None) -> None:
        self._signal, self._column, self._target = signal, column, target
        limit = next((limit for limit in rig.limits if limit.signal == signal.name), None)
        self._limits = (limit.low, limit.high) if limit else ()
        low, high = self._limits or (min(signal.low, signal.safe), max(signal.high, signal.safe))
        self._range = [low - (high - low) / 12, high + (high - low) / 12]
        # Fits what is in view, but does not blow a still signal's noise up to fill the chart.
        least = (high - low) * LEAST_SHARE_IN_VIEW
        self._fitting = {
            ":range": f"(_, a, b) => [a - (b - a) / 9 - {least}, b + (b - a) / 9 + {least}]"
        }
        self._series = [{"stroke": OUTPUT if signal in rig.outputs else READING, "width": 1.5}]
        self._series += [{"stroke": TARGET, "width": 1.5}] * (target is not None)
        self._series += [{"stroke": LIMIT, "dash": [5, 5], "auto": False}] * len(self._limits)
        with ui.element().classes("strip"):
            with ui.element().classes("strip-head"):
                ui.label(signal.name).classes("name")
                if target is not None:
                    ui.label(f"{signal.name}_target").classes("note").style(f"color: {TARGET}")
                kind = "limits" if limit else "range"
                ui.label(f"{kind} {low:.4g} to {high:.4g} {signal.unit}").classes("note")
                self._value = ui.label().classes("value end")
            self._plot = ui.uplot(self._options(full=False), [], keep_zoom=False)

    def show(self, times: Floats, values: Floats, latest: Floats, *, full: bool) -> None:
        lines = [values[:, at] for at in (self._column, self._target) if at is not None]
        lines += [np.full_like(times, bound) for bound in self._limits]
        self._plot.options = self._options(full=full)
        self._plot.data = np.array([times, *lines])
        value = float(latest[self._column])
        self._value.text = "" if math.isnan(value) else quantity(value, self._signal)

    def _options(self, *, full: bool) -> dict[str, Any]:
        return {
            "legend": {"show": False},
            "cursor": {"show": False},
            "padding": [6, 10, 0, 0],
            "scales": {
                "x": {"time": False},
                "y": {"range": self._range} if full else self._fitting,
            },
            "axes": [AXIS | {"size": 18}, AXIS | {"size": 46, "space": 22}],
            "series": [{}, *(series | {"points": {"show": False}} for series in self._series)],
        }

"""Fit a task's plant, delay and sensor offsets to what a rig recorded."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rl2mcu.trainer.identification.fit import Fit
from rl2mcu.trainer.identification.shooting import Array, Recording, cut_windows
from rl2mcu.trainer.identification.unknowns import unknowns
from rl2mcu.trainer.task import Task

LOOSEST = 0.1
"""A parameter is fixed by the data if its coordinate's deviation is below this."""
MOST_ENTANGLED = 300
"""... and is at most so many times what it would be if all the others were known."""
ROOM = 0.15
"""Training draws a fitted coordinate from at least this far to each side."""


@dataclass(frozen=True)
class Estimate:
    nominal: float
    value: float
    deviation: float
    training_range: tuple[float, float]


@dataclass(frozen=True)
class Identification:
    fitted: dict[str, Estimate]
    undetermined: dict[str, float]
    """Left at these values: the data say little of them, or only of their ratio to another."""
    measured: Array
    predicted: Array
    """Both [windows, ticks, measured signals]."""


def fit_plant(task: Task, recordings: Sequence[Recording]) -> Identification:
    windows = cut_windows(task, recordings)
    fit = Fit(task, windows, unknowns(task, windows.lead))
    length = windows.measured.shape[1]
    # Short windows forgive a poor first guess; long ones give precision.
    for ticks in (length // 4, length // 4, length // 2, length):
        fit.refine(ticks)
    fit.free = _determined(fit.information(length))
    fit.coordinates = fit.coordinates * fit.free
    for ticks in (length // 4, length // 2, length, length):
        fit.refine(ticks)

    deviations = _deviations(fit.information(length), fit.free)
    fitted, undetermined = {}, {}
    for index, unknown in enumerate(fit.unknowns):
        if not fit.free[index]:
            undetermined[unknown.name] = unknown.nominal
            continue
        at, deviation = fit.coordinates[index], deviations[index]
        room = max(ROOM, 3 * deviation)
        value, nearby, *ends = unknown.value(at + np.array([0, deviation, -room, room])).tolist()
        span = min(ends), max(ends)
        fitted[unknown.name] = Estimate(unknown.nominal, value, abs(nearby - value), span)
    return Identification(fitted, undetermined, windows.measured, fit.predicted(length))


def _determined(information: Array) -> NDArray[np.bool_]:
    """Hold the first loose parameter, again and again, until the rest are firm."""
    alone = 1 / np.sqrt(1 + np.abs(np.diag(information)))
    free = alone < LOOSEST
    while True:
        deviations = _deviations(information, free)
        loose = deviations > np.minimum(LOOSEST, MOST_ENTANGLED * alone)
        if not loose.any():
            return np.asarray(free)
        free[loose.argmax()] = False


def _deviations(information: Array, free: NDArray[np.bool_]) -> Array:
    deviations = np.zeros(len(free))
    covariance = np.linalg.inv(information[free][:, free] + np.eye(free.sum()))
    deviations[free] = np.sqrt(np.abs(np.diag(covariance)))
    return deviations

"""Running normalisation: the mean and spread of everything seen so far, column by column."""

import numpy as np
from numpy.typing import NDArray

from rl2mcu.rig import Floats
from rl2mcu.trainer.compiled import compiled


class Moments:
    def __init__(self, least_spread: Floats) -> None:
        """`least_spread` keeps a column that barely varies from being scaled up without bound."""
        self.least_spread = least_spread
        self.sums = np.zeros((3, len(least_spread)))
        """Of 1, x and x² over all rows so far."""
        self.mean = np.zeros_like(least_spread)
        self.scale = np.ones_like(least_spread)

    def add(self, rows: Floats) -> None:
        _add(rows, self.sums, self.least_spread, self.mean, self.scale)

    def assume(self, mean: Floats, scale: Floats, count: float) -> None:
        """As if `count` rows had shown this mean and scale."""
        self.mean[:], self.scale[:] = mean, scale
        centre, spread = self.mean.astype(float), 1 / self.scale.astype(float)
        self.sums[:] = count * np.array([np.ones_like(centre), centre, centre**2 + spread**2])

    def normalise(self, rows: Floats) -> Floats:
        return normalise(rows, self.mean, self.scale)


@compiled
def normalise(rows: Floats, mean: Floats, scale: Floats) -> Floats:
    normalised = np.empty(rows.shape, np.float32)
    for column in range(len(mean)):
        centre, factor = mean[column], scale[column]
        for row in range(len(rows)):
            normalised[row, column] = (rows[row, column] - centre) * factor
    return normalised


@compiled
def _add(
    rows: Floats, sums: NDArray[np.float64], least_spread: Floats, mean: Floats, scale: Floats
) -> None:
    for column in range(len(mean)):
        count, total, squares = sums[0, column] + len(rows), sums[1, column], sums[2, column]
        for row in range(len(rows)):
            value = np.float64(rows[row, column])
            total += value
            squares += value * value
        sums[0, column], sums[1, column], sums[2, column] = count, total, squares
        variance = squares / count - (total / count) ** 2
        mean[column] = total / count
        scale[column] = 1 / np.sqrt(max(variance, least_spread[column] ** 2))

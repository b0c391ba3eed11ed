"""Proved bounds on the values inside a network. Each halving of a bound wins a bit of precision."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rl2mcu.codegen.kernels.reference import Reals


@dataclass(frozen=True)
class Region:
    """Holds every vector that can occur: a box, and within it centre + spread·e for |e| ≤ 1.

    The second form, a zonotope, remembers that neurons move together, which a box forgets.
    """

    low: Reals
    high: Reals
    centre: Reals
    spread: Reals

    @classmethod
    def box(cls, low: Reals, high: Reals) -> Self:
        return cls(low, high, (low + high) / 2, np.diag((high - low) / 2))

    def affine(self, weight: Reals, bias: Reals) -> "Region":
        centre, spread = weight @ self.centre + bias, weight @ self.spread
        reach = np.abs(spread).sum(1)
        middle = weight @ (self.low + self.high) / 2 + bias
        radius = np.abs(weight) @ (self.high - self.low) / 2
        low = np.maximum(centre - reach, middle - radius)
        high = np.minimum(centre + reach, middle + radius)
        return Region(low, high, centre, spread)

    def after_low_bytes(self) -> "Region":
        """Each element, led by a byte of which nothing is known."""
        count, middle = len(self.low), 255 / 2
        places = np.arange(count)
        spread = np.insert(np.pad(self.spread, ((0, 0), (count, 0))), places, 0, axis=0)
        spread[2 * places, places] = middle
        low, high = np.insert(self.low, places, 0), np.insert(self.high, places, 255)
        return Region(low, high, np.insert(self.centre, places, middle), spread)

    def shifted_relu(self, shift: int) -> "Region":
        """max(x, 0) >> shift, which lies between the chord and its parallel through zero."""
        low, high = self.low / 2**shift, self.high / 2**shift
        above, below = np.maximum(high, 0), np.maximum(-low, 0)
        slope = above / np.maximum(above + below, 1e-9)
        gap, dropped = slope * below, 1
        centre = slope * self.centre / 2**shift + (gap - dropped) / 2
        spread = np.hstack([slope[:, None] * self.spread / 2**shift, np.diag(gap + dropped) / 2])
        return Region(np.floor(np.maximum(low, 0)), np.floor(above), centre, spread)

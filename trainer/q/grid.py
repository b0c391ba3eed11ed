"""The edges between the bins of one feature, as a task file gives them."""

from itertools import pairwise
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from rl2mcu.rig import Declared, Floats

MOST_BINS = 4096


class Bins(Declared):
    """The first and the last bin also take all that lies beyond them."""

    bins: int | None = Field(default=None, ge=1, le=MOST_BINS)
    """By default, as many as suit the number of features."""
    low: float | None = None
    high: float | None = None
    """By default, the ends of the feature's range."""
    finer: float = Field(default=1.0, ge=1, le=1000)
    """How many times narrower a bin is at `near` than at the far end."""
    near: float = 0.0
    edges: tuple[float, ...] | None = Field(default=None, max_length=MOST_BINS - 1)
    """If given, nothing else counts."""

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, written: object) -> object:
        if isinstance(written, list):
            return {"edges": written}
        return written if isinstance(written, dict) else {"bins": written}

    @model_validator(mode="after")
    def _edges_rise(self) -> Self:
        if any(above <= below for below, above in pairwise(self.edges or ())):
            raise ValueError("each edge must be above the one before")
        return self

    def between(self, lowest: float, highest: float, usual_bins: int) -> Floats:
        """The edges, for a feature with this range."""
        low = lowest if self.low is None else self.low
        high = highest if self.high is None else self.high
        if self.edges is None and low >= high:
            raise ValueError(f"low, {low:g}, must be below high, {high:g}")
        bins = self.bins or usual_bins
        given = self._spread(low, high, bins) if self.edges is None else self.edges
        edges = np.array(given, np.float32)
        if len(edges) and not lowest < edges[0] <= edges[-1] <= highest:
            raise ValueError(
                f"its edges run from {edges[0]:g} to {edges[-1]:g}, but the feature stays within "
                f"{lowest:g} and {highest:g}: check their units"
            )
        return edges

    def _spread(self, low: float, high: float, bins: int) -> Floats:
        shares = np.arange(1, bins) / bins
        if self.finer == 1:
            return (low * (1 - shares) + high * shares).astype(np.float32)
        if not low <= self.near <= high:
            raise ValueError(f"near, {self.near:g}, must lie between {low:g} and {high:g}")
        # Even steps in t give steps in sinh(t) that grow by cosh(t).
        unit = max(high - self.near, self.near - low) / np.sinh(np.arccosh(self.finer))
        first, last = np.arcsinh((np.array([low, high]) - self.near) / unit)
        return np.asarray(
            self.near + unit * np.sinh(first * (1 - shares) + last * shares), np.float32
        )

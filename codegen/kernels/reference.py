"""The integer arithmetic that every kernel reproduces bit for bit."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rl2mcu.codegen.kernels import tanh
from rl2mcu.policy import Activation

Ints = NDArray[np.int64]
Reals = NDArray[np.float64]

WEIGHT_LIMIT = 2**14 - 1
"""Weights and activations have 15 bits each, so that the sum of one of each fits 16."""
INPUT_TOP = 2**15
"""One more than 15 bits hold, so that both ends of a range such as ±4 are exact."""
RELU_TOP = 2**15 - 1
LINEAR_SHIFT = 1
"""Results keep one bit of an int32 spare, for whatever is added to them next."""


@dataclass(frozen=True)
class Entry:
    """Narrows each int32 input to a number from 0 to INPUT_TOP."""

    low: Ints
    span: Ints
    shift: Ints

    def run(self, inputs: Ints) -> Ints:
        return np.clip(inputs - self.low, 0, self.span) >> self.shift


@dataclass(frozen=True)
class Stage:
    """One dense layer. No input takes a sum outside an int32, or a ReLU past RELU_TOP."""

    weight: Ints
    """[rows, inputs], within ±WEIGHT_LIMIT"""
    bias: Ints
    shift: Ints
    """For each row. Only before tanh does it depend on the weights."""
    activation: Activation

    def sums(self, inputs: Ints) -> Ints:
        # Doubles hold these products exactly, and multiply many times faster than integers.
        products = inputs.astype(np.float64) @ self.weight.T.astype(np.float64)
        return products.astype(np.int64) + self.bias

    def activate(self, sums: Ints) -> Ints:
        shifted = sums >> self.shift
        if self.activation == "tanh":
            return tanh.lookup(shifted)
        return np.maximum(shifted, 0) if self.activation == "relu" else shifted

    def run(self, inputs: Ints) -> Ints:
        return self.activate(self.sums(inputs))


def relu_shift(inputs: int) -> int:
    """The shift that leaves about 15 bits of a sum of this many products."""
    return 14 if inputs <= 3 else 15 if inputs <= 8 else 16

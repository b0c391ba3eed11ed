"""A small dense network: forward, backward and Adam, on a chunk of samples that fits in cache.

Samples lie along the columns, so every inner loop runs over whole vectors. At these sizes that
is up to three times as fast as BLAS, which would first copy the matrices into its own layout.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rl2mcu.rig import Floats
from rl2mcu.trainer.ppo.simd import (
    WIDTH,
    add_totals,
    load,
    multiply_add,
    rectify,
    repeat,
    store,
    zero,
)
from rl2mcu.trainer.training.jit import inner

Integers = NDArray[np.int64]

CHUNK, CACHE_LINE = 256, 16
TILE_ROWS, TILE_COLUMNS = 4, 2 * WIDTH
FLOAT = np.float32


class Net(NamedTuple):
    """Arrays are padded with zeros to the widest layer and to whole tiles."""

    widths: Integers
    """Of the input, each hidden layer and the output."""
    tanh: bool
    weights: Floats
    """[layer, output, 1 + input], the bias first."""
    gradient: Floats
    """Like `weights`, summed since the last move."""
    units: Floats
    """[layer, 1 + unit, sample], a row of ones first, which the bias multiplies."""
    errors: Floats
    """[layer, unit, sample]: the loss's derivative by each unit's weighted sum."""


class AdamState(NamedTuple):
    free: Floats
    """Like `weights`: 1 where a weight may change, else 0."""
    mean: Floats
    square: Floats
    moves: Integers


def new_net(
    connections: Sequence[NDArray[np.bool_]],
    activation: str,
    gain: float,
    random: np.random.Generator,
) -> tuple[Net, AdamState]:
    """`connections` says which weights [output, input] each layer has; `gain` scales the last."""
    tanh = {"relu": False, "tanh": True}[activation]  # the loops below know no other
    widths = np.array([connections[0].shape[1], *map(len, connections)], np.int64)
    layers, rows, columns = len(connections), widths[1:].max(), widths[:-1].max()
    free = np.zeros((layers, _whole(rows, TILE_ROWS), 2 + _whole(columns, TILE_ROWS)), FLOAT)
    weights = np.zeros_like(free)
    for layer, connected in enumerate(connections):
        outputs, inputs = connected.shape
        free[layer, :outputs, 0] = 1
        free[layer, :outputs, 1 : 1 + inputs] = connected
        size = gain if layer == layers - 1 else 1 if tanh else math.sqrt(2)
        spread = size / np.sqrt(connected.sum(axis=1, keepdims=True).clip(1))
        weights[layer, :outputs, 1 : 1 + inputs] = connected * random.normal(
            0, spread, connected.shape
        )
    # The spare columns keep rows from mapping to the same cache lines.
    shape = (layers + 1, 2 + _whole(widths.max(), TILE_ROWS), CHUNK + CACHE_LINE)
    units = _aligned_zeros(shape)
    units[:, 0] = 1
    net = Net(widths, tanh, weights, np.zeros_like(free), units, _aligned_zeros(shape))
    return net, AdamState(free, np.zeros_like(free), np.zeros_like(free), np.zeros(1, np.int64))


def _whole(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _aligned_zeros(shape: tuple[int, ...]) -> Floats:
    """Starting on a cache line, so that no vector straddles two."""
    spare = np.zeros(math.prod(shape) + CACHE_LINE, FLOAT)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start + math.prod(shape)].reshape(shape)


@inner
def forward(net: Net, inputs: Floats, samples: Integers) -> None:
    """Fill `units` for up to CHUNK of the rows of `inputs`. The outputs are `units[-1, 1:]`."""
    widths, tanh, weights, _, units, _ = net
    count, last = len(samples), len(widths) - 2
    for unit in range(widths[0]):
        row = units[0, 1 + unit]
        for column in range(count):
            row[column] = inputs[np.uint64(samples[column]), unit]
    for layer in range(last + 1):
        depth, rows, sums = 1 + widths[layer], widths[layer + 1], units[layer + 1, 1:]
        _multiply(weights[layer], units[layer], sums, rows, depth, count, layer < last and not tanh)
        if layer < last and tanh:
            for unit in range(rows):
                for column in range(count):
                    sums[unit, column] = _tanh(sums[unit, column])


@inner
def backward(net: Net, count: int) -> None:
    """Add to the gradient what follows from `errors[-1]`, for the samples last run forward."""
    widths, tanh, weights, gradient, units, errors = net
    for unit in range(widths[-1]):
        for column in range(count, count + -count % TILE_COLUMNS):
            errors[-1, unit, column] = 0
    for layer in range(len(widths) - 2, -1, -1):
        inputs, outputs, above = widths[layer], widths[layer + 1], errors[layer + 1]
        _add_outer_products(above, units[layer], gradient[layer], outputs, 1 + inputs, count)
        if layer > 0:
            _multiply(weights[layer].T[1:], above, errors[layer], inputs, outputs, count, False)
            for unit in range(inputs):
                row, values = errors[layer, unit], units[layer, 1 + unit]
                for column in range(count):
                    y = values[column]
                    row[column] *= FLOAT(1) - y * y if tanh else FLOAT(1) if y > 0 else FLOAT(0)


@inner
def descend(net: Net, adam: AdamState, rate: float, max_gradient: float, decay: float) -> None:
    """One move of Adam with decoupled weight decay, which uses up the gradient."""
    layers, rows, row_size = net.weights.shape
    flat = (layers, rows * row_size)
    weights, gradient = net.weights.reshape(flat), net.gradient.reshape(flat)
    free, mean, square = adam.free.reshape(flat), adam.mean.reshape(flat), adam.square.reshape(flat)
    squared_norm = FLOAT(0)
    for layer in range(layers):
        for i in range(net.widths[layer + 1] * row_size):
            squared_norm += free[layer, i] * gradient[layer, i] ** 2
    shrink = FLOAT(min(max_gradient / (math.sqrt(squared_norm) + 1e-6), 1.0))
    adam.moves[0] += 1
    moves = float(adam.moves[0])
    step, unbias = FLOAT(rate / (1 - 0.9**moves)), FLOAT(1 / (1 - 0.999**moves))
    kept = FLOAT(1 - rate * decay)
    for layer in range(layers):
        for i in range(net.widths[layer + 1] * row_size):
            # Never quite zero, or a dead unit's averages would decay into slow subnormal numbers.
            slope = gradient[layer, i] * shrink + FLOAT(1e-15)
            m = mean[layer, i] = FLOAT(0.9) * mean[layer, i] + FLOAT(0.1) * slope
            v = square[layer, i] = FLOAT(0.999) * square[layer, i] + FLOAT(0.001) * slope * slope
            move = step * m / (np.sqrt(v * unbias) + FLOAT(1e-8))
            weights[layer, i] = kept * weights[layer, i] - free[layer, i] * move
            gradient[layer, i] = 0


@inner
def _tanh(x: np.float32) -> np.float32:
    """Within 4e-7, and unlike the library's it vectorises: Lambert's continued fraction of half
    the argument, then the doubling formula."""
    half = FLOAT(0.5) * (FLOAT(-9) if x < -9 else FLOAT(9) if x > 9 else x)
    s = half * half
    above = half * (FLOAT(135135) + s * (FLOAT(17325) + s * (FLOAT(378) + s)))
    below = FLOAT(135135) + s * (FLOAT(62370) + s * (FLOAT(3150) + s * FLOAT(28)))
    return FLOAT(2) * above * below / (above * above + below * below)


@inner
def _multiply(
    a: Floats, b: Floats, out: Floats, rows: int, depth: int, columns: int, relu: bool
) -> None:
    """out = a·b, a tile at a time, and rectified while the tile is still in registers."""
    for left in range(0, columns, TILE_COLUMNS):
        right = left + WIDTH
        for row in range(0, rows, TILE_ROWS):
            l0 = l1 = l2 = l3 = r0 = r1 = r2 = r3 = zero()
            for k in range(depth):
                x, y = load(b, k, left), load(b, k, right)
                w0, w1 = repeat(a, row, k), repeat(a, row + 1, k)
                w2, w3 = repeat(a, row + 2, k), repeat(a, row + 3, k)
                l0, r0 = multiply_add(w0, x, l0), multiply_add(w0, y, r0)
                l1, r1 = multiply_add(w1, x, l1), multiply_add(w1, y, r1)
                l2, r2 = multiply_add(w2, x, l2), multiply_add(w2, y, r2)
                l3, r3 = multiply_add(w3, x, l3), multiply_add(w3, y, r3)
            if relu:
                l0, r0 = rectify(l0), rectify(r0)
                l1, r1 = rectify(l1), rectify(r1)
                l2, r2 = rectify(l2), rectify(r2)
                l3, r3 = rectify(l3), rectify(r3)
            store(out, row, left, l0, r0)
            store(out, row + 1, left, l1, r1)
            store(out, row + 2, left, l2, r2)
            store(out, row + 3, left, l3, r3)


@inner
def _add_outer_products(
    a: Floats, b: Floats, out: Floats, rows: int, columns: int, depth: int
) -> None:
    """out += a·bᵀ, a tile at a time."""
    for row in range(0, rows, TILE_ROWS):
        for left in range(0, columns, 2):
            l0 = l1 = l2 = l3 = r0 = r1 = r2 = r3 = zero()
            for k in range(0, depth, WIDTH):
                x, y = load(b, left, k), load(b, left + 1, k)
                w0, w1 = load(a, row, k), load(a, row + 1, k)
                w2, w3 = load(a, row + 2, k), load(a, row + 3, k)
                l0, r0 = multiply_add(w0, x, l0), multiply_add(w0, y, r0)
                l1, r1 = multiply_add(w1, x, l1), multiply_add(w1, y, r1)
                l2, r2 = multiply_add(w2, x, l2), multiply_add(w2, y, r2)
                l3, r3 = multiply_add(w3, x, l3), multiply_add(w3, y, r3)
            add_totals(out, row, left, l0, r0)
            add_totals(out, row + 1, left, l1, r1)
            add_totals(out, row + 2, left, l2, r2)
            add_totals(out, row + 3, left, l3, r3)

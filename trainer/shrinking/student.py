"""Fit a small network to examples."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from rl2mcu.policy import Activation, Choice, Features, Layer, Mixing, Network, Policy
from rl2mcu.rig import Floats, Rig, bounds
from rl2mcu.trainer.ppo.network import (
    CHUNK,
    AdamState,
    Integers,
    Net,
    backward,
    descend,
    forward,
    new_net,
)
from rl2mcu.trainer.shrinking.lessons import Examples
from rl2mcu.trainer.training.jit import compiled

Array = NDArray[np.float64]

STARTS, FIRST_MOVES, MOVES = 4, 2000, 8000
"""A small network often settles badly, so it goes on from the best of several starts."""
RATE, DECAY = 0.01, 0.02
TANH_UNITS = 24
"""With so many, tanh earns its table: it fits better, and needs fewer bits than a ReLU."""
KNEE = 0.1
"""Of a command's deviation. A larger error counts by its size and not by its square, so that the
states at which the teacher jumps do not spoil the fit in all the others."""
SPARED_ERROR, PROBES = 0.04, 4000
"""The share by which leaving features out may raise the error, on so many examples."""
RARE, HEADROOM = 0.001, 0.25
"""Fixed point is fastest on narrow ranges. A feature is clipped where this share of the examples
lie beyond, plus so many deviations."""
LEAST_VARIANCE = 0.1
"""Of any mix of features, after each is scaled to 1. Less would call for weights that cancel."""
GENTLE = 0.9
"""Of each output's range, that a gentle student uses."""
_BENDS: dict[str, Callable[[Array], Array]] = {"relu": lambda x: x.clip(0), "tanh": np.tanh}


@dataclass(frozen=True)
class Form:
    """All of a policy but its actor."""

    rig: Rig
    features: Features
    head: Mixing | Choice
    is_free: bool = False
    """Whether a student may leave features out, and clip them to what it has seen of them."""

    def widths(self, hidden: tuple[int, ...]) -> tuple[int, ...]:
        head = self.head
        actions = len(head.commands) if isinstance(head, Choice) else head.matrix.shape[1]
        return len(self.features.names), *hidden, actions

    def weights(self, hidden: tuple[int, ...]) -> int:
        return sum(inputs * rows for inputs, rows in pairwise(self.widths(hidden)))


class Student:
    """Inside, features are whitened and commands have a deviation of 1."""

    def __init__(
        self, form: Form, hidden: tuple[int, ...], examples: Examples, random: np.random.Generator
    ) -> None:
        self._form, self._hidden, self._examples, self._random = form, hidden, examples, random
        self._activation: Activation = "tanh" if sum(hidden) >= TANH_UNITS else "relu"
        self._centre = examples.commands.mean(axis=0)
        self._unit = _deviation(examples.commands, *bounds(form.rig.outputs))
        self._begin(np.arange(len(form.features.names)))
        if form.is_free and len(needed := self._needed()) < len(self._kept):
            self._begin(needed)

    def _begin(self, kept: Integers) -> None:
        """Afresh, on these of the features."""
        form, seen = self._form, self._examples.seen[:, kept]
        self._kept, self._low, self._high = kept, form.features.low[kept], form.features.high[kept]
        self._mean = seen.mean(axis=0, dtype=float).astype(np.float32)
        self._scale = np.reciprocal(_deviation(seen, self._low, self._high))
        if form.is_free:
            least, most = np.quantile(seen, [RARE, 1 - RARE], axis=0).astype(np.float32)
            room = HEADROOM / self._scale
            self._low, self._high = np.clip([least - room, most + room], self._low, self._high)
        scaled = (seen - self._mean) * self._scale
        variances, axes = np.linalg.eigh(scaled.T @ scaled / len(scaled))
        self._whitening = (axes / np.sqrt(variances.clip(LEAST_VARIANCE))) @ axes.T

        outputs = len(form.head.commands if isinstance(form.head, Choice) else form.rig.outputs)
        widths = len(kept), *self._hidden, outputs
        connections = [np.ones((rows, inputs), bool) for inputs, rows in pairwise(widths)]
        starts, lesson = STARTS if self._hidden else 1, self._lesson()
        nets = [new_net(connections, self._activation, 0.3, self._random) for _ in range(starts)]
        errors = [_fit(net, adam, *lesson, FIRST_MOVES, self._random) for net, adam in nets]
        self._net = nets[int(np.argmin(errors))]

    def _needed(self) -> Integers:
        """The features that are left once those go that the others can stand in for."""
        inputs, targets, limits = self._lesson()
        rows = self._random.integers(len(inputs), size=PROBES)
        inputs, targets = inputs[rows], targets[rows]
        scaled, matrices = inputs @ np.linalg.inv(self._whitening), self._matrices()
        products = scaled.T @ scaled + 1e-3 * np.eye(len(self._kept))

        def error(kept: list[int]) -> float:
            units = scaled[:, kept] @ np.linalg.solve(products[np.ix_(kept, kept)], products[kept])
            for index, matrix in enumerate(matrices):
                units = (_BENDS[self._activation](units) if index else units) @ matrix[
                    :, 1:
                ].T + matrix[:, 0]
            if len(limits):
                return float(abs(units.clip(*limits) - targets).mean())
            return float(abs(softmax(units, axis=1) - targets).mean())

        kept = [*range(len(self._kept))]
        allowed = (1 + SPARED_ERROR) * error(kept)
        for feature in sorted(kept, key=lambda x: error([each for each in kept if each != x])):
            if (fewer := [each for each in kept if each != feature]) and error(fewer) <= allowed:
                kept = fewer
        return np.array(kept)

    def _matrices(self) -> list[Array]:
        """Of each layer, with its bias first. The first takes features that are only scaled."""
        net = self._net[0]
        matrices = [
            net.weights[layer, :rows, : 1 + inputs].astype(float)
            for layer, (inputs, rows) in enumerate(pairwise(net.widths))
        ]
        matrices[0][:, 1:] = matrices[0][:, 1:] @ self._whitening
        return matrices

    def learn(self) -> Policy:
        """From all the examples that there are by now."""
        _fit(*self._net, *self._lesson(), MOVES, self._random)
        form, matrices = self._form, self._matrices()
        if isinstance(form.head, Mixing):
            commands = self._unit[:, None] * matrices[-1]
            commands[:, 0] += self._centre - form.head.offset
            matrices[-1] = np.linalg.pinv(form.head.matrix) @ commands
        *hidden, last = (
            Layer(x[:, 1:].astype(np.float32), x[:, 0].astype(np.float32), self._activation)
            for x in matrices
        )
        network = Network(self._mean, self._scale, (*hidden, replace(last, activation="linear")))
        features = replace(_only(form.features, self._kept), low=self._low, high=self._high)
        return Policy(form.rig, features, network, form.head)

    def _lesson(self) -> tuple[Floats, Floats, Floats]:
        """Inputs, targets, and the outputs' limits, of which a choice has none."""
        seen, commands, head = self._examples.seen, self._examples.commands, self._form.head
        clipped = seen[:, self._kept].clip(self._low, self._high)
        inputs = (clipped - self._mean) * self._scale @ self._whitening
        if isinstance(head, Choice):
            gain = np.ones(len(seen)) if head.gain is None else abs(seen @ head.gain)
            offered = (gain[:, None, None] * head.commands).clip(*bounds(self._form.rig.outputs))
            chosen = abs((offered - commands[:, None]) / self._unit).sum(axis=2).argmin(axis=1)
            targets, limits = np.eye(len(head.commands))[chosen], np.zeros((0, 0))
        else:
            targets, limits = (
                (x - self._centre) / self._unit for x in (commands, bounds(self._form.rig.outputs))
            )
        a, b, c = (np.ascontiguousarray(x, np.float32) for x in (inputs, targets, limits))
        return a, b, c


def gentle(policy: Policy) -> Policy:
    """It nears the outputs' limits smoothly. An actor that was trained with noise stayed short of
    them on average, and may do worse when it runs without that noise."""
    network, head, (low, high) = policy.actor, policy.head, bounds(policy.rig.outputs)
    assert isinstance(network, Network)
    assert isinstance(head, Mixing)
    (*hidden, last), half, middle = network.layers, (high - low) / 2, (low + high) / 2
    weight = head.matrix @ last.weight / half[:, None]
    bias = (head.matrix @ last.bias + head.offset - middle) / half
    network = replace(network, layers=(*hidden, Layer(weight, bias, "tanh")))
    return replace(policy, actor=network, head=Mixing(np.diag(GENTLE * half), middle))


def _only(features: Features, kept: Integers) -> Features:
    terms = features.terms and replace(features.terms, seen=features.terms.seen[kept])
    names = tuple(features.names[index] for index in kept)
    return replace(features, names=names, c=features.c[kept], d=features.d[kept], terms=terms)


def _deviation(rows: Floats, low: Floats, high: Floats) -> Floats:
    """What never moved is scaled by its range, and so counts for nothing."""
    deviation = rows.std(axis=0, dtype=float)
    return np.where(deviation > 1e-5 * (high - low), deviation, high - low).astype(np.float32)


@compiled
def _fit(
    net: Net,
    adam: AdamState,
    inputs: Floats,
    targets: Floats,
    limits: Floats,
    moves: int,
    random: np.random.Generator,
) -> float:
    """Adam, at a rate that falls to 0. Returns the mean size of the errors in its last quarter."""
    outputs, errors, total = net.units[-1, 1:], net.errors[-1], 0.0
    order, width = (
        (random.random(64 * CHUNK + 4 * len(inputs)) * len(inputs)).astype(np.int64),
        targets.shape[1],
    )
    for move in range(moves):
        first = int(random.random() * (len(order) - CHUNK))
        samples = order[first : first + CHUNK]
        forward(net, inputs, samples)
        for column in range(CHUNK):
            target = targets[samples[column]]
            if len(limits):
                for row in range(width):
                    y, low, high = outputs[row, column], limits[0, row], limits[1, row]
                    clipped_alike = min(y, target[row]) >= high or max(y, target[row]) <= low
                    errors[row, column] = (
                        0 if clipped_alike else min(max((y - target[row]) / KNEE, -1), 1)
                    )
            else:  # cross-entropy
                best, powers = outputs[0, column], np.float32(0)
                for row in range(1, width):
                    best = max(best, outputs[row, column])
                for row in range(width):
                    errors[row, column] = np.exp(max(outputs[row, column] - best, np.float32(-30)))
                    powers += errors[row, column]
                for row in range(width):
                    errors[row, column] = errors[row, column] / powers - target[row]
        if 4 * move >= 3 * moves:
            total += np.abs(errors[:width, :CHUNK]).sum()
        backward(net, CHUNK)
        descend(net, adam, RATE * (1 - move / moves), np.inf, DECAY)
    return total

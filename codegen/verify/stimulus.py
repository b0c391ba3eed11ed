"""Inputs on which to compare an export with its source, and what the source does on them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rl2mcu.codegen.fixed.features import lower_features
from rl2mcu.codegen.ir.actor import Actor
from rl2mcu.codegen.ir.graph import Array, Choose, Graph, Ints, Lookup, Op
from rl2mcu.codegen.ir.ranges import DEFAULT_TOLERANCE, SPARE_BITS, Box
from rl2mcu.codegen.verify.bends import from_bends, walk
from rl2mcu.codegen.verify.terms import clear_of_jumps, linearised
from rl2mcu.controller import Controller
from rl2mcu.errors import InputError
from rl2mcu.policy import Features
from rl2mcu.rig import Floats, Rig, Signal, bounds

SEQUENCE_TICKS, LONGEST_TICKS = 96, 60_000
_TIME_SCALES = 20
# A stimulus is as large as this many multiply-adds allow, within these numbers of inputs.
_WORK, _FEWEST, _MOST = 3e8, 768, 18_432
_FLOAT32 = 2.0**-24
"""The share of a number by which the source may round it, in each operation and tick."""
_HELD_INPUTS, _BALANCED_RUNS = 16, 4
_SLOW = LONGEST_TICKS // _TIME_SCALES
"""A memory of so many ticks is as good as an integrator."""
_OFF_BALANCE = 2e-6
"""Of an input's size: some counts. The state stays small, and the source's own rounding with it."""
_SETTLED = 1e-8
"""A state that moves by less than this share of itself in a tick has settled."""
_TIME_CONSTANTS_TO_SETTLE = 15


@dataclass(frozen=True)
class Stimulus:
    """Inputs that the source and the C are both run on."""

    actor: Actor
    inputs: Floats
    """[ticks, runs, inputs]"""

    @cached_property
    def expected(self) -> Floats:
        outputs = play(self.actor.source, self.inputs)
        if not np.isfinite(outputs).all():
            raise InputError(
                f"{self.actor.origin} gives NaN or infinity for inputs within the range: "
                "give the inputs' true ranges with --calibrate"
            )
        return outputs

    @cached_property
    def applied(self) -> Ints | None:
        """For filters that see past commands: the source's, so that errors cannot feed back."""
        features, rig = self.actor.features, self.actor.rig
        if features and rig and features.feeds_back:
            return to_fixed(self.expected, rig.outputs)
        return None

    @cached_property
    def seen(self) -> dict[Op, Array]:
        """Every vector of the graph, [ticks·runs, width]."""
        values = self.actor.graph.run(self._graph_inputs())
        return {op: np.nan_to_num(v.reshape(-1, op.width)) for op, v in values.items()}

    @cached_property
    def margins(self) -> dict[Op, Array]:
        """How near to a tie of scores, or to the edge of a cell, either action is right."""
        margins: dict[Op, Array] = {}
        for op in _decisions(self.actor):
            x = self.seen[op.source]
            if isinstance(op, Lookup):
                margins[op] = _FLOAT32 * max(16, len(self.inputs) / 4) * np.abs(x).max(axis=0)
            else:
                usual = DEFAULT_TOLERANCE * np.median(np.ptp(x, axis=1))
                margins[op] = np.maximum(usual, 16 * _FLOAT32 * np.median(np.abs(x)) + 1e-30)
        return margins

    @cached_property
    def decisive(self) -> Array:
        """[ticks, runs]: 0 at a near-tie or where a feature jumps, and 1 elsewhere."""
        clear, features, rig = np.ones(self.inputs.shape[:2]), self.actor.features, self.actor.rig
        if features and rig:
            clear = clear_of_jumps(features, rig, self.inputs, self.expected)
        if self.margins:
            clear *= decisive(self.seen, self.margins).reshape(clear.shape)
        return clear

    def errors(self, outputs: Floats) -> Array:
        """The largest error in each output."""
        gaps = np.nan_to_num(np.abs(outputs.astype(np.float64) - self.expected), nan=np.inf)
        return np.asarray(np.where(self.decisive[..., None], gaps, 0).max(axis=(0, 1)))

    def _graph_inputs(self) -> Array:
        if not (self.actor.features and (rig := self.actor.rig)):
            return self.inputs.astype(np.float64)
        block = lower_features(self.actor.features, rig)
        drifts_over_edges = self.actor.discrete and _is_slow(self.actor.features).any()
        ticks = to_fixed(self.inputs, rig.inputs, SPARE_BITS if drifts_over_edges else 0)
        return block.format.real(block.followed(ticks, to_fixed(self.expected, rig.outputs)))


def decisive(values: Mapping[Op, Array], margins: Mapping[Op, Array]) -> Array:
    """For each row of a graph's values: 0 within a margin, and 1 elsewhere."""
    clear = np.ones(len(next(iter(values.values()))))
    for op, margin in margins.items():
        if isinstance(op, Lookup):
            for edges, x, near in zip(op.edges, values[op.source].T, margin, strict=True):
                clear *= np.searchsorted(edges, x - near) == np.searchsorted(edges, x + near)
        else:
            scores = np.sort(values[op.source])
            clear *= (scores[:, -1:] - scores[:, :-1] > margin).all(axis=1)
    return clear


def _decisions(actor: Actor) -> list[Op]:
    """A table's best action is exact, so there it is the cell that decides."""
    choices = (op for op in actor.graph.ops if isinstance(op, Choose))
    return [op.source if isinstance(op.source, Lookup) else op for op in choices]


def has_memory(actor: Actor) -> bool:
    return bool(actor.graph.state or (actor.features and actor.features.states))


def play(controller: Controller, inputs: Floats) -> Floats:
    """[ticks, runs, inputs] to [ticks, runs, outputs], from a fresh start."""
    controller.reset(inputs.shape[1])
    return np.array([controller.step(tick) for tick in inputs], np.float32)


def from_float(values: ArrayLike, bits: ArrayLike) -> Ints:
    """As in C: value·2**bits, cut toward zero and held within an int32. NaN becomes 0."""
    with np.errstate(invalid="ignore", over="ignore"):
        scaled = np.asarray(values, np.float32).astype(np.float64) * 2.0 ** np.asarray(bits)
    return np.asarray(np.clip(np.nan_to_num(scaled), -(2**31), 2**31 - 1), np.int64)


def to_float(values: ArrayLike, bits: ArrayLike) -> Floats:
    """As in C: value / 2**bits, which is exact for values within ±2**24."""
    return np.asarray(np.asarray(values) / 2.0 ** np.asarray(bits), np.float32)


def to_fixed(values: Floats, signals: tuple[Signal, ...], carried: int = 0) -> Ints:
    """So many bits more are `carried` from tick to tick, along the first axis."""
    fine = from_float(values, [signal.fraction_bits + carried for signal in signals])
    return np.asarray(np.diff(fine.cumsum(axis=0) >> carried, axis=0, prepend=0))


def to_real(values: Ints, signals: tuple[Signal, ...]) -> Floats:
    return to_float(values, [signal.fraction_bits for signal in signals])


def draw_stimulus(actor: Actor, box: Box, seed: int, share: float = 1.0) -> Stimulus:
    """Corners, the whole box, and the small values near zero where controllers spend their time."""
    count = int(max(_FEWEST, share * min(_WORK / (actor.graph.weights + 1), _MOST)))
    ticks = SEQUENCE_TICKS if has_memory(actor) else 1
    rng = np.random.default_rng(seed)
    points = _points(rng, box, ticks, count // ticks)
    # Each run jumps at its own rate and glides at its own pace, so some hold still throughout.
    jump_rate, pace = 10 ** rng.uniform([[[-2.5]], [[-2.0]]], 0.7, (2, count // ticks, 1))
    goal = points[0]
    for tick in range(1, ticks):
        goal = np.where(rng.random(goal.shape) < jump_rate, points[tick], goal)
        points[tick] = points[tick - 1] + np.minimum(pace, 1) * (goal - points[tick - 1])
    return Stimulus(actor, points.astype(np.float32))


def long_stimulus(actor: Actor, box: Box) -> Stimulus | None:
    """Held and stepped inputs, for as long as its memory needs, if `draw_stimulus` is too short."""
    ticks = int(_TIME_SCALES * _time_scale(actor, box, _longest(actor) // _TIME_SCALES))
    if ticks <= SEQUENCE_TICKS:
        return None
    rng, steps = np.random.default_rng(2), 2 * _TIME_SCALES
    # A recurrent source may take its runs one by one, and a discrete actor keeps all its vectors.
    runs = 8 if actor.graph.state or actor.discrete else 32
    points = _points(rng, box, steps, runs)
    jump_rate = np.linspace(0, 1, runs)[:, None] ** 2
    for step in range(1, steps):
        points[step] = np.where(rng.random(points.shape[1:]) < jump_rate, *points[[step, step - 1]])
    return Stimulus(actor, points.astype(np.float32)[np.arange(ticks) * steps // ticks])


def balanced_stimulus(actor: Actor, box: Box) -> Stimulus | None:
    """For a slow memory: inputs that hardly move it, held while its rounding adds up."""
    features, graph = actor.features, actor.graph

    def vectors(points: Array) -> list[Array]:
        """The last is how far the first tick moves the memory."""
        if features:
            return [_first_move(features, points)[:, _is_slow(features)]]
        values = graph.evaluate(points)
        return [*from_bends(values), values[graph.results[-1]]]

    if not (_is_slow(features).any() if features else graph.state):
        return None
    rng = np.random.default_rng(3)
    trail = walk(vectors, _points(rng, box, 1, 128)[0, 2::4], box.low, box.high)
    held = trail[np.argsort(np.abs(vectors(trail)[-1]).sum(axis=1))[:_BALANCED_RUNS]]
    held += _OFF_BALANCE * np.maximum(-box.low, box.high) * rng.normal(size=held.shape)
    held = held.clip(box.low, box.high)
    if not features and _of_a_state(graph, held, _SLOW) < _SLOW:
        return None
    return Stimulus(actor, np.tile(held.astype(np.float32), (_longest(actor), 1, 1)))


def recorded_stimulus(actor: Actor, rows: Floats) -> Stimulus:
    """An actor with memory gets every row in its order, in runs of at most LONGEST_TICKS."""
    rows = np.asarray(rows, np.float32)
    if not has_memory(actor):
        return Stimulus(actor, rows[None, :: 1 + len(rows) // _MOST])
    ticks = min(len(rows), LONGEST_TICKS)
    whole = np.pad(rows, [(0, -len(rows) % ticks), (0, 0)], "edge")
    return Stimulus(actor, whole.reshape(-1, ticks, actor.inputs).swapaxes(0, 1))


def spread_stimulus(actor: Actor, box: Box) -> Stimulus:
    spread = np.random.default_rng(0).uniform(box.low, box.high, (256, actor.inputs))
    return recorded_stimulus(actor, spread.astype(np.float32))


def _longest(actor: Actor) -> int:
    """Features with terms carry their rounding on, so there is less of it to wait for."""
    return LONGEST_TICKS // (4 if actor.features and actor.features.terms else 1)


def _points(rng: np.random.Generator, box: Box, ticks: int, runs: int) -> Array:
    where = rng.random((ticks, runs, len(box.low)))
    where[:, 0::4] = where[:, 0::4].round()
    points = box.low + where * (box.high - box.low)
    rest = np.where((box.low <= 0) & (box.high >= 0), 0, (box.low + box.high) / 2)
    shrink = np.ones(points.shape[1:])
    shrink[2::4] = 10 ** rng.uniform(-2.5, 0, (len(shrink[2::4]), 1))
    shrink[3::4] = 10 ** rng.uniform(-2, 0, shrink[3::4].shape)
    return np.asarray(rest + (points - rest) * shrink)


def _time_scale(actor: Actor, box: Box, most: int) -> float:
    """The slowest time constant of its memory, up to `most`. It is 0 without memory."""
    if actor.features and actor.rig:
        return min(_of_filters(actor.features, actor.rig), most)
    where = np.random.default_rng(0).random((_HELD_INPUTS, len(box.low)))
    where[::2] = where[::2].round()
    return _of_a_state(actor.graph, box.low + where * (box.high - box.low), most)


def _first_move(features: Features, inputs: Array) -> Array:
    """[rows, states], with the outputs at 0."""
    none = np.zeros(len(inputs))
    start = [
        none + s for s in features.sums(features.starting, *[none] * features.states, *inputs.T)
    ]
    moved = features.sums(features.advancing, *start, *inputs.T, *[none] * len(features.feedback.T))
    return np.column_stack([after - before for after, before in zip(moved, start, strict=True)])


def _is_slow(features: Features) -> NDArray[np.bool_]:
    """The states that hardly decay, each judged together with those that it is in a loop with."""
    a = linearised(features)[:, : features.states]
    reaches = np.linalg.matrix_power((a != 0) | np.eye(len(a), dtype=bool), len(a))
    slow = np.zeros(len(a), bool)
    for members in np.unique(reaches & reaches.T, axis=0):
        slow[members] = np.abs(np.linalg.eigvals(a[members][:, members])).max() >= 1 - 1 / _SLOW
    return slow


def _of_filters(features: Features, rig: Rig) -> float:
    """An integrator has no time constant, so it counts as long as it takes from end to end."""
    rows, spans = linearised(features), features.state_high.astype(np.float64) - features.state_low
    leak = 1 - np.abs(np.linalg.eigvals(rows[:, : features.states]))
    integrates = _is_slow(features) & (rows.diagonal() >= 1)
    np.fill_diagonal(rows, 0)
    drive = np.abs(rows) @ np.r_[spans, np.ptp(bounds(rig.inputs + rig.outputs), axis=0)]
    crossing = (spans / np.where(drive > 0, drive, np.inf))[integrates]
    return float(np.r_[0, 1 / leak[leak > 0], crossing].max())


def _of_a_state(graph: Graph, held: Array, most: int) -> float:
    if not graph.next_state:
        return 0
    state = np.zeros((1, graph.next_state.width))
    for tick in range(most * _TIME_CONSTANTS_TO_SETTLE):
        before, state = state, graph.evaluate(held, state if tick else None)[graph.next_state]
        if not (np.abs(state - before) > _SETTLED * np.abs(state).max(axis=0)).any():
            return tick / _TIME_CONSTANTS_TO_SETTLE
        if tick >= most:  # waiting longer would cost more than the longest stimulus does
            break
    return most

"""Levenberg and Marquardt's method over the parameters and every window's start state.

A plant that balances is unstable, so a whole log cannot be simulated from its commands. Windows
can. The start of one touches no other, so the starts are eliminated window by window, which keeps
a step's cost in proportion to the log.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rl2mcu.rig import Floats
from rl2mcu.trainer.identification.shooting import Predictor
from rl2mcu.trainer.identification.unknowns import Unknown
from rl2mcu.trainer.identification.windows import SHORTEST_WINDOW, Array, Windows, short_way

PARAMETER_NUDGE, STATE_NUDGE = 0.02, 3e-3
MOST_STEPS = 15
BOLD, PLAIN_GAIN = 1e-6, 1.0
"""A hidden state may be far larger than its guess. So a start also tries a step with this share of
the pull towards where it is, and takes that if it halves the cost and saves so much more."""
MISFIT = 0.05
"""The share of a window's own motion that it may miss by, and still count in full."""
WHITE = 0.65
"""The share of the squared errors that must be new in each tick, for them to be taken for noise."""
FINEST_NOISE = 1e-5
"""Of the range of a signal with no resolution: finer, and rounding would pass for information."""
FAR_OFF = 1e4
"""In deviations: what a prediction that blew up counts as."""
FEWEST_SAMPLES = 4
"""That a window's errors count as, however smooth they are."""


class Evidence(NamedTuple):
    """The normal equations of each window, with its start unknown."""

    information: Array
    """[windows, unknowns, unknowns]"""
    gradient: Array
    """[windows, unknowns]"""


class Fit:
    def __init__(
        self,
        predict: Predictor,
        windows: Windows,
        at: Mapping[Unknown, float],
        ticks: int | None = None,
    ) -> None:
        """It finds the starts at once. Only the first `ticks` of each window are fitted."""
        self._predict, self.windows, self.unknowns = predict, windows, [*at]
        self._ends = np.sort([u.coordinate(u.ends) for u in at]).reshape(-1, 2).T
        self.coordinates = np.array([*at.values()], float).clip(*self._ends)
        signals = predict.signals
        self.finest = np.array(
            [s.resolution / 4 or FINEST_NOISE * (s.high - s.low) for s in signals]
        )
        whole = ticks or windows.ticks
        self.ticks = min(max(whole // 8, SHORTEST_WINDOW), whole)
        steps = short_way(signals, np.diff(windows.measured[:whole], axis=0))
        self.noise: Array = np.maximum(rms(steps), self.finest)
        self._weights = np.ones(len(windows)) / self.noise[:, None]
        self._trust = np.ones(len(windows))

        guesses = predict.guesses(windows, self._values(self.coordinates[None]))
        costs = self._weighed(self._misses(self.coordinates[None], guesses)) ** 2
        self.starts: Array = guesses[range(len(windows)), costs.sum(axis=1).argmin(axis=1)]
        while self.ticks < whole:  # short windows forgive a poor guess
            self.settle()
            self.ticks = min(3 * self.ticks, whole)
        self.settle()
        self.reweigh()

    @property
    def at(self) -> dict[Unknown, float]:
        return dict(zip(self.unknowns, self.coordinates.tolist(), strict=True))

    def errors(self, ticks: int | None = None) -> Floats:
        """Measured less predicted, [ticks, measured signals, windows]."""
        return self._misses(self.coordinates[None], self.starts[:, None], ticks)[..., 0]

    def cost(self) -> float:
        """With a weak prior, which keeps what the data say nothing of at the task's value."""
        return float(self._costs().sum() + self.coordinates @ self.coordinates)

    def settle(self) -> None:
        """Fit the starts alone."""
        costs, damping = self._costs(), np.full(len(self.windows), 1e-5)
        for _ in range(MOST_STEPS):
            before, columns, scale = self.starts, self._columns(0), self._state_scale
            usual, bold = (self._eliminated(columns, damping, pull)[1] for pull in (1, BOLD))
            self.starts = leapt = before + bold[..., 0] * scale
            after_leap, self.starts = self._costs(), before + usual[..., 0] * scale
            lowered = self._costs()
            leaps = after_leap < lowered / 2 - PLAIN_GAIN
            self.starts = np.where(leaps[:, None], leapt, self.starts)
            is_lower = (lowered := np.where(leaps, after_leap, lowered)) < costs
            is_going = np.where(is_lower, lowered < 0.9 * costs, lowered > 1.1 * costs + 1)
            self.starts = np.where(is_lower[:, None], self.starts, before)
            costs, damping = np.minimum(lowered, costs), damping * np.where(is_lower, 0.1, 100)
            if not np.any(is_going & (damping < 100)):
                break

    def refine(self, steps: int = MOST_STEPS) -> None:
        damping, cost = 1e-5, self.cost()
        for _ in range(steps):
            columns, before = self._columns(len(self.unknowns)), (self.coordinates, self.starts)
            while damping < 1e3:
                self._step(columns, damping)
                if (lowered := self.cost()) >= cost:
                    self.settle()  # a step that is right may still throw an unstable window far
                    lowered = self.cost()
                if lowered < cost:
                    break
                (self.coordinates, self.starts), damping = before, max(30 * damping, 1e-3)
            if not lowered < cost * (1 - 1e-3):
                break
            cost, damping = lowered, damping / 10

    def reweigh(self) -> None:
        """A signal counts by its errors' size and by how many of them are independent. A window
        that fits far worse than most, as when a hand touched the rig, counts less."""
        errors, measured = self.errors(), self.windows.measured[: self.ticks]
        by_window = rms(errors, axis=0)
        self.noise = np.maximum(np.quantile(by_window, 0.75, axis=1), self.finest)
        # Where the rig mostly rests, the few windows that move fit worst and yet tell the most.
        motion = rms(short_way(self._predict.signals, measured - measured[0]), axis=0)
        usual = self.noise[:, None] + MISFIT * motion
        self._trust = 1 / np.maximum(1, (by_window / usual).max(axis=0) / 2) ** 2
        rough = np.maximum(rms(np.diff(errors, axis=0), axis=0), 4 * self.finest[:, None])
        rattle = (rough / np.quantile(rough, 0.25, axis=1)[:, None]).max(axis=0)
        self._trust /= np.maximum(1, rattle / 2) ** 2
        trusted = errors * self._trust
        size = self.size = np.maximum(rms(trusted), self.finest)
        self.errors_rms = rms(errors)
        self.missed = float(np.mean(size / np.maximum(rms(motion[None]), size)))
        unlike = np.minimum((rms(np.diff(trusted, axis=0)) / size) ** 2 / 2, 1)
        self.leaves_only_noise = bool(unlike.min() >= WHITE)
        self.misfit = size**2 * (1.05 - unlike)
        independent = np.clip(unlike / (2 - unlike), min(FEWEST_SAMPLES / self.ticks, 1), 1)
        self._weights = (np.sqrt(independent) / size)[:, None] * self._trust

    def evidence(self) -> Evidence:
        reduced = self._eliminated(self._columns(len(self.unknowns)), 0)[0]
        return Evidence(reduced[:, 1:, 1:], reduced[:, 1:, 0])

    def promise(self, index: int, coordinates: Array) -> Array:
        """For each far value of one coordinate, the share of the cost that going there may save."""
        tried = np.tile(self.coordinates, (len(coordinates), 1))
        tried[:, index] = coordinates
        columns = self._columns(count := len(self.unknowns))
        starts = np.repeat(self.starts[:, None], len(tried), axis=1)
        changes = columns[..., :1] - self._weighed(self._misses(tried, starts))
        both = np.concatenate([changes, columns], axis=2)
        products = self._eliminated(both, 0)[0].sum(axis=0)
        near = np.delete(np.arange(len(products))[-count:], index)
        following = np.linalg.solve(products[near][:, near] + np.eye(len(near)), products[near])
        left = (products - products[:, near] @ following)[:-count, :-count]
        saved = np.maximum(left[-1, :-1], 0) ** 2 / np.maximum(np.diag(left)[:-1], 1e-12)
        return np.asarray(saved / max(left[-1, -1], 1e-12))

    def horizon(self, ticks: int, growth: float) -> int:
        """The longest run, up to `ticks`, in whose second half an error grows by `growth`."""
        count = self.starts.shape[1]
        nudges = np.vstack([np.zeros(count), np.diag(STATE_NUDGE / 10 * self._state_scale)])
        values = self._values(self.coordinates[None])
        runs = self._predict(self.windows, values, self.starts[:, None] + nudges, ticks)
        apart = short_way(self._predict.signals, runs[..., 1:] - runs[..., :1]).astype(float)
        sizes = np.nan_to_num(rms(apart / self.noise[:, None, None], axis=(1, 3)), nan=1e30)
        sizes = np.maximum.accumulate(sizes) + 1e-30
        growths = np.quantile(sizes / sizes[np.arange(ticks) // 2], 0.75, axis=1)
        is_lost = np.maximum.accumulate(growths) > 5 * growth  # a fallen rig grows no further
        return 1 + int(np.flatnonzero((growths <= growth) & ~is_lost).max(initial=0))

    @property
    def _state_scale(self) -> Array:
        return np.asarray(np.maximum(np.quantile(np.abs(self.starts), 0.9, axis=0), 0.03))

    def _values(self, coordinates: Array) -> dict[str, Array]:
        return {u.name: u.value(x) for u, x in zip(self.unknowns, coordinates.T, strict=True)}

    def _misses(self, coordinates: Array, starts: Array, ticks: int | None = None) -> Floats:
        """[ticks, measured signals, windows, variants]; NaN only where nothing was measured."""
        measured = self.windows.measured[: ticks or self.ticks, ..., None]
        predicted = self._predict(self.windows, self._values(coordinates), starts, len(measured))
        predicted[~(np.abs(predicted) < 1e15)] = 1e15
        return short_way(self._predict.signals, measured - predicted)

    def _weighed(self, misses: Floats) -> Array:
        """[windows, ticks × signals, variants]"""
        weighed = np.multiply(
            misses.transpose(2, 0, 1, 3), self._weights.T[:, None, :, None], order="C"
        )
        weighed[np.isnan(self.windows.measured[: self.ticks, 0].T)] = 0
        weighed.clip(-FAR_OFF, FAR_OFF, out=weighed)
        return np.asarray(weighed.reshape(len(weighed), -1, misses.shape[3]))

    def _costs(self) -> Array:
        return np.asarray(np.sum(self._weighed(self.errors()[..., None]) ** 2, axis=(1, 2)))

    def _columns(self, count: int) -> Array:
        """The errors, and the predictions' slopes by `count` unknowns and by the starts."""
        states = self.starts.shape[1]
        nudges = np.diag([*[PARAMETER_NUDGE] * count, *[STATE_NUDGE] * states])
        moves = np.vstack([np.zeros(count + states), nudges, -nudges])
        coordinates = np.tile(self.coordinates, (len(moves), 1))
        coordinates[:, :count] += moves[:, :count]
        coordinates = coordinates.clip(*self._ends)  # one-sided at a bound
        moves[:, :count] = (coordinates - self.coordinates)[:, :count]
        starts = self.starts[:, None] + moves[:, count:] * self._state_scale
        misses = self._misses(coordinates, starts)
        kept, below = np.split(misses, [1 + len(nudges)], axis=3)
        kept[..., 1:] = short_way(self._predict.signals, below - kept[..., 1:])
        spans = np.diag(np.subtract(*np.split(moves[1:], 2)))
        return np.asarray(self._weighed(kept) / np.append(1, spans))

    def _eliminated(
        self, columns: Array, damping: Array | float, pull: float = 1
    ) -> tuple[Array, Array]:
        """The products of the columns that are not the starts', and how the starts follow those."""
        products, count = columns.transpose(0, 2, 1) @ columns, self.starts.shape[1]
        shared, own = slice(-count), slice(-count, None)
        states = products[:, own, own]
        # The pull on a start shrinks with its window's weight, or a poor one could never mend.
        held = pull * self._trust[:, None, None] ** 2
        held = held + states * (np.reshape(damping, (-1, 1, 1)) + 1e-12)
        following = np.linalg.solve(states + np.eye(count) * held, products[:, own, shared])
        return products[:, shared, shared] - products[:, shared, own] @ following, following

    def _step(self, columns: Array, damping: float) -> None:
        reduced, following = self._eliminated(columns, damping / 100)
        total = reduced.sum(axis=0)
        matrix = total[1:, 1:] + np.eye(len(total) - 1) * (1 + damping * total[1:, 1:])
        descent = total[1:, 0] - self.coordinates
        free: NDArray[np.bool_] = np.ones(len(descent), bool)
        move = np.zeros(len(descent))
        while True:
            rest = descent - matrix[:, ~free] @ move[~free]
            move[free] = np.linalg.solve(matrix[free][:, free], rest[free])
            reached = (self.coordinates + move).clip(*self._ends)
            # The others must not count on more of a move than its bound allows.
            if not (stopped := free & (reached != self.coordinates + move)).any():
                break
            move, free = reached - self.coordinates, free & ~stopped
        move /= max(1, np.abs(move).max(initial=0))
        self.coordinates = (self.coordinates + move).clip(*self._ends)
        self.starts = self.starts + (following @ np.append(1, -move)) * self._state_scale


def rms(values: NDArray[np.floating], axis: int | tuple[int, ...] = (0, 2)) -> Array:
    """Of those that are numbers. By default, for each signal of [ticks, signals, windows]."""
    counts = np.maximum(np.sum(~np.isnan(values), axis=axis), 1)
    return np.asarray(np.sqrt(np.nansum(np.square(values, dtype=float), axis=axis) / counts))

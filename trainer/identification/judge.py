"""Judge any plant by running it free, from the commands alone, through what a rig recorded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from rl2mcu.errors import InputError
from rl2mcu.rig import Floats
from rl2mcu.trainer.identification.fit import Fit, rms
from rl2mcu.trainer.identification.shooting import Predictor
from rl2mcu.trainer.identification.spread import PLAIN
from rl2mcu.trainer.identification.windows import (
    SHORTEST_WINDOW,
    Array,
    LoggedRun,
    cut_windows,
    measured_columns,
    short_way,
    time_scales,
    unsettled_ticks,
)
from rl2mcu.trainer.task import Task

MOST_GROWTH, COASTING_GROWTH = 1.7, 4.2
"""Of an error, in the second half of a run: no plant can foresee an unstable rig for long. The
second is just above that of a wrong acceleration."""
BUDGET = 60_000
PARTS, HELD_BACK = 8, (1, 4)
"""The logs are cut into so many parts, and these are held back, counted from the liveliest."""
SHORTEST_PART, ALONE = 3 * SHORTEST_WINDOW, 0.1
"""Parts are cut shorter while no other has this share of the motion of the liveliest."""
SUFFICIENT, FAIR, USABLE = 0.95, 0.9, 0.7
"""Shares of the motion that a plant explains: the first two of every reading, the last on average.
True equations reach the first, and those that lack a term often reach the second."""
MOST_EXCUSED = 0.6
"""A reading is no evidence if noise alone spoils this share of its motion: any plant would pass."""


@dataclass(frozen=True)
class Judgement:
    measured: Floats
    predicted: Floats
    """Both [ticks, measured signals, runs]."""
    errors: Array
    """RMS, for each measured signal."""
    explained: Array
    """For each, the share of its squared motion that is foreseen, or is noise."""
    typical: Array
    """The same in the median run that has motion, which a hand on the rig does not spoil."""
    moves: NDArray[np.bool_]
    """For each, whether it moves by plainly more than its noise would spoil."""

    @property
    def ticks(self) -> int:
        return len(self.measured)

    def explains(self, share: float) -> bool:
        """Of every reading that moves."""
        return bool(self.explained[self.moves].min(initial=1) >= share)

    @property
    def suffices(self) -> bool:
        return self.is_usable and self.explains(SUFFICIENT)

    @property
    def is_fair(self) -> bool:
        return self.is_usable and self.explains(FAIR)

    @property
    def is_usable(self) -> bool:
        explained = np.where(self.typical >= FAIR, self.typical, self.explained)
        return bool(self.moves.any() and explained[self.moves].mean() >= USABLE)

    def ratio(self, other: "Judgement") -> float:
        """Of these errors to the other's, on average."""
        return float(np.exp(np.log((self.errors + 1e-12) / (other.errors + 1e-12)).mean()))


def judge(task: Task, runs: Sequence[LoggedRun], ticks: int | None = None) -> Judgement:
    """Each free run starts from the state that fits the ticks before it. Give another
    judgement's `ticks` to compare with it."""
    predict, skipped = Predictor(task, {}), unsettled_ticks(task, {})

    recorded = max((len(sent) for _, sent in runs), default=0) - skipped
    # The more states one reading must reveal, the longer that takes.
    hidden = len(task.states) - len(task.measured)
    revealing = min(SHORTEST_WINDOW * hidden // len(task.measured), recorded // 2)

    def started(ticks: int) -> Fit:
        before = max(ticks // 3, SHORTEST_WINDOW, revealing)
        windows = cut_windows(task, runs, before + ticks, skipped, BUDGET, before, ticks // 4)
        return Fit(predict, windows, {}, before)

    if ticks is None:
        room = recorded * 2 // 3
        scales = time_scales(task, runs)
        longest = max(min(max(scales), room), 1)
        probe = started(max(longest // 8, SHORTEST_WINDOW))
        # Any plant foresees a rig that only coasts, so the runs must last until it turns.
        turning = probe.horizon(min(longest, min(scales)), COASTING_GROWTH)
        ticks = max(probe.horizon(longest, MOST_GROWTH), turning, SHORTEST_WINDOW)
        # A slow and noisy rig takes longer to leave its noise behind.
        while not (found := judge(task, runs, ticks)).moves.any() and 2 * ticks <= room:
            ticks *= 2
        return found
    fit, signals = started(ticks), task.measured
    errors, measured = fit.errors(fit.windows.ticks), fit.windows.measured
    spans = np.array([[signal.high - signal.low] for signal in signals], np.float32)
    errors = errors.clip(-spans, spans)  # a run that blew up is as wrong as a reading can be
    bends = short_way(signals, np.diff(measured, 2, axis=0))
    noise = np.maximum(np.minimum(rms(bends) / 6**0.5, rms(errors[: fit.ticks])), fit.finest)
    motion = rms(short_way(signals, measured[fit.ticks :] - measured[fit.ticks - 1]), axis=0)
    floor = _noise_floor(predict, fit, noise)
    measured, errors = measured[fit.ticks :], errors[fit.ticks :]
    usual, by_run = np.maximum(rms(motion[None]), noise), rms(errors, axis=0)
    # One run that blew up must not outweigh all the others.
    missed = rms(np.minimum(by_run, np.maximum(motion, usual[:, None]))[None])
    explained = _explained(missed, usual, floor)
    shares = _explained(by_run, np.maximum(motion, noise[:, None]), floor[:, None])
    lively = (x[is_on] for x, is_on in zip(shares, motion > PLAIN * noise[:, None], strict=True))
    typical = np.array([np.median(x) if x.size else 0.0 for x in lively])
    liveliest = np.maximum(usual, np.quantile(motion, 0.8, axis=1))
    moves = liveliest > np.maximum(PLAIN * noise, floor / MOST_EXCUSED)
    return Judgement(measured, measured - errors, rms(errors), explained, typical, moves)


def first_states(task: Task, runs: Sequence[LoggedRun]) -> Array:
    """[runs, states], of those that are long enough to tell. Each began with its outputs off."""
    ticks = 2 * SHORTEST_WINDOW
    openings = [(seen[: ticks + 1], sent[:ticks]) for seen, sent in runs if len(sent) >= ticks]
    return Fit(Predictor(task, {}), cut_windows(task, openings, ticks, 0, BUDGET), {}).starts


def _noise_floor(predict: Predictor, fit: Fit, noise: Array) -> Array:
    """What even the true plant would miss by, as a few noisy ticks tell each run's start poorly.
    It is found on runs that the plant itself makes, as like the measured ones as it can."""
    predicted = fit.windows.measured - Fit(predict, fit.windows, {}).errors()
    noisy = predicted + noise[:, None] * np.random.default_rng(0).normal(size=predicted.shape)
    twin = Fit(predict, replace(fit.windows, measured=noisy.astype(np.float32)), {}, fit.ticks)
    by_run = np.nan_to_num(rms(twin.errors(len(noisy))[fit.ticks :], axis=0))
    usual = np.minimum(by_run, np.quantile(by_run, 0.9, axis=1, keepdims=True))
    return np.asarray(np.maximum(rms(usual[None]), 2**0.5 * noise))


def _explained(missed: Array, motion: Array, floor: Array) -> Array:
    return np.asarray(np.clip(1 - (missed**2 - floor**2) / motion**2, 0, 1))


def hold_back(task: Task, runs: Sequence[LoggedRun]) -> tuple[list[LoggedRun], list[LoggedRun]]:
    """The runs to fit and those to judge by. Each keeps the commands that still act on it."""
    skipped, total = unsettled_ticks(task, {}), sum(len(sent) for _, sent in runs)
    size = total / PARTS
    parts, motion = _parts(task, runs, size)
    while size > SHORTEST_PART and np.sort(motion)[:-1].max() < ALONE * motion.max():
        parts, motion = _parts(task, runs, size := size / 2)
    liveliest = np.argsort(-motion, kind="stable")
    is_held = np.isin(np.argsort(liveliest) % PARTS, HELD_BACK)
    sides: tuple[list[list[int]], ...] = [], []
    for (run, first, last), held in zip(parts, is_held.tolist(), strict=True):
        if (side := sides[held]) and side[-1][::2] == [run, first]:
            side[-1][2] = last
        else:
            side.append([run, max(first - skipped, 0), last])
    fitted, held_back = (
        [(runs[run][0][a : b + 1], runs[run][1][a:b]) for run, a, b in side] for side in sides
    )
    return fitted, held_back


def _parts(
    task: Task, runs: Sequence[LoggedRun], ticks: float
) -> tuple[list[tuple[int, int, int]], Array]:
    """Each one's run, first tick and last tick, and how much each moves."""
    size, columns = max(ticks, SHORTEST_PART), measured_columns(task)
    parts = [
        (run, first, last)
        for run, (_, sent) in enumerate(runs)
        for ends in [np.linspace(0, len(sent), max(round(len(sent) / size), 1) + 1).astype(int)]
        for first, last in pairwise(ends)
    ]
    if len(parts) < 2:
        raise InputError("the logs are too short to hold a part back: record a longer run")
    motion = np.array([runs[run][0][a : b + 1, columns].std(axis=0) for run, a, b in parts])
    return parts, (motion / (motion.mean(axis=0) + 1e-30)).sum(axis=1)

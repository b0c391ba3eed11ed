"""From a task's first guesses to a fit: longer and longer windows, the delay, and what to hold."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from rl2mcu.trainer.identification.fit import Fit
from rl2mcu.trainer.identification.shooting import Predictor
from rl2mcu.trainer.identification.spread import PLAIN, STRETCHES, Spread
from rl2mcu.trainer.identification.unknowns import DELAYS, Unknown, unknowns
from rl2mcu.trainer.identification.windows import (
    LONGEST_WINDOW,
    SHORTEST_WINDOW,
    Array,
    LoggedRun,
    cut_windows,
    time_scales,
    unsettled_ticks,
)
from rl2mcu.trainer.task import Task
from rl2mcu.trainer.task.declaration import LONGEST_DELAY

BUDGET, SEARCH_BUDGET = 20_000, 4000
"""Ticks that a fit looks at, however long the logs, and that a search of delays does."""
OVERLAP = 3
"""Windows that hold each tick, within the budget, so that it matters little where they begin."""
TIME_SCALES = 16
"""In the longest window."""
MOST_GROWTH, MOST_DISTURBED_GROWTH = 8.0, 1.7
"""Of an error, in the second half of a window: where errors are the sensors', and where not."""
DISTURBED = 1.3
"""Errors that are so many times those of the shortest windows are not the sensors'."""
MOST_MISSED = 0.3
"""Of the motion in a window. Longer ones would fit the rig's disturbances."""
WORTHWHILE = 0.15
"""The share of the squared errors that something must save, which the task does not mention."""
AFFORDABLE = 0.02
TELLING, CONCLUSIVE = 0.5, 0.85
RECHECK = 0.3
"""A fit that has moved this far may have made the plant stiffer."""

Coordinates = Mapping[Unknown, float]


class Search:
    def __init__(self, task: Task, runs: Sequence[LoggedRun]) -> None:
        self._task, self._runs, scale = task, runs, max(time_scales(task, runs))
        self.unknowns = unknowns(task, scale * task.rig.period)
        self._longest = min(TIME_SCALES * scale, LONGEST_WINDOW)
        self._predictors: dict[frozenset[Unknown], tuple[Coordinates, Predictor]] = {}
        self._ticks = max(scale // 16, SHORTEST_WINDOW)

        self.fit = self._fitted({u: 0.0 for u in self.unknowns if u.kind in ("", "offset")})
        # A fit with the wrong delay may have lost the commands' effect.
        self._find_delay(dict.fromkeys(self.fit.at, 0.0))
        self._find_delay(self.fit.at)
        self._noise = self.fit.size
        while self._lengthen(fewest=STRETCHES):
            self._find_delay(self.fit.at)
        self._spread_ticks = self._ticks
        self._make_causal()
        while self._lengthen(fewest=1):
            pass
        self._add_suspects()
        self._drop_suspects()
        self._hold()
        self.deviations = self._deviations()

    def values_from(self, runs: Sequence[LoggedRun]) -> dict[str, float]:
        """Of the same unknowns, fitted to these runs alone."""
        return _values(self._fitted(self.fit.at, runs=runs).at)

    def _fitted(
        self, at: Coordinates, ticks: int | None = None, runs: Sequence[LoggedRun] | None = None
    ) -> Fit:
        fit = self._started(at, ticks or self._ticks, runs or self._runs, BUDGET)
        for _ in range(2):
            fit.refine()
            fit.reweigh()
        return fit

    def _started(self, at: Coordinates, ticks: int, runs: Sequence[LoggedRun], budget: int) -> Fit:
        made = self._predictors.get(key := frozenset(at))
        if not made or any(abs(x - made[0][unknown]) > RECHECK for unknown, x in at.items()):
            made = self._predictors[key] = at, Predictor(self._task, _values(at))
        overlap = np.clip(budget / (1 + sum(len(sent) for _, sent in runs)), 1, OVERLAP)
        skipped, stride = unsettled_ticks(self._task, _values(at)), math.ceil(ticks / overlap)
        windows = cut_windows(self._task, runs, ticks, skipped, budget, stride=stride)
        return Fit(made[1], windows, at)

    def _lengthen(self, fewest: int) -> bool:
        """Short windows forgive a poor first guess, and long ones give precision. But an unstable
        rig soon makes more of its disturbances than of its commands."""
        lengths = np.array([len(sent) for _, sent in self._runs])
        lengths = np.maximum(lengths - unsettled_ticks(self._task, _values(self.fit.at)), 0)
        ticks = int(min(2 * self._ticks, self._longest, lengths.max(), lengths.sum() // fewest))
        if ticks > self._ticks:
            is_disturbed = np.any(self.fit.size > DISTURBED * self._noise)
            most = MOST_DISTURBED_GROWTH if is_disturbed else MOST_GROWTH
            ticks = self.fit.horizon(ticks, most)
        if ticks < 1.1 * self._ticks:
            return False
        longer = self._fitted(self.fit.at, ticks)
        if longer.missed > max(MOST_MISSED, self.fit.missed):
            return False
        self.fit, self._ticks = longer, ticks
        return True

    def _find_delay(self, origin: Coordinates) -> None:
        """A step finds only a delay that is near, so all are screened, and the best is tried."""
        delay, longest = self.unknowns[0], max(len(sent) for _, sent in self._runs) // 3
        delays = np.arange(DELAYS[0], min(DELAYS[1], longest) + 1)
        screen = self._started(origin, self._ticks, self._runs, SEARCH_BUDGET)
        promise = screen.promise(0, delay.coordinate(delays))
        best = int(delays[promise.argmax()])
        if promise.max() > WORTHWHILE / 3 and abs(best - delay.value(self.fit.at[delay])) >= 1:
            tried = self._fitted({**origin, delay: float(delay.coordinate(best))})
            if _saving(self.fit, tried) > WORTHWHILE / 3:
                self.fit = tried

    def _make_causal(self) -> None:
        """Until now the delay could be negative, so that a step could pass through 0."""
        delay, at = self.unknowns[0], self.fit.at
        found = at.pop(delay)
        self.unknowns[0] = replace(delay, ends=(0, DELAYS[1]))
        self.fit = self._fitted({self.unknowns[0]: found} | at)

    def _add_suspects(self) -> None:
        """Kind by kind, the best first. A suspect can mask some other fault, so together they must
        mend much of what the equations miss: nearly all, if they lead from the task's values."""
        kinds = sorted({unknown.kind for unknown in self.unknowns if unknown not in self.fit.at})
        plain = self.fit
        while kinds:
            tried = {kind: self._with(kind) for kind in kinds}
            kinds.sort(key=lambda kind: _mending(self.fit, tried[kind]))
            if _mending(self.fit, best := tried[kinds.pop()]) < WORTHWHILE:
                break
            # Those that gained nothing at all will not later.
            kinds = [kind for kind in kinds if _mending(self.fit, tried[kind]) > AFFORDABLE]
            self.fit = best
        strays = (
            np.abs(self.fit.coordinates[1 : len(plain.at)]).sum()
            > np.abs(plain.coordinates[1:]).sum() + 0.3
        )
        if _mending(plain, self.fit) < (CONCLUSIVE if strays else TELLING):
            self.fit = plain

    def _drop_suspects(self) -> None:
        for suspect in sorted(
            (u for u in self.fit.at if u.is_suspected), key=lambda u: abs(self.fit.at[u])
        ):
            held = self._fitted({u: x for u, x in self.fit.at.items() if u is not suspect})
            is_slight = suspect.kind != "offset" and _mending(held, self.fit) < WORTHWHILE
            if is_slight or abs(self.fit.at[suspect]) < suspect.least or self._is_as_good(held):
                self.fit = held

    def _with(self, kind: str) -> Fit:
        """A lag starts in place of half of the delay, as at 0 the two are alike."""
        at, delay = self.fit.at, self.unknowns[0]
        added = {u: 0.0 for u in self.unknowns if u.kind == kind}
        if kind.endswith("lag"):
            ticks = float(delay.value(at[delay])) / 2
            at[delay] -= ticks / delay.scale
            added = {u: float(u.coordinate((ticks + 0.3) * self._task.rig.period)) for u in added}
        return self._fitted(at | added)

    def _hold(self) -> None:
        """Put back the task's value of each loose unknown that the fit can do without."""
        needed, spread, free = {self.unknowns[0]}, Spread(self._in_stretches()), self.fit
        # A price is that in short windows, where a hidden start can make up for much. So the long
        # ones must agree, as far as they can tell: two poor fits also differ by their weights.
        most = WORTHWHILE if free.leaves_only_noise else TELLING
        while loose := [u for u in spread.loose(self._task.ranges) if u not in needed]:
            unknown, held = loose[0], self._fitted(spread.holding(loose[0]))
            is_free = spread.price(unknown) < 1 and _saving(held, free) < most
            if is_free or self._is_as_good(held):
                self.fit = held
                spread = Spread(self._in_stretches())
            else:
                needed.add(unknown)

    def _is_as_good(self, held: Fit) -> bool:
        """To within what chance would give, and what matters."""
        chance = PLAIN**2 * held.windows.overlap * len(held.size) / self.fit.cost()
        return _saving(held, self.fit) < min(chance, AFFORDABLE)

    def _in_stretches(self) -> Fit:
        """In windows that are short enough for each stretch to have its own."""
        is_short = self._ticks == self._spread_ticks
        return self.fit if is_short else self._fitted(self.fit.at, self._spread_ticks)

    def _deviations(self) -> Array:
        def with_held(fit: Fit, ticks: int) -> Spread:
            held = {u: 0.0 for u in self.unknowns if not (u in fit.at or u.is_suspected)}
            return Spread(self._started(fit.at | held, ticks, self._runs, BUDGET) if held else fit)

        # Stretches of a short log lose most of what it tells, and mere noise needs no such test.
        if self.fit.leaves_only_noise and self._ticks > self._spread_ticks:
            return with_held(self.fit, self._ticks).doubts([self.fit.coordinates])
        short, ticks = self._in_stretches(), self._spread_ticks
        # Where the equations miss something, fits in windows of other lengths differ too.
        shorter = self._fitted(short.at, max(ticks // 2, SHORTEST_WINDOW))
        return with_held(short, ticks).doubts([x.coordinates for x in (self.fit, short, shorter)])


def having(task: Task, values: Mapping[str, float]) -> Task:
    delay = min(values.get("delay", task.parameters["delay"]), LONGEST_DELAY)
    return task.changed({"parameters": {**values, "delay": delay}})


def _values(at: Coordinates) -> dict[str, float]:
    return {unknown.name: float(unknown.value(x)) for unknown, x in at.items()}


def _saving(before: Fit, after: Fit) -> float:
    """The share of the squared errors, compounded over the signals."""
    return float(1 - np.prod(after.size / before.size) ** 2)


def _mending(before: Fit, after: Fit) -> float:
    """The share of the errors that are not noise, in the signal that gains most."""
    return float(1 - np.min(after.misfit / before.misfit)) if _saving(before, after) > 0 else 0.0

"""Finds in simulation what noise and what later policies the starting policy can rescue."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rl2mcu.codegen.verify.compiled import Follower
from rl2mcu.host.control.controller import HostCode
from rl2mcu.host.learning.deployment import Deployment
from rl2mcu.host.learning.safety.filter import (
    LOOKAHEADS,
    Array,
    Flags,
    Forecaster,
    SafeSet,
    Thresholds,
)
from rl2mcu.policy import Choice, Mixing
from rl2mcu.rig import Floats, bounds, names
from rl2mcu.trainer.simulation import Simulation
from rl2mcu.trainer.task import Task
from rl2mcu.trainer.training.rig_learner import Exploration

RUNS = 96
MOST_TICKS = 1500
"""A run is an episode and a half, so that it has new targets and fresh filters in motion."""
REACTION_SECONDS = 0.03
"""From an alarm until the board has other weights."""
USUAL_REACH = 0.98
"""The fallback's threshold gives way to this share of the starting policy's runs."""
NOISE_SCALES = 2 * 0.7 ** np.arange(12)
MOST_RESCUES = 0.25
"""The share of runs that noise alone may cut short."""
STRAY_LOSSES = 1
"""Runs that any change at all may lose, as they were barely held."""

Explorer = Callable[[int, Follower, Flags], Floats | Array]
"""Gives the commands that explore, [variants, runs, outputs], from the tick, the starting policy
and whether each run's noise is paused."""


class _Outcomes(NamedTuple):
    crossed: Flags
    """[variants, runs, side, limit]"""
    rescued: Flags
    """[variants, runs]"""
    reach: Array
    """[variants, runs, lookahead, side, limit]"""

    @property
    def losses(self) -> NDArray[np.intp]:
        return np.asarray(self.crossed.any(axis=(2, 3)).sum(axis=1))


class SafetyRollouts:
    """All variants get the same runs, drawn as in training. The fallback is the first policy."""

    def __init__(self, task: Task, code: HostCode, start: Deployment) -> None:
        self._task, self._code, self._start = task, code, start
        self._safe_set = SafeSet(task.rig)
        self._drawn = _draw_runs(task)
        self._ticks = min(task.episode_ticks * 3 // 2, MOST_TICKS)
        self._second_episode = self._ticks * 2 // 3
        self._usual_level = np.searchsorted(LOOKAHEADS[:-1], task.episode_ticks / 10)
        """For a limit of which the simulation says nothing."""
        never = np.full((1, 1, 1, 1), np.inf)
        calm = self._run(Thresholds(never, never), lambda _, start, __: _commands(start))
        self._survived = ~calm.crossed[0].any(axis=(1, 2))
        self.reach = np.full(calm.reach.shape[2:], -np.inf)
        """How far out the starting policy's forecasts usually go."""
        if self._survived.any():
            self.reach = np.quantile(calm.reach[0, self._survived], USUAL_REACH, axis=0)

    def redraw(self, fitted: Task) -> bool:
        """Draw the runs about this plant, unless they are so already."""
        if is_new := fitted is not self._drawn.task:
            self._drawn = _draw_runs(fitted)
        return is_new

    def levels(self, reach: Array) -> tuple[NDArray[np.intp], Flags]:
        """For each side of each limit, its level, and whether a rescue helps there at all.

        In each run the policy goes wrong at some moment, by anything up to a whole span. Take one
        level more than saves about as many runs as any level does, as the rig will differ.
        """
        random, (low, high) = np.random.default_rng(0), bounds(self._task.rig.outputs)
        head, push = self._task.head, random.uniform(-1, 1, (RUNS, len(low)))
        if isinstance(head, Mixing):  # half are along one action, which may move only one reading
            push[::2] = random.choice(np.vstack([head.matrix.T, -head.matrix.T]), len(push[::2]))
        push *= (high - low) * 20 ** -random.random((RUNS, 1)) / abs(push).max(axis=1)[:, None]
        onset = random.uniform(0, self._ticks / 4, (RUNS, 1))
        levels = np.arange(np.searchsorted(LOOKAHEADS[:-1], self._ticks / 3) + 1)
        thresholds = self._safe_set.thresholds(reach, levels[:, None, None])
        runs = self._run(thresholds, lambda t, start, _: _commands(start) + push * (t >= onset))
        lost = runs.crossed[:, self._survived].sum(axis=1)
        both = lost.sum(axis=1)
        saves_most = both <= both.min(axis=0) + STRAY_LOSSES
        enough = np.minimum(saves_most.argmax(axis=0) + 1, levels[-1])
        helps = both.min(axis=0) <= both.max(axis=0) / 2
        needed = np.where(lost.any(axis=0), enough, self._usual_level)
        return np.where(helps, needed, np.maximum(needed, self._usual_level)), helps

    def safe_noise_scale(self, thresholds: Thresholds) -> float:
        """The lesser of the first two steps that lose hardly more runs, and need few rescues."""
        noise, scales = self._start.exploration, np.append(NOISE_SCALES, 0)
        explore = self._noisy(noise, scales)
        runs = self._run(
            _repeated(thresholds, len(scales)),
            lambda tick, start, paused: explore(tick, _commands(start), paused),
        )
        lost, rescues = runs.losses, runs.rescued.mean(axis=1)
        is_safe = (lost <= 1.2 * lost[-1] + STRAY_LOSSES) & (rescues <= rescues[-1] + MOST_RESCUES)
        step = min(int(np.argmax(np.append(is_safe[:-1] & is_safe[1:], True))) + 1, len(scales) - 2)
        return float(NOISE_SCALES[step])

    def passes(self, deployment: Deployment, thresholds: Thresholds) -> bool:
        """Whether it loses no more runs than the starting policy, behind the safety filter."""
        other = Follower(*self._code, 2 * RUNS)
        explore = self._noisy(deployment.exploration, np.ones(2))

        def explorer(tick: int, start: Follower, paused: Flags) -> Floats:
            other.readings[...], other.applied[...] = start.readings, start.applied
            other.step(deployment.host_blob, tick in (0, self._second_episode))
            other.commands[:RUNS] = start.commands[:RUNS]
            return explore(tick, _commands(other), paused)

        before, after = self._run(_repeated(thresholds, 2), explorer).losses
        return bool(after <= before + STRAY_LOSSES)

    def _noisy(self, noise: Exploration, scales: Array) -> Callable[[int, Floats, Flags], Floats]:
        """Adds the same draws to each variant's commands, at its own scale."""
        random, head = np.random.default_rng(0), self._start.policy.head
        outputs, scales = len(self._task.rig.outputs), scales[:, None, None]
        draws = self._ticks // noise.hold + 1
        added = np.dot(random.standard_normal((draws, RUNS, outputs)), np.transpose(noise.spread))
        rows = head.commands if isinstance(head, Choice) else np.zeros((1, outputs))
        chosen, uniform = random.choice(rows, (draws, RUNS)), random.random((draws, RUNS, 1))

        def explore(tick: int, commands: Floats, paused: Flags) -> Floats:
            draw, scale = tick // noise.hold, scales * ~paused[..., None]
            at_random = uniform[draw] < scale * noise.epsilon
            return np.asarray(np.where(at_random, chosen[draw], commands + scale * added[draw]))

        return explore

    def _run(self, thresholds: Thresholds, explorer: Explorer) -> _Outcomes:
        task, safe_set, variants = self._task, self._safe_set, len(thresholds.fallback)
        shape, simulation = (variants, RUNS), self._simulation(variants)
        forecaster = Forecaster(safe_set)
        start, (low, high) = Follower(*self._code, simulation.count), bounds(task.rig.outputs)
        reaction = 1 + round(REACTION_SECONDS / task.rig.period)
        alarm_at, reach, furthest = np.full(shape, np.inf), np.array(-np.inf), np.array(-np.inf)
        paused, hold = np.zeros(shape, bool), self._start.exploration.hold
        for tick in range(self._ticks):
            if tick == self._second_episode:
                for name in names(task.targets):
                    simulation[name] = np.tile(self._drawn[name][::-1], variants)
            forecast = forecaster(now := simulation.readings.reshape(*shape, -1))
            reach = np.maximum(reach, forecast.ahead)
            furthest = np.maximum(furthest, safe_set.outward(now))
            alarm, is_near = (forecast.passes(threshold[:, None]) for threshold in thresholds)
            alarm_at[alarm & np.isinf(alarm_at)] = tick
            start.readings[...] = simulation.inputs
            start.step(self._start.host_blob, tick in (0, self._second_episode))
            rescued = (tick >= alarm_at + reaction)[..., None]
            wanted = np.where(rescued, _commands(start), explorer(tick, start, paused))
            paused = is_near | (paused & bool((tick + 1) % hold))
            start.applied[...] = wanted.reshape(simulation.count, -1).clip(low, high)
            simulation.step(start.applied)
        return _Outcomes(~(furthest <= safe_set.bounds), np.isfinite(alarm_at), reach)

    def _simulation(self, variants: int) -> Simulation:
        task = self._task
        parameters, start = (
            {name: np.tile(self._drawn[name], variants) for name in group}
            for group in (task.parameters, [*task.plant.states, *names(task.targets)])
        )
        return Simulation(task, variants * RUNS, parameters=parameters, start=start)


def _draw_runs(task: Task) -> Simulation:
    return Simulation(task, RUNS, draw_parameters=True, draw_start=True)


def _repeated(thresholds: Thresholds, variants: int) -> Thresholds:
    return Thresholds(*(np.stack([threshold] * variants) for threshold in thresholds))


def _commands(follower: Follower) -> Floats:
    return follower.commands.reshape(-1, RUNS, follower.commands.shape[1])

"""Sets the safety filter's thresholds, caps the noise, and vets each new policy."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from rl2mcu.host.control.controller import HostCode
from rl2mcu.host.learning.deployment import Deployment
from rl2mcu.host.learning.episode import EpisodeRecorder
from rl2mcu.host.learning.known_plant import KnownPlant
from rl2mcu.host.learning.safety.filter import LOOKAHEADS, Forecaster, SafeSet, Thresholds
from rl2mcu.host.learning.safety.rollouts import SafetyRollouts
from rl2mcu.rig import Floats, bounds
from rl2mcu.trainer.task import Task
from rl2mcu.trainer.training.rig_learner import Exploration
from rl2mcu.trainer.training.run import Snapshot

NOISE_CUT, MOST_CUTS = 0.7, 4
"""Each crossing of a guarded limit cuts the noise, but some must be left to learn from."""


class SafetyTuner:
    """Simulation sets its caution, and the rig tightens it. It is idle until `trust` is called."""

    def __init__(self, task: Task, code: HostCode, start: Deployment, is_trained: bool) -> None:
        self._task, self._code, self._start, self._is_trained = task, code, start, is_trained
        self._safe_set = SafeSet(task.rig)
        self._levels = np.full(self._safe_set.bounds.shape, -1)
        self._reach = np.full((len(LOOKAHEADS), *self._safe_set.bounds.shape), -np.inf)
        """How far out the starting policy's forecasts go. No later policy moves it."""
        self._most_noise, self._cuts = np.inf, 0
        self._vetted: Deployment | None = None
        self._refused = b""
        self.plant = KnownPlant(task)
        self._untrusted: list[EpisodeRecorder] = []
        """Tests from before there was a plant to simulate."""

    def follow(self, model: Task) -> None:
        """Simulate this from now on. It is fitted to the rig already."""
        if model is not self._task:
            self._task, tests, self._untrusted = model, self._untrusted, []
            self.plant.follow(model)
            vars(self).pop("_rollouts", None)
            for test in tests:
                self.trust(test)

    def guard(self, tried: Deployment) -> None:
        """For a policy with no trusted one behind it: guard the limits that idling can keep, and
        give way to what the policy does in the plant that it was trained in."""
        if self._vetted and self._vetted.host_blob == tried.host_blob:
            return
        self._vetted = tried
        if self._safe_set.bounds.size:
            self._reach = SafetyRollouts(self._task, tried.host_code, tried).reach
            levels, helps = self._rollouts.levels(self._rollouts.reach)
            is_guarded = helps & np.isfinite(self._reach).all(axis=0)
            self._levels = np.where(is_guarded, np.maximum(levels, self._levels), -1)

    def thresholds(self) -> Thresholds | None:
        """None while no limit is guarded."""
        guards = (self._levels >= 0).any()
        return self._safe_set.thresholds(self._reach, self._levels) if guards else None

    def vetted(self, latest: Deployment, best: Deployment) -> Deployment:
        """With no more noise than is safe, and else the last policy that could be rescued."""
        if (thresholds := self.thresholds()) is None:
            return latest
        noise, most = latest.exploration, self._most_noise * NOISE_CUT**self._cuts
        if (size := self._size_of(noise)) > most:
            latest = replace(latest, exploration=noise.scaled(most / size))
        if latest.host_blob not in ((self._vetted or best).host_blob, self._refused):
            passes = self._rollouts.passes
            if passes(latest, thresholds) or (self._fit() and passes(latest, thresholds)):
                self._vetted = latest
            else:
                self._refused = latest.host_blob
        return replace(self._vetted or best, exploration=latest.exploration)

    def trust(self, test: EpisodeRecorder) -> None:
        """Of a test of the starting policy: guard the limits that it kept."""
        if not (test.stretches and self._task.states):
            self._untrusted.append(test)
            return
        readings, forecaster = _readings(test), Forecaster(self._safe_set)
        kept = (self._safe_set.outward(readings) <= self._safe_set.bounds).all(axis=(0, 1))
        if not (new := kept & (self._levels < 0)).any():
            return
        seen, rollouts = np.max([forecaster(row).ahead for row in readings], axis=0), self._rollouts
        self._reach = np.where(new, np.maximum(seen, rollouts.reach), self._reach)
        levels, helps = rollouts.levels(np.maximum(self._reach, rollouts.reach))
        # An untrained policy that cannot turn the rig back keeps a limit only by never moving.
        self._levels = np.where(new & (helps | self._is_trained), levels, self._levels)
        if thresholds := self.thresholds():
            scale = rollouts.safe_noise_scale(thresholds)
            self._most_noise = scale * self._size_of(self._start.exploration)

    def review(self, episode: EpisodeRecorder) -> None:
        """Look further ahead after a rescue that left little room, and more so after a crossing."""
        self.plant.review(episode)
        if episode.stretches and episode.failed:
            safe_set, readings = self._safe_set, _readings(episode)[episode.rescued_at or 0 :]
            furthest = safe_set.outward(readings).max(axis=0, initial=-np.inf)
            nearest = safe_set.thresholds(self._reach, self._levels).fallback[0]
            close, crossed = (
                (furthest > bound) & (self._levels >= 0)
                for bound in ((nearest + safe_set.bounds) / 2, safe_set.bounds)
            )
            self._levels = np.minimum(self._levels + close + crossed, len(LOOKAHEADS) - 1)
            self._cuts = min(self._cuts + bool(crossed.any()), MOST_CUTS)

    def state(self) -> Snapshot:
        noise = np.array([self._most_noise, self._cuts])
        return {"safety.levels": self._levels, "safety.reach": self._reach, "safety.noise": noise}

    def restore(self, state: Snapshot) -> None:
        if "safety.levels" in state:
            self._levels, self._reach = state["safety.levels"], state["safety.reach"]
            self._most_noise, self._cuts = state["safety.noise"].tolist()

    @cached_property
    def _rollouts(self) -> SafetyRollouts:
        return SafetyRollouts(self._task, self._code, self._start)

    def _fit(self) -> bool:
        """A policy that has adapted to the rig may fail only because the plant is unlike it."""
        fitted = self.plant.refit()
        return bool(fitted and self._rollouts.redraw(fitted))

    def _size_of(self, noise: Exploration) -> float:
        """In spans of the outputs, or as the probability of a random action."""
        low, high = bounds(self._task.rig.outputs)
        spread = np.dot(np.diag(1 / (high - low)), noise.spread)
        return float(np.linalg.norm(spread)) + noise.epsilon


def _readings(episode: EpisodeRecorder) -> Floats:
    return np.vstack([stretch.readings for stretch in episode.stretches])

"""Q-learning on a rig, where steps are dear: each is replayed, and teaches nearby cells too."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from rl2mcu.policy import Policy, Table
from rl2mcu.rig import Floats, bounds
from rl2mcu.trainer.q.settings import QSettings
from rl2mcu.trainer.q.values import Values
from rl2mcu.trainer.rig_learner import Behaviour, Exploration, Recording
from rl2mcu.trainer.run import State
from rl2mcu.trainer.task import Task

Sums = NDArray[np.float64]

LEVEL_REACH = 0.5
"""In bins. How good a cell is varies faster across the grid than which action is best in it."""
DOUBT = 0.01
"""The table that learning began with counts as this many steps in each cell."""


class Steps(NamedTuple):
    entries: NDArray[np.intp]
    """Where each lies in the table."""
    returns: Sums
    """The discounted reward of the steps looked ahead."""
    reached: NDArray[np.intp]
    """The cell after those."""
    discounts: Sums
    """Of that cell's value; 0 if the rig fell."""


class QOnRig:
    def __init__(self, task: Task, seed: int = 0, start: Policy | None = None) -> None:
        self._task, self._seed = task, seed
        self._settings = task.settings("q", QSettings)
        self.table = Values(task, start)
        self._first = self.table.values.copy(), self.table.tries.copy()
        self._trained = bool(self.table.tries.any())
        self._steps = Steps(np.zeros(0, np.intp), np.zeros(0), np.zeros(0, np.intp), np.zeros(0))
        self._count, self._progress = 0, 0.0

    def remember(self, recording: Recording, behaviour: Behaviour | None) -> None:
        settings, hold = self._settings, self._task.hold
        features, _, rewards, fell = recording.in_steps(hold)
        cells, count = self.table.cells(features), len(rewards)
        actions = self._actions(features[:-1], recording.commands[::hold])
        ends = np.minimum(np.arange(count) + settings.lookahead, count)
        weights = settings.discount ** np.arange(settings.lookahead)
        new = Steps(
            cells[:-1] * len(self.table.head.commands) + actions,
            np.convolve(rewards.sum(axis=1), weights[::-1])[-count:],
            cells[ends],
            np.where(fell & (ends == count), 0, settings.discount ** (ends - np.arange(count))),
        )
        pairs = zip(self._steps, new, strict=True)
        self._steps = Steps(*(np.concatenate(pair)[-settings.replay :] for pair in pairs))
        self._count += count

    def learn(self, seconds: float, progress: float) -> dict[str, float]:
        self._progress = progress
        table, steps, (first, tried_before) = self.table, self._steps, self._first
        counts = self._sums(np.ones(len(steps.entries)))
        table.tries[...] = tried_before + counts
        reach = self._settings.reach
        for _ in range(math.ceil(seconds * self._settings.sweeps) if counts.any() else 0):
            ahead = table.values.max(axis=-1).ravel()[steps.reached]
            targets = steps.returns + steps.discounts * ahead
            surprise = self._sums(targets - first.ravel()[steps.entries])
            total, seen = (sums.sum(axis=-1, keepdims=True) for sums in (surprise, counts))
            level = _mean_nearby(total, seen, 2 * reach, DOUBT)
            level += _mean_nearby(total - seen * level, seen, LEVEL_REACH, DOUBT)
            advantage = _mean_nearby(surprise - counts * level, counts, reach, DOUBT)
            table.values[...] = first + level + advantage
        return {"epsilon": self._epsilon()}

    def behaviour(self) -> Behaviour:
        table = Table(self.table.edges, self.table.values.copy(), self.table.tries.sum(axis=-1))
        policy = self.table.policy(table, seed=self._seed, steps=self._count)
        return Behaviour(policy, Exploration(hold=self._task.hold, epsilon=self._epsilon()))

    def state(self) -> State:
        table = self.table
        return {"values": table.values, "tries": table.tries, "progress": np.array(self._progress)}

    def restore(self, state: State) -> None:
        self.table.values[...], self.table.tries[...] = state["values"], state["tries"]
        self._progress = float(state["progress"])

    def _epsilon(self) -> float:
        return self._settings.epsilon(1.0 if self._trained else self._progress)

    def _actions(self, features: Floats, applied: Floats) -> NDArray[np.intp]:
        """Those that come nearest to what the board applied."""
        head = self.table.head
        gains = np.ones(len(features)) if head.gain is None else abs(features @ head.gain)
        possible = (gains[:, None, None] * head.commands).clip(*bounds(self._task.rig.outputs))
        return np.asarray(abs(possible - applied[:, None]).sum(axis=-1).argmin(axis=-1))

    def _sums(self, amounts: Sums) -> Sums:
        """Over the steps in each entry of the table."""
        values = self.table.values
        sums = np.bincount(self._steps.entries, amounts, values.size).astype(float)
        return (sums + sums[::-1] if self.table.symmetric else sums).reshape(values.shape)


def _mean_nearby(sums: Sums, counts: Sums, reach: float, doubt: float) -> Sums:
    spread = (*[reach] * (sums.ndim - 1), 0)
    near_sums, near_counts = (gaussian_filter(x, spread, mode="constant") for x in (sums, counts))
    return np.asarray(near_sums / (near_counts + doubt))

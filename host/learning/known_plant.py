"""The plant as a lesson has come to know it, and which of two policies falls less often there."""

from collections import deque
from contextlib import suppress

import numpy as np

from rl2mcu.controller import FloatController
from rl2mcu.errors import InputError
from rl2mcu.host.learning.episode import EpisodeRecorder
from rl2mcu.policy import Policy
from rl2mcu.trainer.identification import fit_plant
from rl2mcu.trainer.identification.judge import first_states
from rl2mcu.trainer.identification.windows import LoggedRun
from rl2mcu.trainer.simulation import Simulation, record
from rl2mcu.trainer.task import Task

FITTED_RUNS = 32
"""The plant is fitted to the newest so many, and again only once all of them are new."""
REHEARSALS = 256
SURE = 3
"""Standard errors by which one policy must fall less often than the other."""
CREDIBLE = 0.7
"""The share of rehearsals that a policy which lasts on the rig must last, or the model is wrong."""


class KnownPlant:
    def __init__(self, task: Task) -> None:
        self._stated = task
        self.fitted: Task | None = None
        self._was_tried = self._has_failed = False
        self._unfitted: deque[LoggedRun] = deque(maxlen=FITTED_RUNS)
        self._tests: list[LoggedRun] = []

    def follow(self, model: Task) -> None:
        """A learner's own, which is fitted to the rig already."""
        self._stated, self.fitted, self._was_tried = model, model, True
        self._unfitted.clear()

    def review(self, episode: EpisodeRecorder) -> None:
        runs = [(stretch.readings, stretch.commands) for stretch in episode.stretches]
        self._unfitted += runs
        self._tests += runs[:1] if episode.test else []
        self._has_failed |= episode.failed

    def refit(self) -> Task | None:
        """If that is due. Returns the newest fit that explained the rig."""
        task, runs = self._stated, list(self._unfitted)
        if not task.has_equations or (self._was_tried and len(runs) < FITTED_RUNS):
            return self.fitted
        self._was_tried = True
        self._unfitted.clear()
        with suppress(InputError):  # too little was recorded
            if not (found := fit_plant(task, runs)).doubt:
                values = {name: e.value for name, e in found.fitted.items()}
                ranges = {n: e.training_range for n, e in found.fitted.items() if n in task.ranges}
                self.fitted = task.changed({"parameters": values, "ranges": ranges})
        return self.fitted

    def steadier(self, first: Policy, second: Policy, seconds: float) -> Policy | None:
        """Of two that have never fallen in a test, the one that plainly lasts more often in the
        model, from starts like theirs. Three tests seldom find out one that falls at one in ten."""
        if not (self._has_failed and (model := self.refit())):
            return None
        try:
            seen = first_states(model, self._tests)
        except InputError:  # every test was over at once
            return None
        # So few starts span only a part of all that may come.
        room = np.ptp(seen, axis=0) / max(len(seen) - 1, 1)
        low, high = seen.min(axis=0) - room, seen.max(axis=0) + room
        drawn = np.random.default_rng(0).uniform(low, high, (REHEARSALS, len(low)))
        opening = zip(model.rig.readings, self._tests[-1][0][0], strict=True)
        start = {signal.name: value for signal, value in opening if signal.target}
        start |= dict(zip(model.states, drawn.T, strict=True))
        a, b = (
            record(Simulation(model, REHEARSALS, start=start), FloatController(x), seconds).survived
            for x in (first, second)
        )
        lead = int(a.sum()) - int(b.sum())
        if max(a.mean(), b.mean()) < CREDIBLE or lead**2 <= SURE**2 * np.sum(a != b):
            return None
        return first if lead > 0 else second

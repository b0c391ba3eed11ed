"""One episode on the rig, as it is recorded and as a learner is told of it."""

from dataclasses import dataclass, field

import numpy as np

from rl2mcu.firmware.protocol import Reason
from rl2mcu.host.link.log import Stretch
from rl2mcu.host.link.ticks import DRIVEN, Tick
from rl2mcu.rig import Floats
from rl2mcu.trainer.environment.recorded import replay
from rl2mcu.trainer.rig_learner import Behaviour, Recording
from rl2mcu.trainer.task import Task

LIMITS = (Reason.FALL, Reason.TRAVEL, Reason.SPEED)
"""The endings that a policy brings about."""
PASSING = (Reason.NONE, *LIMITS, Reason.HOST_LOST, Reason.BATTERY)
"""After these learning goes on by itself. After any other, someone must look at the rig."""
MISREADINGS = (Reason.SENSOR_FAILED, Reason.SENSOR_FROZEN, Reason.SENSOR_IMPLAUSIBLE)


@dataclass
class Attempt:
    behaviour: Behaviour
    test: bool
    length: int
    """The ticks that it is meant to last."""
    ticks: int = 0
    stretches: list[Stretch] = field(default_factory=list)
    """A gap begins a new one."""
    whole: bool = True
    """Whether the first stretch begins at the episode's first tick."""
    ending: Reason = Reason.NONE
    rig_seconds: float = 0.0
    """Of the lesson, when it ended."""
    _readings: list[Floats] = field(default_factory=list)
    _commands: list[Floats] = field(default_factory=list)

    @property
    def completed(self) -> bool:
        """Nothing but the policy decided how it went."""
        return self.ending in LIMITS or (not self.ending and self.ticks >= self.length)

    def add(self, tick: Tick) -> None:
        if self._readings and not tick.gap and tick.source in DRIVEN:
            self._commands.append(tick.applied)
            self.ticks += 1
        else:
            if not self.ticks:
                self.whole = not self._readings and not tick.gap
            self._cut(Reason.NONE)
        self._readings.append(tick.readings)

    def end(self, reason: Reason, rig_seconds: float) -> None:
        self.ending, self.rig_seconds = reason, rig_seconds
        self._cut(reason)

    def _cut(self, reason: Reason) -> None:
        if self._commands:
            readings, commands = np.array(self._readings), np.array(self._commands)
            self.stretches.append(Stretch(0.0, 0, readings, commands, reason))
        self._readings, self._commands = [], []


def recordings(task: Task, stretches: list[Stretch]) -> list[Recording]:
    """The same from an attempt as from the log. A reading that stopped the rig as unsound is
    left out."""
    made = []
    for stretch in stretches:
        if ticks := len(stretch.commands) - (stretch.ending in MISREADINGS):
            commands = stretch.commands[:ticks]
            features, rewards, _ = replay(task, stretch.readings[: ticks + 1], commands)
            fell = stretch.ending in LIMITS and task.declared.episode.ends_at_limits
            made.append(Recording(features, commands, rewards, fell))
    return made

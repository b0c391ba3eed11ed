"""What a learner is given from a rig, and what it hands back. It never sees the link."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from rl2mcu.policy import Policy
from rl2mcu.rig import Floats
from rl2mcu.trainer.run import State


class Recording(NamedTuple):
    """Consecutive ticks, with none missing."""

    features: Floats
    """[ticks + 1, features]"""
    commands: Floats
    """[ticks, outputs], as the board really applied them."""
    rewards: Floats
    """[ticks, axes]"""
    fell: bool
    """Nothing follows the last tick. Otherwise the recording was only cut short."""


@dataclass(frozen=True)
class Exploration:
    """The same whether the board or the host runs the policy."""

    spread: Floats | float = 0.0
    """The commands get `spread @ z` added, with z standard normal. [outputs, outputs]"""
    hold: int = 1
    """Ticks between draws."""
    epsilon: float = 0.0
    """For discrete actions, the chance that a draw picks one at random."""


class Behaviour(NamedTuple):
    policy: Policy
    exploration: Exploration


class RigLearner(Protocol):
    """Made as `Class(task, seed, start)`, with `start` a Policy or None. It may take its time."""

    def remember(self, recording: Recording, behaviour: Behaviour | None) -> None:
        """`behaviour` drove the rig from the recording's first tick. It is None for a test, after
        a gap, and for the whole log of a resumed run, which follows `restore`."""

    def learn(self, seconds: float, progress: float) -> dict[str, float]:
        """Do the learning that this much more rig time earns, and return its metrics.
        `progress` runs from 0 to 1 over the lesson."""

    def behaviour(self) -> Behaviour:
        """What the rig should try next. The policy's shape never changes."""

    def state(self) -> State:
        """All that `restore` needs, but for what the log holds."""

    def restore(self, state: State) -> None: ...

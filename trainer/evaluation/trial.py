"""What every trial offers: figures, a response to plot, and a score to choose by."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rl2mcu.controller import Controller
from rl2mcu.rig import Signal
from rl2mcu.trainer.evaluation.record import Record, record
from rl2mcu.trainer.rewards import Verdict, check_constraints
from rl2mcu.trainer.simulation import Simulation
from rl2mcu.trainer.task import Task

RUNS = 200
PASSING_SHARE = 0.9

Parameters = Mapping[str, ArrayLike]


class Figure(NamedTuple):
    title: str
    form: str
    """For `str.format`."""


class Trial(ABC):
    method: ClassVar[str]
    """What is run, in a sentence or two for the report."""
    shown: ClassVar[Mapping[str, Figure]]
    """By key. The first figure is the one to choose by: more is better."""

    def __init__(self, task: Task, seed: int = 0) -> None:
        self.task, self.seed = task, seed

    @abstractmethod
    def figures(self, controller: Controller) -> dict[str, float]: ...

    @abstractmethod
    def response(self, controller: Controller) -> Record:
        """One telling run, with every signal in `plotted`."""

    @property
    def plotted(self) -> list[Signal]:
        rig = self.task.rig
        return [*rig.inputs[:6], *rig.outputs[:4]]

    def baselines(self) -> dict[str, Controller]:
        return {}

    def score(self, controller: Controller) -> float:
        return self.figures(controller)[next(iter(self.shown))]

    def passed(self, figures: Mapping[str, float]) -> bool:
        """Whether the controller does the job at all."""
        return figures[next(iter(self.shown))] >= PASSING_SHARE


class PlantTrial(Trial):
    """A trial on a plant whose parameters we can change."""

    seconds: float
    """The length of a response."""
    start: ClassVar[Mapping[str, float]] = {}

    @abstractmethod
    def works(self, response: Record) -> NDArray[np.bool_]:
        """For each run of a response, whether the controller did its job."""

    def response(
        self, controller: Controller, count: int = 1, parameters: Parameters | None = None
    ) -> Record:
        simulation = self.simulation(count, parameters or {})
        kept = [*simulation.names, *(signal.name for signal in self.plotted)]
        return record(simulation, controller, self.seconds, kept)

    def simulation(self, count: int, parameters: Parameters) -> Simulation:
        """`count` rigs at the very same start."""
        return Simulation(self.task, count, self.seed, parameters=parameters, start=self.start)

    def constraints(self, controller: Controller) -> list[Verdict]:
        """Gains are judged over a sweep of each disturbance; all else on the calm response."""
        verdicts = check_constraints(self.task, self.response(controller).values)
        for name, wave in self.task.declared.disturbances.items():
            frequencies = np.linspace(*wave.frequency, 16)
            sweep: Parameters = {
                f"{name}_amplitude": wave.amplitude[1],
                f"{name}_frequency": frequencies,
            }
            shaken = self.response(controller, len(frequencies), sweep)
            verdicts += [v for v in check_constraints(self.task, shaken.values) if "gain" in v.kind]
        return verdicts

"""All that stands on the desk around a board: the plant, its devices, and a hand to reset it.

A bench knows no CPU, so any emulator can be wired to one.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from enum import Enum, auto

from rl2mcu.firmware.protocol import Mode, State
from rl2mcu.trainer.simulation import Simulation
from rl2mcu.trainer.task import Task

PAUSE_SECONDS = 0.5
"""How long the hand takes to notice that the rig is down."""
SAMPLING_LEAD = 0.1
"""The plant steps this share of a period before the firmware reads its sensors."""


class Fault(Enum):
    """What can be made to go wrong. Add one to `Bench.faults`; discard it to mend the rig."""

    SENSOR_SILENT = auto()
    """The IMU, the helicopter's card or a custom sensor fails to answer."""
    SENSOR_FROZEN = auto()
    SENSOR_WILD = auto()
    """It reads far from the truth, or not a number."""
    IMU_RESET = auto()
    """It drops out of fusion and reads all zeros."""
    IMU_UNCALIBRATED = auto()
    CARRIER_SILENT = auto()
    WHEEL_SENSOR_DEAD = auto()
    WHEEL_SENSOR_WILD = auto()
    BATTERY_LOW = auto()
    BUS_SLOW = auto()
    """Each transfer is stretched by a whole period."""
    BUS_STUCK = auto()
    IMU_REVERSED = auto()
    WHEEL_SENSOR_REVERSED = auto()
    MOTOR_REVERSED = auto()


class Bench(ABC):
    """The plant steps once a period, on the commands in force as the period ends. So a firmware
    that answers within the period meets just the delay that the task declares."""

    def __init__(
        self,
        task: Task,
        parameters: Mapping[str, float] | None = None,
        seed: int = 0,
        *,
        draw_start: bool = False,
    ) -> None:
        self.rig = task.rig
        self.simulation = Simulation(task, 1, seed, parameters=parameters, draw_start=draw_start)
        self.faults: set[Fault] = set()
        self.micros = 0.0
        self.running: bool | None = None
        """Whether the hand sees the board running. With None it goes by the outputs."""
        self.probing = False
        """A board that only probes its wiring stays in the hand."""
        self.off = [signal.safe for signal in self.rig.outputs]
        self.commands: Sequence[float] = self.off
        self.upright_s = 0.0
        """Seconds of the latest run for which the rig has stayed within its limits, unaided."""
        self._beyond = self.simulation["limits:beyond"]
        self._period_us = self.rig.period * 1e6
        self._next_step = self._period_us

    def advance(self, micros: float) -> None:
        """Let time pass until `micros`. Call it before touching any device."""
        self.micros = micros
        while micros >= self._next_step:
            self._next_step += self._period_us
            self._tick()

    def watch(self, state: int, mode: int) -> None:
        """Tell the hand what the board is doing: its `rl_now.state` and its `rl_mode`."""
        self.running, self.probing = state == State.RUNNING, mode == Mode.PROBE

    def chip_reset(self) -> None:
        """The chip's pins let go, while the devices keep their power."""
        self.commands = self.off

    def power_on(self) -> None:
        self.chip_reset()

    @property
    def driven(self) -> bool:
        return self.commands != self.off if self.running is None else self.running

    @abstractmethod
    def push(self, strength: float = 1.0) -> None:
        """A tap that a good controller recovers from, if `strength` is within ±1."""

    @abstractmethod
    def _tick(self) -> None:
        """One period of the hand, the plant and the sensors."""

    def _sampled(self) -> None:
        """Keep in phase with the firmware, but never in a run, whose timing must stay its own."""
        if not self.driven:
            self._next_step = self.micros + (1 - SAMPLING_LEAD) * self._period_us
